"""Freeze a policy, and take several estimators' gradients on the same fresh batches."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.measure.curves import check_shapes
from reinforce_lab.measure.variance import RunningVariance, gradient_of
from reinforce_lab.play.randomness import seeded
from reinforce_lab.play.rollouts import Episode, Rollouts
from reinforce_lab.play.scaling import observe

KEPT_STEPS = 4096  # for the histograms
FEWEST_BATCHES = 16


class Estimator(NamedTuple):
    """A method and its settings, taken through the very loss that trains."""

    batch_loss: Callable[..., Any]
    baseline: Any
    settings: Any

    def __call__(self, policy: nn.Module, batch: list[Episode]) -> Any:
        estimate = self.batch_loss(policy, self.baseline, batch, self.settings)
        check_shapes(batch, estimate.advantages)
        return estimate

    def look_on(self, policy: nn.Module, batch: list[Episode]) -> None:
        """Let the baseline learn from a batch, with no step for the policy."""
        estimate = self(policy, batch)
        self.baseline.observe(batch)
        self.baseline.learn(estimate.returns, estimate.values)
        observe([self.baseline], batch)


def frozen_gradients(
    rollouts: Rollouts, estimators: list[Estimator], batches: int, size: int
) -> Iterator[tuple[list[Episode], list[Any], list[np.ndarray]]]:
    """For each fresh batch: its episodes, and each estimator's estimate and gradient."""
    for _ in range(batches):
        batch = rollouts.play(size)
        # Without the values, whose graphs would keep every critic's activations in memory.
        estimates = [each(rollouts.policy, batch)._replace(values=[]) for each in estimators]
        yield batch, estimates, [gradient_of(each.loss, rollouts.policy) for each in estimates]


def probe(rollouts: Rollouts, reference: Estimator, method: Estimator) -> tuple[dict, Tensor]:
    """The method's variance over the reference's, and a sample of steps: G_t and the advantage."""
    settings = method.settings
    asked, size = settings.probe_episodes, min(settings.batch_episodes, settings.episodes)
    batches = max(math.ceil(asked / size), min(asked, FEWEST_BATCHES))
    plain, reduced, sample = RunningVariance(), RunningVariance(), StepSample()
    for played in frozen_gradients(rollouts, [reference, method], batches, size):
        batch, (_, estimate), gradients = played
        plain.add(gradients[0])
        reduced.add(gradients[1])
        sample.add(torch.stack([torch.cat(estimate.returns), torch.cat(estimate.advantages)], 1))
    result = {
        "steps": sample.seen,
        "variance_ratio": reduced.variance / plain.variance if plain.variance > 0 else None,
        "rescales": rescales(rollouts.policy, batch, reference, method),
    }
    return result, torch.from_numpy(sample.rows)


@torch.no_grad()
def rescales(policy: nn.Module, batch: list[Episode], *estimators: Estimator) -> bool:
    """Whether a bonus moves an episode's advantages otherwise than under the reference.

    Subtracting a baseline passes it on whole. Whatever shrinks it shrinks the variance too,
    without making the gradient any more exact.
    """
    paid = copy.copy(batch[0])
    bonus = max(sum(map(abs, episode.rewards)) for episode in batch) or 1.0
    paid.rewards = [*paid.rewards[:-1], paid.rewards[-1] + bonus]

    def advantages(estimator: Estimator, first: Episode) -> Tensor:
        with seeded(0):  # a critic may have dropout
            return estimator(policy, [first, *batch[1:]]).advantages[0]

    plain, changed = (advantages(each, paid) - advantages(each, batch[0]) for each in estimators)
    return bool((changed - plain).abs().max() > 0.01 * plain.abs().max())


class StepSample:
    """A uniform sample, in memory that does not grow: the rows that drew the lowest tickets."""

    def __init__(self) -> None:
        self.rows, self.tickets, self.seen = np.empty((0, 2), np.float32), np.empty(0), 0
        self.rng = np.random.default_rng(0)

    def add(self, rows: Tensor) -> None:
        self.seen += len(rows)
        tickets = np.concatenate([self.tickets, self.rng.random(len(rows))])
        kept = tickets.argsort(stable=True)[:KEPT_STEPS]  # stable is quick on sorted runs
        self.tickets = tickets[kept]
        self.rows = np.concatenate([self.rows, rows.detach().float().numpy()]).take(kept, 0)
