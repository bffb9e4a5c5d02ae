"""Freeze a policy, and take every method's gradient on the same fresh episodes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.fitted_value import FittedValue
from reinforce_lab.measure.probe import rescales
from reinforce_lab.measure.recorder import Recorder, check_shapes
from reinforce_lab.measure.run import REFERENCE, Algorithm
from reinforce_lab.measure.variance import Variance, gradient_of
from reinforce_lab.measure.verdicts import Finding
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.environments import freeze_wrappers, wrapper_statistics
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import seed_globals
from reinforce_lab.play.scaling import standardizers

BLOCKS = 32  # independent sums of batches, which is all that is kept of them
STEPS_TO_FIT, EPISODES_IN_A_CLOUD = 150_000, 500


class SeedAudit(NamedTuple):
    methods: dict[str, Finding]
    limits: dict[str, Finding]
    parabola: np.polynomial.Polynomial  # one episode's variance, against a constant baseline
    clouds: dict[str, np.ndarray]  # [episodes, 2]: gradients without a baseline, and with one


class AtTheStep(BaseException):
    """Ends `update` where the policy would change."""


class Frozen(torch.optim.SGD):
    """Stands in for the policy's optimiser, and changes no weight."""

    stops = False

    def step(self, closure: Any = None) -> Any:
        if self.stops:
            raise AtTheStep


class Auditor:
    """The first method trains, and the others learn from its episodes. Then all are audited."""

    def __init__(self, methods: Sequence[str], episodes: int, advance: Callable) -> None:
        self.methods, self.episodes, self.advance = methods, episodes, advance
        self.baselines: dict[str, Any] = {}

    def run(self, algorithm: Algorithm, settings: Any, seed: int) -> SeedAudit:
        self.algorithm, self.settings, self.seed = algorithm, settings, seed
        algorithm.train(replace(settings, probe_episodes=0), self.methods[0], seed, self.follow)
        return self.result

    def follow(self, recorder: Recorder) -> None:
        if not self.baselines:
            self.recorder, self.env, self.frozen = recorder, recorder.env, Frozen(recorder.weights)
            self.baselines[self.methods[0]], recorder.on_finish = recorder.baseline, self.audit
        for name in self.methods[1:]:
            if name not in self.baselines:
                seed_globals(self.seed)
                self.baselines[name] = self.algorithm.method(name)(self.env.task, self.settings)
            check_shapes(recorder.batch, self.update(name, recorder.batch).advantages)
            for scaler in standardizers(self.baselines[name]):
                scaler.observe(torch.cat([episode.states for episode in recorder.batch]))
        self.frozen.zero_grad()
        self.advance(len(recorder.batch))

    def update(self, method: str, batch: list[Episode]) -> Any:
        seed_globals((self.seed + self.env.episodes) % 2**32)  # whatever other methods have drawn
        self.frozen.zero_grad()
        policy, baseline = self.recorder.policy, self.baselines[method]
        return self.algorithm.update(policy, self.frozen, baseline, batch, self.settings)

    def training_gradient(self, method: str, batch: list[Episode]) -> np.ndarray:
        with suppress(AtTheStep):
            self.update(method, batch)
            raise RunFailed("the audit needs `update` to call optimizer.step()")
        parts = (torch.zeros_like(x) if x.grad is None else x.grad for x in self.recorder.weights)
        return np.concatenate([part.numpy() for part in parts], axis=None)

    def returns(self, episode: Episode) -> Tensor:
        """The reference owes nothing to the script, so that no edit there can move it."""
        sums = accumulate(episode.rewards[::-1], lambda future, r: r + self.settings.gamma * future)
        return torch.from_numpy(np.array(list(sums)[::-1], np.float32))

    def plain_gradients(self, batch: list[Episode], *weightings: Tensor) -> list[np.ndarray]:
        pi = self.recorder.policy(torch.cat([episode.states for episode in batch]))
        terms = -pi.log_prob(torch.cat([episode.actions for episode in batch])) / len(batch)
        return [gradient_of((terms * each).sum(), self.recorder.weights) for each in weightings]

    def prepare(self, play: Callable[[], Episode]) -> None:
        """From episodes that are not audited: the fitted value, and the plane of the clouds."""
        batch, room = list[Episode](), STEPS_TO_FIT * min(1, 100 / self.env.size)
        while len(batch) < 8 or (len(batch) < self.episodes and room > 0):
            batch.append(play())
            room -= len(batch[-1].rewards)
        returns = list(map(self.returns, batch))
        self.fitted = FittedValue(self.env.task, self.settings.gamma, batch, returns)
        self.typical = torch.cat(returns).mean().item() or 1.0
        first = zip(batch[:BLOCKS], returns[:BLOCKS], strict=True)
        some = [self.plain_gradients([episode], g)[0] for episode, g in first]
        self.plane = np.linalg.svd(np.array(some), full_matrices=False)[2][:2]

    def shown_method(self) -> str:
        """For the second cloud: the first baseline that leaves the gradient's scale alone."""
        estimator, batch = self.recorder.estimator, self.recorder.batch
        vanilla = estimator(self.recorder.vanilla)
        for name, baseline in self.baselines.items():
            if name != REFERENCE and not rescales(batch, estimator(baseline), vanilla):
                return name
        return "fitted value"

    def audit(self) -> None:
        recorder, size = self.recorder, self.settings.batch_episodes
        self.frozen.stops = True  # so that the baselines learn no more either
        freeze_wrappers(self.env, wrapper_statistics(self.env))
        self.env = FlatEnv(self.env.env, self.seed, self.settings.rollout, "audit")
        recorder.activity, actor = "the audit", Actor(recorder.policy, self.env)
        self.prepare(play := partial(self.algorithm.play_episode, self.env, actor))
        shown, clouds = self.shown_method(), list[Any]()
        estimator = recorder.estimator(self.baselines[shown]) if shown in self.baselines else None

        batches = math.ceil(self.episodes / size)
        variances = [Variance() for _ in range(4 + len(self.methods))]
        sums = np.zeros((len(variances), min(BLOCKS, batches), len(recorder.gradient)), np.float32)
        for index in range(batches):
            batch = [play() for _ in range(size)]
            returns = list(map(self.returns, batch))
            residuals = [g - self.fitted(x.states) for g, x in zip(returns, batch, strict=True)]
            weightings = (g := torch.cat(returns)), g - self.typical, torch.cat(residuals)
            reference, centred, with_value = self.plain_gradients(batch, *weightings)
            # Constant baselines of 0, 1 and 2 times the typical return give the whole parabola.
            gradients = [reference, centred, 2 * centred - reference, with_value]
            gradients += [self.training_gradient(method, batch) for method in self.methods]
            sums[:, index % BLOCKS] += gradients
            variance = [size * x.add(each) for x, each in zip(variances, gradients, strict=True)]
            if len(clouds) < EPISODES_IN_A_CLOUD:
                weights = estimator(batch).advantages if estimator else residuals
                for episode, *pair in zip(batch, returns, weights, strict=True):
                    clouds.append(-np.array(self.plain_gradients([episode], *pair)) @ self.plane.T)
            self.advance(size)
        if not np.isfinite(sums).all():
            raise RunFailed("a gradient of the frozen policy is not finite")

        counts = np.bincount(np.arange(batches) % BLOCKS).astype(np.float32)
        means = np.divide(sums, counts[:, None], out=sums)  # in place, as the array is large
        parabola = np.polynomial.Polynomial.fit(self.typical * np.arange(3), variance[:3], 2)
        best = lowest_point(parabola)
        at_best = means[0] + best / self.typical * (means[1] - means[0])
        limits = {"best_constant": finding(means[0], at_best, max(parabola(best), 0))}
        limits["fitted_value"] = finding(means[0], means[3], variance[3])
        rows = enumerate(self.methods, 4)
        methods = {k: finding(means[0], means[i], variance[i]) for i, k in rows}
        without, with_one = np.swapaxes(clouds, 0, 1)
        self.result = SeedAudit(methods, limits, parabola, {REFERENCE: without, shown: with_one})


def lowest_point(parabola: np.polynomial.Polynomial) -> float:
    return float(np.append(parabola.deriv().roots(), 0)[0])


def finding(reference: np.ndarray, method: np.ndarray, variance: float) -> Finding:
    """From the two estimators' means over the same independent blocks, one row a block."""
    rows = torch.from_numpy(np.concatenate([reference, method])).split(2**16, dim=1)
    products = np.asarray(sum(part.double() @ part.double().T for part in rows))
    (gg, gm), (mg, mm) = (np.hsplit(half, 2) for half in np.vsplit(products, 2))
    return Finding(gg, (gm + mg) / 2, mm, float(variance))
