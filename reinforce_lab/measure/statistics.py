"""Statistics of curves and of seeds, as pure functions."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np
from scipy.special import stdtrit

SOLVED_OVER = 100  # episodes, by Gymnasium's convention
FINAL_EPISODES = 50
RISE_OVER = 20  # episodes in the moving average that tells when a policy improves
ROUNDING = 1e-9  # a variance that is this much smaller than another is mere rounding


class SeedStatistics(TypedDict):
    """One quantity over the seeds. `low` and `high` are the interval of its mean."""

    mean: float | None
    low: float | None
    high: float | None
    median: float | None
    per_seed: list[float | None]


def across_seeds(values: Iterable[float | None], positive: bool = False) -> SeedStatistics:
    """With the 95% Student-t interval of the mean. Seeds without a value are left out.

    For a `positive` quantity it is the interval of the mean's logarithm, by the delta method.
    """
    per_seed = [None if value is None or np.isnan(value) else float(value) for value in values]
    known = np.array([value for value in per_seed if value is not None])
    result = SeedStatistics(mean=None, low=None, high=None, median=None, per_seed=per_seed)
    if len(known) == 0:
        return result
    mean = float(known.mean())
    result["mean"] = mean
    result["median"] = float(np.median(known))
    if len(known) == 1:
        return result

    half_width = stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / np.sqrt(len(known))
    if positive and mean > 0:
        result["low"] = float(mean * np.exp(-half_width / mean))
        result["high"] = float(mean * np.exp(half_width / mean))
    else:
        result["low"] = float(mean - half_width)
        result["high"] = float(mean + half_width)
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

    Where it never rises, that is all of them.
    """
    every_episode = slice(0, len(returns))
    if len(returns) < RISE_OVER:
        return every_episode
    average = moving_average(returns, RISE_OVER)[RISE_OVER - 1 :]
    rise = average.max() - average[0]
    if rise <= ROUNDING * abs(average[0]):
        return every_episode

    def first_episode_past(share: float) -> int:
        has_passed = average >= average[0] + share * rise
        return int(has_passed.argmax()) + RISE_OVER - 1

    return slice(first_episode_past(0.1), first_episode_past(0.9) + 1)


def end_of_learning(returns: np.ndarray, window: int) -> int:
    """The episode, counted from 1, at which the moving average has made 95% of its whole rise.

    That is the last episode where the rise is no more than chance would give.
    """
    window = min(window, len(returns) // 2)
    if window < 2:
        return len(returns)
    average = moving_average(returns, window)[window - 1 :]
    rise = average.max() - average[0]
    noise_of_average = np.diff(returns).std() / np.sqrt(window)  # of the difference between two
    if rise <= 4 * noise_of_average + ROUNDING * abs(average[0]):
        return len(returns)
    return int((average >= average[0] + 0.95 * rise).argmax()) + window


def first_reaching(returns: np.ndarray, level: float | None, window: int) -> int | None:
    """The first episode, counted from 1, that ends a full window with at least this mean."""
    if level is None:
        return None
    full_windows = moving_average(returns, window)[window - 1 :]
    reached = np.flatnonzero(full_windows >= level)
    return int(reached[0]) + window if len(reached) else None


def final_return(returns: np.ndarray) -> float:
    """The mean of the last 50 returns, or of all if there are fewer."""
    return float(returns[-FINAL_EPISODES:].mean())


def episodes_within(steps: np.ndarray, budget: int) -> int:
    """How many episodes ended within a budget of steps. The first one always counts."""
    return max(int(np.searchsorted(steps.cumsum(), budget, side="right")), 1)


def is_flat(returns: np.ndarray) -> bool:
    """Whether every episode had the same return."""
    return len(returns) > 1 and bool(np.ptp(returns) <= 1e-12 * np.abs(returns).max())
