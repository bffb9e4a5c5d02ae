"""Small environments, written the ways that people write them."""

import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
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
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)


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


@registered
class Cue(Drawn):
    """Five rounds of naming which of two readings is shown. Chance earns 2.5, and the best 5."""

    length = 5

    def __init__(self, readings=(-1.0, 1.0), pay=1.0, render_mode=None):
        super().__init__(render_mode)
        self.readings, self.prize = readings, pay
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def observe(self):
        self.cue = int(self.np_random.integers(2))
        return np.float32([self.readings[self.cue], 7.3])  # the second reading never changes

    def step(self, action):
        earned = self.prize * self.score(action)
        observation, _, over, *rest = super().step(action)
        return observation, earned, over, *rest

    def pay(self, action):
        return 0

    def score(self, action):
        return float(action == self.cue)

    def render(self):
        return np.full((10, 40, 3), 40 * self.steps, np.uint8)


@registered
class Dial(Cue):
    """The best setting lies at 30% or 70% of the box, as the cue says."""

    def __init__(self, low=-1.0, high=1.0, **kwargs):
        super().__init__(**kwargs)
        self.action_space = spaces.Box(low, high, (1,))

    def score(self, action):
        box = self.action_space
        return 1 - abs((action - box.low) / (box.high - box.low) - 0.3 - 0.4 * self.cue).item()


@registered
class Pixels(Cue):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (4, 4), np.uint8)

    def observe(self):
        super().observe()
        picture = np.full((4, 4), 100, np.uint8)
        picture[self.cue] = 255
        return picture


@registered
class Pair(Cue):
    action_space = spaces.MultiDiscrete([2, 3], start=[5, -1])

    def score(self, action):
        return float(action[0] == 5 + self.cue and action[1] == 1)


@registered
class Switches(Cue):
    action_space = spaces.MultiBinary([1, 3])

    def score(self, action):
        return np.mean(action == self.cue)


class Steady(Cue):
    def observe(self):
        if self.steps == 0:
            self.seen = super().observe()
        return self.seen


gym.register(
    "Normalized-v0",
    lambda **kwargs: gym.wrappers.NormalizeObservation(Steady((283.0, 303.0), **kwargs)),
    max_episode_steps=5,
)


@registered
class OnlyOne(Count):
    in_use = False

    def __init__(self):
        super().__init__()
        assert not OnlyOne.in_use
        OnlyOne.in_use = True

    def close(self):
        OnlyOne.in_use = False


@registered
class Quits(Count):
    def pay(self, action):
        return sys.exit() if self.episode == 3 else 1


@registered
class Dies(Count):
    """Takes its process with it, on seed 5."""

    def __init__(self):
        super().__init__()
        self.doomed = random.random() == random.Random(5).random()

    def pay(self, action):
        return os._exit(3) if self.doomed else 1


@registered
class NoReward(Count):
    def pay(self, action):
        return None if self.episode == 3 else 1


@registered
class OldStep(Count):
    def step(self, action):
        return super().step(action)[0], 1.0, False, {}


@registered
class OldReset(Count):
    def reset(self):
        return np.zeros(1)


@registered
class ResetWithoutInfo(Count):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


@registered
class Fractions(Count):
    def __init__(self, space):
        super().__init__()
        self.observation_space = eval(space, vars(spaces) | {"np": np})

    def observe(self):
        return np.full(self.observation_space.shape, self.steps / 2)


@registered
class Typo(Count):
    def __init__(self):
        self.lenght += 1


class Lengths(Cue):
    """Episodes of 20 to 60 rounds, which pay 1 in all to a perfect player."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = int(self.np_random.integers(20, 61))
        return result

    def step(self, action):
        earned = self.score(action) / self.length
        self.steps += 1
        return self.observe(), earned, self.steps == self.length, False, {}


gym.register("Lengths-v0", Lengths, max_episode_steps=99, reward_threshold=0.9)


@registered
class Levels(Cue):
    """A curriculum: from its 21st episode on, every step pays 10 more."""

    def score(self, action):
        return super().score(action) + self.np_random.normal() + 10 * (self.episode > 20)


POOL = ThreadPoolExecutor(1)


@registered
class Pooled(Count):
    def __init__(self):
        super().__init__()
        POOL.submit(int).result()


for name, wrapper in {
    "Skip": gym.wrappers.MaxAndSkipObservation.wrapper_spec(skip=4),
    "Timed": gym.wrappers.TimeAwareObservation.wrapper_spec(),
}.items():
    pendulum = gym.spec("Pendulum-v1").entry_point
    gym.register(f"{name}-v0", pendulum, max_episode_steps=200, additional_wrappers=(wrapper,))


@registered
class Shift(Cue):
    """Counts its own 50 steps, and pays 1 a step whatever happens, and 0.2 for a right answer."""

    length = 50

    def score(self, action):
        return 1 + 0.2 * super().score(action)


@registered
class Balance(Cue):
    """Pays 10,000 a step whatever happens, and 1 for a right answer."""

    def score(self, action):
        return 1e4 + super().score(action)


@registered
class Day(Endless):
    length = 1440

    def pay(self, action):
        return 100 * (self.steps == self.length)


@registered
class Blind(Cue):
    """One reading in 50 is a stand-in for "nothing in sight"."""

    def __init__(self, origin=0.0, stand_in=9999.0):
        super().__init__()
        self.origin, self.stand_in = origin, stand_in
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def observe(self):
        super().observe()
        seen = 2 * self.cue + self.np_random.uniform(0.2, 1.8)
        if self.np_random.random() < 0.02:
            self.cue, seen = 1, self.stand_in
        return np.array([self.origin + seen])


@registered
class Steer(Cue):
    def __init__(self, bound=3.0):
        super().__init__()
        self.action_space = spaces.Box(-bound, bound, (1,))

    def score(self, action):
        return 1 - (action.item() - 2 * self.cue + 1) ** 2


@registered
class NoLast(Nested):
    def observe(self):
        return None if self.steps == self.length else super().observe()


@registered
class NanPart(Nested):
    def observe(self):
        return {
            "cell": 0,
            "pair": (np.array([1, 0]), np.array([[0, np.nan if self.steps == 2 else 0]])),
        }


@registered
class Ragged(Count):
    observation_space = spaces.Dict(
        cell=spaces.Discrete(2), seen=spaces.Sequence(spaces.Discrete(2))
    )


gym.register("Scaled-v0", lambda: gym.wrappers.NormalizeReward(Shift()), max_episode_steps=5)


@registered
class Takes(Count):
    def __init__(self, anything):
        super().__init__()


@registered
class Turns(Dial):
    """The best setting is the top of the box at first, and its middle from episode 200 on."""

    def score(self, action):
        return 1 - abs(action.item() - (self.episode < 200))


@registered
class Spikes(Cue):
    """Prices are 20 to 40, but now and then 1,000 to 3,000. Only then does the answer count."""

    length = 20

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, np.inf, (1,))

    def observe(self):
        self.spike = self.np_random.random() < 0.15
        price = self.np_random.uniform(1000, 3000) if self.spike else self.np_random.uniform(20, 40)
        self.cue = int(price > 2000)
        return np.float32([price])

    def score(self, action):
        return self.spike * (2 * super().score(action) - 1)


@registered
class Misfit(Count):
    def __init__(self, space, observation):
        super().__init__()
        self.observation_space, self.observation = space, observation

    def observe(self):
        return self.observation


@registered
class Stakes(Cue):
    def __init__(self, stakes, bonus=lambda: 0):
        super().__init__(pay=(stakes * 2)[0] + bonus())  # for a list, `* 2` would only repeat it


@registered
class Dark(Drawn):
    """It draws nothing under SDL's dummy driver, like highway-env."""

    def render(self):
        return np.full((40, 40, 3), 255 * (os.environ.get("SDL_VIDEODRIVER") != "dummy"), np.uint8)


@registered
class Mover(Drawn):
    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        os.makedirs("simulator", exist_ok=True)  # noqa: PTH103
        os.chdir("simulator")


@registered
class Double(Cue):
    def __init__(self):
        super().__init__()
        torch.set_default_dtype(torch.float64)
        self.matrix = torch.eye(2)

    def observe(self):
        return (self.matrix @ torch.tensor(super().observe().tolist())).numpy()


@registered
class Draw(Cue):
    """The return is a prize that was drawn at the start, and the policy decides when to stop."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.drawn = float(self.np_random.integers(1000))
        return result

    def step(self, action):
        prize, self.drawn = self.drawn, 0.0
        self.steps += 1
        return self.observe(), prize, bool(action) or self.steps == 5, False, {}


@registered
class Interrupted(Cue):
    """Ctrl-C comes in the middle of episode 8, for as long as there is a file named `stop`."""

    def score(self, action):
        if (self.episode, self.steps) == (8, 2) and os.path.exists("stop"):  # noqa: PTH110
            raise KeyboardInterrupt
        return super().score(action)


@registered
class GlobalStart(Count):
    observation_space = spaces.Box(-9, 9, (4,))

    def observe(self):
        return np.float32(
            [random.random(), np.random.rand(), torch.rand(()), self.np_random.random()]
        )


@registered
class NextStart(Count):
    def observe(self):
        return np.array([self.episode])


@registered
class Starts(Cue):
    """Each start has a level from 0 to 20, which every step pays on top."""

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.level = self.np_random.uniform(0, 20)
        return super().reset()

    def observe(self):
        return np.float32([super().observe()[0], self.level])

    def score(self, action):
        return super().score(action) + self.level


@registered
class Loop(Cue):
    """Pays the change in a potential that ends where it began."""

    def score(self, action):
        old = self.x if self.steps else 0.0
        self.x = 0.0 if self.steps == 4 else old + (0.1, 0.7)[action]
        return self.x**0.5 - old**0.5


@registered
class Jackpot(Bandit):
    """Action 0 pays 1. Action 1 pays 1000 once in 300 times, and so is the better one."""

    action_space = spaces.Discrete(2)

    def pay(self, action):
        return 1000.0 * (self.np_random.random() < 1 / 300) if action else 1.0


@registered
class Latitude(Cue):
    def observe(self):
        super().observe()
        return np.array([48.8583 + 1e-6 * (2 * self.cue - 1), 7.3])
