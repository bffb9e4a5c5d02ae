"""The variance ratio: the gradient's variance with a baseline ÷ that of the same episodes without.

Both are window curves of the run, so every ratio in every report comes from those two curves.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.measure.algorithm import Estimator
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import ROUNDING, is_flat
from reinforce_lab.measure.variance import trainable
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import isolated


def variance_ratio(run: Run) -> float | None:
    """The headline figure: the median ratio over the updates in which the policy improves."""
    returns = run.curves["return"]
    ratios = run.window_ratios
    batch_starts = run.curves["update_episode"][: len(ratios)]
    batch_ends = run.episodes_of("grad_variance_without")
    span = run.improving()
    ratios = ratios[(batch_ends > span.start) & (batch_starts < span.stop)]

    # A ratio this small means that no gradient is left, unless the method shrinks its gradients.
    least = 0 if run.rescales else ROUNDING
    ratios = ratios[ratios > least]
    if len(ratios) == 0 or is_flat(returns):
        return None
    return float(np.median(ratios))


def rescales(batch: list[Episode], method: Estimator, vanilla: Estimator) -> bool:
    """Whether a method changes the size of the gradient, which makes its variance incomparable.

    Pay an episode a bonus. Then `vanilla`'s advantages rise by it, and so do any true baseline's.
    A method whose advantages rise by less also has less variance, without being any more exact.
    """
    bonus = max(np.abs(episode.rewards).sum() for episode in batch) or 1.0
    first, *others = batch
    rewards = list(first.rewards)
    rewards[-1] += float(bonus)
    paid = replace(first, rewards=rewards)

    def advantages(estimator: Estimator, episode: Episode) -> Tensor:
        with isolated(0):  # a critic may have dropout
            return estimator([episode, *others]).advantages[0].detach()

    our_rise = advantages(method, paid) - advantages(method, first)
    vanillas_rise = advantages(vanilla, paid) - advantages(vanilla, first)
    return bool((our_rise - vanillas_rise).abs().max() > 0.01 * vanillas_rise.abs().max())


def critic_shares_weights(policy: nn.Module, baseline: nn.Module, episode: Episode) -> bool:
    """If so, the critic's loss may be a part of what we measure as the policy's gradient."""
    weights = trainable(policy)

    def is_used_by(outputs: Tensor) -> list[bool]:
        if not outputs.requires_grad:
            return [False] * len(weights)
        gradients = torch.autograd.grad(outputs.sum(), weights, allow_unused=True)
        return [gradient is not None for gradient in gradients]

    by_the_critic = is_used_by(baseline(episode.states))
    by_the_actions = is_used_by(policy(episode.states).log_prob(episode.actions))
    # A weight of the policy that learns although it has no say in the actions is a value head.
    learns = [weight.grad is not None for weight in weights]
    has_value_head = any(np.array(learns) & ~np.array(by_the_actions))
    return any(by_the_critic) or has_value_head
