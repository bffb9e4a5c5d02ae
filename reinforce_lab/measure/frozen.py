"""Train a policy with several baselines, and then take their gradients without learning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.algorithm import Algorithm, Method
from reinforce_lab.measure.batches import spent_on
from reinforce_lab.measure.recorder import Recorder, check_shapes
from reinforce_lab.measure.variance import gradient_of, trainable
from reinforce_lab.notes import Advance
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import seed_globals
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.scaling import update_standardizers
from reinforce_lab.play.wrappers import freeze_wrappers, wrapper_statistics

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Settings


class IdleOptimizer(torch.optim.SGD):
    """Stands in for the policy's optimiser, and changes no weight."""

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        pass


class AtTheStep(BaseException):
    """Ends `update` where the policy would change, and so before the baseline learns."""


class StoppingOptimizer(torch.optim.SGD):
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        raise AtTheStep


def train_together(
    algorithm: Algorithm, settings: Settings, methods: Sequence[Method], seed: int, advance: Advance
) -> tuple[Recorder, dict[str, Baseline]]:
    """The first method trains the policy. The others learn from its episodes, without steering.

    The recorder's environment is left open, as it may have changed in the course of training.
    """
    leader = methods[0]
    followers = {algorithm.name_of(method): method for method in methods[1:]}
    recorders: list[Recorder] = []
    baselines = {}

    def follow(recorder: Recorder) -> None:
        if not recorders:
            recorders.append(recorder)
            recorder.env.stays_open = True
            baselines[recorder.method] = recorder.baseline
            for name, method in followers.items():
                seed_globals(seed)
                baselines[name] = algorithm.method(method)(recorder.env.task, settings)
        batch = recorder.batch
        idle = IdleOptimizer(trainable(recorder.policy))
        for name in followers:
            seed_globals((seed + recorder.env.episodes) % 2**32)  # whatever the others have drawn
            estimate = algorithm.update(recorder.policy, idle, baselines[name], batch, settings)
            check_shapes(batch, estimate.advantages)
            update_standardizers([baselines[name]], batch)
            idle.zero_grad()
        advance(spent_on(batch, settings), recorder.recent_return)

    algorithm.train(replace(settings, probe_episodes=0), leader, seed, follow)
    return recorders[0], baselines


class FrozenPolicy:
    """A trained policy that plays fresh episodes, and gives their gradients under any method."""

    def __init__(self, recorder: Recorder) -> None:
        self.algorithm = recorder.algorithm
        self.settings = recorder.settings
        self.seed = recorder.seed
        self.policy = recorder.policy
        self.weights = trainable(self.policy)
        self.optimizer = StoppingOptimizer(self.weights)
        env = recorder.env.env
        freeze_wrappers(env, wrapper_statistics(env))
        self.env = FlatEnv(env, self.seed, self.settings.rollout, "audit")
        self.actor = Sampler(self.policy, self.env).actor()

    def play_episode(self) -> Episode:
        self.env.begin_batch(group_size=None)
        return self.algorithm.play_episode(self.env, self.actor)

    def play_batch(self) -> list[Episode]:
        return self.algorithm.play_batch(self.env, self.actor, self.settings)

    def training_gradient(self, baseline: Baseline, batch: list[Episode]) -> np.ndarray:
        """The gradient that the script's `update` hands to the optimiser."""
        seed_globals((self.seed + self.env.episodes) % 2**32)  # whatever other methods have drawn
        self.optimizer.zero_grad()
        try:
            self.algorithm.update(self.policy, self.optimizer, baseline, batch, self.settings)
        except AtTheStep:
            return np.concatenate([grad_or_zeros(weight) for weight in self.weights], axis=None)
        raise RunFailed("the audit needs `update` to call optimizer.step()")

    # The two below owe nothing to the script, so that no edit there can move the reference.

    def returns(self, episode: Episode) -> Tensor:
        returns = []
        future = 0.0
        for reward in reversed(episode.rewards):
            future = reward + self.settings.gamma * future
            returns.append(future)
        return torch.from_numpy(np.array(returns[::-1], np.float32))

    def plain_gradients(self, batch: list[Episode], *weightings: Tensor) -> list[np.ndarray]:
        """The gradient of −Σ_t log π · weight_t, over the whole batch, for each weighting."""
        states = torch.cat([episode.states for episode in batch])
        actions = torch.cat([episode.actions for episode in batch])
        terms = -self.policy(states).log_prob(actions)
        return [gradient_of((terms * weights).sum(), self.weights) for weights in weightings]


def grad_or_zeros(weight: nn.Parameter) -> np.ndarray:
    gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
    return gradient.numpy()
