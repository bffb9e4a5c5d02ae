"""Variance, as the trace of the sample covariance (ddof 1) of vectors."""

from collections import deque
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.play.kernel import compiled


def trainable(policy: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in policy.parameters() if weight.requires_grad]


def gradient_of(loss: Tensor, weights: list[nn.Parameter]) -> np.ndarray:
    """As one vector. It leaves `.grad` alone, and the graph for other losses of the batch."""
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


class Variance:
    """Of float32 vectors, from float64 running sums. Given a window, of the latest ones only."""

    def __init__(self, window: int = 0) -> None:
        self.window, self.count, self.recent = window, 0, deque[np.ndarray]()
        self.squares = self.peak_squares = self.total_square = 0.0

    def add(self, vector: np.ndarray) -> float:
        """Take in a vector, which must not change later. Returns the variance."""
        if not self.count:
            self.total = np.zeros(len(vector))
        self._count_in(vector, 1)
        self.recent += [vector] if self.window else []
        if len(self.recent) > self.window:
            self._count_in(self.recent.popleft(), -1)
        # Gradients shrink by many orders when a policy turns deterministic. The rounding errors
        # that large ones left in the sums would then drown the rest, so start the sums afresh.
        if self.squares < 1e-6 * self.peak_squares:
            self.total[:] = self.squares = self.peak_squares = self.count = 0
            for kept in self.recent:
                self._count_in(kept, 1)
        deviations = self.squares - self.total_square / self.count
        return deviations / (self.count - 1) if deviations > 1e-12 * self.squares else 0.0

    def _count_in(self, vector: np.ndarray, sign: int) -> None:
        square, self.total_square = accumulate(self.total, vector, float(sign))
        self.count, self.squares = self.count + sign, self.squares + sign * square
        self.peak_squares = max(self.peak_squares, self.squares)


def window_variances(numbers: Iterable[float], window: int) -> list[float]:
    """From the second number on."""
    variance = Variance(window)
    return [variance.add(np.array([number], np.float32)) for number in numbers][1:]


def variance_of(vectors: Iterable[np.ndarray]) -> float:
    return list(map(Variance().add, vectors))[-1]
