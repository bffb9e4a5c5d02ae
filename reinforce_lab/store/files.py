"""Write files so that a crash leaves the old ones or the new ones, never a part or a mix."""

import os
import re
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reinforce_lab.errors import BadInput, RunFailed

TEMPORARY = re.compile(r"\.\d+\.tmp\..+|\..+\.\d+\.tmp")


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
    """Yield a temporary path for each real one, in or below the folder.

    If the block succeeds, all take their places at once. One that was not written to deletes.
    """
    pending = {path: path.with_name(f".{os.getpid()}.tmp.{path.name}") for path in paths}
    try:
        if blocked := [path for path in pending if path.is_dir()]:
            raise RunFailed(f"a folder is in the way of {blocked[0]}")
        yield pending
        with uninterrupted():
            for path, temporary in pending.items():
                temporary.replace(path) if temporary.exists() else path.unlink(missing_ok=True)
    except OSError as error:
        raise RunFailed(f"cannot write to {folder}: {error.strerror or error}") from None
    finally:
        for temporary in pending.values():
            temporary.unlink(missing_ok=True)


@contextmanager
def writing_to(folders: Iterable[Path]) -> Iterator[None]:
    """Make the folders and prove that they take files. That writes, so it is the last check."""
    left_behind = []
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise BadInput(f"--output-dir: cannot write to {folder}: {reason}") from None
        left_behind += [path for path in folder.iterdir() if TEMPORARY.fullmatch(path.name)]
    yield
    for path in left_behind:  # by commands that were killed
        path.unlink(missing_ok=True)


def home(path: str | os.PathLike) -> Path:
    """As a shell does: `~name` stays as it is where no user has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.+-]", "_", text)[:100]
