"""Layers that make a network indifferent to the units of its task."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from reinforce_lab.play import kernel, moments
from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.spaces import Task

UNBOUNDED = 1e9  # a box of actions that is wider than this means "no bound"
CLIP = 10.0  # standardised states stay within this many sds of the mean


class RawUnits(nn.Module):
    """Stands where `Standardize` would, under `--scaling none`."""

    def forward(self, states: Tensor) -> Tensor:
        return torch.as_tensor(states).float()


# The next two count as single operations for compiling.py, which the decorator sees to.


@wrap_torch_function(lambda *tensors: tensors)
def standardized(states: Tensor, mean: Tensor, inverse_sd: Tensor) -> Tensor:
    return ((states - mean) * inverse_sd).clamp(-CLIP, CLIP).float()


@wrap_torch_function(lambda *tensors: tensors)
def into_box(outputs: Tensor, middle: Tensor, half_width: Tensor, bounded: Tensor) -> Tensor:
    squashed = kernel.REACH * (outputs / kernel.REACH).tanh()
    in_half_widths = torch.where(bounded, squashed, outputs)
    return middle.addcmul(half_width, in_half_widths)


class Standardize(nn.Module):
    """(s − mean) / sd over all the states observed so far, clipped to ±10.

    Flags and one-hot parts pass unchanged. A reading that has not varied yet gives zero.
    A stand-in, such as 9999 for "nothing in sight", is left out of the mean and the sd.
    """

    def __init__(self, task: Task, extra_inputs: int = 0) -> None:
        super().__init__()
        size = task.state_size
        self.columns = np.flatnonzero(task.has_units)
        self.mean = nn.Buffer(torch.zeros(size + extra_inputs, dtype=torch.float64))
        self.inverse_sd = nn.Buffer(torch.ones(size + extra_inputs))
        self.inverse_sd[:size] = torch.from_numpy(~task.has_units)
        self.moments = nn.Buffer(torch.zeros(3, size, dtype=torch.float64))  # of all the readings
        self.groups = np.zeros((size, 3, 3))  # of the lowest value, the highest, and all between

    def forward(self, states: Tensor) -> Tensor:
        return standardized(torch.as_tensor(states), self.mean, self.inverse_sd)

    def observe(self, states: Tensor) -> None:
        arrays = (self.moments.numpy(), self.groups, self.mean.numpy(), self.inverse_sd.numpy())
        moments.observe(states.numpy(), self.columns, *arrays)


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
        box = task.action_bounds
        assert box is not None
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
        return into_box(outputs, self.middle, self.half_width, self.bounded)


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def shrink_last_layer(network: nn.Module, factor: float) -> None:
    for weight in linear_layers(network)[-1].parameters():
        weight.data *= factor
