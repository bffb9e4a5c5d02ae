"""What makes a network indifferent to the units of its task."""

from itertools import product
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.play import kernel
from reinforce_lab.play.spaces import Task

UNBOUNDED = 1e30  # many environments write the largest float for infinity
found_layers: WeakKeyDictionary[nn.Module, list] = WeakKeyDictionary()


class Standardize(nn.Module):
    """(s − mean) / sd over all the states observed so far, clipped to ±10.

    Flags and one-hot parts pass unchanged. A reading that has not varied yet gives zero.
    """

    def __init__(self, task: Task, extra_inputs: int = 0) -> None:
        super().__init__()
        self.has_units = task.has_units
        self.mean = nn.Buffer(torch.zeros(task.state_size + extra_inputs))
        self.inverse_sd = nn.Buffer(torch.ones_like(self.mean))
        self.inverse_sd[: task.state_size] = torch.from_numpy(~task.has_units)
        # Welford's count, mean and sum of squared deviations, which need float64.
        self.moments = nn.Buffer(torch.zeros(3, task.state_size, dtype=torch.float64))

    def forward(self, states: Tensor) -> Tensor:
        return ((states - self.mean) * self.inverse_sd).clamp(-kernel.CLIP, kernel.CLIP)

    def observe(self, states: Tensor) -> None:
        learned = self.moments.numpy(), self.mean.numpy(), self.inverse_sd.numpy()
        kernel.add_states(states.numpy(), self.has_units, *learned)


class IntoBox(nn.Module):
    """Means of actions in units of their Box: 0 is its middle, and ±1 are near its edges.

    A tanh keeps them within `kernel.REACH` half-widths. Far outside the box every sample is
    clipped to the same action, so that the policy stops exploring and never comes back.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        low, high = (np.ravel(getattr(task.action_space, end)) for end in ("low", "high"))
        low, high = low.astype(float).clip(-UNBOUNDED), high.astype(float).clip(None, UNBOUNDED)
        has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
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


def observe(networks: list[nn.Module], batch: list) -> None:
    """Add a batch's states to the statistics of every `Standardize` layer in these networks."""
    for network in networks:
        if network not in found_layers:  # the search takes longer than the work
            found_layers[network] = [x for x in network.modules() if isinstance(x, Standardize)]
        for layer, episode in product(found_layers[network], batch):
            layer.observe(episode.states)


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def shrink_last_layer(network: nn.Module, factor: float) -> None:
    for weight in linear_layers(network)[-1].parameters():
        weight.data *= factor
