"""About the best that a critic of the state and the time could be, for one frozen policy."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from reinforce_lab.play.episodes import Episode
from reinforce_lab.play.scaling import Standardize
from reinforce_lab.play.spaces import Task


class FittedValue:
    """A line in the time, plus a network as it was when it best predicted held-out episodes."""

    def __init__(
        self, task: Task, gamma: float, batch: list[Episode], returns: list[Tensor]
    ) -> None:
        self.gamma, self.longest = gamma, max(map(len, returns))
        self.standardize, targets = Standardize(task), torch.cat(returns).double()
        self.standardize.observe(torch.cat([episode.states for episode in batch]))
        inputs = torch.cat([self.inputs(episode.states) for episode in batch])
        self.line = torch.linalg.lstsq(inputs[:, :3].double(), targets, driver="gelsd").solution
        residuals = targets - inputs[:, :3].double() @ self.line
        self.spread = residuals.square().mean().sqrt().item() or 1.0
        targets = (residuals / self.spread).float()
        fitted = sum(map(len, returns[: -len(batch) // 6]))  # the later steps are held out

        hidden = nn.Linear(inputs.shape[1], 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()
        net = nn.Sequential(*hidden, nn.Linear(64, 1), nn.Flatten(0))
        rounds, least = min(2 + len(batch) // 8, 40), torch.inf
        optimizer = torch.optim.Adam(net.parameters(), 5e-3, fused=True)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, rounds)
        for _ in range(rounds):
            for drawn in torch.randint(fitted, [50, 256]):
                optimizer.zero_grad()
                nn.functional.mse_loss(net(inputs[drawn]), targets[drawn]).backward()
                optimizer.step()
            scheduler.step()
            error = nn.functional.mse_loss(net(inputs[fitted:]), targets[fitted:]).item()
            if error < least:
                self.net, least = deepcopy(net), error

    def inputs(self, states: Tensor) -> Tensor:
        left = (self.longest - torch.arange(len(states))).clamp(min=0)
        times = torch.ones(len(states)), 2 * left / self.longest - 1, self.gamma**left
        return torch.column_stack([*times, self.standardize(states)])

    @torch.no_grad()
    def __call__(self, states: Tensor) -> Tensor:
        inputs = self.inputs(states)
        return (inputs[:, :3].double() @ self.line + self.spread * self.net(inputs)).float()
