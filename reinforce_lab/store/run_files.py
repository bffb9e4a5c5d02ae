"""Save and load runs. docs/reference.md describes the format."""

import io
import zipfile
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.run import Run, as_arrays
from reinforce_lab.plain_values import Config, for_file, from_file
from reinforce_lab.store.files import expand_home, staged

FORMAT = 5
SETTINGS_OF_FORMAT_1: Config = {"scaling": "none", "env_kwargs": {}}

Saved = dict[str, Any]  # what `torch.load` gives


class UnreadableRun(RunFailed):
    pass


def save_run(run: Run, path: Path) -> None:
    saved = {"format": FORMAT, **vars(run)}
    del saved["method_class"]
    del saved["stored_probes"]  # a new run has none
    saved["settings"] = for_file(run.settings)
    saved["curves"] = {name: torch.from_numpy(curve) for name, curve in run.curves.items()}
    archive = io.BytesIO()  # torch would report a full disk as an inner error of its own
    torch.save(saved, archive)
    with staged(path.parent, [path]) as temporaries:
        path.parent.mkdir(exist_ok=True)
        temporaries[path].write_bytes(archive.getbuffer())
        temporaries[path].replace(path)


def load_run(path: str | PathLike) -> Run:
    """Open one run file, of any release."""
    path = expand_home(path)
    try:
        saved = read_checked(path)
        if saved["format"] <= FORMAT:
            return as_run(saved)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UnreadableRun(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # damage surfaces as almost any kind of error
        raise UnreadableRun(f"{path} is damaged, or is not a run file") from error
    raise UnreadableRun(f"{path} has format {saved['format']}, from a newer release")


def read_checked(path: Path) -> Saved:
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():  # torch.load does not verify the checksums
            raise zipfile.BadZipFile
    with torch.serialization.safe_globals([bytes]):  # b"" is pickled as a call
        return torch.load(path, weights_only=True)


def as_run(saved: Saved) -> Run:
    migrate(saved)
    saved["settings"] = from_file(saved["settings"])
    saved["curves"] = as_arrays({name: curve.numpy() for name, curve in saved["curves"].items()})
    return Run(**{field.name: saved[field.name] for field in fields(Run) if field.name in saved})


def migrate(saved: Saved) -> None:
    """Bring a file of an earlier format up to date. A key that it lacks takes its default."""
    critic = saved["baseline"]
    if saved["format"] < 2:
        saved["settings"] = SETTINGS_OF_FORMAT_1 | saved["settings"]
        if "return_size.value" in critic:  # it was max(1, size)·V, which is today's with no slope
            critic["slope"] = torch.zeros(())
            critic["spread"] = critic.pop("return_size.value").clamp(min=1)
    if "slope" in critic and "spread" in critic:
        critic.setdefault("horizon", torch.tensor(0))  # its clock ran down from the time limit
    if saved["format"] < 3:
        saved["rescales"] = any(probe.get("rescales") for probe in saved["probes"])
    if saved["format"] < 5:
        saved["stored_probes"] = saved["probes"]
