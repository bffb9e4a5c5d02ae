"""What `play_episode` gets in place of the policy.

One rule keeps it true: code that does anything with it but call it on a state gets the real policy,
and from then on the run plays in torch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from numpy import ndarray
from torch import Tensor
from torch.distributions import Distribution

from reinforce_lab.play.precision import as_array

if TYPE_CHECKING:
    from reinforce_lab.play.sampler import Sampler


def actor_of(sampler: Sampler) -> Callable:
    """`actor(state).sample()` is `policy(state).sample()`, but faster."""

    class Actor:
        """It has no attributes of its own, which could hide the policy's."""

        def __call__(self, state: ndarray | Tensor, *more: Any, **named: Any) -> Any:
            if more or named:
                return sampler.real_policy()(state, *more, **named)
            its_own_copy = state.copy() if type(state) is ndarray else as_array(state)
            return Choice(sampler, its_own_copy)

        def __getattribute__(self, name: str) -> Any:
            return getattr(sampler.real_policy(), name)

        def __setattr__(self, name: str, value: object) -> None:
            setattr(sampler.real_policy(), name, value)

        def __delattr__(self, name: str) -> None:
            delattr(sampler.real_policy(), name)

    return Actor()


class Choice:
    """The policy's distribution in one state. All but a plain `sample` comes from torch's own."""

    __slots__ = ("sampler", "state")

    def __init__(self, sampler: Sampler, state: ndarray) -> None:
        self.sampler = sampler
        self.state = state

    def __getattr__(self, name: str) -> Any:
        return getattr(self.in_torch(), name)

    def in_torch(self) -> Distribution:
        return self.sampler.policy(self.sampler.precision.as_tensor(self.state))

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
