"""Compare a method with `vanilla` on the very episodes that it trains on."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reinforce_lab.measure.statistics import ROUNDING
from reinforce_lab.measure.variance import variance_of
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.randomness import isolated

FEWEST_BATCHES = 16
STEPS_OF_AN_EPISODE, STEPS_OF_A_RUN = 16, 4096  # in the sample for the histograms


def probed_batches(settings: Any) -> int:
    asked = settings.probe_episodes
    return max(math.ceil(asked / settings.batch_episodes), min(asked, FEWEST_BATCHES))


class Probe:
    """Every so many updates: the variance of the latest gradients ÷ that of `vanilla`'s."""

    def __init__(self, batches: int) -> None:
        self.latest: deque[tuple[np.ndarray, np.ndarray, int]] = deque(maxlen=batches)
        self.results: list[dict[str, Any]] = []
        self.samples: list[np.ndarray] = []  # for each episode, G_t and the advantage of some steps
        self.rng, self.unreported = np.random.default_rng(0), 0

    def add(self, gradient: np.ndarray, without: np.ndarray, estimate: Any) -> None:
        for returns, advantages in zip(estimate.returns, estimate.advantages, strict=True):
            steps = self.rng.integers(len(returns), size=min(len(returns), STEPS_OF_AN_EPISODE))
            self.samples.append(np.stack([returns.numpy(), advantages.detach().numpy()], 1)[steps])
        self.latest.append((gradient, without, sum(map(len, estimate.returns))))
        self.unreported += 1
        if self.unreported == self.latest.maxlen:
            self.report()

    def report(self) -> None:
        if self.unreported:
            gradients, without, steps = zip(*self.latest, strict=True)
            ratio = variance_of(gradients) / plain if (plain := variance_of(without)) else None
            when = {"episode": len(self.samples), "steps": sum(steps)}
            ratio = 0.0 if ratio and ratio < ROUNDING else ratio
            self.results.append(when | {"variance_ratio": ratio})
        self.unreported = 0

    def sample(self, steps: np.ndarray, episodes: slice) -> Tensor:
        """Of these episodes, with each of their steps as likely as any other."""
        kept = [len(each) for each in self.samples[episodes]]
        weights = np.repeat(steps[episodes] / kept, kept)
        rows = np.concatenate(self.samples[episodes], dtype=np.float32)
        return torch.from_numpy(self.rng.choice(rows, STEPS_OF_A_RUN, p=weights / weights.sum()))


def rescales(batch: list[Episode], method: Callable, vanilla: Callable) -> bool:
    """Pay an episode a bonus: `vanilla`'s advantages rise by it, and so do any true baseline's.

    A method whose advantages rise by less also has less variance, without being any more exact.
    """
    bonus = max(sum(map(abs, episode.rewards)) for episode in batch) or 1.0
    paid = replace(batch[0], rewards=[*batch[0].rewards[:-1], batch[0].rewards[-1] + bonus])

    def advantages(estimator: Callable, first: Episode) -> Tensor:
        with isolated(0):  # a critic may have dropout
            return estimator([first, *batch[1:]]).advantages[0].detach()

    ours, plain = (advantages(x, paid) - advantages(x, batch[0]) for x in (method, vanilla))
    return bool((ours - plain).abs().max() > 0.01 * plain.abs().max())
