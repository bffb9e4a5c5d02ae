"""Audit one seed: train, freeze the policy, and take every method's gradient on fresh episodes.

verdicts.py then judges what was found.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.polynomial import Polynomial

from reinforce_lab.errors import BadInput, failures_at
from reinforce_lab.measure.algorithm import Algorithm, Method
from reinforce_lab.measure.batches import fewest_episodes_in_a_batch
from reinforce_lab.measure.fitted_value import FittedValue
from reinforce_lab.measure.frozen import FrozenPolicy, train_together
from reinforce_lab.measure.tally import Finding, Tally, finding
from reinforce_lab.notes import Advance
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import isolated

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Settings

FEWEST_BATCHES = 8
STEPS_TO_FIT = 150_000
FEWEST_EPISODES_TO_FIT = 8
EPISODES_AT_ONCE = 16
NO_BASELINE = "no baseline"
FITTED_VALUE = "fitted value"


class SeedAudit(NamedTuple):
    trained_episodes: int
    policy_return: float  # the mean of the audited episodes
    batch_sizes: list[int]  # of the audited batches
    methods: dict[str, Finding]
    limits: dict[str, Finding]
    parabola: Polynomial  # one episode's variance, against a constant baseline
    along_the_gradient: dict[str, np.ndarray]  # each batch's estimate, in the true direction


def check_audit_size(episodes: int, settings: Settings) -> None:
    fewest = FEWEST_BATCHES * fewest_episodes_in_a_batch(settings)
    if episodes < fewest:
        raise BadInput(
            f"--audit needs at least {FEWEST_BATCHES} batches to go on, which is {fewest} episodes"
        )


def audit_seed(
    algorithm: Algorithm,
    settings: Settings,
    methods: Sequence[Method],
    episodes: int,
    seed: int,
    advance: Advance,
) -> SeedAudit:
    settings = algorithm.completed(settings, *methods)
    recorder, baselines = train_together(algorithm, settings, methods, seed, advance)
    place = f"{recorder.method}, seed {seed}, the audit"
    with isolated(seed), failures_at(lambda: place), recorder.env.env:
        frozen = FrozenPolicy(recorder)

        # These two must not have seen the episodes that they are used on.
        trial = play_trial_episodes(frozen, episodes)
        trial_returns = [frozen.returns(episode) for episode in trial]
        fitted_value = FittedValue(frozen.env.task, settings.gamma, trial, trial_returns)
        direction = direction_of_gradient(frozen, trial, fitted_value)

        measurements = Measurements(frozen, baselines, fitted_value, direction)
        while measurements.episodes < episodes or len(measurements.batch_sizes) < FEWEST_BATCHES:
            batch = frozen.play_batch()
            measurements.add(batch)
            advance(len(batch))

    return SeedAudit(
        trained_episodes=len(recorder.curves["return"]),
        policy_return=measurements.total_score / measurements.episodes,
        batch_sizes=measurements.batch_sizes,
        methods=measurements.findings(),
        limits=measurements.limits(),
        parabola=measurements.parabola(),
        along_the_gradient=measurements.along_the_gradient(),
    )


def play_trial_episodes(frozen: FrozenPolicy, most_episodes: int) -> list[Episode]:
    most_steps = STEPS_TO_FIT * min(1, 100 / frozen.env.task.state_size)  # for the memory's sake
    episodes = [frozen.play_episode() for _ in range(FEWEST_EPISODES_TO_FIT)]
    steps = sum(episode.steps for episode in episodes)
    while len(episodes) < most_episodes and steps < most_steps:
        episodes.append(frozen.play_episode())
        steps += episodes[-1].steps
    return episodes


def direction_of_gradient(
    frozen: FrozenPolicy, episodes: list[Episode], fitted_value: FittedValue
) -> torch.Tensor:
    """A vector of length 1."""
    total = np.zeros(sum(weight.numel() for weight in frozen.weights))
    for first in range(0, len(episodes), EPISODES_AT_ONCE):
        some = episodes[first : first + EPISODES_AT_ONCE]
        returns = torch.cat([frozen.returns(episode) for episode in some])
        (gradient,) = frozen.plain_gradients(some, returns - fitted_value(some))
        total += gradient
    return torch.nn.functional.normalize(torch.from_numpy(total), dim=0, eps=1e-300).float()


class Measurements:
    """The tallies of every method, and of three gradients that owe nothing to the script.

    The reference is REINFORCE with the fitted value as its baseline. The two controls are the terms
    that a baseline subtracts, whose expectation is zero. All three are sums over a batch. Dividing
    each by its own batch's size would be a bias, as the actions decide that under --batch-steps.
    """

    def __init__(
        self,
        frozen: FrozenPolicy,
        baselines: dict[str, Baseline],
        fitted_value: FittedValue,
        direction: torch.Tensor,
    ) -> None:
        self.frozen = frozen
        self.baselines = baselines
        self.fitted_value = fitted_value
        self.batch_sizes: list[int] = []
        self.episodes = 0
        self.total_score = 0.0
        self.reference = Tally(direction, controls=2)  # each step weighs G_t − V(s_t, t)
        self.ones = Tally(direction, controls=2)  # each step weighs 1
        self.values = Tally(direction, controls=2)  # each step weighs V(s_t, t)
        self.controls = [self.ones, self.values]
        self.methods = {name: Tally(direction, controls=2) for name in baselines}

    def add(self, batch: list[Episode]) -> None:
        self.batch_sizes.append(len(batch))
        self.episodes += len(batch)
        self.total_score += sum(episode.score for episode in batch)
        returns = torch.cat([self.frozen.returns(episode) for episode in batch])
        values = self.fitted_value(batch)
        weightings = [returns - values, torch.ones_like(values), values]
        gradients = self.frozen.plain_gradients(batch, *weightings)
        controls = torch.from_numpy(np.array(gradients[1:], float))
        for tally, gradient in zip([self.reference, *self.controls], gradients, strict=True):
            tally.add(gradient, controls)
        for name, baseline in self.baselines.items():
            self.methods[name].add(self.frozen.training_gradient(baseline, batch), controls)

    @property
    def batch_size(self) -> float:
        return self.episodes / len(self.batch_sizes)

    def reference_means(self) -> np.ndarray:
        return self.reference.quieter_block_means(self.controls) / self.batch_size

    def findings(self) -> dict[str, Finding]:
        reference = self.reference_means()
        findings = {}
        for name, tally in self.methods.items():
            means = tally.quieter_block_means(self.controls)
            findings[name] = finding(reference, means, self.batch_size * tally.variance())
        return findings

    def along_the_gradient(self) -> dict[str, np.ndarray]:
        along = {name: np.array(tally.along) for name, tally in self.methods.items()}
        along[FITTED_VALUE] = np.array(self.reference.along) / self.batch_size
        along[NO_BASELINE] = along[FITTED_VALUE] + np.array(self.values.along) / self.batch_size
        return along

    def parabola(self) -> Polynomial:
        """One episode's variance under a constant b, which gives reference + values − b·ones."""
        reference_with_ones, reference_with_values = self.reference.covariances(self.controls)
        values_with_ones, _ = self.values.covariances(self.controls)
        at_zero = self.reference.variance() + 2 * reference_with_values + self.values.variance()
        slope = -2 * (reference_with_ones + values_with_ones)
        return Polynomial([at_zero, slope, self.ones.variance()]) / self.batch_size

    def limits(self) -> dict[str, Finding]:
        """Both are unbiased, so they share the reference's mean, and differ in their variance."""
        reference = self.reference_means()
        fitted = finding(reference, reference, self.reference.variance() / self.batch_size)
        parabola = self.parabola()
        least_variance = max(float(parabola(lowest_point(parabola))), 0)
        return {"best_constant": fitted._replace(variance=least_variance), "fitted_value": fitted}


def lowest_point(parabola: Polynomial) -> float:
    roots = parabola.deriv().roots()
    return float(roots[0]) if len(roots) else 0.0
