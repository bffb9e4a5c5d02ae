"""Translate between an environment's spaces and the networks' vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.play.environments import step_limit

FLOAT32 = np.dtype(np.float32)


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
    flatten: Callable[[Any], np.ndarray]  # from an observation to a state
    to_action: Callable[[Any], Any]  # from a sample of the policy to what the environment takes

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
        units = np.empty(0, bool)
        for path, part in leaves(env.observation_space):
            if not part.is_np_flattenable:
                raise BadInput(
                    f"--env {name}: observation{path} cannot be flattened to a vector, as its "
                    f"observation space is {part}. In make_env, leave it out with Gymnasium's "
                    "FilterObservation wrapper, or give it a fixed size with TransformObservation."
                )
            units = np.append(units, [isinstance(part, Box)] * gym.spaces.flatdim(part))
        padding = None
        if isinstance(actions, MultiDiscrete | MultiBinary):
            counts = torch.tensor(np.broadcast_to(getattr(actions, "nvec", 2), actions.shape))
            counts = counts.long().reshape(-1, 1)
            padding = (torch.arange(int(counts.max())) < counts).float().log()
        threshold = spec.reward_threshold if spec else None
        if getattr(gym.registry.get(name), "max_episode_steps", None) not in (None, limit):
            threshold = None  # it was set for another time limit
        return Task(
            name=name,
            state_size=len(units),
            action_size=gym.spaces.flatdim(actions) if padding is None else padding.numel(),
            continuous=isinstance(actions, Box),
            step_limit=limit,
            reward_threshold=None if threshold is None else float(threshold),
            has_units=units.astype(bool),
            action_space=actions,
            padding=padding,
            flatten=flattener(env.observation_space),
            to_action=action_maker(actions),
        )


def parts_of(space: Dict | Tuple) -> list[tuple[Any, Space]]:
    return list(space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces))


def leaves(space: Space, path: str = "") -> list[tuple[str, Space]]:
    """The parts that are no Dict or Tuple, each with its keys as in `['arm'][0]`."""
    if isinstance(space, Dict | Tuple):
        return [leaf for key, part in parts_of(space) for leaf in leaves(part, f"{path}[{key!r}]")]
    return [(path, space)]


def flattener(space: Space) -> Callable[[Any], np.ndarray]:
    """Gymnasium's `flatten` for this space, quicker, and without cutting off fractions.

    It always copies, as the environment may write its next observation into the same buffer.
    """
    if isinstance(space, Dict | Tuple):
        return partial(flatten_parts, [(key, flattener(part)) for key, part in parts_of(space)])
    if isinstance(space, Box) and np.issubdtype(space.dtype, np.floating):
        return flatten_readings
    return partial(flatten_other, space)


def flatten_parts(parts: list[tuple[Any, Callable]], seen: Any) -> np.ndarray:
    return np.concatenate([flatten(seen[key]) for key, flatten in parts])


def flatten_readings(seen: Any) -> np.ndarray:
    state = np.array(seen)
    state = state if state.dtype is FLOAT32 else state.astype(float)
    return state if state.ndim == 1 else state.ravel()


def flatten_other(space: Any, seen: Any) -> np.ndarray:
    if type(space) is Discrete and isinstance(seen, (int, np.integer)):  # the usual case, quickly
        state = np.zeros(space.n, np.float32)
        if 0 <= (index := int(seen) - int(space.start)) < len(state):
            state[index] = 1
            return state
    whole_numbers = isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary)
    if whole_numbers and (numbers := np.asarray(seen)).dtype.kind == "f":
        if (numbers != numbers.round()).any():
            raise RunFailed(f"the observation {seen} has a fraction, but {space} holds integers")
        seen = numbers.astype(np.int64)
    if isinstance(space, Discrete | MultiDiscrete):
        indices = np.asarray(seen) - space.start
        counts = space.n if isinstance(space, Discrete) else space.nvec
        if (indices < 0).any() or (indices >= counts).any():
            raise RunFailed(f"the observation {seen} lies outside its space, {space}")
    return flatten_readings(seen if isinstance(space, Box) else gym.spaces.flatten(space, seen))


def action_maker(space: Space) -> Callable[[Any], Any]:
    return int if isinstance(space, Discrete) and space.start == 0 else partial(as_action, space)


def as_action(space: Any, sample: Any) -> Any:
    if type(space) is Discrete:
        return int(sample) + int(space.start)
    action = np.asarray(sample).reshape(space.shape)
    if isinstance(space, Box):
        action = np.minimum(np.maximum(action, space.low), space.high)
        action = action if space.dtype.kind == "f" else action.round()  # type: ignore[union-attr]
    else:
        action = action + getattr(space, "start", 0)
    return action.astype(space.dtype, copy=False)
