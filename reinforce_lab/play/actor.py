"""A stand-in for the policy while it plays.

These two classes pass on whatever they are asked, which makes Python slow to find even their own
attributes. So they do as little as possible, and leave the work to the `Sampler`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from reinforce_lab.play.episodes import FlatEnv, as_states
from reinforce_lab.play.sampler import Sampler

if TYPE_CHECKING:
    from reinforce_with_baseline import Policy


class Actor:
    """`actor(state).sample()` is `policy(state).sample()`, but faster."""

    def __init__(self, policy: Policy, env: FlatEnv, greedy: bool = False) -> None:
        self.policy = policy
        self.sampler = Sampler(policy, env, greedy)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "policy"), name)

    def __call__(self, state: np.ndarray | Tensor) -> Choice:
        its_own_copy = state.copy() if type(state) is np.ndarray else as_states(state)
        return Choice(self.sampler, its_own_copy)

    def refresh(self) -> None:
        """Catch up with the policy's weights, and with anything else in it that has changed."""
        self.sampler.compile_again()


class Choice:
    """The policy's distribution in one state. All but a plain `sample` comes from torch's own."""

    __slots__ = ("sampler", "state")

    def __init__(self, sampler: Sampler, state: np.ndarray) -> None:
        self.sampler = sampler
        self.state = state

    def __getattr__(self, name: str) -> Any:
        return getattr(self.in_torch(), name)

    def in_torch(self) -> Distribution:
        return self.sampler.policy(torch.from_numpy(as_states(self.state)))

    def sample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        if sample_shape:
            return self.in_torch().sample(torch.Size(sample_shape))
        state = self.state
        if state.ndim == 1:
            return self.sampler.draw(state)
        return self.sample_each_row()

    def sample_each_row(self) -> Tensor:
        """For several states, or for one with a dimension for the batch."""
        return torch.stack([Choice(self.sampler, row).sample() for row in self.state])
