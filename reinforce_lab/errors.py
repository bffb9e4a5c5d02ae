"""What can go wrong, and whose code is to blame."""

import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
THIS_PACKAGE = Path(__file__).parent


class BadInput(ValueError):
    """A mistake that was found before any training or writing. The message names the flag."""


class RunFailed(RuntimeError):
    """An episode, an update or a write went wrong. The message names the run and the episode."""

    traceback = ""  # of the bug behind it, kept as text so that it survives the trip from a worker


class Diverged(RunFailed):
    """A number is no longer finite, as happens when the learning rate is far too high."""


class StopTraining(BaseException):
    """An `on_update` raises this to end a run early. It is no failure, and so no Exception."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@contextmanager
def failures_at(place: Callable[[], str]) -> Iterator[None]:
    """Raise whatever goes wrong in the block as a RunFailed that names the place."""
    try:
        yield
    except BadInput:
        raise
    except RunFailed as error:
        error.args = (f"{place()}: {error}",)
        raise
    except (Exception, SystemExit) as error:
        if is_hidden_interrupt(error):
            raise KeyboardInterrupt from None
        reason = "sys.exit() was called" if isinstance(error, SystemExit) else describe(error)
        failure = RunFailed(f"{place()}: {reason}")
        failure.traceback = traceback.format_exc()
        raise failure from error


def is_hidden_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C comes out of compiled code wrapped in one or more SystemErrors."""
    while isinstance(error, SystemError):
        error = error.__cause__
    return isinstance(error, KeyboardInterrupt)


def is_users_code(module: str, file: Path) -> bool:
    """Whether this is a file that the user may edit, and no part of a library."""
    # The name counts too: on Windows, compiled standard modules lie outside the library's folder.
    top_package = module.partition(".")[0]
    if top_package in sys.stdlib_module_names or not file.is_file():
        return False
    if "site-packages" in file.parts or "dist-packages" in file.parts:
        return False
    return not file.is_relative_to(STANDARD_LIBRARY) and not file.is_relative_to(THIS_PACKAGE)


def passed_through_users_code(error: BaseException | None) -> bool:
    """Whether the error or its cause came through the user's code on its way here."""
    if error is None:
        return False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if is_users_code(module, Path(frame.f_code.co_filename)):
            return True
    return passed_through_users_code(error.__cause__)
