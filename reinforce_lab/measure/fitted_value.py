"""About the best that a critic of the state and the time could be, for one frozen policy."""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn

from reinforce_lab.play.episodes import Episode, states_and_steps
from reinforce_lab.play.scaling import Standardize
from reinforce_lab.play.spaces import Task

TIME_FEATURES = 3  # the first columns of the inputs
WIDTH = 64
MOST_ROUNDS = 40
STEPS_A_ROUND = 50
ROWS_A_STEP = 256


class FittedValue:
    """A least-squares fit to the time, plus a network for what that leaves."""

    def __init__(
        self, task: Task, gamma: float, episodes: list[Episode], returns: list[Tensor]
    ) -> None:
        self.gamma = gamma
        self.longest = max(episode.steps for episode in episodes)
        self.standardize = Standardize(task)
        self.standardize.observe(torch.cat([episode.states for episode in episodes]))
        inputs = self.inputs(episodes)
        targets = torch.cat(returns).double()

        times = inputs[:, :TIME_FEATURES].double()
        self.line = torch.linalg.lstsq(times, targets, driver="gelsd").solution
        residuals = targets - times @ self.line
        self.spread = residuals.square().mean().sqrt().item() or 1.0

        held_out = math.ceil(len(episodes) / 6)
        training_rows = sum(episode.steps for episode in episodes[:-held_out])
        rounds = min(2 + len(episodes) // 8, MOST_ROUNDS)
        self.net = fit_network(inputs, (residuals / self.spread).float(), training_rows, rounds)

    def inputs(self, episodes: list[Episode]) -> Tensor:
        states, steps = states_and_steps(episodes)
        steps_left = (self.longest - steps).clamp(min=0)
        times = [torch.ones(len(states)), 2 * steps_left / self.longest - 1, self.gamma**steps_left]
        return torch.column_stack([*times, self.standardize(states)])

    @torch.no_grad()
    def __call__(self, episodes: list[Episode]) -> Tensor:
        """The value of every step of these episodes."""
        inputs = self.inputs(episodes)
        from_the_time = inputs[:, :TIME_FEATURES].double() @ self.line
        return (from_the_time + self.spread * self.net(inputs)).float()


def fit_network(inputs: Tensor, targets: Tensor, training_rows: int, rounds: int) -> nn.Module:
    """Train on the first rows. Returns the network as it was when it best predicted the others."""
    net = nn.Sequential(
        nn.Linear(inputs.shape[1], WIDTH),
        nn.SiLU(),
        nn.Linear(WIDTH, WIDTH),
        nn.SiLU(),
        nn.Linear(WIDTH, 1),
        nn.Flatten(0),
    )
    optimizer = torch.optim.Adam(net.parameters(), 5e-3, fused=True)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, rounds)
    best = net
    least_error = torch.inf
    for _ in range(rounds):
        for rows in torch.randint(training_rows, [STEPS_A_ROUND, ROWS_A_STEP]):
            optimizer.zero_grad()
            nn.functional.mse_loss(net(inputs[rows]), targets[rows]).backward()
            optimizer.step()
        scheduler.step()
        with torch.no_grad():
            predictions = net(inputs[training_rows:])
        error = nn.functional.mse_loss(predictions, targets[training_rows:]).item()
        if error < least_error:
            best = deepcopy(net)
            least_error = error
    return best
