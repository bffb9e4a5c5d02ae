"""Variance, as the trace of the sample covariance (ddof 1) of vectors."""

from collections import deque

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.errors import RunFailed
from reinforce_lab.play.kernel import compiled


def gradient_of(loss: Tensor, policy: nn.Module) -> np.ndarray:
    """As one vector. It leaves `.grad` alone, and the graph for other losses of the batch."""
    weights = [weight for weight in policy.parameters() if weight.requires_grad]
    parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return np.concatenate([part.numpy() for part in parts], axis=None)


# Compiled for one pass in float64. BLAS would round differently with the number of threads.
@compiled
def accumulate(total: np.ndarray, vector: np.ndarray, sign: float) -> tuple[float, float]:
    """Add sign * vector to total. Returns the squared norms of the vector and the new total."""
    vector_square = total_square = 0.0
    for index in range(len(total)):
        value = np.float64(vector[index])
        total[index] += sign * value
        vector_square += value * value
        total_square += total[index] * total[index]
    return vector_square, total_square


@compiled
def mean_and_std(values: np.ndarray) -> tuple[float, float]:
    precise = values.astype(np.float64)
    return precise.mean(), precise.std()


class WindowVariance:
    """Over the last `window` vectors, from float64 running sums: a longer window is no slower."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.recent: deque[np.ndarray] = deque()
        self.total = np.zeros(0)
        self.squares = self.peak_squares = self.total_square = 0.0

    def add(self, vector: np.ndarray) -> float | None:
        """Take in a vector, which must not change later. The variance, from the second one on."""
        if not self.recent:
            self.total = np.zeros(len(vector))
        if len(vector) != len(self.total):  # compiled code checks no bounds
            raise ValueError("the gradient changed its size")
        self.recent.append(vector)
        self._count_in(vector, 1.0)
        if len(self.recent) > self.window:
            self._count_in(self.recent.popleft(), -1.0)
        # Gradients shrink by many orders when a policy turns deterministic. The rounding errors
        # that large ones left in the sums would then drown the rest, so start the sums afresh.
        if self.squares < 1e-6 * self.peak_squares:
            self.total[:] = self.squares = self.peak_squares = 0.0
            for kept in self.recent:
                self._count_in(kept, 1.0)
        count = len(self.recent)
        if count < 2:
            return None
        return max(self.squares - self.total_square / count, 0.0) / (count - 1)

    def _count_in(self, vector: np.ndarray, sign: float) -> None:
        square, self.total_square = accumulate(self.total, vector, sign)
        self.squares += sign * square
        self.peak_squares = max(self.peak_squares, self.squares)


@compiled
def welford(mean: np.ndarray, vector: np.ndarray, count: int) -> float:
    """Move the mean to take in its count-th vector. Returns the added squared deviation."""
    squares = 0.0
    for index in range(len(mean)):
        deviation = vector[index] - mean[index]
        mean[index] += deviation / count
        squares += deviation * deviation
    return squares * (1 - 1 / count)


class RunningVariance:
    """Over all vectors so far, by Welford's method: exactly zero where all are equal."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = np.zeros(0)
        self.squared_deviations = 0.0

    def add(self, vector: np.ndarray) -> None:
        if not self.count:
            self.mean = np.zeros(len(vector))
        self.count += 1
        self.squared_deviations += welford(self.mean, vector, self.count)
        if not np.isfinite(self.squared_deviations):
            raise RunFailed("a gradient of the frozen policy is not finite")

    @property
    def variance(self) -> float:
        return self.squared_deviations / (self.count - 1)
