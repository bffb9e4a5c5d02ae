"""Layers that make a network indifferent to the units of its task."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy import ndarray
from torch import Tensor, nn

from reinforce_lab.play import kernel
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.spaces import Task

UNBOUNDED = 1e9  # a box of actions that is wider than this means "no bound"
CLIP = 10.0  # standardised states stay within this many sds of the mean
SAMPLE_SIZE = 256  # states that are kept, to look for outliers in
GOLDEN_RATIO = (1 + 5**0.5) / 2


class RawUnits(nn.Module):
    """Stands where `Standardize` would, under `--scaling none`."""

    def forward(self, states: Tensor) -> Tensor:
        return torch.as_tensor(states).float()


class Standardize(nn.Module):
    """(s − mean) / sd over all the states observed so far, clipped to ±10.

    Flags and one-hot parts pass unchanged. A reading that has not varied yet gives zero. Where
    rare outliers make up most of the sd, such as 9999 for "nothing in sight", they are left out.
    """

    def __init__(self, task: Task, extra_inputs: int = 0) -> None:
        super().__init__()
        size = task.state_size
        self.has_units = task.has_units
        self.mean = nn.Buffer(torch.zeros(size + extra_inputs, dtype=torch.float64))
        self.inverse_sd = nn.Buffer(torch.ones(size + extra_inputs))
        self.inverse_sd[:size] = torch.from_numpy(~task.has_units)
        # Welford's count, mean and sum of squared deviations, which need float64.
        self.moments = nn.Buffer(torch.zeros(3, size, dtype=torch.float64))
        self.sample = np.zeros((SAMPLE_SIZE, size))
        self.usual = np.zeros((2, size))  # the sample's mean and sd, without its outliers
        self.seen = 0
        self.next_look = 20

    def forward(self, states: Tensor) -> Tensor:
        z_scores = (torch.as_tensor(states) - self.mean) * self.inverse_sd
        return z_scores.clamp(-CLIP, CLIP).float()

    def observe(self, states: Tensor) -> None:
        moments = self.moments.numpy()
        add_to_moments(states.numpy(), self.has_units, moments)
        add_to_sample(states.numpy(), self.seen, self.sample)
        set_scale(moments, self.usual, self.has_units, self.mean.numpy(), self.inverse_sd.numpy())
        self.seen += len(states)
        if self.seen >= self.next_look and self.has_units.any():
            self.usual = without_outliers(self.sample[: self.seen])
            self.next_look = self.seen * 5 // 4  # ever more rarely, as the sample settles


def without_outliers(sample: ndarray) -> ndarray:
    """Each column's mean and sd, less up to a quarter that lies 20 times further out."""
    median = np.median(sample, axis=0)
    deviations = sample - median
    outer = np.sort(abs(deviations), axis=0)[3 * len(sample) // 4 :]
    before_gap = (outer[:-1] > 0) & (outer[1:] > 20 * outer[:-1])
    usual = abs(deviations) <= np.where(before_gap, outer[:-1], np.inf).min(axis=0)
    return np.array([median + deviations.mean(0, where=usual), deviations.std(0, where=usual)])


@kernel.compiled
def add_to_moments(states: ndarray, has_units: ndarray, moments: ndarray) -> None:
    """Welford's method, which stays exact where the mean is far larger than the sd."""
    for column in range(min(len(has_units), states.shape[1])):
        if not has_units[column]:
            continue
        count, mean, squares = moments[:, column]
        for reading in states[:, column]:
            count += 1
            deviation = reading - mean
            mean += deviation * (1 / count)
            squares += deviation * (reading - mean)
        moments[:, column] = (count, mean, squares)


@kernel.compiled
def add_to_sample(states: ndarray, seen: int, sample: ndarray) -> None:
    """Reservoir sampling, with multiples of the golden ratio in place of random numbers."""
    for row in range(len(states)):
        number = seen + row
        slot = number
        if number >= len(sample):
            fraction = number * GOLDEN_RATIO - int(number * GOLDEN_RATIO)
            slot = int(fraction * number)
        if slot < len(sample):
            for column in range(min(sample.shape[1], states.shape[1])):
                sample[slot, column] = states[row, column]


@kernel.compiled
def set_scale(
    moments: ndarray, usual: ndarray, has_units: ndarray, means: ndarray, inverse_sds: ndarray
) -> None:
    for column in range(len(has_units)):
        if not has_units[column]:
            continue
        count, mean, squares = moments[:, column]
        sd = math.sqrt(squares / count)
        usual_mean, usual_sd = usual[:, column]
        if sd > 5 * usual_sd > 0:  # the outliers make up most of the sd
            mean = usual_mean
            sd = usual_sd
        means[column] = mean
        inverse_sds[column] = 1 / sd if sd > 1e-35 else 0.0


def update_standardizers(networks: Iterable[nn.Module], batch: list[Episode]) -> None:
    """Add the batch's states to the mean and sd of every `Standardize` layer in these networks."""
    states = torch.cat([episode.states for episode in batch])
    for network in networks:
        for layer in network.modules():
            if isinstance(layer, Standardize):
                layer.observe(states)


class IntoBox(nn.Module):
    """Gives the means of actions in units of their Box: 0 is its middle, and ±1 are near its edges.

    A tanh keeps them within `kernel.REACH` half-widths. Far outside the box every sample would be
    clipped to the same action, so that the policy would stop exploring and never come back.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        box = task.action_space
        assert isinstance(box, Box)
        low = box.low.ravel().astype(float).clip(min=-1e300)
        high = box.high.ravel().astype(float).clip(max=1e300)
        is_narrow = high - low < UNBOUNDED
        has_low = is_narrow | (abs(low) < UNBOUNDED / 2)
        has_high = is_narrow | (abs(high) < UNBOUNDED / 2)
        bounded = has_low & has_high
        # With one bound, start one unit inside it. With none, start at zero.
        middle = np.select([bounded, has_low, has_high], [(low + high) / 2, low + 1, high - 1], 0)
        half_width = np.where(bounded & (high > low), (high - low) / 2, 1)
        self.middle = nn.Buffer(torch.tensor(middle).float())
        self.half_width = nn.Buffer(torch.tensor(half_width).float())
        self.bounded = nn.Buffer(torch.tensor(bounded))
        self.first_sd = nn.Buffer(self.half_width / 2)  # of the Gaussian, before it learns

    def forward(self, outputs: Tensor) -> Tensor:
        squashed = kernel.REACH * (outputs / kernel.REACH).tanh()
        in_half_widths = torch.where(self.bounded, squashed, outputs)
        return self.middle.addcmul(self.half_width, in_half_widths)


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def shrink_last_layer(network: nn.Module, factor: float) -> None:
    for weight in linear_layers(network)[-1].parameters():
        weight.data *= factor
