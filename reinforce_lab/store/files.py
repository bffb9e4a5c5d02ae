"""Write files so that a crash leaves the old ones or the new ones, never a part or a mix."""

import os
import re
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reinforce_lab.errors import BadInput, RunFailed

TEMPORARY = re.compile(r"\..+\.\d+\.tmp")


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
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunFailed(f"cannot write to {path}: {error.strerror or error}") from None


@contextmanager
def staged(folder: Path) -> Iterator[Callable[[Path], Path]]:
    """Yield a function that gives a temporary path for each real one, in or below the folder.

    If the block succeeds, all take their places at once. One that was not written to deletes.
    """
    pending: dict[Path, Path] = {}

    def temporary_for(path: Path) -> Path:
        return pending.setdefault(path, path.with_name(f".{path.name}.{os.getpid()}.tmp"))

    try:
        with writing(folder):
            yield temporary_for
            with uninterrupted():
                for path, temporary in pending.items():
                    temporary.replace(path) if temporary.exists() else path.unlink(missing_ok=True)
    finally:
        for temporary in pending.values():
            temporary.unlink(missing_ok=True)


@contextmanager
def tidying(folders: Iterable[Path]) -> Iterator[None]:
    """Remove what killed commands left: temporary files that outlast the whole block."""
    before = [path for each in folders for path in each.iterdir() if TEMPORARY.fullmatch(path.name)]
    yield
    for path in before:
        with suppress(OSError):
            path.unlink()


def home(path: str | os.PathLike) -> Path:
    """As a shell does: `~name` stays as it is where no user has that name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def prepare_output(folder: Path, file_names: Iterable[str] = ()) -> Path:
    """Make the folder and prove that it takes files. It writes, so it is the last check."""
    try:
        for name in file_names:
            if (folder / name).is_dir():
                raise BadInput(f"--output-dir: a folder is in the way of {folder / name}")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"--output-dir: cannot write to {folder}: {reason}") from None
    return folder


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.+-]", "_", text)[:100]
