"""Which code made a run, so that a saved one is reused only where training would repeat it."""

import hashlib
import platform
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

from reinforce_lab import SCRIPTS
from reinforce_lab.environments import layers

import gymnasium as gym

LAB = Path(__file__).parent
TRAINING_MODULES = (
    "compiled",
    "environments",
    "recording",
    "rollouts",
    "softmax",
    "stock",
    "variance",
)
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "gymnasium", "numpy", "numba")}
    return {"python": platform.python_version(), **libraries}


def is_library(file: Path) -> bool:
    """Not the user's own code."""
    installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    return bool(installed) or file.is_relative_to(STANDARD_LIBRARY) or file.parent == LAB


def code_digest(script: Path, env_id: str, env: gym.Env) -> str:
    """Covers the script, the training modules, the environment and the libraries' versions."""
    defining_env = {base.__module__ for layer in layers(env) for base in type(layer).__mro__}
    defining_env.add(env_id.rpartition(":")[0])
    files = {script, *(LAB / f"{name}.py" for name in TRAINING_MODULES)}
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        # The user's other modules count too: the script or the environment imported them.
        helper = name not in ("__main__", "__mp_main__", *SCRIPTS) and not is_library(file)
        if (name in defining_env or helper) and file.is_absolute() and file.is_file():
            files.add(file)
    # Contents only, so that a moved folder still resumes.
    contents = sorted({hashlib.sha256(file.read_bytes()).hexdigest() for file in files})
    return hashlib.sha256(repr((contents, versions())).encode()).hexdigest()
