"""Every random number of a run comes from its seed."""

import importlib
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.distributions import Distribution

from reinforce_lab.errors import BadInput

STREAMS = {"training": 0, "replay": 2, "audit": 3, "resume": 4, "evaluation": 5}
ONE_AT_A_TIME = threading.RLock()


def seed_globals(seed: int) -> None:
    """Home-made environments often draw from these, and not from `self.np_random`."""
    random.seed(int(seed))
    np.random.seed(seed)
    torch.default_generator.manual_seed(int(seed))


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Seeded generators, one thread and gradients on. The caller then gets its own back.

    All threads share the global generators, so they take turns.
    """
    with ONE_AT_A_TIME, torch.inference_mode(False), torch.enable_grad():
        python, numpy, torchs = random.getstate(), np.random.get_state(), torch.get_rng_state()
        threads, validating = torch.get_num_threads(), Distribution._validate_args
        try:
            torch.set_num_threads(1)  # the number of threads changes the rounding, and so the run
            Distribution.set_default_validate_args(False)  # it takes longer than a small network
            seed_globals(seed)
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            torch.set_rng_state(torchs)
            torch.set_num_threads(threads)
            Distribution.set_default_validate_args(validating)


def module_name(typed: str) -> str:
    return typed.replace("\\", "/").removeprefix("./").removesuffix(".py").replace("/", ".")


def import_alike(name: str, flag: str) -> ModuleType:
    """Import a module, perhaps from the current folder, with the same draws in every process."""
    if name in sys.modules:
        return importlib.import_module(name)  # which waits, if another thread is still importing it
    if not all(name.split(".")):
        raise BadInput(f"{flag}: name a module in the current folder, or an installed one")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        with isolated(0):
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

    def __init__(self, seed: int, purpose: str) -> None:
        seeds = np.random.SeedSequence(seed, spawn_key=[STREAMS[purpose]])
        self.bits = np.random.Philox(seeds.spawn(1)[0])
        self.rng, self.origin = np.random.Generator(self.bits), self.bits.state
        self.env_seeds: list[int] = seeds.generate_state(4).tolist()
        self.uniforms = self._uniforms()

    def _uniforms(self) -> Iterator[float]:
        while True:  # NumPy takes as long for one as for dozens
            yield from self.rng.random(64).tolist()

    def start(self, episode: int) -> None:
        self.bits.state = self.origin
        self.bits.advance(episode << 64)
        self.uniforms = self._uniforms()
        seed_globals((self.env_seeds[3] + episode) % 2**32)

    def seed_env(self, env: Any, episode: int) -> int:
        """Returns the seed for its `reset`, which a home-made environment may well drop."""
        reset, observations, actions = (seed + episode for seed in self.env_seeds[:3])
        env.np_random = np.random.default_rng(reset)
        env.observation_space.seed(observations)
        env.action_space.seed(actions)
        return reset % 2**32
