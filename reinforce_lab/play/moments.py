"""The running mean and sd of each reading of the states, without any stand-in value.

Moments are three numbers: a count, a mean, and the sum of squared deviations from that mean.

A stand-in is one exact value that is the highest or the lowest of all, and lies far from the rest.
Rare readings that are real differ from each other, so they are never taken for one.
"""

import math

import numpy as np
from numpy import ndarray

from reinforce_lab.play.kernel import compiled

FAR = 20  # sds
LOWEST, BETWEEN, HIGHEST = range(3)  # the groups into which a reading's values are sorted

Moments = tuple[float, float, float]
NOTHING = (0.0, 0.0, 0.0)


@compiled
def read(moments: ndarray) -> Moments:
    return moments[0], moments[1], moments[2]


@compiled
def added(moments: Moments, value: float) -> Moments:
    """Welford's method, which stays exact where the mean is far larger than the sd."""
    count, mean, squares = moments
    count += 1
    deviation = value - mean
    mean += deviation * (1 / count)
    return count, mean, squares + deviation * (value - mean)


@compiled
def merged(first: Moments, second: Moments) -> Moments:
    first_count, first_mean, first_squares = first
    second_count, second_mean, second_squares = second
    count = first_count + second_count
    if count == 0:
        return NOTHING
    gap = second_mean - first_mean
    between_them = gap * gap * (first_count * second_count / count)
    mean = first_mean + gap * (second_count / count)
    return count, mean, first_squares + second_squares + between_them


@compiled
def add_to_groups(groups: ndarray, values: ndarray) -> None:
    """Sort the values, and the earlier extremes, into the lowest, the highest and those between."""
    earlier = (read(groups[LOWEST]), read(groups[HIGHEST]))
    low = values.min()
    high = values.max()
    for count, value, _ in earlier:
        if count > 0:
            low = min(low, value)
            high = max(high, value)

    between = read(groups[BETWEEN])
    lows = 0.0
    highs = 0.0
    for count, value, _ in earlier:
        if value == high:
            highs += count
        elif value == low:
            lows += count
        else:
            between = merged(between, (count, value, 0.0))
    for value in values:
        if value == high:
            highs += 1
        elif value == low:
            lows += 1
        else:
            between = added(between, value)
    groups[LOWEST] = (lows, float(low), 0.0)
    groups[BETWEEN] = between
    groups[HIGHEST] = (highs, float(high), 0.0)


@compiled
def is_far(value: float, rest: Moments) -> bool:
    count, mean, squares = rest
    return squares > 0 and abs(value - mean) > FAR * math.sqrt(squares / count)


@compiled
def without_stand_ins(everything: Moments, groups: ndarray) -> Moments:
    lowest = read(groups[LOWEST])
    between = read(groups[BETWEEN])
    highest = read(groups[HIGHEST])
    _, low, _ = lowest
    _, high, _ = highest
    without_highest = merged(between, lowest)
    without_lowest = merged(between, highest)
    if is_far(high, without_highest):
        return without_highest
    if is_far(low, without_lowest):
        return without_lowest
    if is_far(high, between) and is_far(low, between):
        return between
    return everything


@compiled
def observe(
    states: ndarray,
    columns: ndarray,
    moments: ndarray,
    groups: ndarray,
    means: ndarray,
    inverse_sds: ndarray,
) -> None:
    """Add these columns of the states to their moments, and set their means and 1 / sd anew."""
    if states.shape[1] < moments.shape[1]:  # compiled code checks no bounds by itself
        raise ValueError("the states do not have the size of the observation space")
    for column in columns:
        values = states[:, column].astype(np.float64)
        everything = read(moments[:, column])
        for value in values:
            everything = added(everything, value)
        moments[:, column] = everything
        add_to_groups(groups[column], values)
        count, mean, squares = without_stand_ins(everything, groups[column])
        sd = math.sqrt(squares / count)
        means[column] = mean
        inverse_sds[column] = 1 / sd if sd > 1e-35 else 0.0
