"""Small environments, written the ways that people write them."""

import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def registered(cls):
    gym.register(f"{cls.__name__}-v0", f"toy_envs:{cls.__name__}")
    return cls


@registered
class Count(gym.Env):
    """Three steps, paying 1 for action 1. No time limit, threshold or renderer."""

    observation_space = spaces.Box(0, 9, (1,), np.float64)
    action_space = spaces.Discrete(2)
    length = 3

    def __init__(self):
        self.episode, self.received = 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.received.append(action)
        self.steps += 1
        return self.observe(), self.pay(action), self.steps == self.length, False, {}

    def observe(self):
        return np.array([self.steps], self.observation_space.dtype)

    def pay(self, action):
        return action


@registered
class Bandit(Count):
    length = 1
    action_space = spaces.Discrete(3, start=-1)

    def pay(self, action):
        return np.float32(action - 2)


@registered
class Aim(Count):
    length = 1
    action_space = spaces.Box(-1, 1, (2, 1))

    def pay(self, action):
        return -np.square(action - 0.5).sum()


@registered
class Reuses(Count):
    observation_space = spaces.Box(0, 9, (1,), np.float32)
    buffer = np.zeros(1, np.float32)

    def observe(self):
        self.buffer[0] = self.steps
        return self.buffer


@registered
class Integers(Count):
    observation_space = spaces.Box(0, 9, (1,), np.int16)


@registered
class Nested(Count):
    observation_space = spaces.Dict(
        cell=spaces.Discrete(4),
        pair=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 1, (1, 2))]),
    )

    def observe(self):
        return {"cell": self.steps, "pair": (np.array([1, 0]), np.full((1, 2), 0.5))}


@registered
class Unpaid(Count):
    def pay(self, action):
        return 0


@registered
class Endless(Count):
    observation_space = spaces.Box(0, np.inf, (1,))
    length = None


@registered
class CarelessDice(Count):
    def reset(self, *, seed=None, options=None):
        return super().reset()

    def pay(self, action):
        return random.random() + np.random.rand() + self.np_random.random()


@registered
class Crashes(Count):
    def pay(self, action):
        return 1 / (self.episode - 3)


@registered
class NanReward(Count):
    def pay(self, action):
        return np.nan if self.episode == 3 else 1


@registered
class InfObservation(Count):
    def observe(self):
        return np.array([np.inf if self.episode == 3 else 0])


@registered
class Overflows(Count):
    def pay(self, action):
        return 1e39 if self.episode == 3 else 1


@registered
class ManyActions(Count):
    action_space = spaces.MultiDiscrete([2, 2])


@registered
class Sequences(Count):
    observation_space = spaces.Sequence(spaces.Discrete(2))


@registered
class NeedsExtra(Count):
    def __init__(self):
        raise gym.error.DependencyNotInstalled('run `pip install "gymnasium[box2d]"`')


@registered
class Drawn(Count):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((10, 40, 3), 80 * self.steps, np.uint8)
