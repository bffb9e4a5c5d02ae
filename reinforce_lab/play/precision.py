"""States are float32, which is what networks expect, unless that would blur a reading."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from reinforce_lab.play import moments

MOST_BLUR = 1e-3  # in sds of the reading


def as_array(states: Sequence | np.ndarray | Tensor) -> np.ndarray:
    """A copy, in float32 or float64."""
    array = np.array(states.detach().numpy() if isinstance(states, Tensor) else states)
    return array if array.dtype == np.float32 else array.astype(float)


class Precision:
    """Keeps track of each reading's sd. A latitude may be 48.8583, and yet vary by only 10⁻⁶."""

    def __init__(self, size: int) -> None:
        self.columns = np.arange(size)
        self.moments = np.zeros((3, size))
        self.groups = np.zeros((size, 3, 3))
        self.means = np.zeros(size)
        self.inverse_sds = np.zeros(size, np.float32)
        self.keeps_float64 = False  # for a saved policy that was trained on such states

    def observe(self, states: np.ndarray) -> None:
        if states.dtype != np.float32:
            arrays = (self.moments, self.groups, self.means, self.inverse_sds)
            moments.observe(states, self.columns, *arrays)

    def as_tensor(self, states: np.ndarray) -> Tensor:
        if states.dtype == np.float32 or self.keeps_float64:
            return torch.from_numpy(states)
        rounded = states.astype(np.float32)
        units = np.where(self.inverse_sds > 0, self.inverse_sds, 1)  # 1 if it has not varied yet
        is_blurred = (abs(states - rounded) * units).max() > MOST_BLUR
        return torch.from_numpy(states if is_blurred else rounded)
