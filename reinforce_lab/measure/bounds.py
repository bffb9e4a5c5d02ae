"""Lengths and dot products of expected gradients, with intervals, from their means over blocks.

Every function takes `pairs`, the [blocks, blocks] dot products between the means of independent
blocks. In thousands of dimensions those means are mostly noise, which the functions leave out.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

TAIL = 0.01  # on each side of an interval, so that all the ways to a false alarm stay below 5%
SIGN_FLIPS = 4000


class Bounded(NamedTuple):
    value: float
    low: float
    high: float


def root(square: float) -> float:
    return math.sqrt(max(square, 0))


def expected_product(pairs: np.ndarray) -> float:
    """The mean product of different blocks. A block's product with itself would add its noise."""
    count = len(pairs)
    return float((pairs.sum() - pairs.trace()) / (count * (count - 1)))


def expected_product_without_each_block(pairs: np.ndarray) -> np.ndarray:
    count = len(pairs)
    different = pairs - np.diag(np.diag(pairs))
    return (different.sum() - 2 * different.sum(axis=1)) / ((count - 1) * (count - 2))


def jackknife(value: float, without_each_block: np.ndarray, tail: float = TAIL) -> Bounded:
    count = len(without_each_block)
    standard_error = without_each_block.std() * math.sqrt(count - 1)
    half_width = float(stdtrit(count - 1, 1 - tail) * standard_error)
    return Bounded(value, value - half_width, value + half_width)


def length(pairs: np.ndarray) -> Bounded:
    """The length of the blocks' expectation."""
    count = len(pairs)
    square = expected_product(pairs)
    z = ndtri(1 - TAIL)

    # The blocks' deviations from their mean, widened from a normal's tails to Student's.
    centring = (np.eye(count) - 1 / count) * stdtrit(count - 1, 1 - TAIL) / z
    deviations = centring @ pairs @ centring / (count * (count - 1))
    # With random signs, those deviations add up to what the mean's error might be.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (SIGN_FLIPS, count))
    squared_errors = (signs @ deviations * signs).sum(axis=1)
    least_error, most_error = np.quantile(squared_errors, [TAIL, 1 - TAIL])
    most_in_one_direction = z * root(np.linalg.eigvalsh(deviations)[-1])

    # ‖mean‖² = length² + 2·length·(the error along it) + ‖error‖². Solve that for the length.
    known = most_in_one_direction**2 + square + squared_errors.mean()
    low = root(known - most_error) - most_in_one_direction
    high = root(known - least_error) + most_in_one_direction

    # In few dimensions, the triangle inequality gives closer bounds.
    length_of_mean = root(pairs.mean())
    low = max(low, length_of_mean - root(most_error), 0)
    high = min(high, length_of_mean + root(most_error))
    return Bounded(root(square), low, high)
