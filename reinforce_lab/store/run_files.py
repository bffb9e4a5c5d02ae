"""Save and load finished runs. docs/reference.md describes the format."""

import io
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.run import Run, as_arrays
from reinforce_lab.store.files import staged

FORMAT = 3
SETTINGS_OF_FORMAT_1: dict[str, Any] = {"scaling": "none", "env_kwargs": {}}


class UnreadableRun(RunFailed):
    pass


def save_run(run: Run, path: Path) -> None:
    curves = {name: torch.from_numpy(curve) for name, curve in run.curves.items()}
    archive = io.BytesIO()  # torch would report a full disk as an inner error of its own
    torch.save({"format": FORMAT} | vars(run) | {"curves": curves}, archive)
    with staged(path.parent, [path]) as temporary:
        path.parent.mkdir(exist_ok=True)
        temporary[path].write_bytes(archive.getbuffer())


def load_run(path: Path) -> Run:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not verify checksums
                raise zipfile.BadZipFile
        with torch.serialization.safe_globals([bytes]):  # b"" is pickled as a call
            saved = torch.load(path, weights_only=True)
        if saved["format"] <= FORMAT:
            migrate(saved)
            saved["curves"] = as_arrays({k: curve.numpy() for k, curve in saved["curves"].items()})
            names = {each.name for each in fields(Run)} & saved.keys()
            return Run(**{name: saved[name] for name in names})
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UnreadableRun(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # damage surfaces as almost any kind of error
        raise UnreadableRun(f"{path} is damaged, or is not a run file") from error
    raise UnreadableRun(f"{path} has format {saved['format']}, from a newer release")


def migrate(saved: dict[str, Any]) -> None:
    critic = saved["baseline"]
    if saved["format"] < 2:
        saved["settings"] = SETTINGS_OF_FORMAT_1 | saved["settings"]
        if (size := critic.pop("return_size.value", None)) is not None:
            # Its critic was max(1, size)·V, which is today's with no slope.
            critic |= {"slope": torch.zeros(()), "spread": size.clamp(min=1)}
    if "slope" in critic and "spread" in critic:
        critic.setdefault("horizon", torch.tensor(0))  # its clock ran down from the time limit
    if saved["format"] < 3:
        saved["rescales"] = any(probe.get("rescales") for probe in saved["probes"])
