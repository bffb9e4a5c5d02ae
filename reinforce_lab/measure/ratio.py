"""The variance ratio: the gradient's variance with a baseline ÷ that of the same episodes without.

Both are window curves of the run, so every ratio in every report comes from those two curves.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from reinforce_lab.measure.algorithm import Estimator
from reinforce_lab.measure.run import Probe, Run
from reinforce_lab.measure.statistics import ROUNDING, improving, is_flat
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import isolated


def window_ratios(run: Run) -> np.ndarray:
    """One for each update from the second on. NaN where there is no variance to divide by."""
    without = run.curves["grad_variance_without"]
    with_baseline = run.curves["grad_variance"][: len(without)]
    return with_baseline / np.where(without > 0, without, np.nan)


def variance_ratio(run: Run) -> float | None:
    """The headline figure: the median ratio over the updates in which the policy improves."""
    returns = run.curves["return"]
    ratios = window_ratios(run)
    batch_starts = run.curves["update_episode"][: len(ratios)]
    batch_ends = run.episodes_of("grad_variance_without")
    span = improving(returns)
    ratios = ratios[(batch_ends > span.start) & (batch_starts < span.stop)]

    # A ratio this small means that no gradient is left, unless the method shrinks its gradients.
    least = 0 if run.rescales else ROUNDING
    ratios = ratios[ratios > least]
    if len(ratios) == 0 or is_flat(returns):
        return None
    return float(np.median(ratios))


def probes_of(run: Run) -> list[Probe]:
    """The ratio after every so many episodes, and after the last."""
    update_episodes = run.curves["update_episode"]
    ratios = np.append(np.nan, window_ratios(run))  # the first update has none
    steps_before = np.append(0, run.curves["steps"].cumsum())
    batch_starts = np.append(0, update_episodes)

    intervals_passed = update_episodes // run.settings["probe_episodes"]
    is_probed = np.diff(intervals_passed, prepend=0) > 0
    is_probed[0] = False
    is_probed[-1] = True

    probes = []
    for update in np.flatnonzero(is_probed):
        end = int(update_episodes[update])
        window_start = batch_starts[max(update + 1 - run.settings["window"], 0)]
        ratio = 0.0 if ratios[update] < ROUNDING else float(ratios[update])
        probe = Probe(
            episode=end,
            steps=int(steps_before[end] - steps_before[window_start]),
            variance_ratio=None if np.isnan(ratio) else ratio,
            rescales=run.rescales,
        )
        probes.append(probe)
    return probes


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
