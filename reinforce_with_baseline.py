"""What does a value baseline do for REINFORCE? Train with and without one, and compare.

    policy gradient = mean over episodes of  Σ_t ∇ log π(a_t | s_t) · (G_t − b_t)

G_t is the return from step t on (the reward-to-go), and b_t is the baseline. The methods differ in
b_t alone.

The first half of this file is the algorithm as the textbook has it, and the measurement of its
variance. The second half holds our refinements, which you may skip. Run the file, or import it and
call `train`. docs/method.md has the mathematics, and docs/recipes.md has the usual edits.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.optim.lr_scheduler import LambdaLR

# The package records, saves and draws. It also has the layers that scale states and actions.
import reinforce_lab as lab
from reinforce_lab import POSITIVE, Episode, Range, Run, Standardize, Task, environments


@dataclass
class Settings:
    """What defines a run, besides its method and seed. Each field is also a flag."""

    env: str = "CartPole-v1"  # any Gymnasium id, or module:Name-v0 for your own
    episodes: Annotated[int | None, Range(1, 10**6)] = None  # per run; 500 without --total-steps
    total_steps: Annotated[int | None, Range(1, 10**9)] = None  # a budget in steps, per run
    gamma: Annotated[float, Range(0, 1)] = 0.99  # discount factor
    lr: Annotated[float, POSITIVE] = 1e-3  # the policy's first learning rate
    value_lr: Annotated[float | None, POSITIVE] = None  # the critic's; None follows --lr
    hidden: Annotated[int, Range(1, 4096)] = 128  # width of the policy's hidden layers
    value_hidden: Annotated[int, Range(1, 4096)] = 128  # width of the critic's
    batch_episodes: Annotated[int, Range(1, 10**4)] = 1  # episodes per update
    batch_steps: Annotated[int, Range(0, 10**7)] = 0  # play on until a batch has this many steps
    group_size: Annotated[int | None, Range(0, 10**4)] = None  # episodes per start; 0: the batch
    loss_reduction: Literal["sum", "mean", "batch-mean"] = "sum"  # over the steps of an episode
    window: Annotated[int, Range(2, 10**5)] = 50  # of the variance and the moving average
    probe_episodes: Annotated[int, Range(0, 10**5, but=1)] = 32  # between variance ratios; 0: none
    max_episode_steps: Annotated[int | None, Range(1, 10**6)] = None  # None: the task's own
    rollout: Literal["auto", "gymnasium", "torch"] = "auto"  # torch: no compiled shortcuts
    scaling: Literal["auto", "none"] = "auto"  # none: raw units, torch's own weights and Adam
    gae_lambda: Annotated[float, Range(0, 1)] = 0.95  # for --methods gae
    baseline_weight: Annotated[float, Range(0, 10)] = 1.0  # c, for --methods weighted
    env_kwargs: dict[str, object] = field(default_factory=dict)  # for the environment's constructor


def make_env(settings: Settings, seed: int, render: bool = False) -> gym.Env:
    """The environment for training, audits and replays. Add your wrappers here."""
    return environments.make(settings, seed, render)


# ---- The policy ----


class Policy(nn.Module):
    """π(a | s). An MLP gives each action a logit, and a softmax turns those into probabilities."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__()
        self.task = task
        self.standardize = standardizer(task, settings)  # (s − mean) / sd
        self.net = nn.Sequential(
            nn.Linear(task.state_size, settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, task.action_size),
        )
        start_without_preference(self, settings)
        if task.continuous:
            add_spread(self, settings)

    def forward(self, states: Tensor) -> Distribution:
        outputs = self.net(self.standardize(states))
        if self.task.continuous:
            return gaussian(self, outputs)
        if self.task.compound:
            return softmax_for_each_part(self.task, outputs)
        return Categorical(logits=outputs)  # the softmax


# ---- An episode, a batch, and the returns ----


def play_episode(env: gym.Env, policy: Callable) -> Episode:
    """Play from a reset to the end, drawing each action from the policy."""
    env = lab.FlatEnv.around(env)  # so that every state is a flat vector
    states = []
    actions = []
    rewards = []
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


def play_batch(
    env: lab.FlatEnv, policy: Callable, settings: Settings, most_episodes: float = math.inf
) -> list[Episode]:
    """The episodes of one update. By default, that is a single episode."""
    groups = env.begin_batch(settings.group_size)  # the episodes of a group get the same start
    batch: list[Episode] = []
    steps = 0
    while len(batch) < most_episodes:
        episode = play_episode(env, policy)
        batch.append(episode)
        steps += episode.steps
        is_full = len(batch) >= settings.batch_episodes and steps >= settings.batch_steps
        if is_full and groups.are_whole:
            break
    return batch


def discounted_returns(rewards: list[float], gamma: float) -> Tensor:
    """G_t = r_t + γ·G_(t+1). Nothing follows the last step, not even at the time limit."""
    returns = []
    future = 0.0
    for reward in reversed(rewards):
        future = reward + gamma * future
        returns.append(future)
    returns.reverse()
    return torch.from_numpy(np.array(returns)).float()


# ---- No baseline, and the textbook's critic ----


class Baseline(nn.Module):
    """b_t = 0, which is vanilla REINFORCE. Every other method is a subclass."""

    needs_batch = False  # True for a method that compares the episodes of a batch
    needs_groups = False  # True if they must also share a start

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__()

    def forward(self, states: Tensor) -> Tensor:
        """b_t for each step of one episode, from its start: [T, state size] -> [T]."""
        return torch.zeros(len(states))

    def values_of(self, batch: list[Episode]) -> list[Tensor]:
        """b_t for a whole batch, with one tensor for each episode."""
        return [self(episode.states) for episode in batch]

    def advantages(
        self, batch: list[Episode], returns: list[Tensor], values: list[Tensor]
    ) -> list[Tensor]:
        """The weight of each step in the loss. Each list has one tensor for each episode."""
        return [advantage(g, b) for g, b in zip(returns, values, strict=True)]

    def observe(self, batch: list[Episode]) -> None:
        """Keep the batch's episodes for `learn`."""
        self.batch = batch

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        """Learn from each episode's G_t, and from the b_t that `forward` gave for it."""

    @torch.no_grad()
    def value_at(self, states: Tensor, step: int) -> Tensor:
        """For figures: b_t for any states, each as if it were met at this step (counted from 0)."""
        episodes = [state.expand(step + 1, -1) for state in states]
        return torch.stack([self(episode)[step] for episode in episodes])


class StateValue(Baseline):
    """b_t = V(s_t), a network that learns to predict G_t. This is the textbook's critic."""

    def __init__(self, task: Task, settings: Settings, extra_inputs: int = 0) -> None:
        super().__init__(task, settings)
        self.standardize = standardizer(task, settings, extra_inputs)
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
        values = self.net(self.standardize(states))
        return values.squeeze(-1)  # or G_t − b_t would broadcast [T] − [T, 1] to [T, T]

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        predictions = [self(episode.states) for episode in self.batch]
        self.fit(torch.cat(predictions), torch.cat(returns))

    def fit(self, predictions: Tensor, targets: Tensor) -> None:
        """One step down the gradient of the mean squared error."""
        self.optimizer.zero_grad()
        nn.functional.mse_loss(predictions, targets).backward()
        self.optimizer.step()


# ---- The loss, and one update ----


def advantage(returns: Tensor, values: Tensor) -> Tensor:
    """G_t − b_t. The values are detached, so that no policy gradient flows into the critic."""
    return returns - values.detach()


def policy_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """−Σ_t log π(a_t | s_t) · (G_t − b_t), over all the steps of a batch."""
    return -(log_probs * advantages).sum()


class Estimate(NamedTuple):
    """A batch's loss and what went into it. Each list has one tensor for each episode."""

    loss: Tensor
    returns: list[Tensor]
    values: list[Tensor]
    advantages: list[Tensor]


def batch_loss(
    policy: Policy, baseline: Baseline, batch: list[Episode], settings: Settings
) -> Estimate:
    """The estimator. The gradient of this loss is minus its estimate of the policy gradient."""
    returns = [discounted_returns(episode.rewards, settings.gamma) for episode in batch]
    values = baseline.values_of(batch)
    advantages = baseline.advantages(batch, returns, values)

    states = torch.cat([episode.states for episode in batch])
    actions = torch.cat([episode.actions for episode in batch])
    log_probs = policy(states).log_prob(actions)
    weights = torch.cat(advantages)
    if weights.requires_grad:  # a method with its own `advantages` has not detached its values
        weights = weights.detach()

    # The theorem sums over steps, and averages over episodes. Dividing by a number of steps, as
    # many programs do, is a bias, because the actions decided how many steps there were.
    if settings.loss_reduction == "mean":
        lengths = torch.tensor([episode.steps for episode in batch])
        length_at_each_step = lengths.repeat_interleave(lengths)  # [2, 3] -> [2, 2, 3, 3, 3]
        weights = weights / length_at_each_step
    divisor = len(states) if settings.loss_reduction == "batch-mean" else len(batch)
    loss = policy_loss(log_probs, weights) / divisor
    return Estimate(loss, returns, values, advantages)


def update(
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    baseline: Baseline,
    batch: list[Episode],
    settings: Settings,
) -> Estimate:
    """One step for the policy, and then one for the baseline."""
    estimate = batch_loss(policy, baseline, batch, settings)
    optimizer.zero_grad()
    estimate.loss.backward()
    optimizer.step()

    baseline.observe(batch)  # last: b_t must not depend on the episode it is used on
    baseline.learn(estimate.returns, estimate.values)
    return estimate


# ---- How noisy is the gradient? ----


class GradientVariance:
    """How far single gradients g stray from their mean: Σ ‖g − mean g‖² / (n − 1).

    A window holds the gradients of the last n updates. One has the method's own, and the other has
    those that the very same episodes would have given without a baseline.
    """

    def __init__(
        self, policy: Policy, optimizer: torch.optim.Optimizer, task: Task, settings: Settings
    ) -> None:
        self.policy = policy
        self.settings = settings
        self.own = lab.WindowVariance(settings.window)
        self.without = lab.WindowVariance(settings.window)
        self.no_baseline = Baseline(task, settings)
        # A hook copies the gradient as `backward` delivers it, before anything can clip it.
        self.gradient = lab.GradientCopy(policy, optimizer)

    def add_without_baseline(self, batch: list[Episode]) -> None:
        """Before the update: the gradient of this batch with b = 0."""
        with torch.random.fork_rng(devices=[]):  # measuring must use up no random numbers
            loss = batch_loss(self.policy, self.no_baseline, batch, self.settings).loss
        gradient = lab.gradient_of(loss, lab.trainable(self.policy))
        self.without.add(gradient)

    def add_own(self) -> None:
        """After the update: the gradient that it followed."""
        self.own.add(self.gradient.take())


# ---- Training ----


def train(
    settings: Settings, method: str | type[Baseline], seed: int, on_update: Callable | None = None
) -> Run:
    """Train one policy, and return its curves and weights. This writes no files."""
    recorder = lab.Recorder(algorithm(), settings, method, seed)
    settings = recorder.settings  # checked, and with the open values filled in
    with recorder, lab.FlatEnv(make_env(settings, seed), seed, settings.rollout) as env:
        policy = Policy(env.task, settings)  # made first, so that all methods start from the same
        baseline = recorder.baseline_type(env.task, settings)
        optimizer, scheduler = make_optimizer(policy, settings)
        sampler = lab.Sampler(policy, env)
        variance = GradientVariance(policy, optimizer, env.task, settings)
        recorder.watch(env, sampler, baseline, variance)

        episodes_left = settings.episodes or math.inf
        steps_left = settings.total_steps or math.inf
        while episodes_left > 0 and steps_left > 0:
            actor = sampler.actor()  # a compiled copy of the policy, which plays much faster
            batch = play_batch(env, actor, settings, episodes_left)
            one_episode_remains = len(batch) == episodes_left - 1
            if baseline.needs_batch and one_episode_remains:
                batch.append(play_episode(env, actor))  # alone, it could not be compared
            recorder.check_policy(batch)  # on the first batches: is this the policy that played?
            episodes_left -= len(batch)
            steps_left -= sum(episode.steps for episode in batch)

            if recorder.compares_with_vanilla:
                variance.add_without_baseline(batch)
            estimate = update(policy, optimizer, baseline, batch, settings)
            variance.add_own()

            scheduler.step()  # lower the learning rate
            lab.update_standardizers([policy, baseline], batch)
            recorder.add(batch, estimate)
            if on_update:
                on_update(recorder)
        run = recorder.finish()
    return run


# ==================================================================================================
# Refinements. You have now met the whole method, so skip these on a first reading.
# ==================================================================================================

# ---- A simpler baseline: one number ----


class RunningMean(nn.Module):
    """The plain mean of the first 20 samples. After that, old samples fade."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.value = nn.Buffer(torch.zeros(()))

    def add(self, sample: Tensor) -> None:
        self.count += 1
        weight = 1 / min(self.count, 20)
        self.value.lerp_(sample, weight)  # move this share of the way towards the sample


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


# ---- A better baseline: a critic that knows the time ----


class Clock:
    """τ_t, the discounted time that is left at step t. It is 1 at the first step."""

    def __init__(self, task: Task, gamma: float) -> None:
        discounts = gamma ** torch.arange(task.step_limit).double()
        self.discounted_steps = discounts.cumsum(0)  # 1, 1 + γ, 1 + γ + γ², ...
        self.step_limit = task.step_limit
        self.horizon = nn.Buffer(torch.tensor(0))  # the task's own length, or 0 if it has none
        self.longest = 0

    def observe(self, episode: Episode) -> None:
        # Some tasks end themselves after a fixed number of steps. So if two episodes
        # tie for the longest so far, we take their length as the horizon.
        if episode.steps == self.longest:
            self.horizon.fill_(episode.steps)
        elif episode.steps > self.longest:
            self.horizon.fill_(0)
            self.longest = episode.steps

    def time_left(self, steps: Tensor) -> Tensor:
        length = int(self.horizon) or self.step_limit  # the limit, where there is no horizon
        last_step = length - 1
        steps_left = (last_step - steps).clamp(min=0)
        at_the_start = self.discounted_steps[last_step]
        return (self.discounted_steps[steps_left] / at_the_start).float()


class RecentSteps:
    """The critic's training data. It forgets quickly, as old episodes came from another policy."""

    EPISODES = 5  # it keeps this many episodes, or the last batch if that is more,
    STEPS = 256  # and any further episodes that fit into this many steps
    STEPS_PER_FIT = 16  # very short episodes wait for this many steps, and then share one fit

    def __init__(self) -> None:
        self.episodes: list[tuple[Episode, Tensor]] = []  # each with its G_t, the newest last
        self.newest_batch: list[Episode] = []
        self.new_steps = 0
        self.enough_to_fit = False

    def add(self, batch: list[Episode], returns: list[Tensor]) -> None:
        if batch is self.newest_batch:
            return  # the critic may learn from one batch several times
        self.newest_batch = batch

        if self.new_steps >= self.STEPS_PER_FIT:
            self.new_steps = 0
        self.new_steps += sum(episode.steps for episode in batch)
        is_first_batch = not self.episodes
        self.enough_to_fit = is_first_batch or self.new_steps >= self.STEPS_PER_FIT

        self.episodes += zip(batch, returns, strict=True)
        self.forget_the_oldest(keep_at_least=max(self.EPISODES, len(batch)))

    def forget_the_oldest(self, keep_at_least: int) -> None:
        steps = sum(episode.steps for episode, _ in self.episodes)
        while steps > self.STEPS and len(self.episodes) > keep_at_least:
            oldest, _ = self.episodes.pop(0)
            steps -= oldest.steps

    def as_tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        """s_t, t and G_t of every step."""
        states, steps = lab.states_and_steps([episode for episode, _ in self.episodes])
        returns = torch.cat([its_returns for _, its_returns in self.episodes])
        return states, steps, returns


class TimeAwareValue(StateValue):
    """b_t = slope·τ_t + spread·V(s_t, τ_t). This is the method called `baseline`.

    Under a time limit, a balanced pole is worth 100 early on and 1 at the last step. The first
    term says so at once, in the rewards' own units. V has only to learn the rest, and dividing
    that by its spread gives V a target of size about 1 on any task.
    """

    FITS = 2  # steps of Adam for each update of the policy,
    ROWS = 128  # each on this many of the recent steps
    BETAS = (0.5, 0.999)  # Adam gets little momentum, because V's target keeps moving

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings, extra_inputs=1)
        self.optimizer.param_groups[0]["betas"] = self.BETAS
        self.clock = Clock(task, settings.gamma)
        self.memory = RecentSteps()
        self.slope = nn.Buffer(torch.zeros(()))
        self.spread = nn.Buffer(torch.zeros(()))
        self.horizon = self.clock.horizon  # so that it is saved with the weights
        if settings.scaling == "auto":
            lab.shrink_last_layer(self.net, 0)  # V starts at zero

    def v(self, states: Tensor, time_left: Tensor) -> Tensor:
        return super().forward(torch.column_stack([states, time_left]))

    @torch.no_grad()
    def value(self, states: Tensor, steps: Tensor) -> Tensor:
        time_left = self.clock.time_left(steps)
        if self.spread == 0:  # the clock explains everything, so V need not run
            return self.slope * time_left
        return self.slope * time_left + self.spread * self.v(states, time_left)

    def forward(self, states: Tensor) -> Tensor:
        return self.value(states, torch.arange(len(states)))

    def values_of(self, batch: list[Episode]) -> list[Tensor]:
        """All the episodes in one pass, which is far quicker where they are short."""
        # A subclass may have changed `forward`, and a single pass would then skip that change.
        has_own_forward = type(self).forward is not TimeAwareValue.forward
        if len(batch) == 1 or has_own_forward:
            return super().values_of(batch)
        values = self.value(*lab.states_and_steps(batch))
        return list(values.split([episode.steps for episode in batch]))

    def value_at(self, states: Tensor, step: int) -> Tensor:
        return self.value(states, torch.full([len(states)], step))

    def observe(self, batch: list[Episode]) -> None:
        super().observe(batch)
        for episode in batch:
            self.clock.observe(episode)

    def learn(self, returns: list[Tensor], values: list[Tensor]) -> None:
        self.memory.add(self.batch, returns)
        if not self.memory.enough_to_fit:
            return
        states, steps, targets = self.memory.as_tensors()
        time_left = self.clock.time_left(steps)

        residuals = self.fit_slope_and_spread(time_left.double(), targets.double())
        if self.spread > 0:
            for rows in torch.randint(len(states), [self.FITS, self.ROWS]):
                self.fit(self.v(states[rows], time_left[rows]), residuals[rows])

    def fit_slope_and_spread(self, time_left: Tensor, returns: Tensor) -> Tensor:
        """Fit G_t ≈ slope·τ_t by least squares. Returns what is left, in units of its spread."""
        slope = (returns * time_left).sum() / time_left.square().sum()
        residuals = returns - slope * time_left
        spread = residuals.square().mean().sqrt()
        is_only_rounding = spread <= 1e-6 * slope.abs()
        self.slope.fill_(slope)
        self.spread.fill_(0 if is_only_rounding else spread)
        return (residuals / spread).float()


METHODS: dict[str, type[Baseline]] = {  # reinforce_estimators.py has more
    "vanilla": Baseline,  # the base class has b_t = 0, and so subtracts nothing
    "baseline": TimeAwareValue,
    "state-only": StateValue,
    "constant": ConstantBaseline,
}


# ---- Continuous and compound actions ----


def add_spread(policy: Policy, settings: Settings) -> None:
    """Continuous actions come from a Gaussian, whose sd is learned but ignores the state."""
    policy.log_std = nn.Parameter(torch.zeros(policy.task.action_size))
    if settings.scaling == "auto":
        policy.into_box = lab.IntoBox(policy.task)


def gaussian(policy: nn.Module, outputs: Tensor) -> Distribution:
    """The network gives the Gaussian's mean."""
    mean = outputs
    sd = policy.get_parameter("log_std").exp()
    into_box = getattr(policy, "into_box", None)
    if into_box:  # measure both in units of the actions' box, and from its middle
        mean = into_box(mean)
        sd = sd * into_box.first_sd
    return Independent(Normal(mean, sd), 1)


def softmax_for_each_part(task: Task, outputs: Tensor) -> Distribution:
    """A compound action is several choices at once, and each has its own row of logits."""
    logits = outputs.unflatten(-1, task.padding.shape)
    return Independent(Categorical(logits=logits + task.padding), 1)


# ---- Scaling and the optimiser. Every method gets these, and `--scaling none` turns them off ----

FIRST_LOGIT_SCALE = 0.01  # a policy that starts with a preference may never stumble on the goal
POLICY_BETAS = (0.7, 0.999)  # less momentum than Adam's usual 0.9 overshoots a good policy less
POLICY_EPSILON = 1e-20  # far below any gradient, so that the size of the rewards does not matter
UPDATES_TO_SLOW_DOWN = 750  # the rate falls by √2 in this many, as by then there is much to lose
SPREAD_SPEED_UP = 6  # log σ learns this much faster, as only a narrow Gaussian can be precise


def standardizer(task: Task, settings: Settings, extra_inputs: int = 0) -> nn.Module:
    """A network's first layer. It lets a task in metres and one in millimetres learn alike."""
    if settings.scaling == "none":
        return lab.RawUnits()
    return Standardize(task, extra_inputs)


def start_without_preference(policy: Policy, settings: Settings) -> None:
    # Where the states are all one-hot, a small start would only slow the learning down.
    if settings.scaling == "auto" and policy.task.has_units.any():
        lab.shrink_last_layer(policy.net, FIRST_LOGIT_SCALE)


def centre_gradients(layers: list[nn.Linear]) -> None:
    """Gradient centralisation: each row of a weight's gradient loses its mean.

    ReLUs are never negative, so a row that moves as one would shift the action in all states.
    """
    for layer in layers:
        gradient = layer.weight.grad
        if gradient is not None and gradient.shape[1] > 1:
            gradient -= gradient.mean(dim=1, keepdim=True)


def make_optimizer(policy: Policy, settings: Settings) -> tuple[torch.optim.Optimizer, LambdaLR]:
    """Adam and the schedule of its learning rate, set so that good policies collapse less often."""
    if settings.scaling == "none":
        optimizer = torch.optim.Adam(policy.parameters(), settings.lr, fused=True)
        return optimizer, LambdaLR(optimizer, lambda updates: 1)

    log_std = dict(policy.named_parameters()).get("log_std")  # only a Gaussian policy has it
    weights = [weight for weight in policy.parameters() if weight is not log_std]
    optimizer = torch.optim.Adam(weights, settings.lr, POLICY_BETAS, POLICY_EPSILON, fused=True)
    later_layers = lab.linear_layers(policy)[1:]
    optimizer.register_step_pre_hook(lambda *_: centre_gradients(later_layers))

    def falling(updates: int) -> float:
        return (1 + updates / UPDATES_TO_SLOW_DOWN) ** -0.5

    if log_std is None:
        return optimizer, LambdaLR(optimizer, falling)

    def falling_with_the_spread(updates: int) -> float:
        # The same step of the mean changes a narrow Gaussian more than a wide one.
        spread = log_std.mean().exp().item()
        return falling(updates) * min(spread, 1)

    optimizer.add_param_group({"params": [log_std], "lr": SPREAD_SPEED_UP * settings.lr})
    return optimizer, LambdaLR(optimizer, [falling_with_the_spread, falling])


# ---- A trained run, the audit, and the command ----


def networks(run: Run) -> tuple[Policy, Baseline]:
    """The trained policy and baseline of a run, to look into."""
    return lab.restore_networks(algorithm(), run)


def evaluate(run: Run, episodes: int = 100, greedy: bool = False) -> np.ndarray:
    """The returns of fresh episodes of a run's policy."""
    return lab.evaluate_run(algorithm(), run, episodes, greedy)


def agent(run: Run, greedy: bool = True) -> Callable:
    """A function from the environment's own observation to an action that it accepts."""
    return lab.agent_of(algorithm(), run, greedy)


def export(run: Run, path: str | Path) -> None:
    """Write the greedy `agent` to a .pt2 file, which needs torch alone."""
    lab.export_run(algorithm(), run, path)


def audit(
    settings: Settings, methods: list[lab.Method], episodes: int, seeds: Iterable[int] = (0,)
) -> lab.Audit:
    """Train the first method, freeze its policy, and measure each method's bias and noise."""
    return lab.audit_methods(algorithm(), settings, methods, episodes, seeds)


def algorithm() -> lab.Algorithm:
    """This script's parts as they are now, with any edits, for the package to call."""
    return lab.Algorithm(
        Settings, METHODS, make_env, Policy, play_episode, play_batch, batch_loss, update, train
    )


def main(flags: list[str] | None = None) -> None:
    """`train` every method on every seed, and write the reports.

    The flags come from the command line, unless you give them, as in `main(["--episodes", "100"])`.
    """
    with lab.loading_libraries():  # only now, as `train` needs none of them
        from reinforce_lab.command import experiment

    experiment.main(algorithm(), flags)


if __name__ == "__main__":
    main()
