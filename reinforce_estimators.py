"""More estimators of the policy gradient, written as you would write your own.

Put yours in a module like this one, and name it: `--methods vanilla mine:MyMethod`.
These load in the same way, and also have short names, such as `gae`.
In `advantages`, `returns` (G_t) and `values` (b_t) hold one tensor for each episode of `batch`.
"""

from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from reinforce_with_baseline import Baseline, Episode, Settings, Task, TimeAwareValue

Tensors = list[Tensor]
ROUNDING = 2 * torch.finfo(torch.float32).eps  # a smaller share of a number cannot be trusted


class Weighted(TimeAwareValue):
    """G_t − c·b_t, with `baseline`'s critic. So c = 0 is `vanilla`, and c = 1 is `baseline`.

    Every c has the same expected gradient, and only the noise differs.
    """

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self.baseline_weight = settings.baseline_weight

    def value(self, states: Tensor, steps: Tensor) -> Tensor:
        return self.baseline_weight * super().value(states, steps)


class WholeReturn(Baseline):
    """Every step gets G_0, which includes the rewards that came before it (Williams, 1992)."""

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        return [g[0].repeat(len(g)) for g in returns]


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


class Standardized(Baseline):
    """The z-score of G_t among all the steps of the batch, as in pytorch/examples."""

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        every_return = torch.cat(returns).double()
        scores = z_scores(centred(every_return, size=float(every_return.abs().max())))
        return list(scores.float().split([episode.steps for episode in batch]))


def centred(numbers: Tensor, size: float) -> Tensor:
    """x − mean. Numbers that differ by no more than the rounding of `size` count as equal."""
    if numbers.max() - numbers.min() <= ROUNDING * size:
        return torch.zeros_like(numbers)
    return numbers - numbers.mean()


def z_scores(deviations: Tensor) -> Tensor:
    return deviations / deviations.std() if deviations.any() else deviations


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


# ---- Methods that compare episodes with each other ----


def groups(batch: list[Episode]) -> list[list[int]]:
    """The places in the batch of each group's episodes. Without groups, the batch is one."""
    by_group = groupby(range(len(batch)), key=lambda place: batch[place].group)
    return [list(places) for _, places in by_group]


class LeaveOneOut(Baseline):
    """b_t is the mean G_t of the other episodes, zero after their end (Kool et al., 2019)."""

    needs_batch = True

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        advantages = []
        for group in groups(batch):
            its_returns = [returns[place].double() for place in group]
            total = pad_sequence(its_returns).sum(dim=1)
            for g in its_returns:
                sum_of_others = total[: len(g)] - g
                # A last group of one has nothing to compare with, and so gets no weight.
                mean_of_others = sum_of_others / (len(group) - 1) if len(group) > 1 else g
                advantages.append((g - mean_of_others).float())
        return advantages


class DrGRPO(Baseline):
    """Every step gets R − mean R, over the undiscounted returns of its group (Liu et al., 2025)."""

    needs_batch = True
    needs_groups = True

    def scores(self, deviations: Tensor) -> Tensor:
        """From R − mean R of one group's episodes to their weights."""
        return deviations

    def advantages(self, batch: list[Episode], returns: Tensors, values: Tensors) -> Tensors:
        scores: list[float] = []
        for group in groups(batch):
            rewards = [batch[place].rewards for place in group]
            totals = torch.tensor([sum(each) for each in rewards], dtype=torch.float64)
            size = max(sum(map(abs, each)) for each in rewards)
            scores += self.scores(centred(totals, size)).tolist()
        return [torch.full_like(g, score) for g, score in zip(returns, scores, strict=True)]


class GRPO(DrGRPO):
    """(R − mean R) / sd R, the z-score within the group (Shao et al., 2024)."""

    def scores(self, deviations: Tensor) -> Tensor:
        return z_scores(deviations)


class RLOO(DrGRPO):
    """R minus the mean R of the group's other episodes (Ahmadian et al., 2024)."""

    def scores(self, deviations: Tensor) -> Tensor:
        count = len(deviations)
        return deviations * count / max(count - 1, 1)  # the same number, with less rounding
