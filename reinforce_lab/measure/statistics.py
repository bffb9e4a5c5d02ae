"""Statistics of curves and of seeds, as pure functions."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import stdtrit

SOLVED_OVER = 100  # episodes, by Gymnasium's convention
FINAL_EPISODES = 50
ROUNDING = 1e-9  # a variance that is this much smaller than another is mere rounding


class Estimate(TypedDict):
    mean: float | None
    low: float | None
    high: float | None
    median: float | None
    per_seed: list[float | None]


def estimate(per_seed: Sequence[float | None], positive: bool = False) -> Estimate:
    """With the 95% Student-t interval of the mean. Seeds without a value are left out.

    For a `positive` quantity it is the interval of the mean's logarithm, by the delta method.
    """
    per_seed = [None if value is None or np.isnan(value) else float(value) for value in per_seed]
    values = np.array([value for value in per_seed if value is not None], float)
    result = Estimate(mean=None, low=None, high=None, median=None, per_seed=per_seed)
    if len(values) > 0:
        result["mean"], result["median"] = float(values.mean()), float(np.median(values))
    if len(values) > 1:
        half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
        low, high = (mean := values.mean()) - half, mean + half
        if positive and mean > 0:
            low, high = mean * np.exp([-half / mean, half / mean])
        result["low"], result["high"] = float(low), float(high)
    return result


def moving_average(values: np.ndarray, window: int) -> np.ndarray:
    """The mean of the last `window` values, or of all so far while there are fewer."""
    sums = np.cumsum(values, dtype=float)
    sums[window:] = sums[window:] - sums[:-window]
    return sums / np.minimum(np.arange(1, len(values) + 1), window)


def drawdown(returns: np.ndarray, window: int) -> float:
    """The largest fall of the moving average from its peak so far."""
    average = moving_average(returns, window)
    if len(returns) > window:
        average = average[window - 1 :]  # or one lucky first episode would set the peak
    fall = (np.maximum.accumulate(average) - average).max()
    return float(fall) if fall > ROUNDING * np.abs(average).max() else 0.0


def improving(returns: np.ndarray) -> slice:
    """The episodes in which the mean of the last 20 first climbs from 10% to 90% of its whole rise.

    All of them, where it never rises.
    """
    average = moving_average(returns, 20)[19:]
    if not len(average) or (rise := average.max() - average[0]) <= ROUNDING * abs(average[0]):
        return slice(0, len(returns))
    start, end = (int(np.argmax(average >= average[0] + share * rise)) for share in (0.1, 0.9))
    return slice(start + 19, end + 20)


def first_reaching(returns: np.ndarray, level: float | None, window: int) -> int | None:
    """The first episode, counted from 1, that ends a full window with at least this mean."""
    reached = np.flatnonzero(moving_average(returns, window)[window - 1 :] >= np.float64(level))
    return int(reached[0]) + window if len(reached) else None


def final_return(returns: np.ndarray, steps: np.ndarray, budget: float = np.inf) -> float:
    """The mean of the last 50 episodes that ended within a budget of steps, or of the first."""
    ended = max(int(np.searchsorted(np.cumsum(steps), budget, side="right")), 1)
    return float(returns[:ended][-FINAL_EPISODES:].mean())
