"""Every random number of a run comes from its seed."""

import importlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Literal, get_args

import numpy as np
import torch

from reinforce_lab.errors import BadInput

Purpose = Literal["training", "probe", "replay", "audit", "witness"]


def seed_globals(seed: int) -> None:
    """Home-made environments often draw from these, and not from `self.np_random`."""
    random.seed(int(seed))
    np.random.seed(seed)
    torch.default_generator.manual_seed(int(seed))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a block, and then give the caller's back."""
    python, numpy, torchs = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        seed_globals(seed)
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(torchs)


def module_name(typed: str) -> str:
    return typed.replace("\\", "/").removeprefix("./").removesuffix(".py").replace("/", ".")


def import_alike(name: str, flag: str) -> ModuleType:
    """Import a module, perhaps from the current folder, with the same draws in every process."""
    if name in sys.modules:
        return sys.modules[name]
    if not all(name.split(".")):
        raise BadInput(f"{flag}: name a module in the current folder, or an installed one")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        with seeded(0):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports
        raise BadInput(
            f"{flag}: the module {error.name!r} is neither installed nor in the current folder; "
            "put it there, or pip install the package that provides it"
        ) from None


class Stream:
    """The draws behind the actions. Each episode has its own stretch of them.

    So the n-th episode gets the same draws under every method and on every path, however long
    the earlier ones lasted.
    """

    def __init__(self, seed: int, purpose: Purpose) -> None:
        seeds = np.random.SeedSequence(seed, spawn_key=[get_args(Purpose).index(purpose)])
        self.bits = np.random.Philox(seeds.spawn(1)[0])
        self.rng, self.origin = np.random.Generator(self.bits), self.bits.state
        self.env_seeds: list[int] = seeds.generate_state(4).tolist()

    def start(self, episode: int) -> None:
        self.bits.state = self.origin
        self.bits.advance(episode << 64)
        seed_globals((self.env_seeds[3] + episode) % 2**32)
