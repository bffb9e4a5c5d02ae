"""Bring a finished run back to life: its networks, its returns, or an agent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation

from reinforce_lab.errors import BadInput, failures_at
from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.environments import ReturnRecorder, freeze_wrappers, layers
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import Range, check_value, restore


def trained(kind: type, weights: dict, task: Task, settings: Any) -> Any:
    """A saved policy or baseline, in eval mode."""
    network = kind(task, settings)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise BadInput(f"the saved weights do not fit {kind.__name__} for {task.name}") from error
    return network.eval()


@contextmanager
def reopened(algorithm: Algorithm, run: Run, purpose: str) -> Iterator[tuple[FlatEnv, Any, Any]]:
    """The run's environment with its wrappers frozen, its policy and its settings."""
    settings = restore(algorithm.settings_type, run.settings)
    with isolated(run.seed), algorithm.make_env(settings, run.seed) as made:
        freeze_wrappers(made, run.wrappers)
        env = FlatEnv(made, run.seed, settings.rollout, purpose)
        yield env, trained(algorithm.policy_type, run.policy, env.task, settings), settings


def restore_networks(algorithm: Algorithm, run: Run) -> tuple[Any, Any]:
    with reopened(algorithm, run, "replay") as (env, policy, settings):
        return policy, trained(algorithm.method(run.method), run.baseline, env.task, settings)


def evaluate_run(algorithm: Algorithm, run: Run, episodes: int, greedy: bool) -> np.ndarray:
    check_value("episodes", episodes, Annotated[int, Range(1)])
    with (
        failures_at(lambda: f"{run.method}, seed {run.seed}, the evaluation"),
        reopened(algorithm, run, "evaluation") as (env, policy, _),
    ):
        actor = Actor(policy, env, greedy)
        return np.array([algorithm.play_episode(env, actor).score for _ in range(episodes)])


def agent_of(algorithm: Algorithm, run: Run, greedy: bool) -> Callable[[Any], Any]:
    with reopened(algorithm, run, "evaluation") as (env, policy, _):
        actor, stack = Actor(policy, env, greedy), list[Any](layers(env.env))
    # The task's own wrappers lie beneath the return recorder. A normalising one belongs to the run.
    ours = max(
        i for i, x in enumerate(stack) if isinstance(x, ReturnRecorder | NormalizeObservation)
    )
    seeing = [x for x in stack[: ours + 1] if type(x).step is gym.ObservationWrapper.step]
    acting = [x for x in stack[: ours + 1] if isinstance(x, gym.ActionWrapper)]
    for wrapper in stack[:ours]:
        if wrapper not in seeing and wrapper.observation_space != wrapper.env.observation_space:
            raise BadInput(f"agent: {type(wrapper).__name__} needs more than one observation")

    def act(observation: Any) -> Any:
        for wrapper in reversed(seeing):
            observation = wrapper.observation(observation)
        action = env.to_action(actor(env.state_of(observation)).sample())
        for wrapper in acting:
            action = wrapper.action(action)
        return action

    return act
