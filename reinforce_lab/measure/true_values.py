"""The true values of a CartPole scene, from rollouts of the policy of that moment."""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from torch import Tensor, nn

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import SCRIPT
from reinforce_lab.measure.run import Run, Scene
from reinforce_lab.measure.scene import logits_of
from reinforce_lab.measure.trained import reopened

POINTS = 24  # along the episode
ROLLOUTS = 24  # from each of those points
SMALLEST_DISCOUNT = 1e-3  # later rewards hardly count


def with_true_values(run: Run) -> Scene:
    """The run's scene. It gains the true values if today's script can still play its policy."""
    scene = run.scene
    if "policy" not in scene:
        return scene
    algorithm = import_module(SCRIPT).algorithm()
    try:
        with reopened(algorithm, replace(run, policy=scene["policy"]), "replay") as player:
            policy = player.policy.train()  # as it was then, with any dropout
            if not torch.allclose(logits_of(policy, scene["states"]), scene["logits"], atol=1e-3):
                return scene
            cartpole = CartPoleRollouts(policy, scene, player.settings.gamma)
            return scene | cartpole.true_values(player.env.task.step_limit)
    except BadInput:  # its weights do not fit today's policy
        return scene


class CartPoleRollouts:
    def __init__(self, policy: nn.Module, scene: Scene, gamma: float) -> None:
        self.policy = policy
        self.scene = scene
        self.gamma = gamma

    def true_values(self, step_limit: int) -> Scene:
        map_states = self.scene["map_states"]
        map_steps_left = np.full(len(map_states), step_limit - self.scene["map_step"])
        map_truth = self.returns_from(map_states, map_steps_left)

        states = self.scene["states"]
        steps = torch.linspace(0, len(states) - 1, POINTS).round().long().unique()
        repeated = steps.repeat(ROLLOUTS)
        returns = self.returns_from(states[repeated], step_limit - repeated.numpy())
        truth = returns.view(ROLLOUTS, -1).mean(dim=0)
        return Scene(map_truth=map_truth, true_steps=steps, truth=truth)

    @torch.no_grad()
    def returns_from(self, states: Tensor, steps_left: np.ndarray) -> Tensor:
        """The discounted return of one rollout from each state. They all run side by side."""
        poles: Any = CartPoleVectorEnv(len(states), max_episode_steps=10**9)
        poles.reset(seed=0)
        vars(poles).update(self.scene["physics"])
        poles.state = states.double().numpy().T.copy()
        returns = np.zeros(len(states))
        actions = np.zeros(len(states), int)
        discount = 1.0
        while steps_left.max() > 0 and discount > SMALLEST_DISCOUNT:
            going = steps_left > 0
            seen = torch.from_numpy(poles.state.T[going]).float()
            actions[going] = self.policy(seen).sample().numpy()
            _, _, fell, _, _ = poles.step(actions)
            returns[going] += discount  # every step pays 1
            discount *= self.gamma
            steps_left = np.where(fell, 0, steps_left - 1)
        return torch.from_numpy(returns).float()
