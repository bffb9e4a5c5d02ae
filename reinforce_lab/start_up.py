"""Let a command start, run and end without waiting for Python's garbage collector.

Libraries make a million objects that live for ever. Looking through those for garbage would take a
third of the time of their imports, and again a while in every worker and as the process ends.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# At Python's usual 700, it would look through every long episode while that is being played.
NEW_OBJECTS_TO_COLLECT = 10_000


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


@contextmanager
def running_a_command() -> Iterator[None]:
    """The collector runs rarely in the block. A notebook goes on, so it gets it back as it was."""
    thresholds = gc.get_threshold()
    gc.set_threshold(NEW_OBJECTS_TO_COLLECT)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
