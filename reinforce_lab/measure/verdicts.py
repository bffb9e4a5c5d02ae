"""From an audit's gradients to intervals, and from those to a verdict. docs/method.md explains.

g is the expectation of the reference's gradient, and m that of a method's. All that is kept of
them is the dot products between their means over independent blocks of episodes.
"""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from reinforce_lab.measure.statistics import ROUNDING, Estimate, estimate

TAIL = 0.01  # on each side of an interval, so that all the ways to a false alarm stay below 5%
MATTERS = 0.25  # a bias or a tilt of this size must not go unseen


class Finding(NamedTuple):
    """One method on one seed."""

    gg: np.ndarray  # [blocks, blocks]
    mg: np.ndarray
    mm: np.ndarray
    variance: float  # of one episode's gradient


def without_noise(pairs: np.ndarray) -> np.ndarray:
    """The mean product of different blocks; and then the same with each block left out.

    A block's product with itself would add its squared noise, which swamps the rest.
    """
    count, cross = len(pairs), pairs - np.diag(np.diag(pairs))
    left_out = (cross.sum() - 2 * cross.sum(axis=1)) / ((count - 1) * (count - 2))
    return np.append(cross.sum() / (count * (count - 1)), left_out)


def length(pairs: np.ndarray) -> tuple[float, float, float]:
    """The length of the blocks' expectation, and its lower and upper bound."""
    count, square, z = len(pairs), without_noise(pairs)[0], ndtri(1 - TAIL)
    centring = (np.eye(count) - 1 / count) * stdtrit(count - 1, 1 - TAIL) / z
    scatter = centring @ pairs @ centring / (count * (count - 1))
    # With random signs, the blocks' deviations add up to what their mean's error might be.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (4000, count))
    errors = (signs @ scatter * signs).sum(axis=1)
    least, most = np.quantile(errors, [TAIL, 1 - TAIL])
    along = z * root(np.linalg.eigvalsh(scatter)[-1])  # the most error in any one direction
    low = root(along**2 + square + errors.mean() - most) - along
    high = root(along**2 + square + errors.mean() - least) + along
    seen = root(pairs.mean())  # in few dimensions, the triangle inequality gives closer bounds
    return root(square), max(low, seen - root(most), 0), min(high, seen + root(most))


def root(square: float) -> float:
    return math.sqrt(max(square, 0))


def has_signal(finding: Finding) -> bool:
    return length(finding.gg)[1] > 0


def noise(findings: Sequence[Finding]) -> Estimate:
    """Where the gradient is lost in it, a seed counts with the least that it could be."""
    values: list[float | None] = []
    for each in findings:
        size, low, high = length(each.mm)
        measurable = each.mm.trace() > ROUNDING * each.gg.trace() or (low > 0 and has_signal(each))
        values.append(each.variance / (size if low else high) ** 2 if measurable else None)
    result = estimate(values, positive=True)
    if len(findings) == 1 and measurable:
        result["low"], result["high"] = (each.variance / x**2 if x else None for x in (high, low))
    return result


def outward(value: float, rounding: str) -> float:
    """To the three digits that are printed, which are also all that float32 can vouch for."""
    return float(Context(3, rounding).plus(Decimal(f"{value:.5g}")))


@np.errstate(all="ignore")
def scale_and_tilt(findings: Sequence[Finding]) -> tuple[list[float], list[float]]:
    """Each as its mean over these seeds' policies, and the bounds that their episodes allow."""
    scales = [without_noise(each.mg) / without_noise(each.gg) for each in findings]
    mean = np.mean(scales, axis=0)  # of all the blocks, and then of all but one: a jackknife
    count = len(mean) - 1
    half = stdtrit(count - 1, 1 - TAIL) * mean[1:].std() * math.sqrt(count - 1)
    residuals = whole = np.zeros((count, count))
    for (gg, mg, mm, _), (scale, *_) in zip(findings, scales, strict=True):
        residuals = residuals + (mm - 2 * scale * mg + scale**2 * gg) / (mm.mean() or 1)
        whole = whole + mm / (mm.mean() or 1)
    (size, least, most), sideways = length(whole), np.array(length(residuals))
    tilt, low, high = np.nan_to_num(sideways / [size, most, least]).clip(0, 1).round(4).tolist()
    bounds = outward(mean[0] - half, ROUND_FLOOR), outward(mean[0] + half, ROUND_CEILING)
    return [mean[0], *bounds], [tilt, math.floor(100 * low) / 100, math.ceil(100 * high) / 100]


def unseen(finding: Finding) -> float:
    """‖m − g‖ / ‖g‖ is at most this."""
    return length(finding.mm - 2 * finding.mg + finding.gg)[2] / length(finding.gg)[0]


def judge(findings: Sequence[Finding], episodes: int) -> dict[str, Any]:
    """A method's entry in audit.json. Its verdict follows from the bounds beside it."""
    clear = [each if has_signal(each) else None for each in findings]
    entry: dict[str, Any] = {
        "scale": estimate([each and scale_and_tilt([each])[0][0] for each in clear]),
        "tilt": estimate([each and scale_and_tilt([each])[1][0] for each in clear]),
        "noise": noise(findings),
        "unseen": estimate([each and unseen(each) for each in clear], positive=True),
    }
    if not any(clear):
        return entry | {"verdict": "no signal", "episodes_to_settle": None}
    scale, tilt = scale_and_tilt([each for each in clear if each])
    for key, values in ("scale", scale), ("tilt", tilt):
        entry[key] |= zip(("mean", "low", "high"), map(float, values), strict=True)
    rescaled = not scale[1] <= 1 <= scale[2]
    off_by = 0 if rescaled else max(entry["unseen"]["mean"], scale[2] - 1, 1 - scale[1])
    doubt = max(tilt[2], off_by)
    if tilt[1] > 0 or scale[2] <= 0:
        verdict = "biased"
    elif doubt >= MATTERS:
        verdict = "inconclusive"
    else:
        verdict = "rescaled" if rescaled else "no bias found"
    enough = int(float(f"{2 * episodes * (doubt / MATTERS) ** 2:.2g}"))  # bounds shrink as 1 / √N
    to_settle = enough if verdict == "inconclusive" else None
    return entry | {"verdict": verdict, "episodes_to_settle": to_settle}
