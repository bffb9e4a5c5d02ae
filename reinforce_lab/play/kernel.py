"""What numba compiles: a small network, the draw of an action, and CartPole-v1.

They share a file because numba refreshes a cached function only when its own file changes.
Nothing here is trusted: rollouts.py compares the results with torch's and Gymnasium's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy import float32 as single
from numpy import ndarray

CLIP = 10.0  # of standardised states
REACH = 2.0  # of an action's mean, in half-widths of its box

# A network is a table with one row a layer (kind, inputs, outputs, start of its numbers),
# and one array that holds the numbers of all its layers.
WIDE, NARROW, STANDARDIZE, INTO_BOX, LAYER_NORM, RELU, LEAKY_RELU = range(7)
TANH, SIGMOID, SILU, ELU, GELU, GELU_TANH = range(7, 13)
ZERO, HALF, ONE, TWO = single(0), single(0.5), single(1), single(2)


def compiled(function: Callable) -> Any:
    # Reordered sums and unchecked divisions allow vector instructions. NaN still propagates.
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable, so every process compiles for itself
        return njit(**options)(function)


# ---- States and actions ----


@compiled
def all_finite(state: ndarray) -> bool:
    total = ZERO
    for value in state:
        total += value * ZERO
    return bool(total == 0)


@compiled
def clipped(sample: ndarray, low: ndarray, high: ndarray) -> ndarray:
    action = np.empty_like(low)
    for i in range(len(low)):
        action[i] = min(max(sample[i], low[i]), high[i])
    return action


@compiled
def add_states(
    states: ndarray, has_units: ndarray, moments: ndarray, mean: ndarray, inverse_sd: ndarray
) -> None:
    """Merge states into the moments (Chan, Golub and LeVeque), and refresh what follows."""
    for column in range(min(len(has_units), states.shape[1])):
        if not has_units[column]:
            continue
        count, center, squares = moments[0, column], moments[1, column], moments[2, column]
        if count == 0:
            center = np.float64(states[0, column])  # so a constant's deviations are exactly zero
        shift = 0.0
        for row in range(len(states)):
            deviation = states[row, column] - center
            shift += deviation
            squares += deviation * deviation
        count += len(states)
        center, squares = center + shift / count, squares - shift * shift / count
        moments[0, column], moments[1, column], moments[2, column] = count, center, squares
        mean[column] = center
        inverse_sd[column] = math.sqrt(count / squares) if squares > 1e-70 else 0.0


# ---- The network ----


@compiled
def decay(x: Any) -> Any:
    """exp(−x) for x ≥ 0, to about 1e-6. Unlike the C library's, it vectorises."""
    x = min(x, single(20)) * single(-1 / 16)
    series = single(1 / 120) + x * (single(1 / 720) + x * single(1 / 5040))
    series = ONE + x * (ONE + x * (HALF + x * (single(1 / 6) + x * (single(1 / 24) + x * series))))
    series *= series
    series *= series
    series *= series
    return series * series


@compiled
def sigmoid(x: Any) -> Any:
    small = decay(abs(x))
    return (ONE if x > 0 else small) / (ONE + small)


@compiled
def normal_cdf(x: Any) -> Any:
    """Abramowitz and Stegun, formula 7.1.26."""
    t = ONE / (ONE + single(0.3275911 / math.sqrt(2)) * abs(x))
    series = single(1.421413741) + t * (single(-1.453152027) + t * single(1.061405429))
    tail = HALF * t * (single(0.254829592) + t * (single(-0.284496736) + t * series))
    tail *= decay(HALF * x * x)
    return ONE - tail if x > 0 else tail


@compiled
def wide_linear(numbers: ndarray, x: ndarray, y: ndarray, live: ndarray) -> None:
    """The weights lie by input, so that the many inputs which are zero cost nothing."""
    size, count = len(y), 0
    for column in range(len(x)):
        live[count] = column
        count += x[column] != 0
    for row in range(size):
        y[row] = numbers[row]
    weights = numbers[size:]
    for at in range(0, count - 3, 4):
        a, b, c, d = live[at], live[at + 1], live[at + 2], live[at + 3]
        xa, xb, xc, xd = x[a], x[b], x[c], x[d]
        wa, wb = weights[a * size :], weights[b * size :]
        wc, wd = weights[c * size :], weights[d * size :]
        for row in range(size):
            y[row] += xa * wa[row] + xb * wb[row] + xc * wc[row] + xd * wd[row]
    for at in range(count - count % 4, count):
        xa, wa = x[live[at]], weights[live[at] * size :]
        for row in range(size):
            y[row] += xa * wa[row]


@compiled
def narrow_linear(numbers: ndarray, x: ndarray, y: ndarray) -> None:
    for row in range(len(y)):
        total, weights = numbers[row], numbers[len(y) + row * len(x) :]
        for column in range(len(x)):
            total += weights[column] * x[column]
        y[row] = total


@compiled
def in_place(kind: int, numbers: ndarray, x: ndarray) -> None:
    """A layer that keeps its size. Each has a loop of its own, so that it vectorises."""
    size = len(x)
    first, second, third = numbers, numbers[size:], numbers[2 * size :]
    if kind == RELU:
        for i in range(size):
            x[i] = ZERO if x[i] < 0 else x[i]
    elif kind == STANDARDIZE:
        for i in range(size):
            x[i] = min(max((x[i] - first[i]) * second[i], single(-CLIP)), single(CLIP))
    elif kind == INTO_BOX:
        for i in range(size):
            x[i] = first[i] + second[i] * (REACH * math.tanh(x[i] / REACH) if third[i] else x[i])
    elif kind == LAYER_NORM:
        total = squares = ZERO
        for i in range(size):
            total += x[i]
        mean = total / single(size)
        for i in range(size):
            squares += (x[i] - mean) * (x[i] - mean)
        scale = ONE / single(math.sqrt(squares / single(size) + third[0]))
        for i in range(size):
            x[i] = (x[i] - mean) * scale * first[i] + second[i]
    elif kind == LEAKY_RELU:
        slope = first[0]
        for i in range(size):
            x[i] = x[i] * slope if x[i] < 0 else x[i]
    elif kind == ELU:
        alpha = first[0]
        for i in range(size):
            x[i] = max(x[i], ZERO) + alpha * (decay(max(-x[i], ZERO)) - ONE)
    elif kind == TANH:
        for i in range(size):
            x[i] = TWO * sigmoid(TWO * x[i]) - ONE
    elif kind == SIGMOID:
        for i in range(size):
            x[i] = sigmoid(x[i])
    elif kind == SILU:
        for i in range(size):
            x[i] *= sigmoid(x[i])
    elif kind == GELU:
        for i in range(size):
            x[i] *= normal_cdf(x[i])
    elif kind == GELU_TANH:
        for i in range(size):
            cubic = x[i] + single(0.044715) * x[i] * x[i] * x[i]
            x[i] *= sigmoid(single(math.sqrt(8 / math.pi)) * cubic)


@compiled
def network(table: ndarray, numbers: ndarray, state: ndarray, scratch: ndarray) -> ndarray:
    """The outputs, which lie in `scratch`: float32 [3, widest layer]."""
    side, x = 0, scratch[0, : len(state)]
    for i in range(len(state)):
        x[i] = state[i]
    for layer in range(len(table)):
        kind, its_numbers = table[layer, 0], numbers[table[layer, 3] :]
        if kind > NARROW:
            in_place(kind, its_numbers, x)
            continue
        side = 1 - side
        y = scratch[side, : table[layer, 2]]
        if kind == WIDE:
            wide_linear(its_numbers, x, y, scratch[2].view(np.int32))
        else:
            narrow_linear(its_numbers, x, y)
        x = y
    return x


# ---- Sampling ----


@compiled
def choose(logits: ndarray, uniform: float) -> tuple[int, float]:
    """The action into whose share of [0, 1) the draw falls, and its log-probability."""
    largest, total = logits[0], 0.0
    for logit in logits:
        largest = max(largest, logit)
    for logit in logits:
        total += math.exp(logit - largest)
    action, remaining = 0, uniform * total
    while action < len(logits) - 1:
        remaining -= math.exp(logits[action] - largest)
        if remaining < 0:
            break
        action += 1
    return action, logits[action] - largest - math.log(total)


@compiled
def draw(outputs: ndarray, head: ndarray, noise: ndarray, action: ndarray) -> float:
    """Fill in the action, and return its log-probability.

    `head` has a row for each part of it. For a Gaussian that is its sd, and `noise` is normal.
    Otherwise it is the padding of its logits, which this adds in place, and `noise` is uniform.
    """
    log_prob, size = 0.0, head.shape[1]
    for part in range(len(head)):
        if action.itemsize == 4:  # float32; choices are int64
            action[part] = outputs[part] + head[part, 0] * single(noise[part])
            z = (action[part] - outputs[part]) / head[part, 0]
            log_prob -= z * z / 2 + math.log(head[part, 0]) + math.log(2 * math.pi) / 2
        else:
            logits = outputs[part * size : (part + 1) * size]
            for i in range(size):
                logits[i] += head[part, i]
            action[part], its_log_prob = choose(logits, noise[part])
            log_prob += its_log_prob
    return log_prob


@compiled
def act(
    table: ndarray,
    numbers: ndarray,
    scratch: ndarray,
    head: ndarray,
    state: ndarray,
    noise: ndarray,
    actions: ndarray,
    row: int,
) -> float:
    return draw(network(table, numbers, state, scratch), head, noise[row], actions[row])


# ---- CartPole: the dynamics of Barto, Sutton and Anderson (1983), with Gymnasium's constants ----

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = POLE_MASS + 1.0
HALF_LENGTH = 0.5
POLE_MOMENT = POLE_MASS * HALF_LENGTH
FORCE = 10.0
TIME_STEP = 0.02
TRACK_EDGE = 2.4
FALLEN_ANGLE = 12 * 2 * math.pi / 360


@compiled
def cartpole_step(state: ndarray, action: int, after: ndarray) -> bool:
    """One Euler step from a float64 state, written to `after`. True if the episode has failed."""
    position, velocity, angle, spin = state[0], state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    push = ((FORCE if action == 1 else -FORCE) + POLE_MOMENT * spin**2 * sin) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
    spin_rate = (GRAVITY * sin - cos * push) / inertia
    acceleration = push - POLE_MOMENT * spin_rate * cos / TOTAL_MASS
    after[0] = position + TIME_STEP * velocity
    after[1] = velocity + TIME_STEP * acceleration
    after[2] = angle + TIME_STEP * spin
    after[3] = spin + TIME_STEP * spin_rate
    return abs(after[0]) > TRACK_EDGE or abs(after[2]) > FALLEN_ANGLE


@compiled
def cartpole_episode(
    table: ndarray, numbers: ndarray, scratch: ndarray, start: ndarray, uniforms: ndarray
) -> tuple[ndarray, ndarray, ndarray, bool]:
    """The T + 1 states, T actions and their log-probabilities, and whether the pole fell."""
    states = np.empty((len(uniforms) + 1, 4))
    actions, log_probs = np.empty(len(uniforms), np.int64), np.empty(len(uniforms))
    seen, steps, fell = np.empty(4, np.float32), 0, False
    for i in range(4):
        states[0, i] = start[i]
    while steps < len(uniforms) and not fell:
        for i in range(4):
            seen[i] = states[steps, i]
        logits = network(table, numbers, seen, scratch)
        actions[steps], log_probs[steps] = choose(logits, uniforms[steps])
        fell = cartpole_step(states[steps], actions[steps], states[steps + 1])
        steps += 1
    return states[: steps + 1], actions[:steps], log_probs[:steps], fell


@compiled
def cartpole_futures(start: ndarray, depth: int) -> tuple[ndarray, ndarray]:
    """Every state within `depth` steps, and whether it has failed. Row 2n + 1 + a follows row n."""
    states, fallen = np.empty((2 ** (depth + 1) - 1, 4)), np.zeros(2 ** (depth + 1) - 1, np.bool_)
    for i in range(4):
        states[0, i] = start[i]
    for row in range(1, len(states)):
        fallen[row] = cartpole_step(states[(row - 1) // 2], (row - 1) % 2, states[row])
    return states, fallen
