"""Write files so that a crash leaves the old ones or the new ones, and never a part or a mix."""

import os
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reinforce_lab.errors import RunFailed

TEMPORARY_PREFIX = ".reinforce-with-baseline.tmp."  # no file of a user's starts like this


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the block is over."""
    heard: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def staged(folder: Path, paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a temporary path for each real one, in or below the folder, and tidy them up after."""
    temporaries = {path: path.with_name(TEMPORARY_PREFIX + path.name) for path in paths}
    try:
        yield temporaries
    except OSError as error:
        raise RunFailed(f"cannot write to {folder}: {error.strerror or error}") from None
    finally:
        for temporary in temporaries.values():
            temporary.unlink(missing_ok=True)


def expand_home(path: str | os.PathLike) -> Path:
    """As a shell does it: `~name` stays as it is where no user has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def as_typed(path: Path) -> Path:
    """The short form of an absolute path, for messages."""
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.+-]", "_", text)[:100]
