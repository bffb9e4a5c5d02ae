"""Every random number of a run comes from its seed."""

import pickle
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Literal, TypeVar

import gymnasium as gym
import numpy as np
import torch
from torch.distributions import Distribution

Item = TypeVar("Item")
Purpose = Literal["training", "replay", "audit", "evaluation"]
STREAM_NUMBERS = {"training": 0, "replay": 2, "audit": 3, "evaluation": 5}
AFTER_THE_START = 2**31  # added to an episode's number, this gives seeds that no start has used
ONE_AT_A_TIME = threading.RLock()


def seed_globals(seed: int) -> None:
    """Home-made environments often draw from these generators, and not from `self.np_random`."""
    random.seed(int(seed))
    np.random.seed(seed)
    torch.default_generator.manual_seed(int(seed))


def global_states() -> bytes:
    """This changes whenever anything draws from one of the global generators."""
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run a block with seeded generators, one thread and gradients on, and then undo all that.

    All threads share the global generators, so they take turns.
    """
    with ONE_AT_A_TIME, torch.inference_mode(False), torch.enable_grad():
        python_state = random.getstate()
        numpy_state = np.random.get_state()
        torch_state = torch.get_rng_state()
        threads = torch.get_num_threads()
        dtype = torch.get_default_dtype()
        validating = Distribution._validate_args
        try:
            torch.set_num_threads(1)  # the number of threads changes the rounding, and so the run
            Distribution.set_default_validate_args(False)  # it takes longer than a small network
            seed_globals(seed)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            torch.set_rng_state(torch_state)
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)
            Distribution.set_default_validate_args(validating)


def in_bulk(make_many: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    """An endless supply, which is filled up whenever it runs out."""
    return chain.from_iterable(iter(make_many, None))


class Stream:
    """The random draws behind the actions. Each episode has its own stretch of them.

    So the n-th episode gets the same draws under every method and every --rollout, however long
    the earlier episodes lasted.
    """

    def __init__(self, seed: int, purpose: Purpose) -> None:
        seeds = np.random.SeedSequence(seed, spawn_key=[STREAM_NUMBERS[purpose]])
        self.bits = np.random.Philox(seeds.spawn(1)[0])
        self.origin = self.bits.state
        self.rng = np.random.Generator(self.bits)
        self.uniforms = self._uniforms()
        self.spare_normals: Iterator[np.ndarray] = iter(())
        four_seeds: list[int] = seeds.generate_state(4).tolist()
        self.reset_seed, self.observation_seed, self.action_seed, self.global_seed = four_seeds

    def _uniforms(self) -> Iterator[float]:
        """NumPy takes as long to draw one number as to draw dozens."""
        return in_bulk(lambda: self.rng.random(64).tolist())

    def normals(self, count: int) -> np.ndarray:
        noise = next(self.spare_normals, None)
        if noise is None or len(noise) != count:
            self.spare_normals = iter(self.rng.standard_normal((32, count), np.float32))
            noise = next(self.spare_normals)
        return noise

    def start(self, episode: int) -> None:
        """Jump to this episode's stretch of draws."""
        self.bits.state = self.origin
        self.bits.advance(episode << 64)
        self.uniforms = self._uniforms()
        self.spare_normals = iter(())
        seed_globals((self.global_seed + episode) % 2**32)

    def part_ways(self, env: gym.Env, episode: int) -> None:
        """After a start that a group shares, give this episode luck of its own."""
        self.start(episode + AFTER_THE_START)
        luck = np.random.PCG64(self.reset_seed + episode + AFTER_THE_START)
        if isinstance(env.np_random.bit_generator, np.random.PCG64):
            env.np_random.bit_generator.state = luck.state  # in place, as it may be known elsewhere

    def seed_env(self, env: gym.Env, episode: int) -> int:
        """Seed the environment directly, as it may ignore the seed for `reset` that we return."""
        env.np_random = np.random.default_rng(self.reset_seed + episode)
        env.observation_space.seed(self.observation_seed + episode)
        env.action_space.seed(self.action_seed + episode)
        return (self.reset_seed + episode) % 2**32
