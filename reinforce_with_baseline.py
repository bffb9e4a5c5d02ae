"""What does a value baseline do for REINFORCE? Train with and without one, and compare.

    policy gradient = mean over episodes of  Σ_t ∇ log π(a_t | s_t) · (G_t − b_t)

The methods differ in `Baseline.advantages` and in nothing else. docs/method.md has the
mathematics, and docs/recipes.md the usual edits. Run this file, or import it and call `train`.
"""

import itertools
import math
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.measure.session import Session, restore_networks
from reinforce_lab.play import environments, scaling
from reinforce_lab.play.rollouts import Episode
from reinforce_lab.play.scaling import IntoBox, Standardize, linear_layers, shrink_last_layer
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import POSITIVE, Range


@dataclass
class Settings:
    """What defines a run, besides its method and seed. Each field is a flag."""

    env: str = "CartPole-v1"  # any Gymnasium id, or module:Name-v0 for your own
    episodes: Annotated[int, Range(1, 10**6)] = 500  # per run
    gamma: Annotated[float, Range(0, 1)] = 0.99  # discount factor
    lr: Annotated[float, POSITIVE] = 1e-3  # the policy's first learning rate
    value_lr: Annotated[float | None, POSITIVE] = None  # the critic's; None follows --lr
    hidden: Annotated[int, Range(1, 4096)] = 128  # width of the policy's hidden layers
    value_hidden: Annotated[int, Range(1, 4096)] = 128  # width of the critic's
    batch_episodes: Annotated[int, Range(1, 10**4)] = 1  # episodes per update
    loss_reduction: Literal["sum", "mean"] = "sum"  # over an episode's steps; tutorials use mean
    window: Annotated[int, Range(2, 10**5)] = 50  # of the variance and the moving average
    probe_episodes: Annotated[int, Range(0, 10**5, but=1)] = 32  # per probe; 0 turns it off
    max_episode_steps: Annotated[int | None, Range(1, 10**6)] = None  # None: the task's, or 1000
    rollout: Literal["auto", "gymnasium", "torch"] = "auto"  # torch: no compiled shortcuts
    scaling: Literal["auto", "none"] = "auto"  # none: raw units, torch's own weights and Adam
    gae_lambda: Annotated[float, Range(0, 1)] = 0.95  # for --methods gae
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # for the environment's constructor


def make_env(settings: Settings, seed: int, render: bool = False) -> gym.Env:
    """The environment for training, probes and replays. Add your wrappers here."""
    return environments.make(settings, seed, render)


# ---- The policy ----


class Policy(nn.Module):
    """π(a | s): a softmax over each discrete choice, or a Gaussian over continuous actions."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__()
        scaled, self.padding = settings.scaling == "auto", task.padding
        self.standardize = Standardize(task) if scaled else nn.Identity()  # (s − mean) / sd
        self.net = nn.Sequential(
            nn.Linear(task.state_size, settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, task.action_size),
        )
        self.log_std = nn.Parameter(torch.zeros(task.action_size)) if task.continuous else None
        self.into_box = IntoBox(task) if scaled and task.continuous else None
        if scaled and task.has_units.any():  # with one-hot states, this would only slow it down
            shrink_last_layer(self.net, 0.01)  # start out with no preference

    def forward(self, states: Tensor) -> Distribution:
        outputs = self.net(self.standardize(states))
        if self.log_std is not None:
            mean, sd = outputs, self.log_std.exp()
            if self.into_box:  # centred on the box, and in its units
                mean, sd = self.into_box(mean), sd * self.into_box.first_sd
            return Independent(Normal(mean, sd, validate_args=False), 1, validate_args=False)
        if self.padding is not None:  # several choices at once, with a row of logits for each
            logits = outputs.unflatten(-1, self.padding.shape) + self.padding
            return Independent(Categorical(logits=logits, validate_args=False), 1, False)
        return Categorical(logits=outputs, validate_args=False)


# ---- An episode and its returns ----


def play_episode(env: Any, policy: Callable) -> tuple[list, list, list]:
    """This loop plays every episode. `env` gives flat NumPy states, and takes the samples.

    For speed, both arguments may be compiled stand-ins. Their results are checked against the
    real ones', which take over if they differ.
    """
    states, actions, rewards = [], [], []
    state, _ = env.reset()
    while True:
        action = policy(state).sample()
        next_state, reward, terminated, truncated, _ = env.step(action)
        states.append(state)
        actions.append(action)
        rewards.append(reward)
        if terminated or truncated:
            return states, actions, rewards
        state = next_state


def discounted_returns(rewards: list[float], gamma: float) -> Tensor:
    """G_t = r_t + γ·G_(t+1). Nothing follows the last step, not even at the time limit."""
    returns, future = [], 0.0
    for reward in reversed(rewards):
        future = reward + gamma * future
        returns.append(future)
    return torch.from_numpy(np.array(returns[::-1])).float()


# ---- Baselines ----


class Baseline(nn.Module):
    """b_t = 0, which is vanilla REINFORCE. Every other method is a subclass."""

    needs_batch = False  # True where `advantages` compares the episodes of a batch

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__()

    def forward(self, states: Tensor) -> Tensor:
        """b_t for each step of one episode, from its start: [T, state size] -> [T]."""
        return torch.zeros(len(states))

    def advantages(
        self, batch: list[Episode], returns: list[Tensor], values: list[Tensor]
    ) -> list[Tensor]:
        """The weight of each step in the gradient, as one tensor an episode."""
        return [advantage(g, b) for g, b in zip(returns, values, strict=True)]

    def observe(self, batch: list[Episode]) -> None:
        """See a batch's episodes, once the policy has stepped on it."""

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        """Then learn from it: each episode's G_t, and the b_t that `forward` gave for it."""

    @torch.no_grad()
    def value_at(self, states: Tensor, step: int) -> Tensor:
        """b_t for any states, each as if it were met at this step (counted from 0)."""
        return torch.stack([self(state.expand(step + 1, -1))[step] for state in states])


def advantage(returns: Tensor, values: Tensor) -> Tensor:
    """G_t − b_t. Detached, so that no policy gradient flows into the critic."""
    return returns - values.detach()  # <- the one line where the methods differ


class RunningMean(nn.Module):
    """The plain mean of the first 20 samples; after that, old samples fade."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.value = nn.Buffer(torch.zeros(()))

    def add(self, sample: Tensor) -> None:
        self.count += 1
        self.value.lerp_(sample, max(0.05, 1 / self.count))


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
    """V(s_t), a network fitted to G_t: the critic that tutorials teach."""

    def __init__(self, task: Task, settings: Settings, extra_inputs: int = 0) -> None:
        super().__init__(task, settings)
        scaled = settings.scaling == "auto"
        self.standardize = Standardize(task, extra_inputs) if scaled else nn.Identity()
        self.net = nn.Sequential(
            nn.Linear(task.state_size + extra_inputs, settings.value_hidden),
            nn.ReLU(),
            nn.Linear(settings.value_hidden, settings.value_hidden),
            nn.ReLU(),
            nn.Linear(settings.value_hidden, 1),
        )
        lr = settings.value_lr or settings.lr
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=lr, fused=True)

    def forward(self, states: Tensor) -> Tensor:
        return self.net(self.standardize(states)).squeeze(-1)  # [T] − [T, 1] would be [T, T]

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        self.fit(torch.cat(values), torch.cat(returns))

    def fit(self, predictions: Tensor, targets: Tensor) -> None:
        self.optimizer.zero_grad()
        nn.functional.mse_loss(predictions, targets).backward()
        self.optimizer.step()


class TimeAwareValue(StateValue):
    """b_t = slope·τ_t + spread·V(s_t, τ_t), where τ_t is the discounted time left.

    Under a time limit a balanced pole is worth 100 early on and 1 at the last step. The first
    term says so at once, in the rewards' own units, and leaves V a rest of size about 1.
    """

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings, extra_inputs=1)
        steps_left = (float(settings.gamma) ** np.arange(task.step_limit)).cumsum()[::-1]
        self.time_left = (steps_left / steps_left[0]).astype(np.float32)
        self.slope, self.spread = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(()))
        self.recent: deque[np.ndarray] = deque(maxlen=max(10, settings.batch_episodes))
        if settings.scaling == "auto":
            shrink_last_layer(self.net, 0)

    @torch.no_grad()
    def value(self, states: Tensor, time_left: np.ndarray) -> Tensor:
        values = torch.from_numpy(self.slope.item() * time_left)
        if spread := self.spread.item():
            inputs = np.column_stack([states.numpy(), time_left])
            values += spread * super().forward(torch.as_tensor(inputs, dtype=torch.float32))
        return values

    def forward(self, states: Tensor) -> Tensor:
        return self.value(states, self.time_left[: len(states)])

    def value_at(self, states: Tensor, step: int) -> Tensor:
        return self.value(states, self.time_left[step].repeat(len(states)))

    def observe(self, batch: list[Episode]) -> None:
        self.states = [episode.states.numpy() for episode in batch]

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        """From the last ten episodes, whose steps vary more than any one episode's do."""
        for states, g in zip(self.states, map(Tensor.numpy, returns), strict=True):
            self.recent.append(np.column_stack([states, self.time_left[: len(g)], g]))
        rows = np.concatenate(self.recent, dtype=np.float32)
        time_left, g = rows[:, -2].astype(float), rows[:, -1].astype(float)
        slope = (g * time_left).sum() / (time_left**2).sum()  # by least squares
        rest = g - slope * time_left
        spread = math.sqrt((rest**2).sum() / len(rest))
        self.slope.fill_(slope)
        self.spread.fill_(spread if spread > 1e-6 * abs(slope) else 0)  # less is only rounding
        if self.spread:
            drawn = np.random.randint(len(rows), size=min(128, len(rows)))
            targets = torch.from_numpy(rest[drawn] / spread).float()
            self.fit(super().forward(torch.from_numpy(rows[drawn, :-1])), targets)


METHODS: dict[str, type[Baseline]] = {  # reinforce_estimators.py has five more
    "vanilla": Baseline,
    "baseline": TimeAwareValue,
    "state-only": StateValue,
    "constant": ConstantBaseline,
}


# ---- The loss, and one update ----


class Estimate(NamedTuple):
    loss: Tensor  # its gradient is minus the estimate of the policy gradient
    returns: list[Tensor]  # these three hold one tensor an episode
    values: list[Tensor]
    advantages: list[Tensor]


def policy_loss(log_probs: Tensor, advantages: Tensor, reduction: str) -> Tensor:
    """One episode's loss. "mean" divides by a length that the actions decided: a bias."""
    total = -(log_probs * advantages).sum()
    return total if reduction == "sum" else total / len(log_probs)


def batch_loss(
    policy: Policy, baseline: Baseline, batch: list[Episode], settings: Settings
) -> Estimate:
    """The estimator. Training, the probe and the audit all take their gradients from here.

    An episode's `log_probs` are `policy(episode.states).log_prob(episode.actions)`.
    """
    returns = [discounted_returns(episode.rewards, settings.gamma) for episode in batch]
    values = [baseline(episode.states) for episode in batch]
    advantages = baseline.advantages(batch, returns, values)
    losses = [
        policy_loss(episode.log_probs, weights.detach(), settings.loss_reduction)
        for episode, weights in zip(batch, advantages, strict=True)
    ]
    return Estimate(torch.stack(losses).mean(), returns, values, advantages)


def update(
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    baseline: Baseline,
    batch: list[Episode],
    settings: Settings,
) -> Estimate:
    """One step for the policy, then one for the baseline."""
    estimate = batch_loss(policy, baseline, batch, settings)
    optimizer.zero_grad()
    estimate.loss.backward()
    optimizer.step()

    baseline.observe(batch)  # last: b_t must not depend on the episode it is used on
    baseline.learn(estimate.returns, estimate.values)
    return estimate


# ---- Training ----


def make_optimizer(policy: Policy, settings: Settings) -> torch.optim.Optimizer:
    """Adam, with habits that make a policy's collapse rarer. Every method gets the same."""
    if settings.scaling == "none":
        return torch.optim.Adam(policy.parameters(), settings.lr, fused=True)
    # Less momentum overshoots less. With a tiny eps, the size of the rewards does not matter.
    optimizer = torch.optim.Adam(policy.parameters(), settings.lr, (0.7, 0.999), 1e-20, fused=True)
    later_layers, clock = linear_layers(policy)[1:], itertools.count(750)

    def before_step(*_: Any) -> None:
        optimizer.param_groups[0]["lr"] *= math.sqrt(1 - 1 / next(clock))  # lr / √(1 + n / 750)
        # ReLUs are never negative, so a row that moves as one shifts the action in all states.
        for gradient in (layer.weight.grad for layer in later_layers):
            if gradient is not None and gradient.shape[1] > 1:
                gradient -= gradient.mean(dim=1, keepdim=True)

    optimizer.register_step_pre_hook(before_step)
    return optimizer


def train(settings: Settings, method: str, seed: int, on_update: Callable | None = None) -> Run:
    """Train one policy, and return its curves and weights. Writes no files."""
    with Session(algorithm(), settings, method, seed, on_update) as session:
        policy = Policy(session.task, settings)  # first, so that all methods start from the same
        optimizer = make_optimizer(policy, settings)
        baseline = session.algorithm.method(method)(session.task, settings)
        for batch in session.batches(policy, baseline):  # each episode from `play_episode`
            estimate = update(policy, optimizer, baseline, batch, settings)
            scaling.observe([policy, baseline], batch)  # the states' mean and sd
            session.record(estimate)
        return session.finish()


def networks(run: Run) -> tuple[Policy, Baseline]:
    """The trained policy and baseline of a run, to look into."""
    return restore_networks(algorithm(), run)


def algorithm() -> Algorithm:
    """This script's parts as they are now, for the package to call."""
    import reinforce_estimators  # here, because it imports this script

    methods = METHODS | reinforce_estimators.METHODS | METHODS  # ours first, and ours win
    return Algorithm(Settings, methods, make_env, Policy, play_episode, batch_loss, train)


def main() -> None:
    """Read the flags, `train` every method on every seed, and write the reports."""
    from reinforce_lab.command.experiment import run_command  # here, as `train` needs none of it

    run_command(algorithm())


if __name__ in ("__main__", "__mp_main__") and hasattr(sys.modules[__name__], "Baseline"):
    sys.modules["reinforce_with_baseline"] = sys.modules[__name__]  # importers get this very copy
if __name__ == "__main__":
    main()
