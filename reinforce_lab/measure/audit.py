"""Audit one seed: train, freeze the policy, and take every method's gradient on fresh episodes.

verdicts.py then judges what was found.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.polynomial import Polynomial

from reinforce_lab.errors import failures_at
from reinforce_lab.measure.algorithm import REFERENCE, Algorithm
from reinforce_lab.measure.fitted_value import FittedValue
from reinforce_lab.measure.frozen import FrozenPolicy, train_together
from reinforce_lab.measure.ratio import rescales
from reinforce_lab.measure.recorder import Recorder
from reinforce_lab.measure.tally import BLOCKS, Finding, Tally, finding
from reinforce_lab.notes import Advance
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import isolated

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Settings

STEPS_TO_FIT = 150_000
FEWEST_EPISODES_TO_FIT = 8
EPISODES_IN_A_CLOUD = 500
FITTED_VALUE = "fitted value"


class SeedAudit(NamedTuple):
    methods: dict[str, Finding]
    limits: dict[str, Finding]
    parabola: Polynomial  # one episode's variance, against a constant baseline
    clouds: dict[str, np.ndarray]  # [episodes, 2]: gradients without a baseline, and with one


def audit_seed(
    algorithm: Algorithm,
    settings: Settings,
    methods: Sequence[str],
    episodes: int,
    seed: int,
    advance: Advance,
) -> SeedAudit:
    recorder, baselines = train_together(algorithm, settings, methods, seed, advance)
    place = f"{methods[0]}, seed {seed}, the audit"
    with isolated(seed), failures_at(lambda: place), recorder.env.env:
        frozen = FrozenPolicy(recorder)

        # The fitted value must not have seen the episodes that it is used on.
        trial = play_trial_episodes(frozen, episodes)
        trial_returns = [frozen.returns(episode) for episode in trial]
        fitted_value = FittedValue(frozen.env.task, settings.gamma, trial, trial_returns)

        measurements = Measurements(frozen, baselines, fitted_value)
        clouds = Clouds(frozen, trial, fitted_value, shown_baseline(recorder, baselines))
        for _ in range(math.ceil(episodes / settings.batch_episodes)):
            batch = frozen.play(settings.batch_episodes)
            measurements.add(batch)
            clouds.add(batch)
            advance(len(batch))

    return SeedAudit(
        measurements.findings(), measurements.limits(), measurements.parabola(), clouds.points()
    )


def play_trial_episodes(frozen: FrozenPolicy, most_episodes: int) -> list[Episode]:
    most_steps = STEPS_TO_FIT * min(1, 100 / frozen.env.task.state_size)  # for the memory's sake
    episodes = frozen.play(FEWEST_EPISODES_TO_FIT)
    steps = sum(episode.steps for episode in episodes)
    while len(episodes) < most_episodes and steps < most_steps:
        episodes += frozen.play(1)
        steps += episodes[-1].steps
    return episodes


class Measurements:
    """The tallies of every method, and of three estimators that owe nothing to the script."""

    def __init__(
        self, frozen: FrozenPolicy, baselines: dict[str, Baseline], fitted_value: FittedValue
    ) -> None:
        self.frozen = frozen
        self.baselines = baselines
        self.fitted_value = fitted_value
        self.batch_size = frozen.settings.batch_episodes
        size = sum(weight.numel() for weight in frozen.weights)
        self.plain = Tally(size, others=3)  # each step weighs G_t
        self.ones = Tally(size, others=3)  # each weighs 1: what a constant baseline of 1 subtracts
        self.fitted = Tally(size, others=3)  # each weighs G_t minus the fitted value
        self.own = [self.plain, self.ones, self.fitted]
        self.methods = {name: Tally(size, others=3) for name in baselines}

    def add(self, batch: list[Episode]) -> None:
        returns = torch.cat([self.frozen.returns(episode) for episode in batch])
        weightings = [returns, torch.ones_like(returns), returns - self.fitted_value(batch)]
        gradients = self.frozen.plain_gradients(batch, *weightings)
        others = torch.from_numpy(np.array(gradients, float))
        for tally, gradient in zip(self.own, gradients, strict=True):
            tally.add(gradient, others)
        for name, baseline in self.baselines.items():
            self.methods[name].add(self.frozen.training_gradient(baseline, batch), others)

    def finding_of(self, tally: Tally) -> Finding:
        variance = self.batch_size * tally.variance()
        return finding(self.plain.block_means(), tally.block_means(), variance)

    def findings(self) -> dict[str, Finding]:
        return {name: self.finding_of(tally) for name, tally in self.methods.items()}

    def parabola(self) -> Polynomial:
        """Var(plain − b·ones), for one episode."""
        covariance, _, _ = self.ones.covariances(self.own)
        terms = [self.plain.variance(), -2 * covariance, self.ones.variance()]
        return self.batch_size * Polynomial(terms)

    def limits(self) -> dict[str, Finding]:
        parabola = self.parabola()
        best = lowest_point(parabola)
        plain = self.plain.block_means()
        with_best_constant = plain - best * self.ones.block_means()
        return {
            "best_constant": finding(plain, with_best_constant, max(parabola(best), 0)),
            "fitted_value": self.finding_of(self.fitted),
        }


def lowest_point(parabola: Polynomial) -> float:
    roots = parabola.deriv().roots()
    return float(roots[0]) if len(roots) else 0.0


def shown_baseline(recorder: Recorder, baselines: dict[str, Baseline]) -> dict[str, Baseline]:
    """For the second cloud: the first baseline that leaves the gradient's scale alone, if any."""
    vanilla = recorder.estimator(recorder.vanilla)
    for name, baseline in baselines.items():
        if name != REFERENCE and not rescales(
            recorder.batch, recorder.estimator(baseline), vanilla
        ):
            return {name: baseline}
    return {}


class Clouds:
    """Single episodes' gradients with and without a baseline, in the plane where they vary most."""

    def __init__(
        self,
        frozen: FrozenPolicy,
        trial: list[Episode],
        fitted_value: FittedValue,
        shown: dict[str, Baseline],
    ) -> None:
        self.frozen = frozen
        self.fitted_value = fitted_value
        self.name = next(iter(shown), FITTED_VALUE)
        self.baseline = shown.get(self.name)
        gradients = []
        for episode in trial[:BLOCKS]:
            gradients += frozen.plain_gradients([episode], frozen.returns(episode))
        _, _, directions = np.linalg.svd(np.array(gradients), full_matrices=False)
        self.plane = directions[:2]
        self.without: list[np.ndarray] = []
        self.with_baseline: list[np.ndarray] = []

    def add(self, batch: list[Episode]) -> None:
        if len(self.without) >= EPISODES_IN_A_CLOUD:
            return
        frozen = self.frozen
        if self.baseline is None:
            advantages = [frozen.returns(each) - self.fitted_value([each]) for each in batch]
        else:
            estimator = frozen.algorithm.estimator(frozen.policy, self.baseline, frozen.settings)
            advantages = estimator(batch).advantages
        for episode, weights in zip(batch, advantages, strict=True):
            plain, centred = frozen.plain_gradients([episode], frozen.returns(episode), weights)
            self.without.append(-self.plane @ plain)
            self.with_baseline.append(-self.plane @ centred)

    def points(self) -> dict[str, np.ndarray]:
        return {REFERENCE: np.array(self.without), self.name: np.array(self.with_baseline)}
