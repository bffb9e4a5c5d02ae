"""Freeze a policy, and take every method's gradient on the same fresh episodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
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
    stops = False

    def step(self, closure: Any = None) -> Any:
        if self.stops:
            raise AtTheStep


def audit_seed(
    algorithm: Algorithm,
    settings: Any,
    methods: Sequence[str],
    seed: int,
    episodes: int,
    advance: Callable,
) -> SeedAudit:
    """Train the first method while the others learn from its episodes, and audit all of them."""
    baselines: dict[str, Any] = {}
    found: list[SeedAudit] = []

    def follow(recorder: Recorder) -> None:
        recorder.on_finish = lambda: found.append(audit(recorder, baselines, episodes, advance))
        baselines[methods[0]], batch = recorder.baseline, recorder.batch
        for method in methods[1:]:
            seed_globals((seed + recorder.env.episodes) % 2**32)  # whatever the others have drawn
            if method not in baselines:
                baselines[method] = algorithm.method(method)(recorder.env.task, settings)
            frozen, baseline = Frozen(recorder.weights), baselines[method]
            estimate = algorithm.update(recorder.policy, frozen, baseline, batch, settings)
            check_shapes(batch, estimate.advantages)
            for scaler in standardizers(baseline):
                scaler.observe(torch.cat([episode.states for episode in batch]))
        recorder.policy.zero_grad()
        advance(len(batch))

    algorithm.train(replace(settings, probe_episodes=0), methods[0], seed, follow)
    return found[0]


def audit(recorder: Recorder, baselines: dict, episodes: int, advance: Callable) -> SeedAudit:
    algorithm, policy, settings = recorder.algorithm, recorder.policy, recorder.settings
    recorder.activity, size, frozen = "the audit", settings.batch_episodes, Frozen(recorder.weights)
    freeze_wrappers(recorder.env, wrapper_statistics(recorder.env))
    env = FlatEnv(recorder.env.env, recorder.seed, settings.rollout, "audit")
    actor, frozen.stops = Actor(policy, env), True

    def returns_of(episode: Episode) -> Tensor:
        """The reference owes nothing to the script, so that no edit there can move it."""
        sums = accumulate(reversed(episode.rewards), lambda future, r: r + settings.gamma * future)
        return torch.from_numpy(np.array(list(sums)[::-1], np.float32))

    def plain_gradients(batch: list[Episode], *weightings: Any) -> list[np.ndarray]:
        pi = policy(torch.cat([episode.states for episode in batch]))
        terms = -pi.log_prob(torch.cat([episode.actions for episode in batch])) / len(batch)
        return [gradient_of((terms * each).sum(), recorder.weights) for each in weightings]

    def training_gradient(baseline: Any, batch: list[Episode]) -> np.ndarray:
        seed_globals((recorder.seed + env.episodes) % 2**32)
        frozen.zero_grad()
        try:
            algorithm.update(policy, frozen, baseline, batch, settings)
        except AtTheStep:
            parts = (torch.zeros_like(x) if x.grad is None else x.grad for x in recorder.weights)
            return np.concatenate([part.numpy() for part in parts], axis=None)
        raise RunFailed("the audit needs `update` to call optimizer.step()")

    others, room = list[Episode](), STEPS_TO_FIT * min(1, 100 / env.task.state_size)
    while len(others) < 8 or (len(others) < episodes and room > 0):
        others.append(algorithm.play_episode(env, actor))
        room -= len(others[-1].rewards)
    fitted = FittedValue(env.task, settings.gamma, others, returns := list(map(returns_of, others)))
    typical = torch.cat(returns).mean().item() or 1.0
    spread = [plain_gradients([x], g)[0] for x, g in zip(others[:BLOCKS], returns, strict=False)]
    plane = np.linalg.svd(np.array(spread), full_matrices=False)[2][:2]  # where they vary most
    plain, shown, clouds = recorder.estimator(recorder.vanilla), "fitted value", list[Any]()
    for name in [name for name in reversed(baselines) if name != REFERENCE]:
        shown = (
            shown if rescales(recorder.batch, recorder.estimator(baselines[name]), plain) else name
        )

    batches = math.ceil(episodes / size)
    variances = [Variance() for _ in range(4 + len(baselines))]
    sums = np.zeros((len(variances), min(BLOCKS, batches), len(plane[0])), np.float32)
    for index in range(batches):
        batch = [algorithm.play_episode(env, actor) for _ in range(size)]
        returns, values = list(map(returns_of, batch)), [fitted(each.states) for each in batch]
        g = torch.cat(returns)
        reference, centred, with_critic = plain_gradients(
            batch, g, g - typical, g - torch.cat(values)
        )
        # Constant baselines of 0, 1 and 2 times the typical return give the whole parabola.
        gradients = [reference, centred, 2 * centred - reference, with_critic]
        gradients += [training_gradient(baseline, batch) for baseline in baselines.values()]
        sums[:, index % BLOCKS] += gradients
        variance = [size * x.add(each) for x, each in zip(variances, gradients, strict=True)]
        if len(clouds) < EPISODES_IN_A_CLOUD:
            weights = [a - b for a, b in zip(returns, values, strict=True)]
            if shown in baselines:
                weights = recorder.estimator(baselines[shown])(batch).advantages
            for episode, *pair in zip(batch, returns, weights, strict=True):
                clouds.append(-np.array(plain_gradients([episode], *pair)) @ plane.T)
        advance(size)
    if not np.isfinite(sums).all():
        raise RunFailed("a gradient of the frozen policy is not finite")

    sums /= np.bincount(np.arange(batches) % BLOCKS)[:, None]
    parabola = np.polynomial.Polynomial.fit([0, typical, 2 * typical], variance[:3], 2)
    best = lowest_point(parabola)
    sums[2], variance[2] = sums[0] + best / typical * (sums[1] - sums[0]), max(parabola(best), 0)
    findings = [finding(sums[0], *each) for each in zip(sums[2:], variance[2:], strict=True)]
    return SeedAudit(
        dict(zip(baselines, findings[2:], strict=True)),
        {"best_constant": findings[0], "fitted_value": findings[1]},
        parabola,
        dict(zip((REFERENCE, shown), np.swapaxes(clouds, 0, 1), strict=True)),
    )


def lowest_point(parabola: np.polynomial.Polynomial) -> float:
    return float(np.append(parabola.deriv().roots(), 0)[0])


def finding(reference: np.ndarray, method: np.ndarray, variance: float) -> Finding:
    """From the two estimators' means over the same independent blocks, one row a block."""
    rows = torch.from_numpy(np.concatenate([reference, method])).split(2**16, dim=1)
    products = np.asarray(sum(part.double() @ part.double().T for part in rows))
    (gg, gm), (mg, mm) = (np.hsplit(half, 2) for half in np.vsplit(products, 2))
    return Finding(gg, (gm + mg) / 2, mm, float(variance))
