"""The environment as `play_episode` sees it, and the episodes that come of it."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from torch import Tensor

from reinforce_lab.errors import BadInput, Diverged, RunFailed
from reinforce_lab.play import kernel
from reinforce_lab.play.cartpole import QuickCartPole, is_bare_cartpole
from reinforce_lab.play.environments import as_reward, return_recorder
from reinforce_lab.play.randomness import Stream, seed_globals
from reinforce_lab.play.spaces import Task, leaves

TOO_LONG = (
    "a batch has more steps than the memory limit of 5 GB allows: lower --batch-episodes, "
    "--max-episode-steps or the layers' widths"
)


@dataclass
class Episode:
    states: Tensor  # [T, state size]
    actions: Tensor  # [T] choices counted from 0, or [T, parts]; a Box's are not yet clipped
    rewards: list[float]  # as the policy is paid, after any wrappers
    score: float = 0.0  # the task's own return, from beneath them
    terminated: bool = False  # and not cut off by the time limit


def as_states(states: Any) -> np.ndarray:
    """In float32, unless that would blur a large reading, such as a time in seconds since 1970."""
    exact = np.array(states.numpy() if type(states) is Tensor else states)
    rounded = exact.astype(np.float32, copy=False)
    blurred = rounded is not exact and abs(exact - rounded).max() > 1e-4
    return exact.astype(float) if blurred else rounded


class FlatEnv(gym.Wrapper):
    """Gives each observation as one flat vector, and takes the policy's samples as actions.

    Given a seed, it seeds the environment, the global generators and the actions' draws.
    """

    def __init__(
        self, env: gym.Env, seed: int | None, rollout: str = "auto", purpose: str = "training"
    ) -> None:
        super().__init__(env)
        self.task, self.rollout, self.purpose = Task.of(env), rollout, purpose
        self.flatten, self.to_action = self.task.flatten, self.task.to_action
        self.size = self.task.state_size
        self.returns, self.stream = return_recorder(env), Stream(seed or 0, purpose)
        self.seeded, self.episodes = seed is not None, 0
        self.steps, self.room = 0, math.inf  # of this episode; and how many more the memory takes
        if rollout == "auto" and type(env.unwrapped) is CartPoleEnv:
            QuickCartPole.take_over(env.unwrapped)
        if rollout == "auto" and is_bare_cartpole(env):  # its states are flat and fresh already
            self.step = env.step  # type: ignore[method-assign]
        if seed is not None:
            seed_globals(seed)

    @staticmethod
    def around(env: gym.Env) -> "FlatEnv":
        """The environment itself if it is flat already, and otherwise a flat view of it."""
        return env if isinstance(env, FlatEnv) else FlatEnv(env, seed=None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        if self.seeded:
            # Later episodes continue the environment's stream, but every replay starts afresh.
            if self.episodes == 0 or self.purpose == "replay":
                first = self.stream.seed_env(self.env.unwrapped, self.episodes)
                seed = first if seed is None else seed
            self.stream.start(self.episodes)
        self.episodes += 1
        observation, info = self.env.reset(seed=seed, options=options)
        self.returns.score, self.steps = 0.0, 0
        return self.state_of(observation), info

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(self.to_action(action))
        self.steps += 1
        if self.steps > self.room:
            raise BadInput(TOO_LONG)
        try:
            state = self.state_of(observation)
        except Exception:
            if not (terminated or truncated):
                raise
            state = np.zeros(self.size, np.float32)  # no action follows, so it may well be None
        reward = reward if type(reward) is float else as_reward(reward)
        return state, reward, terminated, truncated, info

    def episode(self, states: list, actions: list, rewards: list) -> Episode:
        """The steps that were just played, as tensors."""
        if not len(states) == len(actions) == len(rewards) > 0:
            raise RunFailed("play_episode must keep a state, an action and a reward for each step")
        self.room -= len(states)
        if self.room < 0:
            raise BadInput(TOO_LONG)
        tensors = torch.from_numpy(as_states(states)), torch.from_numpy(np.array(actions))
        score, terminated = self.returns.score, bool(self.returns.terminated)
        return Episode(*tensors, list(map(float, rewards)), score, terminated)

    def state_of(self, observation: Any) -> np.ndarray:
        if kernel.fits(state := self.flatten(observation), self.size):
            return state
        when = f"after step {self.steps}" if self.steps else "after the reset"
        if len(state) != self.size or observation is None:
            raise RunFailed(f"the observation {when} does not fit its space: {observation!r:.200}")
        parts, at = leaves(self.env.observation_space), np.isfinite(state).argmin()
        names = [f"{path}[{i}]" for path, part in parts for i in range(gym.spaces.flatdim(part))]
        part = f"observation{names[at]} is {state[at]}"
        raise Diverged(f"the observation is not finite {when}: {part}")
