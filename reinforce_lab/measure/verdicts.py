"""From an audit's findings to a verdict on each method. docs/method.md explains the terms.

g is the expectation of the reference's gradient, and m is that of a method's.
"""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from statistics import fmean
from typing import TypedDict

import numpy as np

from reinforce_lab.measure.bounds import (
    TAIL,
    Bounded,
    expected_product,
    expected_product_without_each_block,
    jackknife,
    length,
)
from reinforce_lab.measure.statistics import ROUNDING, SeedStatistics, across_seeds
from reinforce_lab.measure.tally import Finding

MATTERS = 0.25  # a bias or a tilt of this size must not go unseen


class Judgement(TypedDict):
    """A method's entry in audit.json."""

    scale: SeedStatistics
    tilt: SeedStatistics
    noise: SeedStatistics
    unseen: SeedStatistics
    verdict: str
    episodes_to_settle: int | None


def has_signal(finding: Finding) -> bool:
    """Whether g can be told from zero."""
    return length(finding.gg).low > 0


def noise_of(finding: Finding) -> Bounded | None:
    """Variance ÷ ‖m‖². Where m is lost in the noise, only its lower bound means anything."""
    size = length(finding.mm)
    is_only_rounding = finding.mm.trace() <= ROUNDING * finding.gg.trace()
    if size.high == 0 or (is_only_rounding and not (size.low > 0 and has_signal(finding))):
        return None
    least = finding.variance / size.high**2
    if size.low == 0 or size.value == 0:
        return Bounded(least, least, math.inf)
    return Bounded(finding.variance / size.value**2, least, finding.variance / size.low**2)


def noise(findings: Sequence[Finding]) -> SeedStatistics:
    """If any seed gives only a lower bound, then so do all together: `low`, and no `mean`."""
    noises = [noise_of(finding) for finding in findings]
    known = [each for each in noises if each is not None]
    estimates = [each.value if each and each.high < math.inf else None for each in noises]
    result = across_seeds(estimates, positive=True)
    if any(each.high == math.inf for each in known):
        least = outward(fmean(each.low for each in known), ROUND_FLOOR)
        return SeedStatistics(mean=None, low=least, high=None, median=None, per_seed=estimates)
    if len(known) == len(findings) == 1:
        set_interval(result, known[0])
    return result


def outward(value: float, rounding: str) -> float:
    """To the three digits that are printed, which are also all that float32 can vouch for."""
    return float(Context(3, rounding).plus(Decimal(f"{value:.5g}")))


def scale_of(finding: Finding) -> float:
    return expected_product(finding.mg) / expected_product(finding.gg)


@np.errstate(all="ignore")
def scale(findings: Sequence[Finding], tail: float = TAIL) -> Bounded:
    """m·g / ‖g‖², as the mean over these seeds' policies."""
    mean = float(np.mean([scale_of(finding) for finding in findings]))
    without_each_block = [
        expected_product_without_each_block(finding.mg)
        / expected_product_without_each_block(finding.gg)
        for finding in findings
    ]
    bounds = jackknife(mean, np.mean(without_each_block, axis=0), tail)
    return Bounded(mean, outward(bounds.low, ROUND_FLOOR), outward(bounds.high, ROUND_CEILING))


def tilt(findings: Sequence[Finding]) -> Bounded:
    """‖m − scale·g‖ / ‖m‖, over these seeds' policies. Each seed counts alike."""
    sideways_pairs = np.zeros_like(findings[0].gg)
    whole_pairs = np.zeros_like(findings[0].gg)
    for finding in findings:
        along = scale_of(finding)
        unit = finding.mm.mean() or 1
        sideways_pairs += (finding.mm - 2 * along * finding.mg + along**2 * finding.gg) / unit
        whole_pairs += finding.mm / unit
    sideways = length(sideways_pairs)
    whole = length(whole_pairs)

    def sine(opposite: float, hypotenuse: float) -> float:
        return round(min(opposite / hypotenuse, 1), 4) if hypotenuse else float(opposite > 0)

    low = math.floor(100 * sine(sideways.low, whole.high)) / 100
    high = math.ceil(100 * sine(sideways.high, whole.low)) / 100
    return Bounded(sine(sideways.value, whole.value), low, high)


def unseen(finding: Finding) -> float:
    """An upper bound on ‖m − g‖ / ‖g‖."""
    bias = length(finding.mm - 2 * finding.mg + finding.gg)
    return bias.high / length(finding.gg).value


def set_interval(statistics: SeedStatistics, interval: Bounded) -> None:
    """The audit's intervals come from the episodes, and not from the spread between seeds."""
    statistics["mean"] = interval.value
    statistics["low"] = interval.low
    statistics["high"] = interval.high


def judge(findings: Sequence[Finding], episodes: int) -> Judgement:
    """The verdict follows from the bounds beside it."""
    per_seed = [finding if has_signal(finding) else None for finding in findings]
    clear = [finding for finding in per_seed if finding]
    judgement = Judgement(
        scale=across_seeds(scale_of(each) if each else None for each in per_seed),
        tilt=across_seeds(tilt([each]).value if each else None for each in per_seed),
        noise=noise(findings),
        unseen=across_seeds([unseen(each) if each else None for each in per_seed], positive=True),
        verdict="no signal",
        episodes_to_settle=None,
    )
    if not clear:
        return judgement

    mean_scale = scale(clear)
    its_tilt = tilt(clear)
    set_interval(judgement["scale"], mean_scale)
    set_interval(judgement["tilt"], its_tilt)

    # A mean can hide seeds that disagree, so look at each too. So many looks need wider intervals.
    scales = [mean_scale] + [scale([each], TAIL / (2 * len(clear))) for each in clear]
    if its_tilt.low > 0 or any(each.high <= 0 for each in scales):
        judgement["verdict"] = "biased"
        return judgement

    scale_is_off = any(not each.low <= 1 <= each.high for each in scales)
    if scale_is_off:
        doubt = its_tilt.high
        verdict_if_sure = "rescaled"
        verdict_in_doubt = "not the gradient"
    else:
        most_unseen = max(unseen(each) for each in clear)
        doubt = max(its_tilt.high, most_unseen, mean_scale.high - 1, 1 - mean_scale.low)
        verdict_if_sure = "no bias found"
        verdict_in_doubt = "inconclusive"

    # A seed that was left out might be the very one that shows the bias.
    is_open = len(clear) < len(findings) or any(each.low <= 0 for each in scales)
    judgement["verdict"] = verdict_in_doubt if is_open or doubt >= MATTERS else verdict_if_sure
    if doubt >= MATTERS and len(clear) == len(findings):
        enough = 2 * episodes * (doubt / MATTERS) ** 2  # the bounds shrink as 1 / √N
        judgement["episodes_to_settle"] = int(float(f"{enough:.2g}"))
    return judgement
