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
from reinforce_lab.play import kernel
from reinforce_lab.play.wrappers import step_limit, wrappers_of

FLOAT32 = np.dtype(np.float32)

Observation = Any  # whatever the environment's observation space holds
Action = Any  # whatever its action space holds
Flatten = Callable[[Observation], np.ndarray]
ActionSpace = Discrete | Box | MultiDiscrete | MultiBinary


class DoesNotFit(Exception):
    """An observation, or one of its parts, has another size than its space says."""


@dataclass(frozen=True)
class Task:
    """What the networks need to know about an environment."""

    name: str
    state_size: int  # of the flattened observation
    action_size: int  # the policy's outputs: logits, or the means of continuous actions
    continuous: bool
    compound: bool  # an action is several choices at once
    step_limit: int
    reward_threshold: float | None
    has_units: np.ndarray  # for each number of a state: False where it is a flag or one-hot
    action_space: ActionSpace
    action_bounds: Box | None  # of continuous actions, even if a wrapper that clips hides them
    padding: torch.Tensor  # [parts, most choices] of a compound action: 0, or −∞ where unused
    flatten: Flatten  # from an observation to a state
    to_action: Callable[[Any], Action]  # from a sample of the policy to what the environment takes

    @staticmethod
    def of(env: gym.Env) -> "Task":
        spec = env.unwrapped.spec
        name = spec.id if spec else type(env.unwrapped).__name__
        limit = step_limit(env)
        if limit is None:
            raise BadInput(f"make_env: {name} needs a gymnasium.wrappers.TimeLimit")
        actions = env.action_space
        if not isinstance(actions, ActionSpace):
            raise BadInput(
                f"--env {name}: the action space {actions} is not Discrete, MultiDiscrete, "
                "MultiBinary or Box"
            )
        has_units = readings_with_units(env.observation_space, name)
        compound = isinstance(actions, MultiDiscrete | MultiBinary)
        padding = padding_of(actions) if compound else torch.empty(0)
        return Task(
            name=name,
            state_size=len(has_units),
            action_size=padding.numel() if compound else gym.spaces.flatdim(actions),
            continuous=isinstance(actions, Box),
            compound=compound,
            step_limit=limit,
            reward_threshold=reward_threshold(env, limit),
            has_units=has_units,
            action_space=actions,
            action_bounds=bounds_beneath(env) if isinstance(actions, Box) else None,
            padding=padding,
            flatten=flattener(env.observation_space),
            to_action=action_maker(actions),
        )


def bounds_beneath(env: gym.Env) -> Box:
    """A wrapper such as ClipAction declares an endless box, but passes actions on unchanged."""
    box: Any = env.action_space
    for wrapper in wrappers_of(env):
        beneath = wrapper.env.action_space
        if beneath == wrapper.action_space:
            continue
        is_endless = not (box.bounded_below.any() or box.bounded_above.any())
        if not (is_endless and isinstance(beneath, Box) and keeps_the_units(wrapper, beneath)):
            break
        box = beneath
    return box


def keeps_the_units(wrapper: gym.Wrapper, beneath: Box) -> bool:
    if not isinstance(wrapper, gym.ActionWrapper) or beneath.shape != wrapper.action_space.shape:
        return False
    corners = (beneath.low, beneath.high)
    return all(np.array_equal(wrapper.action(corner.copy()), corner) for corner in corners)


def readings_with_units(space: Space, env_name: str) -> np.ndarray:
    has_units: list[bool] = []
    for path, part in leaves(space):
        if not part.is_np_flattenable:
            raise BadInput(
                f"--env {env_name}: observation{path} cannot be flattened to a vector, as its "
                f"observation space is {part}. In make_env, leave it out with Gymnasium's "
                "FilterObservation wrapper, or give it a fixed size with TransformObservation."
            )
        has_units += [isinstance(part, Box)] * gym.spaces.flatdim(part)
    return np.array(has_units, bool)


def choice_counts(space: ActionSpace) -> np.ndarray:
    """How many choices each part of a space of choices has."""
    if isinstance(space, Discrete):
        return np.array(space.n)
    if isinstance(space, MultiDiscrete):
        return space.nvec
    return np.full(space.shape or (), 2)


def padding_of(actions: ActionSpace) -> torch.Tensor:
    """The parts may differ in their number of choices. A logit of −∞ rules a choice out."""
    counts = choice_counts(actions)
    choices_of_each_part = torch.tensor(counts.astype(int)).reshape(-1, 1)
    exists = torch.arange(int(counts.max())) < choices_of_each_part
    return exists.float().log()


def reward_threshold(env: gym.Env, limit: int) -> float | None:
    spec = env.unwrapped.spec
    if spec is None or spec.reward_threshold is None:
        return None
    registered = gym.registry.get(spec.id)
    if registered and registered.max_episode_steps not in (None, limit):
        return None  # the threshold was set for another time limit
    return float(spec.reward_threshold)


def parts_of(space: Dict | Tuple) -> list[tuple[str | int, Space]]:
    if isinstance(space, Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces))


def leaves(space: Space, path: str = "") -> list[tuple[str, Space]]:
    """The parts that are no Dict or Tuple, each with the keys to it, as in `['arm'][0]`."""
    if not isinstance(space, Dict | Tuple):
        return [(path, space)]
    found = []
    for key, part in parts_of(space):
        found += leaves(part, f"{path}[{key!r}]")
    return found


def name_of_reading(space: Space, index: int) -> str:
    """Where one number of a flat state comes from, as in `observation['arm'][0][2]`."""
    names = []
    for path, part in leaves(space):
        names += [f"observation{path}[{i}]" for i in range(gym.spaces.flatdim(part))]
    return names[index]


def flattener(space: Space) -> Flatten:
    """Gymnasium's `flatten` for this space, but quicker, and without cutting off fractions.

    It always copies, as the environment may write its next observation into the same buffer.
    """
    if isinstance(space, Dict | Tuple):
        parts = [(key, flattener(part), gym.spaces.flatdim(part)) for key, part in parts_of(space)]
        return partial(flatten_parts, parts)
    if isinstance(space, Box) and np.issubdtype(space.dtype, np.floating):
        return flatten_readings
    if isinstance(space, Discrete):
        return partial(flatten_choice, space)
    return partial(flatten_other, space)


def flatten_parts(parts: list[tuple[str | int, Flatten, int]], seen: Observation) -> np.ndarray:
    if isinstance(seen, tuple | list) and len(seen) != len(parts):
        raise DoesNotFit
    pieces = []
    for key, flatten, size in parts:
        pieces.append(flatten(seen[key]))
        if len(pieces[-1]) != size:
            raise DoesNotFit
    return np.concatenate(pieces)


def flatten_readings(observation: Observation) -> np.ndarray:
    state = np.array(observation)
    if state.dtype is not FLOAT32:
        state = state.astype(float)
    return state if state.ndim == 1 else state.ravel()


def flatten_choice(space: Discrete, observation: Observation) -> np.ndarray:
    if isinstance(observation, (int, np.integer)):  # the usual case, which we make quick
        index = int(observation) - int(space.start)
        one_hot = np.zeros(space.n, np.float32)
        if 0 <= index < len(one_hot):
            one_hot[index] = 1
            return one_hot
    return flatten_other(space, observation)


def flatten_other(space: Space, observation: Observation) -> np.ndarray:
    if isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
        observation = as_whole_numbers(space, observation)
    if isinstance(space, Box):
        return flatten_readings(observation)
    if isinstance(space, Discrete | MultiDiscrete | MultiBinary):
        counts = choice_counts(space)
        if observation.size != counts.size or observation.dtype.kind not in "biu":
            raise DoesNotFit
        observation = observation.reshape(counts.shape)
        indices = observation - getattr(space, "start", 0)
        if (indices < 0).any() or (indices >= counts).any():
            raise RunFailed(f"the observation {observation} lies outside its space, {space}")
    return flatten_readings(gym.spaces.flatten(space, observation))


def as_whole_numbers(space: Space, observation: Observation) -> np.ndarray:
    numbers = np.asarray(observation)
    if numbers.dtype.kind != "f":
        return numbers
    if (numbers != numbers.round()).any():
        raise RunFailed(f"the observation {numbers} has a fraction, but {space} holds integers")
    return numbers.astype(np.int64)


def action_maker(space: ActionSpace) -> Callable[[Any], Action]:
    if isinstance(space, Discrete) and space.start == 0:
        return int  # the usual case, which we make quick
    if isinstance(space, Box) and space.dtype == FLOAT32 and len(space.shape) == 1:
        return partial(as_float32_vector, space)
    return partial(as_action, space)


def as_float32_vector(box: Box, sample: Any) -> Action:
    """The usual continuous action, which we make quick."""
    if type(sample) is torch.Tensor:
        action = np.array(sample.tolist(), FLOAT32)  # quicker than `numpy`, and it is a copy
        if action.shape == box.low.shape:
            kernel.clip(action, box.low, box.high)
            return action
    return as_action(box, sample)


def as_action(space: ActionSpace, sample: Any) -> Action:
    if isinstance(space, Discrete):
        return int(sample) + int(space.start)
    action = sample.detach().numpy() if isinstance(sample, torch.Tensor) else np.asarray(sample)
    action = action.reshape(space.shape)
    if isinstance(space, Box):
        action = np.minimum(np.maximum(action, space.low), space.high)
        if not np.issubdtype(space.dtype, np.floating):
            action = action.round()
    elif isinstance(space, MultiDiscrete):
        action = action + space.start
    return action.astype(space.dtype)  # a copy, which the environment is free to change
