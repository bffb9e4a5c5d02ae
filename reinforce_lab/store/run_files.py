"""Save and load finished runs. docs/reference.md describes the format."""

import io
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import torch

from reinforce_lab.measure.run import CURVES, Run
from reinforce_lab.store.files import safe_name, staged

FORMAT = 2


class UnreadableRun(Exception):
    pass


class Saved(NamedTuple):
    run: Run
    code: str  # the digest of the code that trained it
    witness: str  # the digest of episodes that its trained policy played


def name_start(method: str, seed: int) -> str:
    return f"{safe_name(method)}_seed{seed}_"


def save_run(saved: Saved, path: Path) -> None:
    curves = {name: torch.from_numpy(curve) for name, curve in saved.run.curves.items()}
    head = {"format": FORMAT, "code": saved.code, "witness": saved.witness}
    archive = io.BytesIO()  # torch would report a full disk as an inner error of its own
    torch.save(head | vars(saved.run) | {"curves": curves}, archive)
    with staged(path.parent) as temporary_for:
        temporary_for(path).write_bytes(archive.getbuffer())


def load_run(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not verify checksums
                raise zipfile.BadZipFile
        saved = torch.load(path, weights_only=True)
        if saved["format"] > FORMAT:
            raise UnreadableRun(f"{path} has format {saved['format']}, from a newer release")
        if saved["format"] == 1:
            saved = from_format_1(saved)
        saved["curves"] = {name: saved["curves"][name].numpy() for name in CURVES}
        run = Run(**{field.name: saved[field.name] for field in fields(Run)})
        return Saved(run, saved["code"], saved["witness"])
    except UnreadableRun:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UnreadableRun(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # damage surfaces as almost any kind of error
        raise UnreadableRun(f"{path} is damaged, or is not a run file") from error


def settings_from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    return {"scaling": "none", "env_kwargs": {}} | settings


def from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    baseline = dict(saved["baseline"])
    if (size := baseline.pop("return_size.value", None)) is not None:
        # Its critic was max(1, size)·V, which is today's with no slope.
        baseline |= {"slope": torch.zeros(()), "spread": size.clamp(min=1)}
    added: dict[str, Any] = {"witness": "", "reward_threshold": None, "wrappers": [], "scene": {}}
    settings = settings_from_format_1(saved["settings"])
    return saved | added | {"baseline": baseline, "settings": settings}
