"""Save and load finished runs. docs/reference.md describes the format."""

import hashlib
import json
import re
import zipfile
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from reinforce_lab.files import atomic
from reinforce_lab.limits import RunSettings
from reinforce_lab.recording import CURVES, Run

import torch

FORMAT = 1


class UnreadableRun(Exception):
    pass


@dataclass(frozen=True)
class Job:
    """One run to have, and where it is kept."""

    settings: RunSettings
    method: str
    seed: int
    code: str  # digest of the code that trains it
    folder: Path  # the output folder

    @property
    def path(self) -> Path:
        identity = [asdict(self.settings), self.method, self.seed, self.code]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return self.folder / "runs" / f"{safe_name(self.method)}_seed{self.seed}_{digest[:12]}.pt"

    def load(self) -> Run:
        run, code = load_run(self.path)
        expected = asdict(self.settings), self.method, self.seed, self.code
        if (run.settings, run.method, run.seed, code) != expected:
            raise UnreadableRun(f"{self.path} holds a different run")
        return run


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.+-]", "_", text)


def save_run(run: Run, code: str, path: Path) -> None:
    curves = {name: torch.from_numpy(curve) for name, curve in run.curves.items()}
    # Given a file and not a path, torch keeps the temporary name out of the archive.
    with atomic(path) as temporary, temporary.open("wb") as file:
        torch.save({"format": FORMAT, "code": code, **vars(run), "curves": curves}, file)


def load_run(path: Path) -> tuple[Run, str]:
    """The run, and the digest of the code that trained it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not verify checksums
                raise zipfile.BadZipFile
        saved = torch.load(path, weights_only=True)
        if saved["format"] > FORMAT:
            raise UnreadableRun(f"{path} has format {saved['format']}, from a newer release")
        saved["curves"] = {name: saved["curves"][name].numpy() for name in CURVES}
        return Run(**{field.name: saved[field.name] for field in fields(Run)}), saved["code"]
    except UnreadableRun:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UnreadableRun(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # damage surfaces as almost any kind of error
        raise UnreadableRun(f"{path} is damaged, or is not a run file") from error
