"""Take the gradient that `vanilla` would get from a batch, on the back of the update's own pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution


class SharedPass:
    """Stands in for the policy. It does not run again for the states that it has just had."""

    def __init__(self, policy: nn.Module, states: Tensor, pi: Distribution) -> None:
        self.policy = policy
        self.states = states
        self.pi = pi

    def __call__(self, states: Tensor) -> Distribution:
        return self.pi if torch.equal(states, self.states) else self.policy(states)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.policy, name)


class DuringUpdate:
    """Takes a measurement in the coming update, before any weight has changed.

    That is when the update runs the policy for its loss, so that the two can share that pass. An
    edited update may get its loss in another way, and then it is when its first gradient arrives.
    """

    def __init__(self) -> None:
        self.due: Callable[[Any], None] | None = None  # it is given the policy, or a stand-in

    def after_pass(self, policy: nn.Module, inputs: tuple, pi: Distribution) -> None:
        if self.due and torch.is_grad_enabled() and inputs and isinstance(inputs[0], Tensor):
            self.measure_now(SharedPass(policy, inputs[0], pi))

    def measure_now(self, policy: nn.Module | SharedPass) -> None:
        measure = self.due
        self.due = None
        if measure:
            # With random numbers of its own, so that the run is the same without the measurement.
            with torch.enable_grad(), torch.random.fork_rng(devices=[]):
                measure(policy)
