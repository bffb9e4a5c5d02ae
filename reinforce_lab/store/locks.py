"""Commands that share a folder take turns. A lock is given back however its process ends."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from reinforce_lab.errors import BadInput
from reinforce_lab.notes import say
from reinforce_lab.store.files import TEMPORARY_PREFIX

LOCK = ".lock"


class Locks(ExitStack):
    """Use it in a `with` block, at whose end the folders are free again."""

    def __init__(self) -> None:
        super().__init__()
        self.held: set[Path] = set()

    def wait_for(self, folders: Iterable[Path]) -> None:
        """Lock the folders that another command may be using. This creates no file."""
        # Two commands that both go in this order cannot end up waiting for each other.
        for folder in sorted(folder.resolve() for folder in folders):
            if os.access(folder / LOCK, os.W_OK):
                self._lock(folder)

    def claim(self, folders: Iterable[Path]) -> None:
        """Make the folders and lock them. That writes, so it comes after every other check."""
        for folder in folders:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                for each in [folder, *folder.glob("runs")]:
                    tempfile.TemporaryFile(dir=each).close()  # fail now, and not after training
                self._lock(folder.resolve())
            except OSError as error:
                reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                raise BadInput(f"--output-dir: cannot write to {folder}: {reason}") from None
            for each in (folder, folder / "runs"):
                for left_by_a_killed_command in each.glob(f"{TEMPORARY_PREFIX}*"):
                    left_by_a_killed_command.unlink()

    def _lock(self, folder: Path) -> None:
        if folder in self.held:
            return
        try:
            self.enter_context(FileLock(folder / LOCK, blocking=False))
        except Timeout:
            say(f"Another command is writing to {folder}. Waiting for it to finish.")
            self.enter_context(FileLock(folder / LOCK))
        self.held.add(folder)
