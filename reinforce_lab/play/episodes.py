"""The environment as `play_episode` sees it, and the episodes that come of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from torch import Tensor

from reinforce_lab.errors import BadInput, Diverged, RunFailed
from reinforce_lab.play import kernel
from reinforce_lab.play.cartpole import QuickCartPole, is_bare_cartpole
from reinforce_lab.play.groups import Groups
from reinforce_lab.play.precision import Precision, as_array
from reinforce_lab.play.randomness import Purpose, Stream, seed_globals
from reinforce_lab.play.spaces import Action, DoesNotFit, Observation, Task, name_of_reading
from reinforce_lab.play.wrappers import OwnDtype, as_reward, return_recorder, start_recorder


@dataclass
class Episode:
    states: Tensor  # [T, state size]
    actions: Tensor  # [T] choices counted from 0, or [T, parts]; a Box's are not yet clipped
    rewards: list[float]  # as the policy is paid, after any wrappers
    score: float = 0.0  # the task's own return, from beneath the wrappers
    group: int = 0  # the episodes of a batch that have the same number are compared with each other

    @property
    def steps(self) -> int:
        return len(self.rewards)


def states_and_steps(episodes: list[Episode]) -> tuple[Tensor, Tensor]:
    """s_t and t of every step of these episodes."""
    states = torch.cat([episode.states for episode in episodes])
    steps = np.concatenate([np.arange(episode.steps) for episode in episodes])
    return states, torch.from_numpy(steps)


class FlatEnv(gym.Wrapper):
    """Gives each observation as one flat vector, and takes the policy's samples as actions.

    Given a seed, it also seeds the environment, the global generators and the actions' draws.
    """

    def __init__(
        self, env: gym.Env, seed: int | None, rollout: str = "auto", purpose: Purpose = "training"
    ) -> None:
        if not isinstance(env, gym.Env):
            raise BadInput(
                f"make_env must return one gymnasium.Env, not {type(env).__name__}. In place of a "
                "vector environment, use --batch-episodes for several episodes to an update."
            )
        super().__init__(env)
        self.task = Task.of(env)
        self.precision = Precision(self.task.state_size)
        self.rollout = rollout
        self.purpose = purpose
        self.is_seeded = seed is not None
        self.stream = Stream(seed or 0, purpose)
        self.return_recorder = return_recorder(env)
        if seed is not None and torch.get_default_dtype() != torch.float32:
            self.return_recorder.env = OwnDtype(self.return_recorder.env)
        self.groups = Groups(size=None)
        self.episodes = 0  # that have started
        self.steps = 0  # of the present episode
        self.stays_open = False  # for an audit, which plays on after `train` has finished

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

    def begin_batch(self, group_size: int | None) -> Groups:
        self.groups = Groups(group_size)
        if self.groups.share_starts:
            self.start_recorder = start_recorder(self)
        return self.groups

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        episode = self.episodes
        self.episodes += 1
        self.steps = 0
        if self.is_seeded:
            our_seed = self._seed_start(self.groups.start_for(episode))
            seed = our_seed if seed is None else seed
        observation, info = self.env.reset(seed=seed, options=options)
        self.return_recorder.score = 0.0
        state = self.state_of(observation)
        if self.groups.share_starts:
            self.groups.check_start(state, self.start_recorder.observation)
            self.stream.part_ways(self.env.unwrapped, episode)
        return state, info

    def _seed_start(self, episode: int) -> int | None:
        """Returns the seed for the environment's `reset`, if it is to get one."""
        self.stream.start(episode)
        # Later episodes usually continue the environment's own stream. But where episodes are
        # compared, each start is seeded, so that it does not depend on how the last one went.
        is_compared = self.groups.share_starts or self.purpose in ("replay", "evaluation")
        if episode == 0 or is_compared:
            return self.stream.seed_env(self.env.unwrapped, episode)
        return None

    def step(self, action: Action) -> tuple:
        result = self.env.step(self.task.to_action(action))
        observation, reward, terminated, truncated, info = result
        self.steps += 1
        try:
            state = self.state_of(observation)
        except Exception:
            if not (terminated or truncated):
                raise
            # No action follows the last observation, so it may be anything, even None.
            state = np.zeros(self.task.state_size, np.float32)
        if type(reward) is not float:
            reward = as_reward(reward)
        return state, reward, terminated, truncated, info

    def close(self) -> None:
        if not self.stays_open:
            super().close()

    def episode(self, states: Sequence, actions: Sequence, rewards: Sequence) -> Episode:
        """The steps that were just played, as tensors."""
        if not len(states) == len(actions) == len(rewards) > 0:
            raise RunFailed("play_episode must keep a state, an action and a reward for each step")
        exact_states = as_array(states).reshape(len(states), -1)
        self.precision.observe(exact_states)
        return Episode(
            states=self.precision.as_tensor(exact_states),
            actions=self._as_actions(actions),
            rewards=list(map(float, rewards)),
            score=self.return_recorder.score,
            group=self.groups.add_episode(),
        )

    def _as_actions(self, actions: Sequence) -> Tensor:
        if not (self.task.continuous or self.task.compound):
            return torch.from_numpy(np.fromiter(map(int, actions), np.int64))
        if set(map(type, actions)) == {Tensor}:
            stacked = torch.stack(list(actions)).detach()
        else:
            stacked = torch.from_numpy(np.array([np.ravel(each) for each in actions]))
        # With a dimension too many, log π would broadcast, and give wrong numbers without an error.
        return stacked.reshape(len(actions), -1)

    def state_of(self, observation: Observation) -> np.ndarray:
        try:
            state = self.task.flatten(observation)
        except DoesNotFit:
            state = np.empty(0)
        if kernel.fits(state, self.task.state_size):
            return state
        when = f"after step {self.steps}" if self.steps else "after the reset"
        if len(state) != self.task.state_size or observation is None:
            raise RunFailed(f"the observation {when} does not fit its space: {observation!r:.200}")
        index = int(np.isfinite(state).argmin())
        reading = name_of_reading(self.env.observation_space, index)
        raise Diverged(f"the observation is not finite {when}: {reading} is {state[index]}")
