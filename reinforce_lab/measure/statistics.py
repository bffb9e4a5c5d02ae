"""Statistics of curves and of seeds, as pure functions."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import stdtrit

SOLVED_OVER = 100  # episodes, by Gymnasium's convention
FINAL_EPISODES = 50


class Estimate(TypedDict):
    mean: float | None
    low: float | None
    high: float | None
    median: float | None
    per_seed: list[float | None]


def estimate(per_seed: Sequence[float | None]) -> Estimate:
    """With the 95% Student-t interval of the mean. Seeds without a value are left out."""
    per_seed = [None if value is None or np.isnan(value) else float(value) for value in per_seed]
    values = np.array([value for value in per_seed if value is not None], float)
    result = Estimate(mean=None, low=None, high=None, median=None, per_seed=per_seed)
    if len(values) > 0:
        result["mean"], result["median"] = float(values.mean()), float(np.median(values))
    if len(values) > 1:
        half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
        result["low"], result["high"] = (float(values.mean() + x) for x in (-half, half))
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
    return float((np.maximum.accumulate(average) - average).max())


def first_reaching(returns: np.ndarray, level: float | None, window: int) -> int | None:
    """The first episode, counted from 1, that ends a full window with at least this mean."""
    reached = np.flatnonzero(moving_average(returns, window)[window - 1 :] >= np.float64(level))
    return int(reached[0]) + window if len(reached) else None


def final_return(returns: np.ndarray, steps: np.ndarray, budget: float = np.inf) -> float:
    """The mean of the last 50 episodes that ended within a budget of steps, or of the first."""
    ended = max(int(np.searchsorted(np.cumsum(steps), budget, side="right")), 1)
    return float(returns[:ended][-FINAL_EPISODES:].mean())
