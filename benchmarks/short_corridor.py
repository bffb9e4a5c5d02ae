"""An exact check of the script's loss, on a task whose policy gradient is known.

The short corridor is Example 13.1 of Sutton and Barto, Reinforcement Learning: An Introduction
(2nd edition). With p = P(right), its start is worth (2p − 4) / (p(1 − p)). At p = ½ that rises by
8 per unit of p, and p by ¼ per unit of the logit of going right: the gradient is exactly 2.
"""

from functools import cache
from typing import Any

from reinforce_lab.environments import Task
from reinforce_lab.rollouts import Rollouts
from reinforce_with_baseline import (
    Policy,
    Settings,
    advantage,
    discounted_returns,
    make_env,
    policy_loss,
)

import gymnasium as gym
import numpy as np
import torch
import tyro

RIGHT = 1
EXACT_GRADIENT = 2
CASES = [(reduction, b) for reduction in ("sum", "mean") for b in (0, -10)]


class ShortCorridor(gym.Env):
    """Three cells that look alike. Each step costs 1, and the second cell reverses the actions."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    view = np.ones(1, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.cell = 0
        return self.view, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        moves_right = (action == RIGHT) != (self.cell == 1)
        self.cell = self.cell + 1 if moves_right else max(self.cell - 1, 0)
        return self.view, -1.0, self.cell == 3, False, {}


# Episodes last 12 steps on average, so this limit is never reached.
gym.register("ShortCorridor-v0", f"{__name__}:ShortCorridor", max_episode_steps=1000)


def gradient_estimates(episodes: int, seed: int) -> dict[tuple[str, int], np.ndarray]:
    """For each loss reduction and baseline, every episode's estimate of the gradient."""
    torch.set_num_threads(1)
    settings = Settings(env="ShortCorridor-v0", hidden=1)
    env = make_env(settings, seed)
    policy = Policy(Task.of(env), settings)
    for parameter in policy.parameters():
        torch.nn.init.zeros_(parameter)  # which leaves the last bias as the logits, at p = ½
    logits = policy.get_parameter("net.4.bias")

    @cache  # short episodes recur
    def estimates(actions: tuple[int, ...], rewards: tuple[float, ...]) -> list[float]:
        returns = discounted_returns(list(rewards), gamma=1)
        log_probs = policy(torch.ones(len(actions), 1)).log_prob(torch.tensor(actions))
        losses = [
            policy_loss(log_probs, advantage(returns, torch.full_like(returns, b)), reduction)
            for reduction, b in CASES
        ]
        gradients = [torch.autograd.grad(loss, logits, retain_graph=True)[0] for loss in losses]
        return [-gradient[RIGHT].item() for gradient in gradients]

    rollouts = Rollouts(env, policy, seed, "probe", "gymnasium")
    played = (rollouts.play() for _ in range(episodes))
    rows = [estimates(tuple(each.actions.tolist()), tuple(each.rewards)) for each in played]
    return dict(zip(CASES, np.array(rows).T, strict=True))


def standard_error(samples: np.ndarray) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))


def main(episodes: int = 100_000, seed: int = 0) -> None:
    """Print the table in docs/method.md."""
    print(f"| loss | baseline | estimate (exact: {EXACT_GRADIENT}) | standard error | variance |")
    print("|---|---|---|---|---|")
    for (reduction, b), samples in gradient_estimates(episodes, seed).items():
        figures = (
            f"{samples.mean():.3f} | {standard_error(samples):.3f} | {samples.var(ddof=1):.3g}"
        )
        print(f"| `{reduction}` | {b} | {figures} |")


if __name__ == "__main__":
    tyro.cli(main)
