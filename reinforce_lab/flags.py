"""Read and check the flags that both commands share, before anything is trained or written."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import make_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from reinforce_lab import environments
from reinforce_lab.environments import FallbackTimeLimit, Task, layers
from reinforce_lab.errors import BadInput, describe, say_once
from reinforce_lab.limits import RunSettings, check_memory, check_method, check_values
from reinforce_lab.provenance import code_digest
from reinforce_lab.recording import Run

import gymnasium as gym
import tyro

S = TypeVar("S", bound=RunSettings)
T = TypeVar("T")

MethodsFlag = Annotated[
    tuple[str, ...],
    tyro.conf.arg(metavar="NAME ...", help="any of vanilla, baseline, state-only and constant"),
]
DEFAULT_METHODS = ("vanilla", "baseline")


class Algorithm(NamedTuple):
    """What the script hands to this package, which never imports it."""

    settings_type: type[Any]
    make_env: Callable[..., gym.Env]
    methods: Collection[str]
    train: Callable[..., Run]


def parse_flags(settings_type: type[S], options_type: type[T], description: str) -> tuple[S, T]:
    both = make_dataclass("Flags", [("run", settings_type), ("command", options_type)])
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    flags: Any = tyro.cli(both, description=description, config=config)
    return flags.run, flags.command


def words(typed: Iterable[str]) -> list[str]:
    """People separate a list with commas as often as with spaces."""
    return re.findall(r"[^\s,]+", " ".join(typed))


def read_methods(typed: Iterable[str], known: Collection[str]) -> list[str]:
    def plain(name: str) -> str:
        return name.lower().replace("_", "-")

    spellings = {plain(name): name for name in known}
    methods = [spellings.get(plain(word), word) for word in words(typed)]
    if not methods:
        raise BadInput(f"--methods needs at least one of {', '.join(known)}")
    for method in methods:
        check_method(method, known)
        if methods.count(method) > 1:
            raise BadInput(f"--methods: {method} is given twice")
    return methods


def resolve(algorithm: Algorithm, settings: S) -> tuple[S, Task, str]:
    """Check settings against their environment, and fill in the values that were left open.

    Returns them with the task, and the digest of the code that would train on it.
    """
    check_values(vars(settings))
    try:
        settings = replace(settings, env=environments.find_id(settings.env))
        env = algorithm.make_env(settings, 0)
        task = Task.of(env)
    except BadInput:
        raise
    except ModuleNotFoundError as error:
        raise BadInput(
            f"--env {settings.env}: the module {error.name!r} is neither installed nor in the "
            "current folder; put it there, or pip install the package that provides it"
        ) from error
    except Exception as error:  # Gymnasium's own message says which extra to install
        raise BadInput(f"--env {settings.env}: {describe(error)}") from error
    with env:
        code = code_digest(Path(inspect.getfile(algorithm.train)), settings.env, env)
    check_memory(settings, task)
    if any(isinstance(layer, FallbackTimeLimit) for layer in layers(env)):
        say_once(
            f"{task.name} has no time limit, so episodes end after {task.step_limit} steps. "
            "--max-episode-steps changes that."
        )
    limit = settings.max_episode_steps or task.step_limit
    value_lr = settings.value_lr or settings.lr
    return replace(settings, value_lr=value_lr, max_episode_steps=limit), task, code
