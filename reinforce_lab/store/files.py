"""Write files so that a crash leaves the old ones or the new ones, and never a part or a mix."""

import os
import re
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.notes import say

TEMPORARY_PREFIX = ".tmp."
REPORT_SUFFIXES = (".png", ".pdf", ".svg", ".gif", ".json", ".csv", ".md", ".tex")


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

    If the block succeeds, all take their places at once. Where nothing was written to the
    temporary path, the real file is removed.
    """
    temporaries = {path: path.with_name(TEMPORARY_PREFIX + path.name) for path in paths}
    try:
        yield temporaries
        with uninterrupted():
            for path, temporary in temporaries.items():
                if temporary.exists():
                    temporary.replace(path)
                else:
                    path.unlink(missing_ok=True)
    except OSError as error:
        raise RunFailed(f"cannot write to {folder}: {error.strerror or error}") from None
    finally:
        for temporary in temporaries.values():
            temporary.unlink(missing_ok=True)


@contextmanager
def writing_to(folders: Iterable[Path]) -> Iterator[None]:
    """Make the folders and lock them. That writes, so it comes after every other check.

    The operating system gives a lock back however its process ends.
    """
    with ExitStack() as locks:
        for folder in dict.fromkeys(folders):
            try:
                make_writable_folder(folder)
                take_lock(folder, locks)
            except OSError as error:
                reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                raise BadInput(f"--output-dir: cannot write to {folder}: {reason}") from None
            for path in [*folder.iterdir(), *folder.glob("runs/.*")]:
                if path.suffix in REPORT_SUFFIXES and path.is_dir():
                    raise BadInput(f"--output-dir: the folder {path} is in the way of a report")
                if path.name.startswith(TEMPORARY_PREFIX):  # left by a command that was killed
                    path.unlink()
        yield


def make_writable_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for each in [folder, *folder.glob("runs")]:
        tempfile.TemporaryFile(dir=each).close()  # better to fail now than after the training


def take_lock(folder: Path, locks: ExitStack) -> None:
    try:
        locks.enter_context(FileLock(folder / ".lock", blocking=False))
    except Timeout:
        say(f"Another command is writing to {folder}. Waiting for it to finish.")
        locks.enter_context(FileLock(folder / ".lock"))


def expand_home(path: str | os.PathLike) -> Path:
    """As a shell does it: `~name` stays as it is where no user has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.+-]", "_", text)[:100]
