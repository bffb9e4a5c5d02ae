"""Each estimator's bias and noise on one frozen policy. docs/method.md has the statistics.

g is the expectation of the reference's summed estimator, and m that of a method's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import chdtrc, stdtr, stdtrit

from reinforce_lab.measure.recorder import Recorder, check_shapes
from reinforce_lab.measure.run import Algorithm
from reinforce_lab.measure.variance import Variance, gradient_of
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.environments import freeze_wrappers, wrapper_statistics
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import seed_globals
from reinforce_lab.play.scaling import standardizers

BLOCKS = 32  # independent sums of batches, which is all that is kept of them
FLIPS = 4000
ALPHA = 0.01  # of each test
ROUNDING = 1e-3  # float32 alone can make a relative difference that is smaller than this


class Finding(NamedTuple):
    """One method on one seed. A value is NaN where the episodes cannot tell it."""

    scale: float
    squared_tilt: float  # around zero without bias, so it may be negative
    noise: float
    half_widths: tuple[float, ...]  # of those three's 95% intervals
    unseen: float  # ‖m − g‖ / ‖g‖ is below this, with 95% confidence
    p_signal: float  # the p-values of g = 0, of scale = 1 and of tilt = 0
    p_scale: float
    p_tilt: float


def audit_seed(
    algorithm: Algorithm,
    settings: Any,
    methods: Sequence[str],
    seed: int,
    episodes: int,
    advance: Callable[[int], object] = lambda _: None,
) -> tuple[list[Finding], str]:
    """Train the first method while the others learn from its episodes, and audit all of them."""
    baselines: list[Any] = []
    findings: list[Finding] = []

    def follow(recorder: Recorder) -> None:
        if not baselines:
            baselines.append(recorder.baseline)
            recorder.on_finish = lambda: findings.extend(
                audit(recorder, baselines, episodes, advance)
            )
            for method in methods[1:]:
                seed_globals(seed)  # so that a method's findings do not depend on the others
                baselines.append(algorithm.method(method)(recorder.env.task, settings))
        for baseline in baselines[1:]:
            seed_globals((seed + recorder.env.episodes) % 2**32)
            estimate = recorder.estimator(baseline)(recorder.batch)
            baseline.observe(recorder.batch)
            baseline.learn(estimate.returns, estimate.values)
            for scaler in standardizers(baseline):
                scaler.observe(torch.cat([episode.states for episode in recorder.batch]))
        advance(len(recorder.batch))

    run = algorithm.train(replace(settings, probe_episodes=0), methods[0], seed, follow)
    return findings, run.note


def audit(recorder: Recorder, baselines: list, episodes: int, advance: Callable) -> list[Finding]:
    algorithm, policy, settings = recorder.algorithm, recorder.policy, recorder.settings
    recorder.activity, size = "the audit", settings.batch_episodes
    freeze_wrappers(recorder.env, wrapper_statistics(recorder.env))
    env = FlatEnv(recorder.env.env, recorder.seed, settings.rollout, "audit")
    actor, batches = Actor(policy, env), math.ceil(episodes / size)
    estimators = [(recorder.vanilla, replace(settings, loss_reduction="sum"))]
    estimators += [(baseline, settings) for baseline in baselines]
    blocks, variances = min(BLOCKS, batches), [Variance() for _ in estimators]
    sums, latest = np.zeros((len(estimators), blocks, len(recorder.gradient)), np.float32), {}
    for index in range(batches):
        batch = [algorithm.play_episode(env, actor) for _ in range(size)]
        for at, (baseline, its_settings) in enumerate(estimators):
            estimate = algorithm.batch_loss(policy, baseline, batch, its_settings)
            check_shapes(batch, estimate.advantages)
            sums[at, index % blocks] += (gradient := gradient_of(estimate.loss, recorder.weights))
            latest[at] = variances[at].add(gradient)
        advance(size)
    sums /= np.bincount(np.arange(batches) % blocks)[:, None]
    return [judge(sums[0], sums[at], size * latest[at]) for at in range(1, len(sums))]


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between all pairs of rows, in float64 and a slice at a time, as the rows may be long."""
    slices = (torch.from_numpy(rows).split(2**16, dim=1) for rows in (left, right))
    return np.asarray(sum(a.double() @ b.double().T for a, b in zip(*slices, strict=True)))


def without_noise(pairs: np.ndarray) -> np.ndarray:
    """The mean product of different blocks; and then the same with each block left out.

    A block's product with itself would add its squared noise, which swamps the rest.
    """
    count, cross = len(pairs), pairs - np.diag(np.diag(pairs))
    left_out = (cross.sum() - 2 * cross.sum(axis=1)) / ((count - 1) * (count - 2))
    return np.append(cross.sum() / (count * (count - 1)), left_out)


def jackknife_error(values: np.ndarray) -> float:
    return float(values[1:].std() * math.sqrt(len(values) - 2))


def flipped_sums(pairs: np.ndarray) -> np.ndarray:
    """The squared norm of the blocks' sum, with their signs drawn at random."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (FLIPS, len(pairs)))
    return (signs @ pairs * signs).sum(axis=1)


def p_of_zero_mean(pairs: np.ndarray) -> float:
    """If the blocks are noise around zero, their real signs are no more special than others."""
    as_long = flipped_sums(pairs) >= pairs.sum() - 1e-9 * np.abs(pairs).sum()
    return float((1 + as_long.sum()) / (1 + FLIPS))


def p_of_t(t: Any, count: int) -> float:
    return 1.0 if np.isnan(t) else float(2 * stdtr(count - 1, -abs(t)))


@np.errstate(all="ignore")
def judge(reference: np.ndarray, method: np.ndarray, episode_variance: float) -> Finding:
    """From the two estimators' means over the same independent blocks, one row a block."""
    gg, mm = products(reference, reference), products(method, method)
    m_by_g, count = products(method, reference), len(gg)
    mg = (m_by_g + m_by_g.T) / 2

    def p_of_zero(pairs: np.ndarray) -> float:
        return p_of_zero_mean(pairs) if pairs.sum() > ROUNDING**2 * mm.sum() else 1.0

    differences = mm - 2 * mg + gg  # the products of m − g with itself
    p_signal, p_differs = p_of_zero_mean(gg), p_of_zero(differences)
    if p_signal > ALPHA:
        unknown = (math.nan, math.nan, math.nan)
        return Finding(*unknown, unknown, math.nan, p_signal, p_differs, 1.0)
    g_g, m_g, m_m = map(without_noise, (gg, mg, mm))
    scale = m_g / g_g
    m_m = m_m if p_of_zero_mean(mm) <= ALPHA else m_m * math.nan
    squared_scale = scale**2 - jackknife_error(scale) ** 2  # squaring would add its variance
    squared_tilt, noise = np.minimum(1 - squared_scale * g_g / m_m, 1), episode_variance / m_m
    errors = np.array([jackknife_error(each) for each in (scale, squared_tilt, noise)])

    # A ratio's interval is too narrow where the signal is weak, so a plain difference must agree:
    # of the whole vectors, or of each block's part along the other blocks' g.
    along = (m_by_g - gg).sum(axis=1) - np.diag(m_by_g - gg)
    p_along = p_of_t(along.mean() / along.std() * math.sqrt(count - 1), count)
    p_ratio = p_of_t((scale[0] - 1) / errors[0], count) if abs(scale[0] - 1) > ROUNDING else 1.0
    p_scale = max(p_ratio, min(p_along, p_differs))
    p_tilt = p_of_zero(mm - 2 * scale[0] * mg + scale[0] ** 2 * gg)

    # The true difference is at most the one seen, plus what noise may have hidden of it.
    centring = np.eye(count) - 1 / count
    hidden = np.quantile(flipped_sums(centring @ differences @ centring), 0.95)
    unseen = np.sqrt(np.maximum([differences.sum(), hidden], 0) / g_g[0]).sum() / count
    values = float(scale[0]), float(squared_tilt[0]), float(noise[0])
    widths = tuple((stdtrit(count - 1, 0.975) * errors).tolist())
    return Finding(*values, widths, float(unseen), p_signal, p_scale, p_tilt)


def significant(p_values: Sequence[float]) -> bool:
    """Fisher's method, for independent seeds."""
    logs = np.log(np.maximum(p_values, 1e-300))
    return bool(chdtrc(2 * len(logs), -2 * logs.sum()) <= ALPHA)


def verdict(findings: Sequence[Finding]) -> str:
    clear = [each for each in findings if each.p_signal <= ALPHA]
    if not clear or not significant([each.p_signal for each in findings]):
        return "no signal"
    # Over all seeds: those with a clear signal are also those whose reference noise ran high.
    if significant([each.p_tilt for each in findings]):
        return "biased"
    if significant([each.p_scale for each in findings]):
        return "rescaled" if np.mean([each.scale for each in clear]) > 0 else "biased"
    return "no bias found"
