"""What makes a network indifferent to the units of its task."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from reinforce_lab.play import kernel
from reinforce_lab.play.spaces import Task

UNBOUNDED = 1e9  # a box of actions that is wider than this means "no bound"
CLIP = 10.0  # of standardised states
SAMPLE_SIZE, GOLDEN = 256, (1 + 5**0.5) / 2


class Standardize(nn.Module):
    """(s − mean) / sd over all the states observed so far, clipped to ±10.

    Flags and one-hot parts pass unchanged. A reading that has not varied yet gives zero. Where
    rare outliers make up most of the sd, such as 9999 for "nothing in sight", they are left out.
    """

    def __init__(self, task: Task, extra_inputs: int = 0) -> None:
        super().__init__()
        self.has_units, size = task.has_units, task.state_size
        self.mean = nn.Buffer(torch.zeros(size + extra_inputs, dtype=torch.float64))
        self.inverse_sd = nn.Buffer(torch.ones(size + extra_inputs))
        self.inverse_sd[:size] = torch.from_numpy(~task.has_units)
        # Welford's count, mean and sum of squared deviations, which need float64.
        self.moments = nn.Buffer(torch.zeros(3, size, dtype=torch.float64))
        self.sample, self.usual = np.zeros((SAMPLE_SIZE, size)), np.zeros((2, size))
        self.seen, self.next_look = 0, 20

    def forward(self, states: Tensor) -> Tensor:
        return ((states - self.mean) * self.inverse_sd).clamp(-CLIP, CLIP).float()

    def observe(self, states: Tensor) -> None:
        saved = self.moments.numpy(), self.mean.numpy(), self.inverse_sd.numpy()
        add_states(states.numpy(), self.has_units, self.seen, (self.sample, self.usual), saved)
        self.seen += len(states)
        if self.seen >= self.next_look and self.has_units.any():
            self.usual = without_outliers(self.sample[: self.seen])
            self.next_look = self.seen * 5 // 4


def without_outliers(sample: ndarray) -> ndarray:
    """Each column's mean and sd, less up to a quarter that lies 20 times further out."""
    deviations = sample - (median := np.median(sample, axis=0))
    outer = np.sort(abs(deviations), axis=0)[3 * len(sample) // 4 :]
    before_gap = (outer[:-1] > 0) & (outer[1:] > 20 * outer[:-1])
    usual = abs(deviations) <= np.where(before_gap, outer[:-1], np.inf).min(axis=0)
    return np.array([median + deviations.mean(0, where=usual), deviations.std(0, where=usual)])


@kernel.compiled
def add_states(states: ndarray, has_units: ndarray, seen: int, own: tuple, saved: tuple) -> None:
    """Merge states into the moments by Welford's method, and refresh what follows from them."""
    (sample, usual), (moments, mean, inverse_sd) = own, saved
    for column in range(min(len(has_units), states.shape[1])):
        if not has_units[column]:
            continue
        count, centre, squares = moments[0, column], moments[1, column], moments[2, column]
        for row in range(len(states)):
            count, deviation = count + 1, states[row, column] - centre
            centre += deviation * (1 / count)
            squares += deviation * (states[row, column] - centre)
            # Reservoir sampling, with multiples of the golden ratio in place of random numbers.
            at = seen + row
            slot = at if at < len(sample) else int((at * GOLDEN - int(at * GOLDEN)) * at)
            if slot < len(sample):
                sample[slot, column] = states[row, column]
        moments[0, column], moments[1, column], moments[2, column] = count, centre, squares
        sd = math.sqrt(squares / count)
        if sd > 5 * usual[1, column] > 0:
            centre, sd = usual[0, column], usual[1, column]
        mean[column], inverse_sd[column] = centre, 1 / sd if sd > 1e-35 else 0.0


class IntoBox(nn.Module):
    """Means of actions in units of their Box: 0 is its middle, and ±1 are near its edges.

    A tanh keeps them within `kernel.REACH` half-widths. Far outside the box every sample is
    clipped to the same action, so that the policy stops exploring and never comes back.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        low, high = (np.ravel(getattr(task.action_space, end)) for end in ("low", "high"))
        low, high = low.astype(float).clip(-1e300), high.astype(float).clip(None, 1e300)
        narrow = high - low < UNBOUNDED
        has_low, has_high = (narrow | (abs(end) < UNBOUNDED / 2) for end in (low, high))
        bounded = has_low & has_high
        middle = np.select([bounded, has_low, has_high], [(low + high) / 2, low + 1, high - 1], 0)
        half_width = np.where(bounded & (high > low), (high - low) / 2, 1)
        self.middle = nn.Buffer(torch.tensor(middle).float())
        self.half_width = nn.Buffer(torch.tensor(half_width).float())
        self.bounded = nn.Buffer(torch.tensor(bounded))
        self.first_sd = nn.Buffer(self.half_width / 2)  # of the Gaussian, before it learns

    def forward(self, outputs: Tensor) -> Tensor:
        squashed = kernel.REACH * (outputs / kernel.REACH).tanh()
        return self.middle.addcmul(self.half_width, squashed.where(self.bounded, outputs))


def standardizers(*networks: nn.Module) -> list[Standardize]:
    return [x for network in networks for x in network.modules() if isinstance(x, Standardize)]


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def shrink_last_layer(network: nn.Module, factor: float) -> None:
    for weight in linear_layers(network)[-1].parameters():
        weight.data *= factor
