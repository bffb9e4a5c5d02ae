"""What makes a network indifferent to the units of its task."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.play import kernel
from reinforce_lab.play.spaces import Task

UNBOUNDED = 1e30  # many environments write the largest float for infinity
CLIP = 10.0  # of standardised states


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
        return ((states - self.mean) * self.inverse_sd).clamp(-CLIP, CLIP)

    def observe(self, states: Tensor) -> None:
        learned = self.moments.numpy(), self.mean.numpy(), self.inverse_sd.numpy()
        add_states(states.numpy(), self.has_units, *learned)


@kernel.compiled
def add_states(
    states: np.ndarray,
    has_units: np.ndarray,
    moments: np.ndarray,
    mean: np.ndarray,
    inverse_sd: np.ndarray,
) -> None:
    """Merge states into the moments by Welford's method, and refresh what follows from them."""
    for column in range(min(len(has_units), states.shape[1])):
        if has_units[column]:
            count, centre, squares = moments[0, column], moments[1, column], moments[2, column]
            for row in range(len(states)):
                count, deviation = count + 1, states[row, column] - centre
                centre += deviation * (1 / count)
                squares += deviation * (states[row, column] - centre)
            moments[0, column], moments[1, column], moments[2, column] = count, centre, squares
            mean[column] = centre
            inverse_sd[column] = math.sqrt(count / squares) if squares > 1e-70 else 0.0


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


def standardizers(*networks: nn.Module) -> list[Standardize]:
    return [x for network in networks for x in network.modules() if isinstance(x, Standardize)]


def linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]


def shrink_last_layer(network: nn.Module, factor: float) -> None:
    for weight in linear_layers(network)[-1].parameters():
        weight.data *= factor
