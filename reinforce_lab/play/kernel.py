"""What numba compiles: a small network for one state, and the draw of an action.

A network is a table with one row for each layer (its kind, its number of outputs, and where its
numbers start), and one array that holds the numbers of all the layers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy import ndarray

from reinforce_lab.errors import Diverged

NARROW = 16  # a linear layer with fewer outputs than this keeps its weights output by output
REACH = 2.0  # how far an action's mean may go, in half-widths of its box

LINEAR, AFFINE, INTO_BOX, LAYER_NORM, SOFTMAX, LOG_SOFTMAX = range(6)
RELU, LEAKY_RELU, ELU, TANH, SIGMOID, SILU, GELU, EXP, LOG = range(6, 15)

# Python's own floats would widen every sum to float64.
ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)
TWO = np.float32(2)


def compiled(function: Callable, inline: str = "never") -> Any:
    # Reordered sums and unchecked divisions allow vector instructions. NaN still propagates.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    options["inline"] = inline
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return njit(**options)(function)


def inlined(function: Callable) -> Any:
    """numba counts the references to each array that a call passes, which is slow in small ones."""
    return compiled(function, inline="always")


@inlined
def narrow_linear(biases: ndarray, weights: ndarray, x: ndarray, y: ndarray) -> None:
    """y = Wx + b, with the weights stored output by output."""
    for row in range(len(y)):
        total = biases[row]
        its_weights = weights[row * len(x) :]
        for column in range(len(x)):
            total += its_weights[column] * x[column]
        y[row] = total


@inlined
def wide_linear(biases: ndarray, weights: ndarray, x: ndarray, y: ndarray, spare: ndarray) -> None:
    """y = Wx + b, with the weights stored input by input, so that a zero input costs nothing."""
    size = len(y)
    nonzero = spare.view(np.uint32)
    count = 0
    for column in range(len(x)):
        nonzero[count] = column
        count += int(x[column] != 0)  # an `if` would be mispredicted half of the time
    for row in range(size):
        y[row] = biases[row]

    # Taking four inputs at a time saves three of every four passes over y.
    for first in range(0, count, 4):
        a = nonzero[first]
        b = nonzero[min(first + 1, count - 1)]
        c = nonzero[min(first + 2, count - 1)]
        d = nonzero[min(first + 3, count - 1)]
        xa = x[a]
        xb = x[b] if b > a else ZERO  # past the last input, the others count as zero
        xc = x[c] if c > b else ZERO
        xd = x[d] if d > c else ZERO
        wa = weights[a * size :]
        wb = weights[b * size :]
        wc = weights[c * size :]
        wd = weights[d * size :]
        for row in range(size):
            y[row] += xa * wa[row] + xb * wb[row] + xc * wc[row] + xd * wd[row]


@compiled
def layer_norm(numbers: ndarray, x: ndarray) -> None:
    size = len(x)
    gains = numbers
    biases = numbers[size:]
    epsilon = numbers[2 * size]
    mean = sum(x) / size
    squares = 0.0
    for value in x:
        squares += (value - mean) ** 2
    inverse_sd = 1 / math.sqrt(squares / size + epsilon)
    for i in range(size):
        x[i] = (x[i] - mean) * inverse_sd * gains[i] + biases[i]


@compiled
def into_box(numbers: ndarray, x: ndarray) -> None:
    size = len(x)
    middle = numbers
    half_width = numbers[size:]
    bounded = numbers[2 * size :]
    for i, value in enumerate(x):
        squashed = REACH * math.tanh(value / REACH) if bounded[i] else value
        x[i] = middle[i] + half_width[i] * squashed


@inlined
def activation(kind: int, slope: float, x: ndarray) -> None:
    """Each kind has a loop of its own, which lets the simple ones use vector instructions."""
    if kind == RELU:
        for i in range(len(x)):
            x[i] = ZERO if x[i] < 0 else x[i]
    elif kind == LEAKY_RELU:
        for i in range(len(x)):
            x[i] = max(x[i], ZERO) + slope * min(x[i], ZERO)
    elif kind == ELU:
        for i in range(len(x)):
            x[i] = max(x[i], ZERO) + slope * (math.exp(min(x[i], ZERO)) - ONE)
    elif kind == TANH:  # the library's exp is several times quicker than its tanh
        for i in range(len(x)):
            x[i] = ONE - TWO / (ONE + math.exp(TWO * x[i]))
    elif kind == GELU:
        for i in range(len(x)):
            x[i] = HALF * x[i] * (ONE + math.erf(math.sqrt(HALF) * x[i]))
    elif kind == SILU:
        for i in range(len(x)):
            x[i] = x[i] / (ONE + math.exp(-x[i]))
    elif kind == SIGMOID:
        for i in range(len(x)):
            x[i] = ONE / (ONE + math.exp(-x[i]))
    elif kind == EXP:
        for i in range(len(x)):
            x[i] = math.exp(x[i])
    elif kind == LOG:
        for i in range(len(x)):
            x[i] = math.log(x[i])


@compiled
def log_softmax(x: ndarray) -> None:
    largest = x.max()
    total = 0.0
    for i in range(len(x)):
        x[i] -= largest
        total += math.exp(x[i])
    for i in range(len(x)):
        x[i] -= math.log(total)


@inlined
def network(table: ndarray, numbers: ndarray, scaling: ndarray, state: ndarray) -> ndarray:
    """The outputs for one state. The rows of `scaling` are the states' mean, 1 / sd and bound."""
    if len(state) != scaling.shape[1]:  # compiled code checks no bounds by itself
        raise ValueError("the state does not have the size of the observation space")
    widest = len(state)
    for layer in range(len(table)):
        widest = max(widest, table[layer, 1])
    scratch = np.empty((3, widest), np.float32)  # one allocation serves all the layers

    x = scratch[0, : len(state)]
    for i in range(len(state)):
        z_score = (state[i] - scaling[0, i]) * scaling[1, i]
        bound = scaling[2, i]
        x[i] = min(max(z_score, -bound), bound)

    for layer in range(len(table)):
        kind = table[layer, 0]
        outputs = table[layer, 1]
        its_numbers = numbers[table[layer, 2] :]
        if kind == LINEAR:  # its biases come first, and then its weights
            y = scratch[1, :outputs]
            if outputs < NARROW:
                narrow_linear(its_numbers, its_numbers[outputs:], x, y)
            else:
                wide_linear(its_numbers, its_numbers[outputs:], x, y, scratch[2])
            x = scratch[0, :outputs]
            for i in range(outputs):
                x[i] = y[i]
        elif kind == AFFINE:  # its factors come first, and then its shifts
            for i in range(outputs):
                x[i] = x[i] * its_numbers[i] + its_numbers[outputs + i]
        elif kind == LAYER_NORM:
            layer_norm(its_numbers, x)
        elif kind == INTO_BOX:
            into_box(its_numbers, x)
        elif kind == LOG_SOFTMAX:
            log_softmax(x)
        elif kind == SOFTMAX:
            log_softmax(x)
            activation(EXP, ZERO, x)
        else:
            activation(kind, its_numbers[0], x)
    return x


@inlined
def choose(logits: ndarray, uniform: float) -> int:
    """The action into whose share of [0, 1) the uniform draw falls."""
    largest = logits[0]
    for logit in logits:
        largest = max(largest, logit)
    total = 0.0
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
    logits = network(table, numbers, scaling, state)
    return choose(logits, uniform)


@compiled
def act_continuously(
    table: ndarray, numbers: ndarray, scaling: ndarray, sd: ndarray, state: ndarray, draw: ndarray
) -> None:
    mean = network(table, numbers, scaling, state)
    shift_and_scale(mean, sd, draw)


@compiled
def shift_and_scale(mean: ndarray, sd: ndarray, draw: ndarray) -> None:
    """Turn a draw from the standard normal into one from this Gaussian, in place."""
    for i in range(len(draw)):
        draw[i] = mean[i] + sd[i] * draw[i]
    if not fits(draw, len(draw)):
        raise Diverged("the action is not finite")


@compiled
def clip(action: ndarray, low: ndarray, high: ndarray) -> None:
    """In place. NumPy's own takes several times as long for a few numbers."""
    for i in range(len(action)):
        action[i] = np.minimum(np.maximum(action[i], low[i]), high[i])


@compiled
def fits(state: ndarray, size: int) -> bool:
    """Whether the state has this many numbers, and all of them are finite."""
    for value in state:
        if not math.isfinite(value):
            return False
    return len(state) == size
