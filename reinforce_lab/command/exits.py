"""Turn whatever ends a command into a message and an exit status."""

import atexit
import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.notes import say


@contextmanager
def exit_status(how_to_go_on: str) -> Iterator[None]:
    def stop(status: int, message: str) -> NoReturn:
        say(message)
        raise SystemExit(status)

    atexit.register(gc.freeze)  # or Python spends its last half second collecting torch's objects
    try:
        yield
    except BadInput as error:
        stop(2, f"error: {error}")
    except RunFailed as error:
        stop(1, f"{error.traceback}error: {error}\nFinished runs are kept.")
    except KeyboardInterrupt:
        stop(130, f"Interrupted. {how_to_go_on}")
    except BrokenPipeError:  # as under `| head`; the files are written by then
        raise SystemExit(1) from None
    except (Exception, SystemExit):  # a bug, or a sys.exit() that would pass for success
        stop(1, traceback.format_exc().rstrip())
