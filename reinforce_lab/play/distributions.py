"""What we need to know about the distribution that a policy returns."""

import torch
from torch import Tensor, nn
from torch.distributions import (
    Beta,
    Categorical,
    Distribution,
    Independent,
    Normal,
    Transform,
    TransformedDistribution,
)

from reinforce_lab.errors import BadInput
from reinforce_lab.play.randomness import isolated


class NoGreedyAction(BadInput):
    """The policy's distribution does not say which action is the likeliest."""


def standard_form(pi: Distribution) -> Categorical | Normal | None:
    """The distribution of each part of the action, if it is sampled in the usual way."""
    inner = pi.base_dist if type(pi) is Independent else pi
    if "sample" in vars(pi) or "sample" in vars(inner):
        return None
    if type(inner) is Categorical or type(inner) is Normal:
        return inner
    return None


def base_and_transforms(pi: Distribution) -> tuple[Distribution, list[Transform]]:
    """A transformed distribution draws from its base, and then applies each transform in turn."""
    if type(pi) is TransformedDistribution and "sample" not in vars(pi):
        return pi.base_dist, pi.transforms
    return pi, []


def transformed(actions: Tensor, transforms: list[Transform]) -> Tensor:
    for transform in transforms:
        actions = transform(actions)
    return actions


def has_logits(pi: Categorical) -> bool:
    """It holds its probabilities instead if it was made from those."""
    return "logits" in vars(pi)


def logits_of(pi: Categorical) -> Tensor:
    """torch's own would give a little chance to an action whose probability is zero."""
    return pi.logits if has_logits(pi) else pi.probs.log()


def greedy_actions(pi: Distribution) -> Tensor:
    """The mode. For a transformed distribution, that of its base, through the transforms."""
    if type(pi) is Independent:
        return greedy_actions(pi.base_dist)
    if type(pi) is Categorical:
        return logits_of(pi).argmax(-1)
    if type(pi) is Beta:
        return mode_of_beta(pi.concentration1, pi.concentration0)
    if type(pi).mode is not Distribution.mode:
        return pi.mode
    if isinstance(pi, TransformedDistribution):
        return transformed(greedy_actions(pi.base_dist), pi.transforms)
    raise NoGreedyAction(f"the policy has no greedy action, as a {type(pi).__name__} has no mode")


def require_greedy_action(policy: nn.Module, state_size: int) -> None:
    with isolated(0), torch.no_grad():
        greedy_actions(policy(torch.zeros(1, state_size)))


def mode_of_beta(alpha: Tensor, beta: Tensor) -> Tensor:
    """torch's own cannot be exported. And if the density is U-shaped, it always takes one end."""
    upwards = (alpha - 1).clamp(min=0)
    downwards = (beta - 1).clamp(min=0)
    has_one_peak = upwards + downwards > 0
    heavier_end = ((alpha - beta).sign() + 1) / 2
    return torch.where(has_one_peak, upwards / (upwards + downwards), heavier_end)
