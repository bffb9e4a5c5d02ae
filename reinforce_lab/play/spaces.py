"""Translate between an environment's spaces and the networks' vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.play import kernel
from reinforce_lab.play.environments import as_reward, referee_of, step_limit


@dataclass(frozen=True)
class Task:
    """What the networks need to know about an environment."""

    name: str
    state_size: int  # of the flattened observation
    action_size: int  # the policy's outputs: logits, or the means of continuous actions
    continuous: bool
    step_limit: int
    reward_threshold: float | None
    has_units: np.ndarray  # for each number of a state: False where it is a flag or one-hot
    action_space: Space
    padding: torch.Tensor | None  # [parts, most choices] of a compound action: 0, or −∞ if unused

    @staticmethod
    def of(env: gym.Env) -> "Task":
        spec, limit, actions = env.unwrapped.spec, step_limit(env), env.action_space
        name = spec.id if spec else type(env.unwrapped).__name__
        if limit is None:
            raise BadInput(f"make_env: {name} needs a gymnasium.wrappers.TimeLimit")
        if not isinstance(actions, Discrete | Box | MultiDiscrete | MultiBinary):
            raise BadInput(
                f"--env {name}: the action space {actions} is not Discrete, MultiDiscrete, "
                "MultiBinary or Box"
            )
        try:
            units = has_units(env.observation_space)
        except (ValueError, NotImplementedError):
            raise BadInput(
                f"--env {name}: the observation space {env.observation_space} "
                "cannot be flattened to a vector"
            ) from None
        padding = None
        if isinstance(actions, MultiDiscrete | MultiBinary):
            counts = torch.tensor(np.broadcast_to(getattr(actions, "nvec", 2), actions.shape))
            counts = counts.long().reshape(-1, 1)
            padding = (torch.arange(int(counts.max())) < counts).float().log()
        threshold = spec.reward_threshold if spec else None
        return Task(
            name=name,
            state_size=len(units),
            action_size=gym.spaces.flatdim(actions) if padding is None else padding.numel(),
            continuous=isinstance(actions, Box),
            step_limit=limit,
            reward_threshold=None if threshold is None else float(threshold),
            has_units=units,
            action_space=actions,
            padding=padding,
        )


def parts_of(space: Dict | Tuple) -> list[tuple[Any, Space]]:
    return list(space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces))


def has_units(space: Space) -> np.ndarray:
    if isinstance(space, Dict | Tuple):
        return np.concatenate([has_units(part) for _, part in parts_of(space)])
    return np.full(gym.spaces.flatdim(space), isinstance(space, Box))


def encoder(space: Space) -> Callable[[Any], np.ndarray]:
    """Gymnasium's `flatten` for this space, quicker, and without cutting off fractions.

    It always copies, as the environment may write its next observation into the same buffer.
    """
    if isinstance(space, Dict | Tuple):
        parts = [(key, encoder(part)) for key, part in parts_of(space)]
        return lambda seen: np.concatenate([encode(seen[key]) for key, encode in parts])
    if isinstance(space, Box) and np.issubdtype(space.dtype, np.floating):
        return lambda seen: np.array(seen, np.float32).ravel()
    whole_numbers = isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary)

    def general(seen: Any) -> np.ndarray:
        if whole_numbers and (numbers := np.asarray(seen)).dtype.kind == "f":
            if (numbers != numbers.round()).any():
                raise RunFailed(
                    f"the observation {seen} has a fraction, but {space} holds integers"
                )
            seen = numbers.astype(np.int64)
        if isinstance(space, Discrete | MultiDiscrete):
            index = np.asarray(seen) - space.start
            counts = space.n if isinstance(space, Discrete) else space.nvec
            if (index < 0).any() or (index >= counts).any():
                raise RunFailed(f"the observation {seen} lies outside its space, {space}")
        flat = seen if isinstance(space, Box) else gym.spaces.flatten(space, seen)
        return np.array(flat, np.float32).ravel()

    if not isinstance(space, Discrete):
        return general
    start, count = int(space.start), int(space.n)

    def one_hot(seen: Any) -> np.ndarray:
        if not (isinstance(seen, (int, np.integer)) and 0 <= int(seen) - start < count):
            return general(seen)
        state = np.zeros(count, np.float32)
        state[int(seen) - start] = 1
        return state

    return one_hot


def decoder(space: Any) -> Callable[[Any], Any]:
    """From a sample of the policy to an action that the space contains."""
    shape, dtype = space.shape, space.dtype
    if isinstance(space, Discrete):
        start = int(space.start)
        return lambda sample: int(sample) + start
    if not isinstance(space, Box):
        starts = getattr(space, "start", 0)
        return lambda sample: (np.asarray(sample).reshape(shape) + starts).astype(dtype)
    low, high, whole_numbers = space.low, space.high, not np.issubdtype(dtype, np.floating)

    quick = len(shape) == 1 and dtype in (np.float32, np.float64)

    def clipped(sample: Any) -> np.ndarray:
        if quick and type(sample) is np.ndarray and sample.shape == shape:
            return kernel.clipped(sample, low, high)
        action = np.minimum(np.maximum(np.asarray(sample).reshape(shape), low), high)
        return (action.round() if whole_numbers else action).astype(dtype, copy=False)

    return clipped


class VectorView(gym.Wrapper):
    """The environment as `play_episode` sees it: flat float32 states out, policy samples in."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.referee, self.size = referee_of(env), gym.spaces.flatdim(env.observation_space)
        self.encode, self.decode = encoder(env.observation_space), decoder(env.action_space)
        self.first_seed: int | None = None  # later episodes continue the environment's stream
        self.terminated = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        seed, self.first_seed = self.first_seed if seed is None else seed, None
        observation, info = self.env.reset(seed=seed, options=options)
        self.referee.score = 0.0
        return self._state(observation), info

    def step(self, action: Any) -> tuple:
        observation, reward, self.terminated, truncated, info = self.env.step(self.decode(action))
        if type(reward) is not float:
            reward = as_reward(reward)
        return self._state(observation), reward, self.terminated, truncated, info

    def _state(self, observation: Any) -> np.ndarray:
        state = self.encode(observation)
        if len(state) != self.size:  # compiled code checks no bounds
            raise RunFailed(f"an observation of {len(state)} numbers does not fit its space")
        if not kernel.all_finite(state):
            raise RunFailed("the observation is not finite")
        return state
