"""Look into an environment's wrappers, and add the one that holds it to Gymnasium's interface."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit
from gymnasium.wrappers.utils import RunningMeanStd

from reinforce_lab.errors import Diverged, RunFailed

OLD_GYM = "the environment uses the old Gym interface: Gymnasium's"
RESET_INTERFACE = "reset(*, seed=None, options=None) returns (observation, info)"
STEP_INTERFACE = "step() returns (observation, reward, terminated, truncated, info)"
SEQUENCES = (tuple, list)

WrapperStatistics = list[dict[str, torch.Tensor]]  # the mean, var and count of each normaliser


def wrappers_of(env: gym.Env) -> list[gym.Wrapper]:
    """From the outside in."""
    found = []
    while isinstance(env, gym.Wrapper):
        found.append(env)
        env = env.env
    return found


def step_limit(env: gym.Env) -> int | None:
    timers = [wrapper for wrapper in wrappers_of(env) if isinstance(wrapper, TimeLimit)]
    return min((timer._max_episode_steps for timer in timers), default=None)


class ReturnRecorder(gym.Wrapper):
    """Lies beneath the wrappers of `make_env`, where it adds up the task's own rewards."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.score = 0.0
        self.terminated = False

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        try:
            result = self.env.reset(seed=seed, options=options)
        except TypeError as error:
            if "reset() got an unexpected keyword argument" in str(error):
                raise RunFailed(f"{OLD_GYM} {RESET_INTERFACE}") from None
            raise
        is_pair = isinstance(result, SEQUENCES) and len(result) == 2
        if not is_pair or not isinstance(result[1], dict | None):
            raise RunFailed(f"{OLD_GYM} {RESET_INTERFACE}")
        return result

    def step(self, action: Any) -> tuple:
        result = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise wrong_step_result(result) from None
        if type(reward) is not float or not math.isfinite(reward):
            reward = as_reward(reward)
        self.score += reward
        self.terminated = terminated
        return observation, reward, terminated, truncated, info


def wrong_step_result(result: object) -> RunFailed:
    if isinstance(result, SEQUENCES) and len(result) == 4:
        return RunFailed(f"{OLD_GYM} {STEP_INTERFACE}")
    return RunFailed(f"the environment's step() returns something else, but {STEP_INTERFACE}")


def as_reward(reward: object) -> float:
    try:
        is_number = isinstance(reward, (float, int))
        number = float(reward if is_number else np.asarray(reward).item())  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise RunFailed(f"the reward must be one number, not {reward!r}") from None
    if not math.isfinite(number):
        raise Diverged(f"the reward is not finite ({number})")
    return number


def return_recorder(env: gym.Env) -> ReturnRecorder:
    """The environment's recorder. If an edited `make_env` made its own environment, add one."""
    wrappers = wrappers_of(env)
    for wrapper in wrappers:
        if isinstance(wrapper, ReturnRecorder):
            return wrapper
    recorder = ReturnRecorder(env.unwrapped)
    wrappers[-1].env = recorder
    return recorder


class StartRecorder(gym.Wrapper):
    """Lies beneath all the wrappers, where it keeps the task's own first observation."""

    observation: Any = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        result = self.env.reset(seed=seed, options=options)
        self.observation = deepcopy(result[0])
        return result


def start_recorder(env: gym.Wrapper) -> StartRecorder:
    """It is added when it is first needed, as every wrapper slows each step down."""
    innermost = wrappers_of(env)[-1]
    if isinstance(innermost, StartRecorder):
        return innermost
    recorder = StartRecorder(innermost.env)
    innermost.env = recorder
    return recorder


class OwnDtype(gym.Wrapper):
    """Lets an environment keep the default dtype that it has set for torch. Ours is float32."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        torch.set_default_dtype(self.dtype)
        result = self.env.reset(seed=seed, options=options)
        torch.set_default_dtype(torch.float32)
        return result

    def step(self, action: Any) -> tuple:
        torch.set_default_dtype(self.dtype)
        result = self.env.step(action)
        torch.set_default_dtype(torch.float32)
        return result


def normalizers(
    env: gym.Env,
) -> Iterator[tuple[NormalizeObservation | NormalizeReward, RunningMeanStd]]:
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, NormalizeObservation):
            yield wrapper, wrapper.obs_rms
        elif isinstance(wrapper, NormalizeReward):
            yield wrapper, wrapper.return_rms


def wrapper_statistics(env: gym.Env) -> WrapperStatistics:
    """What Gymnasium's normalising wrappers have learned. The policy depends on it."""
    statistics = []
    for _, running in normalizers(env):
        learned = {"mean": running.mean, "var": running.var, "count": running.count}
        statistics.append({name: torch.tensor(np.asarray(x)) for name, x in learned.items()})
    return statistics


def freeze_wrappers(env: gym.Env, statistics: WrapperStatistics) -> None:
    """Give the normalising wrappers these statistics, and stop them from learning."""
    for (wrapper, running), learned in zip(normalizers(env), statistics, strict=False):
        wrapper.update_running_mean = False
        for name, value in learned.items():
            setattr(running, name, value.numpy())
