"""Find and make a Gymnasium environment, and hold it to Gymnasium's interface."""

import difflib
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit

from reinforce_lab.errors import BadInput, Diverged, RunFailed, describe, passed_through_users_code
from reinforce_lab.play.randomness import import_alike, module_name, seed_globals
from reinforce_lab.settings import Range, check_value

OLD_GYM = "the environment uses the old Gym interface: Gymnasium's"
SEQUENCES = tuple, list
Statistics = list[dict[str, torch.Tensor]]


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Each wrapper from the outside in, and then the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def step_limit(env: gym.Env) -> int | None:
    timers = [layer for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min((timer._max_episode_steps for timer in timers), default=None)


def find_id(typed: str) -> str:
    """The full id for what was typed, `module:` prefix included. Imports that module."""
    module, _, name = typed.strip().rpartition(":")
    if module := module_name(module):
        import_alike(module, f"--env {typed}")
    if name not in gym.registry and gym.envs.registration.ENV_ID_RE.fullmatch(name):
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


def time_limit(settings: Any) -> int | None:
    """The user's, or else the one that the environment was registered with."""
    spec = gym.registry[find_id(settings.env).rpartition(":")[2]]
    typed = settings.max_episode_steps or settings.env_kwargs.get("max_episode_steps")
    typed = int(typed) if isinstance(typed, float) and typed.is_integer() else typed
    check_value("env-kwargs max-episode-steps", typed, Annotated[int, Range(1)])
    return typed or spec.max_episode_steps


def fallback_limit(settings: Any) -> int:
    """For an environment without a limit: a few random episodes show whether it ends itself."""
    lengths, most = [], 100_000
    with make(replace(settings, max_episode_steps=most), 0, False) as env:
        env.unwrapped.np_random = np.random.default_rng(0)
        env.action_space.seed(0)
        with suppress(Exception, SystemExit):  # training will meet it too, and say where
            for _ in range(10):
                env.reset()
                lengths.append(1)
                while not any(env.step(env.action_space.sample())[2:4]):
                    lengths[-1] += 1
                if lengths[-1] >= most or max(lengths) > max(1000, 3 * min(lengths)):
                    return 1000  # it never ends, or only by rare luck
    return max(5000, 2 * max(lengths, default=0))


def make(settings: Any, seed: int, render: bool) -> gym.Env:
    """The environment that the settings name, always with a time limit."""
    spec = gym.registry[find_id(settings.env).rpartition(":")[2]]
    # Not every environment accepts a render_mode, even None.
    options: Any = settings.env_kwargs | ({"render_mode": "rgb_array"} if render else {})
    options["max_episode_steps"] = time_limit(settings) or fallback_limit(settings)
    try:
        if isinstance(spec.entry_point, str):
            import_alike(spec.entry_point.partition(":")[0], f"--env {settings.env}")
        seed_globals(seed)
        # The checker only warns, in every worker, and also of harmless things like float64.
        env = gym.make(replace(spec, order_enforce=False), disable_env_checker=True, **options)
    except BadInput:
        raise
    except Exception as error:
        refused = any(f"unexpected keyword argument '{key}'" in str(error) for key in options)
        explained = refused or isinstance(error, gym.error.Error)  # it says what to install
        if passed_through_users_code(error) and not explained:
            raise
        given = "".join(f" {key}={value}" for key, value in settings.env_kwargs.items())
        typed = f"--env {settings.env}" + f" --env-kwargs{given}" * bool(given)
        raise BadInput(f"{typed}: {describe(error)}") from error
    # A running normalisation is no part of the task's reward, wherever it lies. Other wrappers are.
    above: list[Any] = [each for each in layers(env) if isinstance(each, NormalizeReward)]
    if not above and spec.additional_wrappers:
        return ReturnRecorder(env)
    wrapper = above[-1] if above else env  # beneath the time limit, it can name an old interface
    wrapper.env = ReturnRecorder(wrapper.env)  # type: ignore[union-attr]
    return env


class ReturnRecorder(gym.Wrapper):
    """Lies beneath the wrappers of `make_env`, where it adds up the task's own rewards."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.score, self.terminated = 0.0, False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        wanted = f"{OLD_GYM} reset(*, seed=None, options=None) returns (observation, info)"
        try:
            result = self.env.reset(seed=seed, options=options)
        except TypeError as error:
            if "reset() got an unexpected keyword argument" in str(error):
                raise RunFailed(wanted) from None
            raise
        pair = isinstance(result, tuple | list) and len(result) == 2
        if not (pair and isinstance(result[1], dict | None)):
            raise RunFailed(wanted)
        return result

    def step(self, action: Any) -> tuple:
        result: Any = self.env.step(action)
        if not isinstance(result, SEQUENCES) or len(result) != 5:
            old = isinstance(result, tuple | list) and len(result) == 4
            start = OLD_GYM if old else "the environment's step() returns something else, but"
            raise RunFailed(
                f"{start} step() returns (observation, reward, terminated, truncated, info)"
            )
        reward, self.terminated = result[1], result[2]
        if type(reward) is not float or not math.isfinite(reward):
            result = result[0], (reward := as_reward(reward)), *result[2:]
        self.score += reward
        return result


def as_reward(reward: Any) -> float:
    try:
        number = float(reward if isinstance(reward, (float, int)) else np.asarray(reward).item())
    except (TypeError, ValueError):
        raise RunFailed(f"the reward must be one number, not {reward!r}") from None
    if not math.isfinite(number):
        raise Diverged(f"the reward is not finite ({number})")
    return number


def return_recorder(env: gym.Env) -> ReturnRecorder:
    """An edited `make_env` may have made its own environment, which then gets one."""
    wrappers: list[Any] = list(layers(env))[:-1]
    if found := [each for each in wrappers if isinstance(each, ReturnRecorder)]:
        return found[0]
    wrappers[-1].env = ReturnRecorder(env.unwrapped)
    return wrappers[-1].env


def normalizers(env: gym.Env) -> Iterator[tuple[Any, Any]]:
    for layer in layers(env):
        if isinstance(layer, NormalizeObservation):
            yield layer, layer.obs_rms
        elif isinstance(layer, NormalizeReward):
            yield layer, layer.return_rms


def wrapper_statistics(env: gym.Env) -> Statistics:
    """What Gymnasium's normalising wrappers have learned, which the policy depends on."""
    return [
        {name: torch.tensor(np.asarray(getattr(seen, name))) for name in ("mean", "var", "count")}
        for _, seen in normalizers(env)
    ]


def freeze_wrappers(env: gym.Env, statistics: Statistics) -> None:
    for (wrapper, seen), learned in zip(normalizers(env), statistics, strict=False):
        wrapper.update_running_mean = False
        for name, value in learned.items():
            setattr(seen, name, value.numpy())
