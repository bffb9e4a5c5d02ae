"""The running mean and sd of each reading of the states, without any stand-in value.

Moments are three numbers: a count, a mean, and the sum of squared deviations from that mean.

A stand-in is one exact value that is the highest or the lowest of all, and lies far from the rest.
Rare readings that are real differ from each other, so they are never taken for one.
"""

import math

from numpy import ndarray

from reinforce_lab.play.kernel import compiled

FAR = 20  # sds
LOWEST, BETWEEN, HIGHEST = range(3)  # the groups into which a reading's values are sorted

Moments = tuple[float, float, float]


@compiled
def add(moments: ndarray, value: float) -> None:
    """Welford's method, which stays exact where the mean is far larger than the sd."""
    moments[0] += 1
    deviation = value - moments[1]
    moments[1] += deviation * (1 / moments[0])
    moments[2] += deviation * (value - moments[1])


@compiled
def merged(first: ndarray, second: ndarray) -> Moments:
    count = first[0] + second[0]
    if count == 0:
        return 0.0, 0.0, 0.0
    gap = second[1] - first[1]
    mean = first[1] + gap * (second[0] / count)
    squares = first[2] + second[2] + gap * gap * (first[0] * second[0] / count)
    return count, mean, squares


@compiled
def add_to_groups(groups: ndarray, value: float) -> None:
    lowest = groups[LOWEST]
    highest = groups[HIGHEST]
    if highest[0] == 0 or value >= highest[1]:
        extreme, opposite = highest, lowest
    elif lowest[0] == 0 or value <= lowest[1]:
        extreme, opposite = lowest, highest
    else:
        add(groups[BETWEEN], value)
        return
    if value != extreme[1]:  # a new extreme, so the old one moves inwards
        if opposite[0] == 0:
            opposite[:] = extreme
        else:
            groups[BETWEEN] = merged(groups[BETWEEN], extreme)
        extreme[:] = 0
    add(extreme, value)


@compiled
def is_far(value: float, rest: Moments) -> bool:
    count, mean, squares = rest
    return squares > 0 and abs(value - mean) > FAR * math.sqrt(squares / count)


@compiled
def without_stand_ins(everything: ndarray, groups: ndarray) -> Moments:
    lowest = groups[LOWEST]
    between = groups[BETWEEN]
    highest = groups[HIGHEST]
    without_highest = merged(between, lowest)
    without_lowest = merged(between, highest)
    without_both = (between[0], between[1], between[2])
    if is_far(highest[1], without_highest):
        return without_highest
    if is_far(lowest[1], without_lowest):
        return without_lowest
    if is_far(highest[1], without_both) and is_far(lowest[1], without_both):
        return without_both
    return everything[0], everything[1], everything[2]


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
        for value in states[:, column]:
            add(moments[:, column], value)
            add_to_groups(groups[column], value)
        count, mean, squares = without_stand_ins(moments[:, column], groups[column])
        sd = math.sqrt(squares / count)
        means[column] = mean
        inverse_sds[column] = 1 / sd if sd > 1e-35 else 0.0
