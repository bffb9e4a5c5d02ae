"""A random sample of a run's steps, for the histograms of returns and advantages."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

STEPS_FOR_EACH_EPISODE = 16
STEPS_OF_A_RUN = 4096


class BatchSample(NamedTuple):
    episodes: range  # the batch's, counted from 0
    rows: np.ndarray  # G_t and the advantage of some of its steps
    steps: int  # that these rows stand for


class StepSample:
    """Keeps a few steps of every batch, because only the end tells which batches are wanted."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.batches: list[BatchSample] = []

    def add(self, episodes: range, returns: np.ndarray, advantages: np.ndarray) -> None:
        steps = len(returns)
        count = min(steps, STEPS_FOR_EACH_EPISODE * len(episodes))
        drawn = self.rng.integers(steps, size=count)
        rows = np.array([returns[drawn], advantages[drawn]], np.float32).T
        self.batches.append(BatchSample(episodes, rows, steps))

    def of_episodes(self, span: slice) -> Tensor:
        """From the batches that hold these episodes, with each step as likely as any other."""
        rows = []
        weights = []
        for batch in self.batches:
            if batch.episodes.stop > span.start and batch.episodes.start < span.stop:
                rows.append(batch.rows)
                weights.append(np.full(len(batch.rows), batch.steps / len(batch.rows)))
        chances = np.concatenate(weights)
        drawn = self.rng.choice(np.concatenate(rows), STEPS_OF_A_RUN, p=chances / chances.sum())
        return torch.from_numpy(drawn)
