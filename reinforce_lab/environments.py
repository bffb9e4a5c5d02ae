"""Make a Gymnasium environment, and describe what the networks need to know about it."""

import difflib
import importlib
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reinforce_lab.errors import BadInput

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

FALLBACK_STEP_LIMIT = 1000


@dataclass(frozen=True)
class Task:
    name: str
    state_size: int  # of the flattened observation
    action_size: int  # the number of discrete actions, or of continuous dimensions
    continuous: bool
    step_limit: int
    reward_threshold: float | None

    @staticmethod
    def of(env: gym.Env) -> "Task":
        spec, limit, actions = env.unwrapped.spec, step_limit(env), env.action_space
        assert spec is not None and limit is not None, "the environment must come from make()"
        if not isinstance(actions, gym.spaces.Discrete | gym.spaces.Box):
            raise BadInput(f"--env {spec.id}: the action space {actions} is not Discrete or Box")
        try:
            state_size = gym.spaces.flatdim(env.observation_space)
        except (ValueError, NotImplementedError):
            raise BadInput(
                f"--env {spec.id}: the observation space {env.observation_space} "
                "cannot be flattened to a vector"
            ) from None
        return Task(
            name=spec.id,
            state_size=state_size,
            action_size=gym.spaces.flatdim(actions),
            continuous=isinstance(actions, gym.spaces.Box),
            step_limit=limit,
            reward_threshold=None
            if spec.reward_threshold is None
            else float(spec.reward_threshold),
        )


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Each wrapper from the outside in, and then the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def step_limit(env: gym.Env) -> int | None:
    timers = [layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    return min((timer._max_episode_steps for timer in timers), default=None)


def seed_global_generators(seed: int) -> None:
    """Home-made environments often draw from these, and not from `self.np_random`."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


def find_id(typed: str) -> str:
    """The full id for what was typed, `module:` prefix included. Imports that module."""
    module, _, name = typed.strip().rpartition(":")
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if module:
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        importlib.import_module(module)
    if name not in gym.registry:
        namespace, stem, version = parse_env_id(name)
        if version is None:
            name = get_env_id(namespace, stem, find_highest_version(namespace, stem))
    if name not in gym.registry:
        known = {known_id.lower(): known_id for known_id in gym.registry}
        nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)[0]
        raise BadInput(
            f"--env: no environment is named {name!r}; the nearest is {known[nearest]}. "
            "For one that a module registers, write module:Name-v0."
        )
    return f"{module}:{name}" if module else name


def make(env_id: str, max_episode_steps: int | None, seed: int, render: bool) -> gym.Env:
    """The environment, always with a time limit."""
    env_id = find_id(env_id)
    seed_global_generators(seed)
    # Not every environment accepts a render_mode, even None.
    options: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
    # The checker would warn in every worker about harmless things such as float64 observations.
    env = gym.make(env_id, max_episode_steps, disable_env_checker=True, **options)
    return env if step_limit(env) else FallbackTimeLimit(env, FALLBACK_STEP_LIMIT)


class FallbackTimeLimit(gym.wrappers.TimeLimit):
    """A limit that neither the environment nor the user chose, so the command announces it."""
