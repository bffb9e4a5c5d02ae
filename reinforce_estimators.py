"""More estimators of the policy gradient, written as you would write your own.

Put yours in a module like this one, and name it: `--methods vanilla mine:MyMethod`.
These five load in the same way, and also have short names, such as `gae`.
In `advantages`, `returns` (G_t) and `values` (b_t) hold one tensor for each episode of `batch`.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from reinforce_with_baseline import Baseline, Episode, Settings, Task, TimeAwareValue

Tensors = list[Tensor]


class ClockOnly(Baseline):
    """b_t is a running mean of G_t over the earlier episodes that reached step t."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self.means = nn.Buffer(torch.zeros(task.step_limit))
        self.counts = nn.Buffer(torch.zeros(task.step_limit))

    def forward(self, states: Tensor) -> Tensor:
        return self.means[: len(states)].clone()  # `learn` writes to the original

    def learn(self, returns: Tensors, values: Tensors) -> None:
        for episode_returns in returns:
            reached = slice(len(episode_returns))
            self.counts[reached] += 1
            weights = 1 / self.counts[reached].clamp(max=20)  # as in the script's RunningMean
            self.means[reached].lerp_(episode_returns, weights)


class LeaveOneOut(Baseline):
    """b_t is the mean G_t of the other episodes, zero after their end (Kool et al., 2019)."""

    needs_batch = True

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        total = pad_sequence(returns).sum(dim=1)
        others = max(len(batch) - 1, 1)  # a last batch of one has no baseline
        return [g - (total[: len(g)] - g) / others for g in returns]


def z_scores(numbers: Tensor) -> Tensor:
    """(x − mean) / (sd + ε). ε is in the numbers' own units, and a lone number scores zero."""
    numbers = numbers.double()
    sd = numbers.std() if len(numbers) > 1 else 0
    epsilon = 1e-8 * numbers.abs().max() + 1e-300
    return ((numbers - numbers.mean()) / (sd + epsilon)).float()


class GRPO(Baseline):
    """Every step gets the z-score of its episode's return within the batch (Shao et al., 2024)."""

    needs_batch = True

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        scores = z_scores(torch.tensor([sum(episode.rewards) for episode in batch]))
        return [score.repeat(len(g)) for score, g in zip(scores, returns, strict=True)]


class Standardized(Baseline):
    """The z-score of G_t among all the steps of the batch, as in pytorch/examples."""

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        scores = z_scores(torch.cat(returns))
        return list(scores.split([episode.steps for episode in batch]))


class GAE(TimeAwareValue):
    """Σ_k (γλ)^k δ_(t+k), with δ_t = r_t + γ·b_(t+1) − b_t (Schulman et al., 2016).

    It bootstraps: below λ = 1, the critic's errors bias the gradient.
    """

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self.gamma = settings.gamma
        self.gae_lambda = settings.gae_lambda

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        pairs = zip(batch, values, strict=True)
        return [self.of_episode(episode.rewards, b.tolist()) for episode, b in pairs]

    def of_episode(self, rewards: list[float], values: list[float]) -> Tensor:
        advantages = []
        advantage = 0.0
        next_value = 0.0
        for reward, value in zip(reversed(rewards), reversed(values), strict=True):
            td_error = reward + self.gamma * next_value - value
            advantage = td_error + self.gamma * self.gae_lambda * advantage
            advantages.append(advantage)
            next_value = value
        advantages.reverse()
        return torch.tensor(advantages)
