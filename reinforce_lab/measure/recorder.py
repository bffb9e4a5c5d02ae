"""Listen to the training loop, and turn what it did into a run."""

from __future__ import annotations

import math
from contextlib import ExitStack
from copy import deepcopy
from statistics import fmean
from types import TracebackType
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from reinforce_lab.errors import Diverged, RunFailed, failures_at
from reinforce_lab.measure.algorithm import (
    Algorithm,
    Estimator,
    Method,
    compares_with_vanilla,
)
from reinforce_lab.measure.behaviour import behaviour_of
from reinforce_lab.measure.memory import check_memory, needs_of_run
from reinforce_lab.measure.ratio import critic_shares_weights, rescales
from reinforce_lab.measure.run import CURVES, PER_EPISODE, Run, as_arrays, first_update_of
from reinforce_lab.measure.scene import SceneFinder
from reinforce_lab.measure.statistics import RISE_OVER
from reinforce_lab.measure.step_sample import StepSample
from reinforce_lab.measure.variance import (
    window_variances,
)
from reinforce_lab.plain_values import plain
from reinforce_lab.play.contract import check_layers, check_policy
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.wrappers import wrapper_statistics
from reinforce_lab.settings import SEEDS, whole_number

if TYPE_CHECKING:
    from reinforce_with_baseline import Baseline, Estimate, GradientVariance, Settings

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

    `train` calls `watch` once, `check_policy` and `add` for each batch, and then `finish`.
    """

    def __init__(self, algorithm: Algorithm, settings: Settings, method: Method, seed: int) -> None:
        self.seed = whole_number("seed", seed, SEEDS)
        self.algorithm = algorithm
        self.settings = algorithm.completed(settings, method)
        self.method = algorithm.name_of(method)
        self.method_class = None if isinstance(method, str) else method
        self.baseline_type = algorithm.method(method)

        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}
        self.batch: list[Episode] = []  # the latest
        self.largest_batch: list[Episode] = []
        self.compares_with_vanilla = compares_with_vanilla(self.settings, self.method)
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

    def watch(
        self, env: FlatEnv, sampler: Sampler, baseline: Baseline, variance: GradientVariance
    ) -> None:
        check_memory(needs_of_run(self.settings, env.task, sampler.policy, self.method))
        check_layers(sampler.policy)
        self.env = env
        self.sampler = sampler
        self.policy = sampler.policy
        self.baseline = baseline
        self.variance = variance
        self.vanilla = variance.no_baseline
        self.has_values = type(baseline).forward is not type(self.vanilla).forward
        self.scene_finder = SceneFinder(env, baseline, self.estimator(baseline))

    @property
    def recent_return(self) -> float:
        return fmean(self.curves["return"][-RISE_OVER:])

    def estimator(self, baseline: Baseline) -> Estimator:
        return self.algorithm.estimator(self.policy, baseline, self.settings)

    def check_policy(self, batch: list[Episode]) -> None:
        """On two batches, as the first is played while the standardiser still gives only zeros."""
        if len(self.curves["loss"]) < 2:
            check_policy(self.policy, batch)

    def add(self, batch: list[Episode], estimate: Estimate, **own: float | Tensor) -> None:
        """Record an update. Each further keyword is a number of yours, and becomes a curve."""
        check_shapes(batch, estimate.advantages)
        loss = estimate.loss.item()
        if not math.isfinite(loss):
            raise Diverged("the loss is not finite")
        if not math.isfinite(self.variance.own.sum_of_squares):
            raise Diverged("the gradient is not finite")

        self.batch = batch
        if len(batch) >= len(self.largest_batch):  # a last batch may be too short to compare in
            self.largest_batch = batch
        self._add_episodes(batch, estimate)
        if self.curves["loss"]:  # a variance needs two updates
            self.curves["grad_variance"].append(self.variance.own.value)
            if self.compares_with_vanilla:
                self.curves["grad_variance_without"].append(self.variance.without.value)
        if self.has_values:
            errors = torch.cat(estimate.returns) - torch.cat(estimate.values).detach()
            own.setdefault("value_loss", errors.double().square().mean())
        for name, value in own.items():
            self._add_own(name, value)
        episodes = len(self.curves["return"])
        self.curves["loss"].append(loss)
        self.curves["update_episode"].append(episodes)
        self.scene_finder.consider(batch, estimate, episodes)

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
            note=self.sampler.note,
            reward_threshold=self.env.task.reward_threshold,
            wrappers=wrapper_statistics(self.env),
            behaviour=behaviour_of(self.policy, self.baseline, self.batch),
            finished=False,
            method_class=self.method_class,
        )

    def finish(self) -> Run:
        run = self.run_so_far()
        run.finished = True
        for weight in [*run.policy.values(), *run.baseline.values()]:
            if not weight.isfinite().all():
                raise Diverged("a weight is not finite")

        run.scene = self.scene_finder.finish()
        run.rescales = rescales(
            self.largest_batch, self.estimator(self.baseline), self.estimator(self.vanilla)
        )
        if self.compares_with_vanilla:
            run.rescales |= critic_shares_weights(self.policy, self.baseline, self.batch[0])
            run.probe_sample = self.step_sample.of_episodes(run.improving())
        return run
