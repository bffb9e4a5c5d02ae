"""What numba compiles: a small network for one state, and the draw of an action.

A network is a table with one row for each layer (its kind, its number of outputs, and where its
numbers start), and one array that holds the numbers of all the layers. It works in a scratch array
of three rows, each as long as its widest layer.

The code uses offsets where slices would read better. numba counts the references to every slice,
and that takes longer than a small network does.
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

X, Y, NONZERO = range(3)  # the rows of the scratch array: a layer's inputs, outputs, and a list

# Python's own floats would widen every sum to float64.
ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)
TWO = np.float32(2)

unsigned: Any = np.uint64  # an index that might be negative would rule out vector instructions


def compiled(function: Callable) -> Any:
    # Reordered sums and unchecked divisions allow vector instructions. NaN still propagates.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return njit(**options)(function)


@compiled
def narrow_linear(numbers: ndarray, start: int, scratch: ndarray, inputs: int, size: int) -> None:
    """y = Wx + b. The biases come first, and then the weights, output by output."""
    for row in range(size):
        total = numbers[start + row]
        weights = unsigned(start + size + row * inputs)
        for column in range(unsigned(inputs)):
            total += numbers[weights + column] * scratch[X, column]
        scratch[Y, row] = total


@compiled
def wide_linear(numbers: ndarray, start: int, scratch: ndarray, inputs: int, size: int) -> None:
    """The same, with the weights stored input by input, so that a zero input costs nothing."""
    count = 0
    for column in range(inputs):
        scratch[NONZERO, count] = column
        count += int(scratch[X, column] != 0)  # an `if` would be mispredicted half of the time
    for row in range(unsigned(size)):
        scratch[Y, row] = numbers[unsigned(start) + row]

    # Taking four inputs at a time saves three of every four passes over y.
    weights = start + size
    for first in range(0, count, 4):
        a = int(scratch[NONZERO, first])
        b = int(scratch[NONZERO, min(first + 1, count - 1)])
        c = int(scratch[NONZERO, min(first + 2, count - 1)])
        d = int(scratch[NONZERO, min(first + 3, count - 1)])
        xa = scratch[X, a]
        xb = scratch[X, b] if b > a else ZERO  # past the last input, the others count as zero
        xc = scratch[X, c] if c > b else ZERO
        xd = scratch[X, d] if d > c else ZERO
        for row in range(unsigned(size)):
            wa = numbers[unsigned(weights + a * size) + row]
            wb = numbers[unsigned(weights + b * size) + row]
            wc = numbers[unsigned(weights + c * size) + row]
            wd = numbers[unsigned(weights + d * size) + row]
            scratch[Y, row] += xa * wa + xb * wb + xc * wc + xd * wd


@compiled
def layer_norm(numbers: ndarray, start: int, scratch: ndarray, size: int) -> None:
    total = 0.0
    for i in range(size):
        total += scratch[X, i]
    mean = total / size
    squares = 0.0
    for i in range(size):
        squares += (scratch[X, i] - mean) ** 2
    epsilon = numbers[start + 2 * size]
    inverse_sd = 1 / math.sqrt(squares / size + epsilon)
    for i in range(size):
        gain = numbers[unsigned(start + i)]
        bias = numbers[unsigned(start + size + i)]
        scratch[X, i] = (scratch[X, i] - mean) * inverse_sd * gain + bias


@compiled
def into_box(numbers: ndarray, start: int, scratch: ndarray, size: int) -> None:
    for i in range(size):
        middle = numbers[start + i]
        half_width = numbers[start + size + i]
        is_bounded = numbers[start + 2 * size + i]
        value = scratch[X, i]
        squashed = REACH * math.tanh(value / REACH) if is_bounded else value
        scratch[X, i] = middle + half_width * squashed


@compiled
def activation(kind: int, slope: float, scratch: ndarray, size: int) -> None:
    """Each kind has a loop of its own, which lets the simple ones use vector instructions."""
    if kind == RELU:
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = ZERO if x < 0 else x
    elif kind == LEAKY_RELU:
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = max(x, ZERO) + slope * min(x, ZERO)
    elif kind == ELU:
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = max(x, ZERO) + slope * (math.exp(min(x, ZERO)) - ONE)
    elif kind == TANH:  # the library's exp is several times quicker than its tanh
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = ONE - TWO / (ONE + math.exp(TWO * x))
    elif kind == GELU:
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = HALF * x * (ONE + math.erf(math.sqrt(HALF) * x))
    elif kind == SILU:
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = x / (ONE + math.exp(-x))
    elif kind == SIGMOID:
        for i in range(size):
            x = scratch[X, i]
            scratch[X, i] = ONE / (ONE + math.exp(-x))
    elif kind == EXP:
        for i in range(size):
            scratch[X, i] = math.exp(scratch[X, i])
    elif kind == LOG:
        for i in range(size):
            scratch[X, i] = math.log(scratch[X, i])


@compiled
def log_softmax(scratch: ndarray, size: int) -> None:
    largest = scratch[X, 0]
    for i in range(size):
        largest = max(largest, scratch[X, i])
    total = 0.0
    for i in range(size):
        scratch[X, i] -= largest
        total += math.exp(scratch[X, i])
    for i in range(size):
        scratch[X, i] -= math.log(total)


@compiled
def network(
    table: ndarray, numbers: ndarray, scaling: ndarray, scratch: ndarray, state: ndarray
) -> int:
    """Put the outputs at the start of `scratch[X]`, and return how many there are.

    The rows of `scaling` are the states' mean, 1 / sd and bound.
    """
    if len(state) != scaling.shape[1]:  # compiled code checks no bounds by itself
        raise ValueError("the state does not have the size of the observation space")
    for i in range(len(state)):
        z_score = (state[i] - scaling[0, i]) * scaling[1, i]
        bound = scaling[2, i]
        scratch[X, i] = min(max(z_score, -bound), bound)

    size = len(state)
    for layer in range(len(table)):
        inputs = size
        kind = table[layer, 0]
        size = table[layer, 1]
        start = table[layer, 2]
        if kind == LINEAR:
            if size < NARROW:
                narrow_linear(numbers, start, scratch, inputs, size)
            else:
                wide_linear(numbers, start, scratch, inputs, size)
            for i in range(size):
                scratch[X, i] = scratch[Y, i]
        elif kind == AFFINE:  # its factors come first, and then its shifts
            for i in range(size):
                scratch[X, i] = scratch[X, i] * numbers[start + i] + numbers[start + size + i]
        elif kind == LAYER_NORM:
            layer_norm(numbers, start, scratch, size)
        elif kind == INTO_BOX:
            into_box(numbers, start, scratch, size)
        elif kind == LOG_SOFTMAX:
            log_softmax(scratch, size)
        elif kind == SOFTMAX:
            log_softmax(scratch, size)
            activation(EXP, ZERO, scratch, size)
        else:
            activation(kind, numbers[start], scratch, size)
    return size


@compiled
def choose(logits: ndarray, uniform: float) -> int:
    """The action into whose share of [0, 1) the uniform draw falls."""
    largest = logits[0]
    for action in range(len(logits)):
        largest = max(largest, logits[action])
    total = 0.0
    for action in range(len(logits)):
        total += math.exp(logits[action] - largest)
    remaining = uniform * total
    for action in range(len(logits) - 1):
        remaining -= math.exp(logits[action] - largest)
        if remaining < 0:
            return action
    return len(logits) - 1


@compiled
def act(
    table: ndarray,
    numbers: ndarray,
    scaling: ndarray,
    scratch: ndarray,
    state: ndarray,
    uniform: float,
) -> int:
    outputs = network(table, numbers, scaling, scratch, state)
    logits = scratch[X, :outputs]
    return choose(logits, uniform)


@compiled
def act_continuously(
    table: ndarray,
    numbers: ndarray,
    scaling: ndarray,
    scratch: ndarray,
    sd: ndarray,
    state: ndarray,
    draw: ndarray,
) -> None:
    outputs = network(table, numbers, scaling, scratch, state)
    mean = scratch[X, :outputs]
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
    total = 0.0
    for value in state:
        total += value * 0  # zero times an infinity or NaN is NaN
    return total == 0 and len(state) == size
