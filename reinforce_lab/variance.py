"""The two measurements of variance: the trace of the sample covariance (ddof 1) of vectors."""

from collections import deque
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

KEPT_STEPS = 4096  # of a probe, for the histograms


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def squared_norm(vector: Tensor) -> float:
    return vector.dot(vector).item()


class WindowVariance:
    """Over the last `window` vectors, from float64 running sums: a longer window is no slower."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.recent: deque[tuple[Tensor, float]] = deque()  # each vector and its squared norm
        self.total = torch.zeros((), dtype=torch.float64)
        self.squares = self.peak_squares = 0.0

    def add(self, vector: Tensor) -> float | None:
        """Take in a vector, which must not change later. The variance, from the second one on."""
        precise = vector.double()
        self.recent.append((vector, squared_norm(precise)))
        self.total = self.total + precise
        self.squares += self.recent[-1][1]
        self.peak_squares = max(self.peak_squares, self.squares)
        if len(self.recent) > self.window:
            oldest, its_square = self.recent.popleft()
            self.total -= oldest
            self.squares -= its_square
        # Gradients shrink by many orders when a policy turns deterministic. The rounding errors
        # that large ones left in the sums would then drown the rest, so start the sums afresh.
        if self.squares < 1e-6 * self.peak_squares:
            self.total = sum((kept for kept, _ in self.recent), torch.zeros_like(precise))
            self.squares = self.peak_squares = sum(square for _, square in self.recent)
        count = len(self.recent)
        if count < 2:
            return None
        return max(self.squares - squared_norm(self.total) / count, 0.0) / (count - 1)


class RunningVariance:
    """Over all vectors so far, by Welford's method: exactly zero where all are equal."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = torch.zeros((), dtype=torch.float64)
        self.squared_deviations = 0.0

    def add(self, vector: Tensor) -> None:
        self.count += 1
        deviation = vector.double() - self.mean
        self.mean = self.mean + deviation / self.count
        self.squared_deviations += squared_norm(deviation) * (self.count - 1) / self.count

    @property
    def variance(self) -> float:
        return self.squared_deviations / (self.count - 1)


class Probe:
    """What one checkpoint measures, in memory that does not grow with its episodes."""

    def __init__(self) -> None:
        self.without = RunningVariance()
        self.with_baseline = RunningVariance()
        self.steps = 0
        self.sample = np.empty((0, 2), np.float32)  # G_t and G_t − b_t of randomly chosen steps
        self._tickets = np.empty(0)
        self._rng = np.random.default_rng(0)

    def add(
        self, returns: Tensor, advantages: Tensor, without: Tensor, with_baseline: Tensor
    ) -> None:
        self.without.add(without)
        self.with_baseline.add(with_baseline)
        self.steps += len(returns)
        # Every step draws a ticket, and the lowest tickets stay: a uniform sample.
        tickets = np.concatenate([self._tickets, self._rng.random(len(returns))])
        sample = np.concatenate([self.sample, np.column_stack([returns, advantages])])
        kept = tickets.argsort()[:KEPT_STEPS]
        self._tickets, self.sample = tickets[kept], sample[kept]

    @property
    def variance_ratio(self) -> float | None:
        raw = self.without.variance
        return self.with_baseline.variance / raw if raw > 0 else None
