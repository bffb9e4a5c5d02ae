"""Import the modules that hold a user's environments and methods."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import torch

from reinforce_lab.errors import BadInput
from reinforce_lab.play.randomness import isolated


def module_name(typed: str) -> str:
    """People type a module as a path too, such as `./tasks/maze.py` for `tasks.maze`."""
    path = typed.replace("\\", "/")
    path = path.removeprefix("./").removesuffix(".py")
    return path.replace("/", ".")


def import_users_module(name: str, flag: str) -> ModuleType:
    """Import a module, perhaps from the current folder. `flag` is named if there is none."""
    if name in sys.modules:
        return importlib.import_module(name)  # this waits if another thread is still importing it
    if "" in name.split("."):
        raise BadInput(f"{flag}: name a module in the current folder, or an installed one")
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.insert(0, here)
    try:
        with isolated(0):  # so that any random draws at import are the same in every process
            module = importlib.import_module(name)
            dtype = torch.get_default_dtype()
    except ModuleNotFoundError as error:
        is_itself_missing = f"{name}.".startswith(f"{error.name}.")
        if not is_itself_missing:
            raise  # the module is there, but one of its own imports is not
        raise BadInput(
            f"{flag}: the module {error.name!r} is neither installed nor in the current folder; "
            "put it there, or pip install the package that provides it"
        ) from None
    torch.set_default_dtype(dtype)  # the module may have chosen one, and may depend on it
    return module
