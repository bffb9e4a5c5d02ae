"""Write files so that a crash leaves the old one or the new one, never a part."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reinforce_lab.errors import BadInput


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def prepare_output(folder: Path, file_names: Iterable[str] = ()) -> None:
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
