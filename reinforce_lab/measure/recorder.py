"""Listen to the training loop, and turn what it did into a run."""

from __future__ import annotations

import math
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from statistics import fmean
from types import TracebackType
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from torch import Tensor

from reinforce_lab.errors import Diverged, RunFailed, failures_at
from reinforce_lab.measure.algorithm import REFERENCE, Algorithm, Estimator, Method
from reinforce_lab.measure.memory import memory_needed
from reinforce_lab.measure.ratio import probes_of, rescales
from reinforce_lab.measure.run import CURVES, PER_EPISODE, Run, as_arrays, first_update_of
from reinforce_lab.measure.scene import SceneFinder
from reinforce_lab.measure.statistics import RISE_OVER, improving
from reinforce_lab.measure.step_sample import StepSample
from reinforce_lab.measure.variance import (
    WindowVariance,
    gradient_of,
    trainable,
    window_variances,
)
from reinforce_lab.measure.without_baseline import DuringUpdate
from reinforce_lab.plain_values import plain
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.wrappers import wrapper_statistics
from reinforce_lab.settings import SEEDS, check_value

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Estimate, Policy, Settings

RESERVED_NAMES = {*CURVES, "method", "seed", "episode"} - {"value_loss"}  # yours may replace it


def check_shapes(batch: list[Episode], advantages: list[Tensor]) -> None:
    """Any other shape would broadcast in the loss, and give wrong numbers without an error."""
    for episode, its_advantages in zip(batch, advantages, strict=True):
        if its_advantages.shape != (episode.steps,):
            raise RunFailed(
                "the baseline and the advantages must be one number a step: "
                f"{episode.steps} steps got advantages of shape {list(its_advantages.shape)}"
            )


class Recorder:
    """Use it in a `with` block, which is seeded and reports any failure with its episode.

    `train` calls `watch` once, `before_update` and `add` for each batch, and then `finish`.
    """

    def __init__(self, algorithm: Algorithm, settings: Settings, method: Method, seed: int) -> None:
        check_value("seed", seed, Annotated[int, SEEDS])
        self.algorithm = algorithm
        self.settings = algorithm.completed(settings, method)
        self.method = algorithm.name_of(method)
        self.method_class = None if isinstance(method, str) else method
        self.baseline_type = algorithm.method(method)
        self.seed = int(seed)

        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}
        self.batch: list[Episode] = []  # the latest
        self.largest_batch: list[Episode] = []
        self.variance = WindowVariance(settings.window)
        self.compares_with_vanilla = settings.probe_episodes > 0 and self.method != REFERENCE
        self.variance_without = WindowVariance(settings.window)
        self.step_sample = StepSample()

    def __enter__(self) -> Recorder:
        self.clean_up = ExitStack()
        self.clean_up.enter_context(isolated(self.seed))
        self.clean_up.enter_context(failures_at(self._place))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.clean_up.__exit__(kind, error, traceback)

    def _place(self) -> str:
        started = self.env.episodes if hasattr(self, "env") else 0
        when = f"episode {started}" if started else "before episode 1"
        return f"{self.method}, seed {self.seed}, {when}"

    def watch(self, env: FlatEnv, actor: Actor, baseline: Baseline) -> None:
        self.env = env
        self.actor = actor
        self.policy = actor.policy
        self.baseline = baseline
        self.vanilla = self.algorithm.method(REFERENCE)(env.task, self.settings)
        self.has_values = type(baseline).forward is not type(self.vanilla).forward
        self.scene_finder = SceneFinder(env, self.policy, baseline, self.estimator(baseline))
        self.steps_that_fit = memory_needed(self.settings, env.task).steps_that_fit
        env.steps_that_fit = self.steps_that_fit

        self.during_update = DuringUpdate()
        handle = self.policy.register_forward_hook(self.during_update.after_pass)
        self.clean_up.callback(handle.remove)

        # Copy the gradient as `backward` delivers it, before anything can clip it.
        self.weights = trainable(self.policy)
        sizes = [weight.numel() for weight in self.weights]
        self.gradient = np.zeros(sum(sizes), np.float32)
        slots = np.split(self.gradient, np.cumsum(sizes)[:-1])
        for weight, slot in zip(self.weights, slots, strict=True):
            hook = partial(self._copy_gradient, slot.reshape(weight.shape))
            handle = weight.register_post_accumulate_grad_hook(hook)
            self.clean_up.callback(handle.remove)

    def _copy_gradient(self, slot: np.ndarray, weight: Tensor) -> None:
        assert weight.grad is not None
        slot[...] = weight.grad.numpy()
        self.during_update.measure_now(self.policy)

    @property
    def recent_return(self) -> float:
        return fmean(self.curves["return"][-RISE_OVER:])

    def estimator(self, baseline: Baseline) -> Estimator:
        return self.algorithm.estimator(self.policy, baseline, self.settings)

    def before_update(self, batch: list[Episode]) -> None:
        """Arrange to take the gradient that `vanilla` would get from this batch."""

        def measure(policy: Policy) -> None:
            estimate = self.algorithm.batch_loss(policy, self.vanilla, batch, self.settings)
            self.variance_without.add(gradient_of(estimate.loss, self.weights))

        if self.compares_with_vanilla:
            self.during_update.due = measure

    def add(self, batch: list[Episode], estimate: Estimate, **own: float | Tensor) -> None:
        """Record an update. Each further keyword is a number of yours, and becomes a curve."""
        check_shapes(batch, estimate.advantages)
        loss = estimate.loss.item()
        if not math.isfinite(loss):
            raise Diverged("the loss is not finite")
        self.variance.add(self.gradient.copy())
        if not math.isfinite(self.variance.sum_of_squares):
            raise Diverged("the gradient is not finite")

        self.batch = batch
        if len(batch) >= len(self.largest_batch):  # a last batch may be too short to compare in
            self.largest_batch = batch
        self._add_episodes(batch, estimate)
        if self.curves["loss"]:  # a variance needs two updates
            self.curves["grad_variance"].append(self.variance.value)
            if self.variance_without.vectors:
                self.curves["grad_variance_without"].append(self.variance_without.value)
        if self.has_values:
            errors = torch.cat(estimate.returns) - torch.cat(estimate.values).detach()
            own.setdefault("value_loss", errors.double().square().mean())
        for name, value in own.items():
            self._add_own(name, value)
        episodes = len(self.curves["return"])
        self.curves["loss"].append(loss)
        self.curves["update_episode"].append(episodes)
        self.scene_finder.consider(batch, estimate, episodes)
        self.env.steps_that_fit = self.steps_that_fit  # the next batch has the memory to itself

    def _add_episodes(self, batch: list[Episode], estimate: Estimate) -> None:
        lengths = np.array([episode.steps for episode in batch])
        starts = lengths.cumsum() - lengths
        advantages = torch.cat(estimate.advantages).detach().numpy().astype(float)
        means = np.add.reduceat(advantages, starts) / lengths
        deviations = advantages - means.repeat(lengths)
        sds = np.sqrt(np.add.reduceat(deviations**2, starts) / lengths)

        if self.compares_with_vanilla:
            first = len(self.curves["return"])
            returns = torch.cat(estimate.returns).numpy()
            self.step_sample.add(range(first, first + len(batch)), returns, advantages)
        self.curves["return"] += [episode.score for episode in batch]
        self.curves["steps"] += lengths.tolist()
        self.curves["advantage_mean"] += means.tolist()
        self.curves["advantage_std"] += sds.tolist()

    def _add_own(self, name: str, value: float | Tensor) -> None:
        if name in RESERVED_NAMES:
            raise RunFailed(f"every run records {name!r} already, so choose another name")
        curve = self.curves.setdefault(name, [])
        updates_without_it = len(self.curves["loss"]) - len(curve)
        curve += [math.nan] * updates_without_it
        curve.append(torch.as_tensor(value, dtype=torch.float64).item())

    def run_so_far(self) -> Run:
        """Up to the last update that was recorded whole. Ctrl-C may have come within the next."""
        updates = len(self.curves["update_episode"])
        if updates == 0:
            raise RunFailed("no update was recorded")
        curves = {}
        for name, curve in self.curves.items():
            if name in PER_EPISODE:
                curves[name] = curve[: int(self.curves["update_episode"][-1])]
            else:
                curves[name] = curve[: updates - first_update_of(name)]
        curves["loss_variance"] = window_variances(curves["loss"], self.settings.window)
        return Run(
            method=self.method,
            seed=self.seed,
            settings=plain(self.settings),
            curves=as_arrays(curves),
            policy=deepcopy(dict(self.policy.state_dict())),
            baseline=deepcopy(dict(self.baseline.state_dict())),
            note=self.actor.sampler.note,
            reward_threshold=self.env.task.reward_threshold,
            wrappers=wrapper_statistics(self.env),
            finished=False,
            method_class=self.method_class,
        )

    def finish(self) -> Run:
        run = self.run_so_far()
        run.finished = True
        for weight in [*run.policy.values(), *run.baseline.values()]:
            if not weight.isfinite().all():
                raise Diverged("a weight is not finite")

        run.scene = self.scene_finder.finish(self.settings.gamma)
        run.rescales = rescales(
            self.largest_batch, self.estimator(self.baseline), self.estimator(self.vanilla)
        )
        if self.variance_without.vectors:
            run.probes = probes_of(run)
            run.probe_sample = self.step_sample.of_episodes(improving(run.curves["return"]))
        return run
