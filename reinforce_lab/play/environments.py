"""Find and make the Gymnasium environment that the settings name."""

from __future__ import annotations

import difflib
import inspect
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import (
    ENV_ID_RE,
    EnvSpec,
    find_highest_version,
    get_env_id,
    parse_env_id,
)
from gymnasium.wrappers import NormalizeReward

from reinforce_lab.errors import BadInput, describe, passed_through_users_code
from reinforce_lab.play.importing import import_users_module, module_name
from reinforce_lab.play.randomness import seed_globals
from reinforce_lab.play.wrappers import ReturnRecorder, wrappers_of
from reinforce_lab.settings import SWITCHES, Range, as_count, check_value

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings

# For an environment without a time limit, a few random episodes show whether it ends itself.
TRIAL_EPISODES = 10
TRIAL_STEPS = 100_000
LIMIT_IF_ENDLESS = 1000
LEAST_LIMIT_IF_IT_ENDS = 5000


def without_module(env_id: str) -> str:
    """`Maze-v0` for `mine:Maze-v0`."""
    return env_id.rpartition(":")[2]


def find_id(typed: str) -> str:
    """The full id for what was typed, with its `module:` prefix. This imports that module."""
    typed_module, _, name = typed.strip().rpartition(":")
    module = module_name(typed_module)
    if module:
        import_users_module(module, f"--env {typed}")
    if name not in gym.registry and ENV_ID_RE.fullmatch(name):
        namespace, stem, version = parse_env_id(name)
        if version is None:
            name = get_env_id(namespace, stem, find_highest_version(namespace, stem))
    if name not in gym.registry:
        raise BadInput(f"--env: no environment is named {name!r}. {hint_for_unknown(name)}")
    return f"{module}:{name}" if module else name


def hint_for_unknown(name: str) -> str:
    namespace, _, _ = name.rpartition("/")
    known = {known_id.lower(): known_id for known_id in gym.registry}
    if namespace:  # only an id of the same package can be what was meant
        known = {key: known[key] for key in known if key.startswith(f"{namespace.lower()}/")}
    hint = (
        "If another package or a module of yours registers it, install that and name it first, "
        "as in ale_py:ALE/Pong-v5 or mine:Maze-v0."
    )
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    if nearest:
        return f"The nearest is {known[nearest[0]]}. {hint}"
    if namespace and not known:
        return f"No package that provides {namespace}/ has been imported. {hint}"
    return hint


def with_switches(settings: Settings) -> Settings:
    """Text such as "no" would count as true, so read it as a bool where the constructor has one."""
    kwargs = dict(settings.env_kwargs)
    for key, value in kwargs.items():
        if isinstance(value, str) and isinstance(default_of(key, settings), bool):
            if value.lower() not in SWITCHES:
                raise BadInput(f"--env-kwargs: {key} must be True or False, not {value!r}")
            kwargs[key] = SWITCHES[value.lower()]
    return replace(settings, env_kwargs=kwargs)


def default_of(key: str, settings: Settings) -> object:
    spec = spec_of(settings)
    if key in spec.kwargs:
        return spec.kwargs[key]
    creator: Any = spec.entry_point
    if isinstance(creator, str):
        module, _, name = creator.partition(":")
        try:
            creator = getattr(import_users_module(module, f"--env {settings.env}"), name)
        except gym.error.DependencyNotInstalled:  # `make` will say what to install
            return None
    for constructor in getattr(creator, "__mro__", [creator]):  # a subclass may pass **kwargs on
        with suppress(ValueError, KeyError):
            return inspect.signature(constructor).parameters[key].default
    return None


def spec_of(settings: Settings) -> EnvSpec:
    return gym.registry[without_module(find_id(settings.env))]


def time_limit(settings: Settings) -> int | None:
    """The user's time limit, or else the one that the environment was registered with."""
    typed = settings.max_episode_steps or as_count(settings.env_kwargs.get("max_episode_steps"))
    check_value("env-kwargs max-episode-steps", typed, Annotated[int | None, Range(1)])
    return typed or spec_of(settings).max_episode_steps


def fallback_limit(settings: Settings) -> int:
    """A time limit for an environment that has none. It does not cut short one that ends itself."""
    lengths: list[int] = []
    with make(replace(settings, max_episode_steps=TRIAL_STEPS), seed=0, render=False) as env:
        env.unwrapped.np_random = np.random.default_rng(0)
        env.action_space.seed(0)
        with suppress(Exception, SystemExit):  # training will meet the error too, and say where
            for _ in range(TRIAL_EPISODES):
                lengths.append(random_episode_length(env))
                never_ends = lengths[-1] >= TRIAL_STEPS
                ends_only_by_luck = max(lengths) > max(LIMIT_IF_ENDLESS, 3 * min(lengths))
                if never_ends or ends_only_by_luck:
                    return LIMIT_IF_ENDLESS
    return max(LEAST_LIMIT_IF_IT_ENDS, 2 * max(lengths, default=0))


def random_episode_length(env: gym.Env) -> int:
    env.reset()
    steps = 0
    while True:
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        steps += 1
        if terminated or truncated:
            return steps


def make(settings: Settings, seed: int, render: bool) -> gym.Env:
    """The environment that the settings name. It always has a time limit."""
    spec = spec_of(settings)
    options: dict[str, Any] = dict(settings.env_kwargs)
    options["max_episode_steps"] = time_limit(settings) or fallback_limit(settings)
    if render:  # not every environment accepts a render_mode, not even None
        options["render_mode"] = "rgb_array"
    try:
        if isinstance(spec.entry_point, str):
            module, _, _ = spec.entry_point.partition(":")
            import_users_module(module, f"--env {settings.env}")
        seed_globals(seed)
        # Gymnasium's checker only warns, in every worker, and also of harmless things like float64.
        env = gym.make(replace(spec, order_enforce=False), disable_env_checker=True, **options)
    except BadInput:
        raise
    except Exception as error:
        if is_bug_in_users_code(error, options):
            raise
        raise BadInput(f"{typed_flags(settings)}: {describe(error)}") from error
    return with_return_recorder(env, spec)


def is_bug_in_users_code(error: Exception, options: dict[str, Any]) -> bool:
    """Such an error needs its traceback. Any other is explained better by the flags."""
    if isinstance(error, gym.error.Error):  # it says what to install
        return False
    if any(f"unexpected keyword argument '{key}'" in str(error) for key in options):
        return False
    return passed_through_users_code(error)


def typed_flags(settings: Settings) -> str:
    if not settings.env_kwargs:
        return f"--env {settings.env}"
    pairs = " ".join(f"{key}={value}" for key, value in settings.env_kwargs.items())
    return f"--env {settings.env} --env-kwargs {pairs}"


def with_return_recorder(env: gym.Env, spec: EnvSpec) -> gym.Env:
    """Put the recorder at the level where the rewards are the task's own."""
    wrappers = wrappers_of(env)
    normalizers = [wrapper for wrapper in wrappers if isinstance(wrapper, NormalizeReward)]
    if normalizers:  # a running normalisation is no part of the task, wherever it lies
        above: gym.Wrapper = normalizers[-1]
    elif spec.additional_wrappers:  # other registered wrappers are a part of it
        return ReturnRecorder(env)
    else:  # beneath the time limit, the recorder is the first to meet an old interface
        above = wrappers[0]
    above.env = ReturnRecorder(above.env)
    return env
