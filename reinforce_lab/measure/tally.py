"""What an audit keeps of its many gradients: a few sums, and one number for each."""

from typing import NamedTuple

import numpy as np
import torch

from reinforce_lab.errors import Diverged
from reinforce_lab.measure.variance import variance_from_sums

BLOCKS = 32  # the batches are dealt into this many independent blocks
COLUMNS_AT_ONCE = 2**16  # of an array that is widened to float64


class Finding(NamedTuple):
    """One method on one seed. g stands for the reference's block means, and m for the method's."""

    gg: np.ndarray  # [blocks, blocks] of dot products
    mg: np.ndarray
    mm: np.ndarray
    variance: float  # of one episode's gradient


class Tally:
    """The sums of one estimator's gradients, and of their dot products with the controls."""

    def __init__(self, direction: torch.Tensor, controls: int) -> None:
        size = len(direction)
        self.direction = direction
        self.along: list[float] = []  # each gradient's component in that direction
        self.batches = 0
        self.block_sums = np.zeros((BLOCKS, size), np.float32)
        self.sum = torch.zeros(size, dtype=torch.float64)
        self.sum_of_squares = 0.0
        self.products = torch.zeros(controls, dtype=torch.float64)

    def add(self, gradient: np.ndarray, controls: torch.Tensor) -> None:
        self.block_sums[self.batches % BLOCKS] += gradient
        self.batches += 1
        self.along.append(float(self.direction @ torch.from_numpy(gradient)))
        exact = torch.from_numpy(gradient).double()
        self.sum += exact
        self.sum_of_squares += float(exact @ exact)
        self.products += controls @ exact
        if not np.isfinite(self.sum_of_squares):
            raise Diverged("a gradient of the frozen policy is not finite")

    def block_means(self) -> np.ndarray:
        counts = np.bincount(np.arange(self.batches) % BLOCKS).astype(np.float32)
        return self.block_sums[: len(counts)] / counts[:, None]

    def variance(self) -> float:
        """Of one batch's gradient."""
        return variance_from_sums(self.batches, self.sum_of_squares, float(self.sum @ self.sum))

    def covariances(self, controls: list["Tally"]) -> np.ndarray:
        """With each control, as the trace of their cross-covariance."""
        sums = torch.stack([control.sum for control in controls])
        deviations = self.products - sums @ self.sum / self.batches
        return deviations.numpy() / (self.batches - 1)

    def quieter_block_means(self, controls: list["Tally"]) -> np.ndarray:
        """The block means, less the part of their noise that the controls explain.

        A control's expectation is zero, so subtracting any multiple of it leaves ours as it is.
        """
        between_controls = np.array([control.covariances(controls) for control in controls])
        sds = np.sqrt([control.variance() or 1 for control in controls])
        correlations = between_controls / np.outer(sds, sds)
        multiples = (
            np.linalg.pinv(correlations, rtol=1e-9) @ (self.covariances(controls) / sds) / sds
        )
        means = self.block_means()
        for multiple, control in zip(multiples.tolist(), controls, strict=True):
            means -= multiple * control.block_means()
        return means


def dot_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each row of the first with each row of the second, in float64."""
    products = torch.zeros(len(first), len(second), dtype=torch.float64)
    for start in range(0, first.shape[1], COLUMNS_AT_ONCE):
        columns = slice(start, start + COLUMNS_AT_ONCE)
        ours = torch.from_numpy(first[:, columns]).double()
        theirs = torch.from_numpy(second[:, columns]).double()
        products += ours @ theirs.T
    return products.numpy()


def finding(reference: np.ndarray, method: np.ndarray, variance: float) -> Finding:
    """From the two estimators' means over the same blocks, with one row for each block."""
    mixed = dot_products(method, reference)
    return Finding(
        gg=dot_products(reference, reference),
        mg=(mixed + mixed.T) / 2,
        mm=dot_products(method, method),
        variance=float(variance),
    )
