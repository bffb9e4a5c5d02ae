"""Bring a finished run back to life: its networks, and its returns on fresh episodes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import torch
from torch import nn

from reinforce_lab.errors import BadInput, failures_at
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.measure.behaviour import is_same_critic, is_same_policy
from reinforce_lab.measure.run import Run, Weights
from reinforce_lab.plain_values import require_whole, restore
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import Purpose, isolated
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.wrappers import freeze_wrappers
from reinforce_lab.settings import Range, whole_number

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Policy, Settings

Network = TypeVar("Network", bound=nn.Module)
HAS_CHANGED = (
    "with the saved weights, today's {network} does not do what the saved one did. Either its code "
    "has been edited since, and you can undo that or train again. Or it changes something in "
    "training that is not saved, and you can keep that in an nn.Buffer."
)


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
    if not isinstance(run, Run):
        raise BadInput(
            f"this takes one run, not a {type(run).__name__}. `train` and `load_run` give one, "
            'and so does load_results(folder).runs["baseline"][0].'
        )
    require_whole(run.settings)
    settings = restore(algorithm.settings_type, run.settings)
    with (
        isolated(run.seed),
        FlatEnv(algorithm.make_env(settings, run.seed), run.seed, settings.rollout, purpose) as env,
    ):
        freeze_wrappers(env, run.wrappers)
        if "states" in run.behaviour:
            env.precision.keeps_float64 = run.behaviour["states"].dtype == torch.float64
        policy = with_weights(algorithm.policy_type(env.task, settings), run.policy, env.task.name)
        yield Player(env, policy, settings)


def require_same_policy(run: Run, player: Player) -> None:
    if not is_same_policy(player.policy, run.behaviour):
        raise BadInput(HAS_CHANGED.format(network="policy"))


def check_before_playing(algorithm: Algorithm, run: Run) -> None:
    with reopened(algorithm, run, "replay") as player:
        if not is_same_policy(player.policy, run.behaviour):
            # An edited `play_episode` may set up what the weights do not hold, such as a mask.
            algorithm.play_episode(player.env, Sampler(player.policy, player.env).actor())
            require_same_policy(run, player)


def trained_baseline(algorithm: Algorithm, run: Run, player: Player) -> Baseline:
    baseline = algorithm.method(run.method_class or run.method)(player.env.task, player.settings)
    baseline = with_weights(baseline, run.baseline, player.env.task.name)
    if not is_same_critic(baseline, run.behaviour):
        raise BadInput(HAS_CHANGED.format(network="critic"))
    return baseline


def restore_networks(algorithm: Algorithm, run: Run) -> tuple[Policy, Baseline]:
    with reopened(algorithm, run, "replay") as player:
        require_same_policy(run, player)
        return player.policy, trained_baseline(algorithm, run, player)


def evaluate_run(algorithm: Algorithm, run: Run, episodes: int, greedy: bool) -> np.ndarray:
    check_before_playing(algorithm, run)
    return returns_of(algorithm, run, whole_number("episodes", episodes, Range(1)), greedy)


def returns_of(algorithm: Algorithm, run: Run, episodes: int, greedy: bool) -> np.ndarray:
    with (
        failures_at(lambda: f"{run.method}, seed {run.seed}, the evaluation"),
        reopened(algorithm, run, "evaluation") as player,
    ):
        actor = Sampler(player.policy, player.env, greedy).actor()
        return np.array([algorithm.play_episode(player.env, actor).score for _ in range(episodes)])
