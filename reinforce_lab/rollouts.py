"""Play episodes: in the compiled CartPole where that is exact, and otherwise through Gymnasium."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from reinforce_lab import compiled
from reinforce_lab.environments import Task, seed_global_generators
from reinforce_lab.errors import say_once
from reinforce_lab.stock import has_stock_constants, is_stock_cartpole, stock_layers

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal

STREAMS = ("training", "probe", "replay")


class Episode(NamedTuple):
    states: Tensor  # [T, state size]
    actions: Tensor  # [T] indices from 0, or [T, action size] samples before clipping
    rewards: list[float]


class Rollouts:
    """Episodes of one policy, which may keep learning, from one seeded random stream.

    Each episode has its own stretch of the stream for its actions. So the n-th episode gets the
    same draws under every method and on both paths, however long the earlier ones lasted.
    """

    def __init__(
        self,
        env: gym.Env,
        policy: nn.Module,
        seed: int,
        stream: Literal["training", "probe", "replay"],
        path: str = "auto",
    ) -> None:
        self.env, self.policy, self.task = env, policy, Task.of(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        seeds = np.random.SeedSequence(seed, spawn_key=[STREAMS.index(stream)])
        self.bits, global_bits = map(np.random.Philox, seeds.spawn(2))
        self.rng, self.global_seeds = map(np.random.Generator, (self.bits, global_bits))
        self.origin, self.played = self.bits.state, 0
        reset_seed, observation_seed, action_seed = seeds.generate_state(3).tolist()
        self.reset_seed: int | None = reset_seed
        env.unwrapped.np_random = np.random.default_rng(reset_seed)  # its reset may drop the seed
        env.unwrapped.observation_space.seed(observation_seed)
        env.unwrapped.action_space.seed(action_seed)
        self.layers = stock_layers(policy, self.task.state_size)

        self.compiled, self.note = path == "auto", ""
        if self.compiled and self.layers is None:
            self._leave_fast_path("The policy is not the stock ReLU network")
        if self.compiled and not is_stock_cartpole(env):
            self._leave_fast_path("The environment is not the stock CartPole-v1")

    def play(self) -> Episode:
        if self.compiled and not has_stock_constants(self.env.unwrapped):
            self._leave_fast_path("CartPole's constants have changed")
        if not self.compiled:
            return self.play_in_gymnasium()
        self._reset()
        start = self.env.get_wrapper_attr("state")  # in float64, unlike the observation
        uniforms = self.rng.random(self.task.step_limit)
        states, actions = compiled.cartpole_episode(self._weights(), start, uniforms)
        return Episode(torch.from_numpy(states), torch.from_numpy(actions), [1.0] * len(actions))

    def play_in_gymnasium(
        self, greedy: bool = False, watch: Callable[[list[float], bool], None] = lambda *_: None
    ) -> Episode:
        """`watch` sees the rewards so far, and whether the episode is over, at every state."""
        seed_global_generators(int(self.global_seeds.integers(2**32)))
        act = self._actor(greedy)
        states, actions = [], []
        rewards: list[float] = []
        state, over = self._state(self._reset()), False
        watch(rewards, over)
        while not over:
            action = act(state)
            observation, reward, terminated, truncated, _ = self.env.step(self._for_env(action))
            states.append(state)
            actions.append(action)
            rewards.append(float(np.asarray(reward).item()))
            if not math.isfinite(rewards[-1]):
                raise FloatingPointError(f"the reward is not finite ({rewards[-1]})")
            state, over = self._state(observation), bool(terminated or truncated)
            watch(rewards, over)
        return Episode(
            torch.from_numpy(np.array(states)), torch.from_numpy(np.array(actions)), rewards
        )

    def _leave_fast_path(self, reason: str) -> None:
        self.compiled, self.note = False, f"{reason}: taking the Gymnasium path."
        say_once(self.note)

    def _reset(self) -> Any:
        self.bits.state = self.origin
        self.bits.advance(self.played << 64)
        self.played += 1
        observation, _ = self.env.reset(seed=self.reset_seed)
        self.reset_seed = None  # later episodes continue the environment's stream
        return observation

    def _weights(self) -> compiled.Weights:
        """Views of the policy's own memory, not copies."""
        assert self.layers is not None
        return tuple(tensor.detach().numpy() for tensor in self.layers)

    def _state(self, observation: Any) -> np.ndarray:
        # np.array copies, as the environment may write its next observation into the same buffer.
        state = np.array(gym.spaces.flatten(self.observation_space, observation), np.float32)
        if state.shape != (self.task.state_size,):  # compiled code checks no bounds
            raise ValueError(f"an observation of {state.size} numbers does not fit its space")
        if not compiled.all_finite(state):
            raise FloatingPointError("the observation is not finite")
        return state

    def _for_env(self, action: Any) -> Any:
        space = self.action_space
        if isinstance(space, gym.spaces.Discrete):
            return int(action) + int(space.start)
        assert isinstance(space, gym.spaces.Box)
        clipped = action.reshape(space.shape).clip(space.low, space.high)
        whole_numbers = not np.issubdtype(space.dtype, np.floating)
        return (clipped.round() if whole_numbers else clipped).astype(space.dtype)

    def _actor(self, greedy: bool) -> Callable[[np.ndarray], Any]:
        """The function from state to action for one episode."""
        rng = self.rng

        def gaussian(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
            return mean + std * rng.standard_normal(len(mean), np.float32)

        @torch.no_grad()
        def through_torch(state: np.ndarray) -> Any:
            pi = self.policy(torch.from_numpy(state)[None])
            if greedy:
                return pi.mode[0].numpy()
            if isinstance(pi, Categorical) and type(pi).sample is Categorical.sample:
                return compiled.choose(pi.logits[0].numpy(), rng.random())
            if type(pi) is Independent and type(pi.base_dist) is Normal:
                return gaussian(pi.mean[0].numpy(), pi.stddev[0].numpy())
            return pi.sample()[0].numpy()

        if greedy or self.layers is None:
            return through_torch
        weights = self._weights()
        if self.task.continuous:
            std = self.policy(torch.zeros(1, self.task.state_size)).stddev[0].detach().numpy()
            return lambda state: gaussian(compiled.network(weights, state), std)
        return lambda state: compiled.choose(compiled.network(weights, state), rng.random())
