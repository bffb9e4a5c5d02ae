"""A small task whose policy gradient dynamic programming gives exactly, at γ = 1."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from reinforce_lab.measure.variance import gradient_of


class Ladder(gym.Env):
    """Three rungs and six steps. Climbing pays later, and stopping pays now but may end it all."""

    observation_space = gym.spaces.Discrete(3)
    action_space = gym.spaces.Discrete(2)
    steps = 6
    rewards = np.array([[1.0, 0], [2, 0], [1, 4]])  # [rung, action]
    ends = np.array([[0.4, 0], [0.1, 0], [0, 0.2]])  # the chance that the episode ends
    next_rungs = np.array([[0, 1], [0, 2], [1, 2]])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.rung = 0
        return self.rung, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        at = self.rung, action
        self.rung = int(self.next_rungs[at])
        return self.rung, self.rewards[at], self.np_random.random() < self.ends[at], False, {}


def ladder_gradient(policy: nn.Module, myopic: bool = False) -> np.ndarray:
    """Minus the gradient of the expected return, by dynamic programming.

    `myopic` gives the expectation of an estimator that weighs each step by its own reward alone.
    """
    chances = policy(torch.eye(3)).probs.double()
    here = torch.tensor([1.0, 0, 0]).double()  # the chance of being on each rung
    total = torch.zeros(())
    for _ in range(Ladder.steps):
        taken = (here.detach() if myopic else here)[:, None] * chances
        total = total + (taken * torch.tensor(Ladder.rewards)).sum()
        going_on = (taken * torch.tensor(1 - Ladder.ends)).flatten()
        here = torch.zeros_like(here).index_add(
            0, torch.tensor(Ladder.next_rungs).flatten(), going_on
        )
    return gradient_of(-total, list(policy.parameters()))


gym.register("Ladder-v0", f"{__name__}:Ladder", max_episode_steps=Ladder.steps)
