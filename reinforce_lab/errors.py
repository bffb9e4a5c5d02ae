"""What can go wrong, and whose code is to blame."""

import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

LIBRARIES = Path(sysconfig.get_path("stdlib")), Path(__file__).parent


class BadInput(ValueError):
    """Found before any training or writing. The message names the flag."""


class RunFailed(RuntimeError):
    """An episode, an update or a write went wrong. The message names the run and the episode."""

    traceback = ""  # of the bug behind it; text, so that it survives the trip from a worker


class Diverged(RunFailed):
    """A number is no longer finite, as happens when the learning rate is far too high."""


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
        cause: BaseException | None = error
        while isinstance(cause, SystemError):  # how Ctrl-C comes out of compiled code
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        reason = "sys.exit() was called" if isinstance(error, SystemExit) else describe(error)
        failure = RunFailed(f"{place()}: {reason}")
        failure.traceback = traceback.format_exc()
        raise failure from error


def is_users_code(module: str, file: Path) -> bool:
    # By name too: on Windows, the compiled standard modules lie outside the library's folder.
    if module.partition(".")[0] in sys.stdlib_module_names or not file.is_file():
        return False
    installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    return not installed and not any(map(file.is_relative_to, LIBRARIES))


def passed_through_users_code(error: BaseException | None) -> bool:
    """Between where it was raised and where it is being handled."""
    return error is not None and (
        passed_through_users_code(error.__cause__)
        or any(
            is_users_code(frame.f_globals.get("__name__", ""), Path(frame.f_code.co_filename))
            for frame, _ in traceback.walk_tb(error.__traceback__)
        )
    )
