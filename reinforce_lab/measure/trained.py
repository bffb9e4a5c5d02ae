"""Bring a finished run back to life: its networks, and its environment."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.play.environments import freeze_wrappers
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import restore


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
