"""Get a command going, and let it end, without waiting for Python's garbage collector.

Libraries make a million objects that live for ever. Looking through those for garbage would take a
third of the time of their imports, and again a while in every worker and as the process ends.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """The collector rests in the block, and afterwards ignores all that exists by then."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_collecting:
            gc.enable()


def end_of_command() -> None:
    """A notebook goes on, so it gets its collector back until its own end."""
    gc.unfreeze()
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
