"""The two measurements of variance: the trace of the sample covariance (ddof 1) of vectors."""

from collections import deque
from collections.abc import Iterable

import numpy as np
from numba import njit
from torch import Tensor

KEPT_STEPS = 4096  # of a probe, for the histograms


def flatten(tensors: Iterable[Tensor]) -> np.ndarray:
    return np.concatenate([tensor.numpy() for tensor in tensors], axis=None)


# Compiled for one pass in float64. BLAS would round differently with the number of threads.
@njit(cache=True, fastmath={"reassoc"})
def accumulate(total: np.ndarray, vector: np.ndarray, sign: float) -> tuple[float, float]:
    """Add sign * vector to total. Returns the squared norms of the vector and the new total."""
    vector_square = total_square = 0.0
    for index in range(len(total)):
        value = np.float64(vector[index])
        total[index] += sign * value
        vector_square += value * value
        total_square += total[index] * total[index]
    return vector_square, total_square


@njit(cache=True)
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
        deviation = vector - self.mean
        self.mean += deviation / self.count
        self.squared_deviations += float(np.square(deviation).sum()) * (1 - 1 / self.count)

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
        self, returns: Tensor, advantages: Tensor, without: np.ndarray, with_baseline: np.ndarray
    ) -> None:
        self.without.add(without)
        self.with_baseline.add(with_baseline)
        self.steps += len(returns)
        # Every step draws a ticket, and the lowest tickets stay: a uniform sample.
        tickets = np.concatenate([self._tickets, self._rng.random(len(returns))])
        pairs = np.column_stack([returns.numpy(), advantages.numpy()])
        kept = tickets.argsort(stable=True)[:KEPT_STEPS]  # stable is quick on sorted runs
        self._tickets = tickets[kept]
        self.sample = np.concatenate([self.sample, pairs]).take(kept, 0)

    @property
    def variance_ratio(self) -> float | None:
        raw = self.without.variance
        return self.with_baseline.variance / raw if raw > 0 else None
