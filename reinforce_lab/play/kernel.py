"""What numba compiles: a small network for one state, and the draw of an action.

Nothing here is trusted: actor.py compares the results with torch's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy import ndarray

NARROW = 16  # outputs
REACH = 2.0  # of an action's mean, in half-widths of its box

# A network is a table with one row a layer (kind, outputs, start of its numbers), and one array
# that holds the numbers of all its layers. `scaling` has the states' mean, 1 / sd and bound.
LINEAR, INTO_BOX, LAYER_NORM, RELU, LEAKY_RELU, ELU, TANH, SIGMOID, SILU, GELU = range(10)
ZERO, HALF, ONE, TWO = map(np.float32, (0, 0.5, 1, 2))  # Python's floats would widen the sums


def compiled(function: Callable) -> Any:
    # Reordered sums and unchecked divisions allow vector instructions. NaN still propagates.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return njit(**options)(function)


@compiled
def linear(numbers: ndarray, x: ndarray, y: ndarray) -> None:
    """The biases come first, and then the weights: by output where the layer is narrow."""
    size, weights = len(y), numbers[len(y) :]
    if size < NARROW:
        for row in range(size):
            total, its_weights = numbers[row], weights[row * len(x) :]
            for column in range(len(x)):
                total += its_weights[column] * x[column]
            y[row] = total
        return
    # Otherwise they lie by input, so that the many inputs which are zero cost nothing.
    live, count = np.empty(len(x), np.uint32), 0
    for column in range(len(x)):
        live[count] = column
        count += x[column] != 0
    for row in range(size):
        y[row] = numbers[row]
    for at in range(0, count, 4):  # four inputs at a time; past the end, they count as zero
        a, b = live[at], live[min(at + 1, count - 1)]
        c, d = live[min(at + 2, count - 1)], live[min(at + 3, count - 1)]
        xa, xb, xc, xd = x[a], x[b] * (b > a), x[c] * (c > b), x[d] * (d > c)
        wa, wb = weights[a * size :], weights[b * size :]
        wc, wd = weights[c * size :], weights[d * size :]
        for row in range(size):
            y[row] += xa * wa[row] + xb * wb[row] + xc * wc[row] + xd * wd[row]


@compiled
def elementwise(kind: int, numbers: ndarray, x: ndarray) -> None:
    size = len(x)
    first, second, third = numbers, numbers[size:], numbers[2 * size :]
    if kind == RELU:  # in a loop of its own, which vectorises
        for i in range(size):
            x[i] = ZERO if x[i] < 0 else x[i]
    elif kind == LEAKY_RELU:
        for i in range(size):
            x[i] = max(x[i], ZERO) + first[0] * min(x[i], ZERO)
    elif kind == LAYER_NORM:
        mean, scale = x.mean(), 1 / math.sqrt(x.var() + third[0])
        for i in range(size):
            x[i] = (x[i] - mean) * scale * first[i] + second[i]
    else:
        for i, value in enumerate(x):
            if kind == TANH:  # the library's exp is several times quicker than its tanh
                x[i] = ONE - TWO / (ONE + math.exp(TWO * value))
            elif kind == ELU:
                x[i] = max(value, ZERO) + first[0] * (math.exp(min(value, ZERO)) - ONE)
            elif kind == GELU:
                x[i] = HALF * value * (ONE + math.erf(math.sqrt(HALF) * value))
            elif kind == INTO_BOX:
                squashed = REACH * math.tanh(value / REACH) if third[i] else value
                x[i] = first[i] + second[i] * squashed
            else:
                x[i] = (value if kind == SILU else ONE) / (ONE + math.exp(-value))


@compiled
def network(table: ndarray, numbers: ndarray, scaling: ndarray, state: ndarray) -> ndarray:
    if len(state) != scaling.shape[1]:  # compiled code checks no bounds
        raise ValueError("the state does not have the size of the observation space")
    x = np.empty(len(state), np.float32)
    for i in range(len(state)):
        x[i] = min(max((state[i] - scaling[0, i]) * scaling[1, i], -scaling[2, i]), scaling[2, i])
    for layer in range(len(table)):
        kind, its_numbers = table[layer, 0], numbers[table[layer, 2] :]
        if kind == LINEAR:
            y = np.empty(table[layer, 1], np.float32)
            linear(its_numbers, x, y)
            x = y
        else:
            elementwise(kind, its_numbers, x)
    return x


@compiled
def choose(logits: ndarray, uniform: float) -> int:
    """The action into whose share of [0, 1) the draw falls."""
    largest, total = logits[0], 0.0
    for logit in logits:
        largest = max(largest, logit)
    for logit in logits:
        total += math.exp(logit - largest)
    remaining = uniform * total
    for action in range(len(logits) - 1):
        remaining -= math.exp(logits[action] - largest)
        if remaining < 0:
            return action
    return len(logits) - 1


@compiled
def act(table: ndarray, numbers: ndarray, scaling: ndarray, state: ndarray, uniform: float) -> int:
    return choose(network(table, numbers, scaling, state), uniform)


@compiled
def fits(state: ndarray, size: int) -> bool:
    """It has this many numbers, and all are finite."""
    total = 0.0
    for value in state:
        total += value * 0
    return total == 0 and len(state) == size
