"""Keep one moment of a run, to show what its baseline had learned by then."""

import math
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from torch import Tensor, nn

from reinforce_lab.play.cartpole import is_bare_cartpole
from reinforce_lab.play.episodes import Episode, FlatEnv

SERIES = ("returns", "values", "advantages")
RECENT_EPISODES = 20
MAPPED_STATES, MAPPED_STEP = 1200, 20
TRUE_POINTS, ROLLOUTS = 24, 24  # along the episode, and from each of those
CONSTANTS = "gravity masspole total_mass length polemass_length force_mag tau kinematics_integrator"


def pole_fell(episode: Episode) -> bool:
    """And the cart did not just leave the track. The last state is the one before the end."""
    angle, spin = episode.states[-1, 2:].tolist()
    return abs(angle + 0.02 * spin) > math.radians(12)


class Scene:
    """On CartPole, the moment when the last 20 episodes first average a fifth of the step limit,
    with the longest of them in which the pole fell. On other tasks, the last episode."""

    def __init__(self, env: FlatEnv, policy: nn.Module, baseline: Any, estimator: Callable) -> None:
        self.env, self.policy, self.baseline, self.estimator = env, policy, baseline, estimator
        self.cartpole = env.task.name in ("CartPole-v0", "CartPole-v1") and env.size == 4
        kept = RECENT_EPISODES if self.cartpole else 1
        self.recent = deque[tuple[int, list[Episode], int]](maxlen=kept)  # number, batch, index
        self.taken: dict[str, Any] = {}

    def consider(self, batch: list[Episode], estimate: Any, last_number: int) -> None:
        if self.taken:
            return
        self.estimate, first = estimate, last_number - len(batch) + 1
        self.recent += [(first + index, batch, index) for index in range(len(batch))]
        steps = sum(len(its_batch[index].rewards) for _, its_batch, index in self.recent)
        if self.cartpole and steps >= RECENT_EPISODES * self.env.task.step_limit / 5:
            self._take(by_rule=True)

    @torch.no_grad()
    def _take(self, by_rule: bool) -> None:
        episodes = [batch[index] for _, batch, index in self.recent]
        self.shown = max(episodes, key=lambda each: (pole_fell(each), len(each.rewards)))
        number, batch, index = next(x for x in self.recent if x[1][x[2]] is self.shown)
        estimate = self.estimator(batch)  # again, so that the map and the curves show one critic
        self.taken = {name: getattr(estimate, name)[index].clone() for name in SERIES}
        self.taken |= {"episode": number, "after": self.recent[-1][0], "by_rule": by_rule}
        self.taken["angle"] = self.shown.states[:, 2].clone()
        self.weights = deepcopy(self.policy.state_dict())
        if list(self.baseline.parameters()):
            visited = torch.cat([episode.states for episode in episodes])
            states = visited[:: len(visited) // MAPPED_STATES + 1].clone()
            step = min(MAPPED_STEP, self.env.task.step_limit - 1)
            values = self.baseline.value_at(states, step)
            self.taken |= {"map_states": states, "map_values": values, "map_step": step}

    def finish(self, gamma: float) -> dict[str, Any]:
        if not self.cartpole:
            last = {name: getattr(self.estimate, name)[-1].detach().clone() for name in SERIES}
            return {"episode": self.recent[-1][0], **last}
        if not self.taken:
            self._take(by_rule=False)
        # Rollouts can give the true values only where wrappers and edits leave the returns alone.
        count = len(self.shown.rewards)
        usual = np.allclose(self.taken["returns"], np.cumsum(gamma ** np.arange(count))[::-1])
        if "map_states" in self.taken and usual and is_bare_cartpole(self.env.env):
            steps = torch.linspace(0, count - 1, TRUE_POINTS).round().long().unique()
            mapped, repeated = self.taken["map_states"], steps.repeat(ROLLOUTS)
            starts = torch.cat([torch.full([len(mapped)], self.taken["map_step"]), repeated])
            states = torch.cat([mapped, self.shown.states[repeated]])
            truth = self._returns_from(states, starts, gamma)
            along = truth[len(mapped) :].view(ROLLOUTS, -1).mean(dim=0)
            self.taken |= {"map_truth": truth[: len(mapped)], "true_steps": steps, "truth": along}
        return self.taken

    @torch.no_grad()
    def _returns_from(self, states: Tensor, steps: Tensor, gamma: float) -> Tensor:
        """One rollout from each state, as if met at its step, with the policy of that moment."""
        poles: Any = CartPoleVectorEnv(len(states), max_episode_steps=10**9)
        present = deepcopy(self.policy.state_dict())
        poles.reset(seed=0)
        for name in *CONSTANTS.split(), "x_threshold", "theta_threshold_radians":
            setattr(poles, name, getattr(self.env.unwrapped, name))
        self.policy.load_state_dict(self.weights)
        poles.state = states.double().numpy().T.copy()
        left = self.env.task.step_limit - steps.numpy()
        returns, actions, discount = np.zeros(len(states)), np.zeros(len(states), int), 1.0
        while (alive := left > 0).any() and discount > 1e-3:
            seen = torch.from_numpy(poles.state.T[alive]).float()
            actions[alive] = self.policy(seen).sample().numpy()
            returns, discount = returns + discount * alive, discount * gamma
            left = np.where(poles.step(actions)[2], 0, left - 1)
        self.policy.load_state_dict(present)
        return torch.from_numpy(returns).float()
