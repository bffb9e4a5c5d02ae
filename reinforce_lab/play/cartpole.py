"""Compute a CartPole episode ahead, check it against Gymnasium, and feed it to `play_episode`."""

import inspect
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from torch import nn
from torch.distributions import Categorical

from reinforce_lab.play import kernel
from reinforce_lab.play.actors import NotCompilable
from reinforce_lab.play.environments import Referee, layers

HARMLESS_WRAPPERS = (Referee, TimeLimit, OrderEnforcing, PassiveEnvChecker)
SOURCE = inspect.getfile(CartPoleEnv)
LOOKAHEAD = 6  # steps for each call of torch


class Ahead(NamedTuple):
    states: np.ndarray  # [T + 1, 4], in float64 like Gymnasium's own
    actions: np.ndarray
    log_probs: np.ndarray
    fell: bool


def is_bare_cartpole(env: gym.Env) -> bool:
    """No check of a few steps could vouch for code of the user's, which may act rarely."""
    *wrappers, core = layers(env)
    return (
        type(core) is CartPoleEnv
        and core.render_mode is None
        and getattr(getattr(CartPoleEnv.step, "__code__", None), "co_filename", "") == SOURCE
        and all(type(wrapper) in HARMLESS_WRAPPERS for wrapper in wrappers)
        and not any("step" in vars(layer) for layer in (*wrappers, core))
    )


def agrees_with_gymnasium(core: Any, ahead: Ahead, episode: int) -> bool:
    """Take steps again in Gymnasium: all of the first episode's, and later two of each."""
    last = len(ahead.actions) - 1
    # Narrower limits would show in rare steps only.
    if (core.x_threshold, core.theta_threshold_radians) != (kernel.TRACK_EDGE, kernel.FALLEN_ANGLE):
        return False
    for step in (episode * 37 % (last + 1), last) if episode else range(last + 1):
        core.state, core.steps_beyond_terminated = ahead.states[step].copy(), None
        seen, *outcome, _ = core.step(int(ahead.actions[step]))
        if outcome != [1, ahead.fell and step == last, False]:
            return False
        pairs = zip(seen.tolist(), ahead.states[step + 1].tolist(), strict=True)
        if not all(abs(theirs - ours) <= 2e-7 * abs(ours) + 1e-12 for theirs, ours in pairs):
            return False
    return True


@torch.inference_mode()
def ahead_in_torch(policy: nn.Module, start: np.ndarray, uniforms: np.ndarray) -> Ahead:
    """For any policy: one call of torch covers every state that the next few steps can reach."""
    states, fell = [start], False
    actions: list[int] = []
    log_probs: list[float] = []
    while not fell and len(actions) < len(uniforms):
        futures, fallen = kernel.cartpole_futures(states[-1], LOOKAHEAD)
        pi = policy(torch.from_numpy(futures[: len(futures) // 2].astype(np.float32)))
        if type(pi) is not Categorical or pi.logits.shape != (len(futures) // 2, 2):
            raise NotCompilable
        logits, row = pi.logits.numpy(), 0
        for uniform in uniforms[len(actions) : len(actions) + LOOKAHEAD].tolist():
            action, log_prob = kernel.choose(logits[row], uniform)
            row = 2 * row + 1 + action
            states.append(futures[row])
            actions.append(action)
            log_probs.append(log_prob)
            if fell := bool(fallen[row]):
                break
    return Ahead(np.array(states), np.array(actions), np.array(log_probs), fell)


class LeftTheTape(Exception):
    pass


class Tape:
    """Stands in for both the environment and the policy, in an episode that is already known.

    So the script's loop runs even on the fast path, and an edit to it either works as it is, or
    asks for something else than was computed, which ends the fast path.
    """

    def __init__(self, ahead: Ahead) -> None:
        self.states = ahead.states.astype(np.float32)
        self.rows, self.actions = list(self.states), ahead.actions.tolist()
        self.steps, self.last, self.fell = 0, len(self.actions), ahead.fell
        self.sampled, self.info = -1, dict[str, Any]()

    def reset(self) -> tuple:
        if self.sampled >= 0:
            raise LeftTheTape
        return self.rows[0], self.info

    def policy_at(self, state: np.ndarray) -> Self:
        if state is not self.rows[self.steps]:
            raise LeftTheTape
        return self

    def sample(self) -> Any:
        self.sampled += 1
        return self.actions[self.sampled]

    def step(self, action: Any) -> tuple:
        steps = self.steps
        if steps != self.sampled or action != self.actions[steps]:
            raise LeftTheTape
        self.steps = steps = steps + 1
        if steps < self.last:
            return self.rows[steps], 1.0, False, False, self.info
        return self.rows[steps], 1.0, self.fell, not self.fell, self.info
