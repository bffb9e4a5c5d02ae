"""What does a value baseline do for REINFORCE? Train with and without one, and compare.

    policy gradient = mean over episodes of  Σ_t ∇ log π(a_t | s_t) · (G_t − b_t)

The methods differ in the baseline b_t and in nothing else: see `advantage`. docs/method.md has
the mathematics. Run this file to train, or import it and call `train`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from reinforce_lab import environments
from reinforce_lab.environments import Task
from reinforce_lab.flags import Algorithm
from reinforce_lab.limits import check_run
from reinforce_lab.recording import Recorder, Run
from reinforce_lab.rollouts import Episode, Rollouts
from reinforce_lab.softmax import Softmax
from reinforce_lab.variance import Probe, flatten

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Independent, Normal


@dataclass
class Settings:
    """What defines a run, besides its method and seed. Each field is a flag."""

    env: str = "CartPole-v1"  # any Gymnasium id, or module:Name-v0 for your own
    episodes: int = 500  # per run
    gamma: float = 0.99  # discount factor, 0 to 1
    lr: float = 1e-3  # the policy's learning rate
    value_lr: float | None = None  # the value network's learning rate; None follows --lr
    hidden: int = 128  # width of the policy's two hidden layers
    value_hidden: int = 128  # width of the value network's two hidden layers
    batch_episodes: int = 1  # episodes per update
    loss_reduction: Literal["sum", "mean"] = "sum"  # over an episode's steps; tutorials use mean
    window: int = 50  # updates in the variance window, and episodes in the moving average
    probe_episodes: int = 32  # fresh episodes per variance probe; 0 turns the probe off
    max_episode_steps: int | None = None  # time limit; None takes the environment's, or else 1000
    rollout: Literal["auto", "gymnasium"] = "auto"  # auto plays a compiled CartPole where it can


def make_env(settings: Settings, seed: int, render: bool = False) -> gym.Env:
    """The environment for training, probes and replays. Add your wrappers here."""
    return environments.make(settings.env, settings.max_episode_steps, seed, render)


# ---- Networks ----


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs),
    )


class Policy(nn.Module):
    """π(a | s): a softmax over discrete actions, or a diagonal Gaussian over continuous ones."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__()
        self.net = mlp(task.state_size, settings.hidden, task.action_size)
        self.log_std = nn.Parameter(torch.zeros(task.action_size)) if task.continuous else None

    def forward(self, states: Tensor) -> Distribution:
        if self.log_std is None:
            return Softmax(self.net(states))
        return Independent(Normal(self.net(states), self.log_std.exp(), validate_args=False), 1)


# ---- Returns ----


def discounted_returns(rewards: list[float], gamma: float) -> Tensor:
    """G_t = r_t + γ·G_(t+1). Nothing follows the last step, not even at the time limit."""
    returns, future = [], 0.0
    for reward in reversed(rewards):
        future = reward + gamma * future
        returns.append(future)
    return torch.from_numpy(np.array(returns[::-1])).float()


# ---- Baselines ----


class RunningMean(nn.Module):
    """The plain mean of the first 20 samples; after that, old samples fade."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.value = nn.Buffer(torch.zeros(()))

    def add(self, sample: Tensor) -> None:
        self.count += 1
        self.value.lerp_(sample, max(0.05, 1 / self.count))


class Baseline(nn.Module):
    """b_t = 0, which is vanilla REINFORCE. The other baselines override both methods."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__()

    def forward(self, states: Tensor) -> Tensor:
        """b_t for each step of one episode: [T, state size] -> [T]."""
        return torch.zeros(len(states))

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        """Learn from a batch: each episode's G_t, and the b_t that `forward` gave for it."""


class ConstantBaseline(Baseline):
    """One number for all states: a running mean of each earlier episode's mean G_t."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self.mean_return = RunningMean()

    def forward(self, states: Tensor) -> Tensor:
        return self.mean_return.value.repeat(len(states))

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        for episode_returns in returns:
            self.mean_return.add(episode_returns.mean())


class StateValue(Baseline):
    """V(s_t), a network fitted to G_t: the baseline that tutorials teach."""

    def __init__(self, task: Task, settings: Settings, extra_inputs: int = 0) -> None:
        super().__init__(task, settings)
        self.net = mlp(task.state_size + extra_inputs, settings.value_hidden, 1)
        lr = settings.value_lr or settings.lr
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=lr, fused=True)

    def forward(self, states: Tensor) -> Tensor:
        return self.net(states).squeeze(-1)  # [T] minus [T, 1] would broadcast to [T, T]

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        self.optimizer.zero_grad()
        nn.functional.mse_loss(torch.cat(values), torch.cat(returns)).backward()
        self.optimizer.step()


class TimeAwareValue(StateValue):
    """V(s_t, time left), scaled to the size of the returns.

    Under a time limit, a balanced pole is worth 100 early on and 1 at the last step, which the
    state alone cannot tell apart. And an unscaled output would be slow to climb to 100.
    """

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings, extra_inputs=1)
        discounted_steps_left = discounted_returns([1.0] * task.step_limit, settings.gamma)
        self.time_left = (discounted_steps_left / discounted_steps_left[0]).unsqueeze(1)
        self.return_size = RunningMean()

    def forward(self, states: Tensor) -> Tensor:
        inputs = torch.cat([states, self.time_left[: len(states)]], dim=1)
        return super().forward(inputs) * max(1.0, self.return_size.value.item())

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        super().learn(returns, values)
        for episode_returns in returns:
            self.return_size.add(episode_returns.square().mean().sqrt())


METHODS: dict[str, type[Baseline]] = {
    "vanilla": Baseline,
    "baseline": TimeAwareValue,
    "state-only": StateValue,
    "constant": ConstantBaseline,
}


# ---- One update ----


def advantage(returns: Tensor, values: Tensor) -> Tensor:
    """G_t − b_t. Detached, so that no policy gradient flows into the value network."""
    return returns - values.detach()  # <- the one line where the methods differ


def policy_loss(log_probs: Tensor, advantages: Tensor, reduction: str) -> Tensor:
    """One episode's loss. With "sum", its gradient is minus the policy gradient.

    "mean" divides by a length that the actions decided, which biases the estimate.
    """
    terms = -log_probs * advantages
    return terms.sum() if reduction == "sum" else terms.mean()


def update(
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    baseline: Baseline,
    batch: list[Episode],
    settings: Settings,
) -> tuple[float, list[Tensor]]:
    """One step for the policy, then one for the baseline. Returns the loss and the advantages."""
    returns = [discounted_returns(episode.rewards, settings.gamma) for episode in batch]
    values = [baseline(episode.states) for episode in batch]
    advantages = [advantage(g, b) for g, b in zip(returns, values, strict=True)]

    losses = []
    for episode, episode_advantages in zip(batch, advantages, strict=True):
        log_probs = policy(episode.states).log_prob(episode.actions)
        losses.append(policy_loss(log_probs, episode_advantages, settings.loss_reduction))
    loss = torch.stack(losses).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    baseline.learn(returns, values)  # last: b_t must not depend on the episode it is used on
    return loss.item(), advantages


# ---- The measurement ----


def probe(policy: Policy, baseline: Baseline, rollouts: Rollouts, settings: Settings) -> Probe:
    """With nothing learning, take each fresh episode's gradient without and with the baseline."""
    trained = [parameter for parameter in policy.parameters() if parameter.requires_grad]

    def gradient(log_probs: Tensor, weights: Tensor) -> np.ndarray:
        loss = policy_loss(log_probs, weights, settings.loss_reduction)
        return flatten(torch.autograd.grad(loss, trained, retain_graph=True))

    result = Probe()
    for _ in range(settings.probe_episodes):
        episode = rollouts.play()
        returns = discounted_returns(episode.rewards, settings.gamma)
        with torch.no_grad():
            advantages = advantage(returns, baseline(episode.states))
        log_probs = policy(episode.states).log_prob(episode.actions)
        without, with_baseline = gradient(log_probs, returns), gradient(log_probs, advantages)
        result.add(returns, advantages, without, with_baseline)
    return result


# ---- Training ----


def train(
    settings: Settings, method: str, seed: int, on_episode: Callable[[], object] = lambda: None
) -> Run:
    """Train one policy, and return its curves and weights. Writes no files."""
    check_run(settings, method, seed, METHODS)
    torch.set_num_threads(1)  # the number of threads changes the rounding, and so the run
    probes_on = method != "vanilla" and settings.probe_episodes > 0
    checkpoints = {settings.episodes * quarter // 4 for quarter in range(5) if probes_on}

    with (
        Recorder(settings, method, seed) as record,
        make_env(settings, seed) as env,
        make_env(settings, seed) as probe_env,
    ):
        task = Task.of(env)
        torch.manual_seed(seed)
        policy = Policy(task, settings)  # built first, so every method starts from the same one
        optimizer = torch.optim.Adam(policy.parameters(), lr=settings.lr, fused=True)
        baseline = METHODS[method](task, settings)
        rollouts = Rollouts(env, policy, seed, "training", settings.rollout)
        probe_rollouts = Rollouts(probe_env, policy, seed, "probe", settings.rollout)

        if 0 in checkpoints:
            record.probe(probe(policy, baseline, probe_rollouts, settings))
        batch = []
        for number in record.episode_numbers():
            batch.append(rollouts.play())
            if len(batch) == settings.batch_episodes or number == settings.episodes:
                loss, advantages = update(policy, optimizer, baseline, batch, settings)
                record.update(batch, advantages, loss, policy)
                batch = []
            if number in checkpoints:
                record.probe(probe(policy, baseline, probe_rollouts, settings))
            on_episode()
    return record.finish(policy, baseline, rollouts.note)


ALGORITHM = Algorithm(Settings, make_env, METHODS, train)


def main() -> None:
    """Read the flags, `train` every method on every seed, and write the reports."""
    from reinforce_lab.experiment import run_command  # here, as `train` needs no matplotlib

    run_command(ALGORITHM)


if __name__ == "__main__":
    main()
