"""What does a value baseline do for REINFORCE? Train with and without one, and compare.

    policy gradient = mean over episodes of  Σ_t ∇ log π(a_t | s_t) · (G_t − b_t)

The methods differ in b_t, which their `forward` gives, and in nothing else. docs/method.md has the
mathematics, and docs/recipes.md the usual edits. Run this file, or import it and call `train`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.optim.lr_scheduler import LambdaLR

from reinforce_lab.measure.recorder import Recorder
from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.measure.trained import agent_of, evaluate_run, restore_networks
from reinforce_lab.play import environments, scaling
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.episodes import Episode, FlatEnv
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
    probe_episodes: Annotated[int, Range(0, 10**5, but=1)] = 32  # per variance ratio; 0: none
    max_episode_steps: Annotated[int | None, Range(1, 10**6)] = None  # None: the task's own
    rollout: Literal["auto", "gymnasium", "torch"] = "auto"  # torch: no compiled shortcuts
    scaling: Literal["auto", "none"] = "auto"  # none: raw units, torch's own weights and Adam
    gae_lambda: Annotated[float, Range(0, 1)] = 0.95  # for --methods gae
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # for the environment's constructor


def make_env(settings: Settings, seed: int, render: bool = False) -> gym.Env:
    """The environment for training, audits and replays. Add your wrappers here."""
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
        outputs = self.net(self.standardize(torch.as_tensor(states)).float())
        if self.log_std is not None:
            mean, sd = outputs, self.log_std.exp()
            if self.into_box:  # centred on the box, and in its units
                mean, sd = self.into_box(mean), sd * self.into_box.first_sd
            return Independent(Normal(mean, sd), 1)
        if self.padding is not None:  # several choices at once, with a row of logits for each
            logits = outputs.unflatten(-1, self.padding.shape) + self.padding
            return Independent(Categorical(logits=logits), 1)
        return Categorical(logits=outputs)


# ---- An episode and its returns ----


def play_episode(env: gym.Env, policy: Callable) -> Episode:
    """Play from a reset to the end. `policy` is a `Policy`, or an `Actor` that stands in for it."""
    env = FlatEnv.around(env)  # states come as flat vectors, whatever the observation space
    states, actions, rewards = [], [], []
    state, _ = env.reset()
    while True:
        action = policy(state).sample()
        next_state, reward, terminated, truncated, _ = env.step(action)
        states.append(state)
        actions.append(action)
        rewards.append(reward)
        if terminated or truncated:
            return env.episode(states, actions, rewards)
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
        """The weight of each step, as one tensor an episode. reinforce_estimators.py has others."""
        return [advantage(g, b) for g, b in zip(returns, values, strict=True)]

    def observe(self, batch: list[Episode]) -> None:
        """Keep the batch's episodes for `learn`, once the policy has stepped on them."""
        self.batch = batch

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        """Learn from each episode's G_t, and the b_t that `forward` gave for it."""

    @torch.no_grad()
    def value_at(self, states: Tensor, step: int) -> Tensor:
        """b_t for any states, each as if it were met at this step (counted from 0)."""
        return torch.stack([self(state.expand(step + 1, -1))[step] for state in states])


def advantage(returns: Tensor, values: Tensor) -> Tensor:
    """G_t − b_t. Detached, so that no policy gradient flows into the critic."""
    return returns - values.detach()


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
        values = self.net(self.standardize(states).float())
        return values.squeeze(-1)  # [T] − [T, 1] would be [T, T]

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        self.fit(torch.cat([self(episode.states) for episode in self.batch]), torch.cat(returns))

    def fit(self, predictions: Tensor, targets: Tensor) -> None:
        self.optimizer.zero_grad()
        nn.functional.mse_loss(predictions, targets).backward()
        self.optimizer.step()


class TimeAwareValue(StateValue):
    """b_t = slope·τ_t + spread·V(s_t, τ_t), where τ_t is the discounted time left.

    Under a time limit a balanced pole is worth 100 early on and 1 at the last step. The first
    term says so at once, in the rewards' own units, and leaves V a residual of size about 1.
    """

    steps_per_fit = 16  # very short episodes wait for this many, and then share one fit

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings, extra_inputs=1)
        self.optimizer.param_groups[0]["betas"] = 0.5, 0.999  # its target moves, so little momentum
        self.slope, self.spread = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(()))
        self.horizon = nn.Buffer(torch.tensor(0))  # where the task ends itself; 0 is the time limit
        self.clock = (settings.gamma ** torch.arange(task.step_limit).double()).cumsum(0)
        self.recent: list[tuple[Tensor, Tensor, Tensor]] = []  # each episode's states, t and G_t
        self.longest = self.new_steps = 0
        if settings.scaling == "auto":
            shrink_last_layer(self.net, 0)  # V starts at zero

    def time_left(self, steps: Tensor) -> Tensor:
        clock = self.clock[: int(self.horizon) or None]
        return (clock[(len(clock) - 1 - steps).clamp(min=0)] / clock[-1]).float()

    @torch.no_grad()
    def value(self, states: Tensor, time_left: Tensor) -> Tensor:
        if not self.spread:
            return self.slope * time_left
        residuals = super().forward(torch.column_stack([states, time_left]))
        return self.slope * time_left + self.spread * residuals

    def forward(self, states: Tensor) -> Tensor:
        return self.value(states, self.time_left(torch.arange(len(states))))

    def value_at(self, states: Tensor, step: int) -> Tensor:
        return self.value(states, self.time_left(torch.full([len(states)], step)))

    def observe(self, batch: list[Episode]) -> None:
        self.batch = batch
        self.earlier = self.recent  # so that calling `learn` twice adds the batch only once
        lengths = [len(episode.rewards) for episode in batch]
        waiting = self.new_steps if self.new_steps < self.steps_per_fit else 0
        self.new_steps = waiting + sum(lengths)
        for length in lengths:  # a length that is met twice and never passed is the task's own end
            if length >= self.longest:
                self.horizon.fill_(length if length == self.longest else 0)
                self.longest = length

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        """From the last 5 episodes or 256 steps, as older ones come from a different policy."""
        new = zip(self.batch, returns, strict=True)
        self.recent = self.earlier + [(each.states, torch.arange(len(g)), g) for each, g in new]
        if self.earlier and self.new_steps < self.steps_per_fit:  # the first episode never waits
            return
        within_256 = sum(np.cumsum([g.numel() for _, _, g in self.recent[::-1]]) <= 256)
        self.recent = self.recent[-max(5, within_256, len(returns)) :]
        states, steps, targets = map(torch.cat, zip(*self.recent, strict=True))
        time_left, targets = self.time_left(steps).double(), targets.double()
        slope = (targets * time_left).sum() / time_left.square().sum()  # by least squares
        residuals = targets - slope * time_left
        spread = residuals.square().mean().sqrt()
        self.slope.fill_(slope)
        self.spread.fill_(spread if spread > 1e-6 * slope.abs() else 0)  # less is only rounding
        if self.spread:
            inputs = torch.column_stack([states, time_left.float()])
            for drawn in torch.randint(len(inputs), [2, 128]):  # two steps, on 128 rows each
                self.fit(super().forward(inputs[drawn]), (residuals[drawn] / spread).float())


METHODS: dict[str, type[Baseline]] = {  # reinforce_estimators.py has five more
    "vanilla": Baseline,
    "baseline": TimeAwareValue,
    "state-only": StateValue,
    "constant": ConstantBaseline,
}


# ---- The loss, and one update ----


class Estimate(NamedTuple):
    loss: Tensor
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
    """The estimator: the gradient of its loss is minus the estimate of the policy gradient."""
    states = torch.cat([episode.states for episode in batch])
    actions = torch.cat([episode.actions for episode in batch])
    log_probs = policy(states).log_prob(actions).split([len(each.rewards) for each in batch])

    returns = [discounted_returns(episode.rewards, settings.gamma) for episode in batch]
    values = [baseline(episode.states) for episode in batch]
    advantages = baseline.advantages(batch, returns, values)
    losses = [
        policy_loss(its_log_probs, weights.detach(), settings.loss_reduction)
        for its_log_probs, weights in zip(log_probs, advantages, strict=True)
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


def centre_gradients(layers: list[nn.Linear]) -> None:
    """Gradient centralisation: each row of a weight's gradient loses its mean.

    ReLUs are never negative, so a row that moves as one would shift the action in all states.
    """
    for gradient in (layer.weight.grad for layer in layers):
        if gradient is not None and gradient.shape[1] > 1:
            gradient -= gradient.mean(dim=1, keepdim=True)


def make_optimizer(policy: Policy, settings: Settings) -> tuple[torch.optim.Optimizer, LambdaLR]:
    """Adam and its schedule, set so that policies collapse less. Every method gets the same."""
    if settings.scaling == "none":
        optimizer = torch.optim.Adam(policy.parameters(), settings.lr, fused=True)
        return optimizer, LambdaLR(optimizer, lambda updates: 1)

    def falling(updates: int) -> float:
        return (1 + updates / 750) ** -0.5

    log_std = getattr(policy, "log_std", None)
    groups: list[dict] = [{"params": [x for x in policy.parameters() if x is not log_std]}]
    schedules: list[Callable] = [falling]
    if log_std is not None:  # the Gaussian may narrow quickly, and its mean's steps narrow with it
        groups.append({"params": [log_std], "lr": 6 * settings.lr})
        schedules = [lambda n: falling(n) * min(log_std.mean().exp().item(), 1), falling]
    # Less momentum overshoots less. With a tiny eps, the size of the rewards does not matter.
    optimizer = torch.optim.Adam(groups, settings.lr, (0.7, 0.999), 1e-20, fused=True)
    later_layers = linear_layers(policy)[1:]
    optimizer.register_step_pre_hook(lambda *_: centre_gradients(later_layers))
    return optimizer, LambdaLR(optimizer, schedules)


def train(settings: Settings, method: str, seed: int, on_update: Callable | None = None) -> Run:
    """Train one policy, and return its curves and weights. Writes no files."""
    recorder = Recorder(algorithm(), settings, method, seed)
    with recorder, FlatEnv(make_env(settings, seed), seed, settings.rollout) as env:
        policy = Policy(env.task, settings)  # first, so that all methods start from the same
        baseline = algorithm().method(method)(env.task, settings)
        optimizer, scheduler = make_optimizer(policy, settings)
        scalers = scaling.standardizers(policy, baseline)
        actor = Actor(policy, env)  # a compiled copy of the policy, which plays far sooner
        recorder.watch(env, actor, baseline)

        played = 0
        while played < settings.episodes:
            actor.refresh()
            size = min(settings.batch_episodes, settings.episodes - played)
            batch = [play_episode(env, actor) for _ in range(size)]
            played += size

            recorder.before_update(batch)  # measures the gradient without a baseline
            estimate = update(policy, optimizer, baseline, batch, settings)
            scheduler.step()  # lower the learning rate
            for scaler in scalers:  # keep the states' mean and sd up to date
                scaler.observe(torch.cat([episode.states for episode in batch]))
            recorder.add(batch, estimate)
            if on_update:
                on_update(recorder)
        run = recorder.finish()
    return run


# ---- A trained run, and the command ----


def networks(run: Run) -> tuple[Policy, Baseline]:
    """The trained policy and baseline of a run, to look into."""
    return restore_networks(algorithm(), run)


def evaluate(run: Run, episodes: int = 100, greedy: bool = False) -> np.ndarray:
    """The returns of fresh episodes of a run's policy."""
    return evaluate_run(algorithm(), run, episodes, greedy)


def agent(run: Run, greedy: bool = True) -> Callable:
    """A function from the environment's own observation to an action that it accepts."""
    return agent_of(algorithm(), run, greedy)


def algorithm() -> Algorithm:
    """This script's parts as they are now, for the package to call."""
    return Algorithm(Settings, METHODS, make_env, Policy, play_episode, batch_loss, update, train)


def main() -> None:
    """Read the flags, `train` every method on every seed, and write the reports."""
    from reinforce_lab.command import experiment  # here, as `train` needs none of it

    experiment.main(algorithm())


if __name__ == "__main__":
    main()
