"""The stock policy network and CartPole-v1, compiled by numba.

They share a file because numba refreshes a cached function only when its own file changes.
The dynamics are those of Barto, Sutton and Anderson (1983), with Gymnasium's constants.
"""

import math

import numpy as np
from numba import njit

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = POLE_MASS + 1.0
HALF_LENGTH = 0.5
POLE_MOMENT = POLE_MASS * HALF_LENGTH
FORCE = 10.0
TIME_STEP = 0.02
TRACK_EDGE = 2.4
FALLEN_ANGLE = 12 * 2 * math.pi / 360

Weights = tuple[np.ndarray, ...]  # weight and bias of each of the three layers
Vector = np.ndarray | tuple[np.float32, ...]


# Reordering the sum lets the compiler use vector instructions. NaN still propagates.
@njit(cache=True, fastmath={"reassoc", "contract"})
def linear(weight: np.ndarray, bias: np.ndarray, inputs: Vector, relu: bool) -> np.ndarray:
    outputs = np.empty(len(bias), np.float32)
    for row in range(len(bias)):
        total = np.float32(0)
        for column in range(len(inputs)):
            total += weight[row, column] * inputs[column]
        total += bias[row]
        outputs[row] = np.float32(0) if relu and total < 0 else total
    return outputs


@njit(cache=True)
def network(weights: Weights, state: Vector) -> np.ndarray:
    hidden = linear(weights[0], weights[1], state, True)
    hidden = linear(weights[2], weights[3], hidden, True)
    return linear(weights[4], weights[5], hidden, False)


@njit(cache=True)
def all_finite(state: np.ndarray) -> np.bool:
    return np.isfinite(state).all()


@njit(cache=True)
def choose(logits: np.ndarray, uniform: float) -> int:
    """The action into whose share of [0, 1) the uniform draw falls, under softmax(logits)."""
    largest = logits.max()
    total = 0.0
    for logit in logits:
        total += math.exp(float(logit - largest))
    remaining = uniform * total
    for action in range(len(logits) - 1):
        remaining -= math.exp(float(logits[action] - largest))
        if remaining < 0:
            return action
    return len(logits) - 1


@njit(cache=True)
def cartpole_step(state: np.ndarray, action: int) -> bool:
    """Advance the float64 state in place by one Euler step. True if the episode has failed."""
    position, velocity, angle, spin = state[0], state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    push = ((FORCE if action == 1 else -FORCE) + POLE_MOMENT * spin**2 * sin) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
    spin_rate = (GRAVITY * sin - cos * push) / inertia
    acceleration = push - POLE_MOMENT * spin_rate * cos / TOTAL_MASS
    state[0] = position + TIME_STEP * velocity
    state[1] = velocity + TIME_STEP * acceleration
    state[2] = angle + TIME_STEP * spin
    state[3] = spin + TIME_STEP * spin_rate
    return abs(state[0]) > TRACK_EDGE or abs(state[2]) > FALLEN_ANGLE


@njit(cache=True)
def cartpole_episode(
    weights: Weights, start: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The states and actions of one episode, which lasts at most one step per uniform draw."""
    states = np.empty((len(uniforms), 4), np.float32)
    actions = np.empty(len(uniforms), np.int64)
    state = start.copy()
    # With its weights by column and its four inputs as a tuple, the first layer vectorises.
    weights = (np.asfortranarray(weights[0]), *weights[1:])
    for step in range(len(uniforms)):
        for index in range(4):
            states[step, index] = state[index]
        observation = states[step, 0], states[step, 1], states[step, 2], states[step, 3]
        actions[step] = choose(network(weights, observation), uniforms[step])
        if cartpole_step(state, actions[step]):
            return states[: step + 1].copy(), actions[: step + 1].copy()
    return states, actions
