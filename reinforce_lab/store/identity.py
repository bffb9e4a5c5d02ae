"""A digest of the code that a run depends on."""

import ast
import hashlib
import platform
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path

import gymnasium as gym
import numpy as np

from reinforce_lab.errors import THIS_PACKAGE, is_users_code
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.play.wrappers import wrappers_of

TRAINING_CODE = (*THIS_PACKAGE.glob("play/*.py"), *THIS_PACKAGE.glob("measure/*.py"))


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "gymnasium", "numpy", "numba")}
    return {"python": platform.python_version(), **libraries}


def digest(*parts: object) -> str:
    exact = [part.tobytes() if isinstance(part, np.ndarray) else part for part in parts]
    return hashlib.sha256(repr(exact).encode()).hexdigest()


def code_digest(algorithm: Algorithm, method: str, env_id: str, env: gym.Env) -> str:
    """A digest of all that this run uses.

    That is the script, the training modules, the method, the environment, the user's modules that
    those import, and the libraries' versions.
    """
    modules = {algorithm.train.__module__}
    for name in (env_id, method):
        module, _, _ = name.rpartition(":")
        modules.add(module)
    layers = [*wrappers_of(env), env.unwrapped]
    for kind in [algorithm.method(method), *map(type, layers)]:
        modules |= {base.__module__ for base in kind.__mro__}

    files = set(TRAINING_CODE)
    for module in modules - sys.stdlib_module_names:
        add_with_imports(module, files)
    # Only the contents count, so that a folder that was moved still resumes.
    contents = {digest(file.read_bytes()) for file in files}
    return digest(sorted(contents), versions())


def add_with_imports(module: str, files: set[Path]) -> None:
    """Add the module's file. If it is the user's, add the user's modules that it imports too."""
    file = file_of(module)
    if not file.is_file() or file in files:
        return
    files.add(file)
    if is_users_code(module, file):
        for imported in imports_of(file, module):
            if is_users_code(imported, file_of(imported)):
                add_with_imports(imported, files)


def file_of(module: str) -> Path:
    """An empty path where the module has no file."""
    if module in sys.modules:
        return Path(getattr(sys.modules[module], "__file__", None) or "")
    spec = find_spec(module) if module.isidentifier() else None  # it may be imported only later
    return Path(spec.origin if spec and spec.origin else "")


def imports_of(file: Path, module: str) -> Iterator[str]:
    """Each module that the file may import, and the package around it."""
    parent, _, _ = module.rpartition(".")
    yield parent
    if file.suffix != ".py":
        return
    package = module if file.stem == "__init__" else parent
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or node.level == 0):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
