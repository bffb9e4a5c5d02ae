"""The variance of vectors, which is the trace of their sample covariance (ddof 1)."""

from collections import deque
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.play.kernel import compiled


def trainable(policy: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in policy.parameters() if weight.requires_grad]


def gradient_of(loss: Tensor, weights: list[nn.Parameter]) -> np.ndarray:
    """As one vector. This leaves `.grad` alone, and keeps the graph for other losses."""
    parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return np.concatenate([part.detach().numpy() for part in parts], axis=None)


class GradientCopy:
    """Copies the policy's gradient as `backward` delivers it, before anything can clip it."""

    def __init__(self, policy: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        weights = trainable(policy)
        sizes = [weight.numel() for weight in weights]
        self.vector = np.zeros(sum(sizes), np.float32)
        self.has_stepped = False
        slots = np.split(self.vector, np.cumsum(sizes)[:-1])
        for weight, slot in zip(weights, slots, strict=True):
            hook = partial(self._copy, slot.reshape(weight.shape))
            weight.register_post_accumulate_grad_hook(hook)
        optimizer.register_step_pre_hook(self._stop_copying)

    def _copy(self, slot: np.ndarray, weight: Tensor) -> None:
        if weight.grad is not None and not self.has_stepped:
            slot[...] = weight.grad.numpy()

    def _stop_copying(self, *_: object) -> None:
        """A later `backward`, such as that of a critic which shares layers, is not the policy's."""
        self.has_stepped = True

    def take(self) -> np.ndarray:
        """The gradient of the latest update, as one vector."""
        self.has_stepped = False
        return self.vector.copy()


def variance_from_sums(count: int, sum_of_squares: float, square_of_sum: float) -> float:
    """Σ‖g − mean‖² / (n − 1), from Σ‖g‖² and ‖Σg‖². What is mere rounding counts as zero."""
    deviations = sum_of_squares - square_of_sum / count
    if deviations <= 1e-12 * sum_of_squares or count < 2:
        return 0.0
    return deviations / (count - 1)


# This is compiled to take one pass in float64. BLAS would round differently with its threads.
@compiled
def accumulate(total: np.ndarray, vector: np.ndarray, sign: float) -> tuple[float, float]:
    """Add sign * vector to total. Returns the squared norms of the vector and the new total."""
    vector_square = 0.0
    total_square = 0.0
    for index in range(len(total)):
        value = np.float64(vector[index])
        total[index] += sign * value
        vector_square += value * value
        total_square += total[index] * total[index]
    return vector_square, total_square


class WindowVariance:
    """The variance of the latest float32 vectors, from running sums in float64."""

    def __init__(self, window: int) -> None:
        self.window = window
        self.vectors: deque[np.ndarray] = deque()
        self._start_sums(size=0)

    @property
    def value(self) -> float:
        return variance_from_sums(len(self.vectors), self.sum_of_squares, self.square_of_sum)

    def add(self, vector: np.ndarray) -> None:
        """Take in a vector, which must not change later."""
        if not self.vectors:
            self._start_sums(len(vector))
        self.vectors.append(vector)
        self._count_in(vector, +1.0)
        if len(self.vectors) > self.window:
            self._count_in(self.vectors.popleft(), -1.0)

        # Gradients shrink by many orders when a policy turns deterministic. The rounding errors
        # that large ones left in the sums would then drown the rest, so start the sums afresh.
        if self.sum_of_squares < 1e-6 * self.largest_sum_of_squares:
            self._start_sums(len(vector))
            for kept in self.vectors:
                self._count_in(kept, +1.0)

    def _start_sums(self, size: int) -> None:
        self.sum = np.zeros(size)
        self.square_of_sum = 0.0
        self.sum_of_squares = 0.0
        self.largest_sum_of_squares = 0.0

    def _count_in(self, vector: np.ndarray, sign: float) -> None:
        square, self.square_of_sum = accumulate(self.sum, vector, sign)
        self.sum_of_squares += sign * square
        self.largest_sum_of_squares = max(self.largest_sum_of_squares, self.sum_of_squares)


def window_variances(numbers: Iterable[float], window: int) -> list[float]:
    """From the second number on."""
    variance = WindowVariance(window)
    values = []
    for number in numbers:
        variance.add(np.array([number], np.float32))
        values.append(variance.value)
    return values[1:]
