"""Bring a finished run back to life: its networks, and its returns on fresh episodes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar

import numpy as np
from torch import nn

from reinforce_lab.errors import BadInput, failures_at
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.run import Run, Weights
from reinforce_lab.plain_values import require_whole, restore
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import Purpose, isolated
from reinforce_lab.play.wrappers import freeze_wrappers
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
    require_whole(run.settings)
    settings = restore(algorithm.settings_type, run.settings)
    with isolated(run.seed), algorithm.make_env(settings, run.seed) as made:
        freeze_wrappers(made, run.wrappers)
        env = FlatEnv(made, run.seed, settings.rollout, purpose)
        policy = with_weights(algorithm.policy_type(env.task, settings), run.policy, env.task.name)
        yield Player(env, policy, settings)


def trained_baseline(algorithm: Algorithm, run: Run, player: Player) -> Baseline:
    baseline = algorithm.method(run.method_class or run.method)(player.env.task, player.settings)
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
