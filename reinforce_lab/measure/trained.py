"""Bring a finished run back to life: its networks, its returns, or an agent."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation
from torch import nn

from reinforce_lab.errors import BadInput, failures_at
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.run import Run, Weights
from reinforce_lab.plain_values import restore
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import Purpose, isolated
from reinforce_lab.play.spaces import Action, Observation
from reinforce_lab.play.wrappers import ReturnRecorder, freeze_wrappers, wrappers_of
from reinforce_lab.settings import Range, check_value

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Policy, Settings

Network = TypeVar("Network", bound=nn.Module)


class Player(NamedTuple):
    """A run's trained policy in a new copy of its environment, whose wrappers are frozen."""

    env: FlatEnv
    policy: Policy
    settings: Settings


def with_weights(network: Network, weights: Weights, task_name: str) -> Network:
    """The network with its saved weights, in eval mode."""
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        kind = type(network).__name__
        raise BadInput(f"the saved weights do not fit {kind} for {task_name}") from error
    return network.eval()


@contextmanager
def reopened(algorithm: Algorithm, run: Run, purpose: Purpose) -> Iterator[Player]:
    settings = restore(algorithm.settings_type, run.settings)
    with isolated(run.seed), algorithm.make_env(settings, run.seed) as made:
        freeze_wrappers(made, run.wrappers)
        env = FlatEnv(made, run.seed, settings.rollout, purpose)
        policy = with_weights(algorithm.policy_type(env.task, settings), run.policy, env.task.name)
        yield Player(env, policy, settings)


def trained_baseline(algorithm: Algorithm, run: Run, player: Player) -> Baseline:
    baseline = algorithm.method(run.method)(player.env.task, player.settings)
    return with_weights(baseline, run.baseline, player.env.task.name)


def restore_networks(algorithm: Algorithm, run: Run) -> tuple[Policy, Baseline]:
    with reopened(algorithm, run, "replay") as player:
        return player.policy, trained_baseline(algorithm, run, player)


def evaluate_run(algorithm: Algorithm, run: Run, episodes: int, greedy: bool) -> np.ndarray:
    check_value("episodes", episodes, Annotated[int, Range(1)])
    with (
        failures_at(lambda: f"{run.method}, seed {run.seed}, the evaluation"),
        reopened(algorithm, run, "evaluation") as player,
    ):
        actor = Actor(player.policy, player.env, greedy)
        return np.array([algorithm.play_episode(player.env, actor).score for _ in range(episodes)])


def agent_of(algorithm: Algorithm, run: Run, greedy: bool) -> Callable[[Observation], Action]:
    with reopened(algorithm, run, "evaluation") as player:
        env = player.env
        actor = Actor(player.policy, env, greedy)

    # The task's own wrappers lie beneath the return recorder. A normalising one belongs to the run.
    wrappers = wrappers_of(env.env)
    while not isinstance(wrappers[-1], ReturnRecorder | NormalizeObservation):
        wrappers.pop()
    seeing = []
    acting = []
    for wrapper in wrappers:
        if isinstance(wrapper, gym.ActionWrapper):
            acting.append(wrapper)
        elif isinstance(wrapper, gym.ObservationWrapper):
            seeing.append(wrapper)
        elif wrapper.observation_space != wrapper.env.observation_space:
            raise BadInput(f"agent: {type(wrapper).__name__} needs more than one observation")

    def act(observation: Observation) -> Action:
        for inner in reversed(seeing):
            observation = inner.observation(observation)
        action = env.task.to_action(actor(env.state_of(observation)).sample())
        for outer in acting:
            action = outer.action(action)
        return action

    return act
