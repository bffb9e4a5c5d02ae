"""Notes and errors for the user, and the exit status of each error."""

import atexit
import gc
import multiprocessing
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

already_said: set[str] = set()


class BadInput(ValueError):
    """Found before any training or writing. The message names the flag."""


class RunFailed(RuntimeError):
    """An episode or an update went wrong. The message names the method, seed and episode."""


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def say(message: str) -> None:
    """Everything that is not a result goes to stderr, above the progress bar if there is one."""
    tqdm.write(message, file=sys.stderr)


def say_once(note: str) -> None:
    """Workers keep quiet: their parent says it for all of them."""
    if note and note not in already_said and multiprocessing.parent_process() is None:
        already_said.add(note)
        say(note)


@contextmanager
def exit_status(how_to_go_on: str) -> Iterator[None]:
    """Turn the expected failures of a command into a short message and its exit status."""

    def stop(status: int, message: str) -> NoReturn:
        say(message)
        raise SystemExit(status)

    atexit.register(gc.freeze)  # or Python spends its last half second collecting torch's objects
    # From here on Ctrl-C must unwind the stack, which is what stops the workers.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except BadInput as error:
        stop(2, f"error: {error}")
    except (RunFailed, OSError) as error:
        stop(1, f"error: {error}\nFinished runs are kept.")
    except KeyboardInterrupt:
        stop(130, f"Interrupted. {how_to_go_on}")
    finally:
        signal.signal(signal.SIGINT, previous_handler)
