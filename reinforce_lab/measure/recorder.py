"""Listen to the training loop, and turn what it did into a run."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from reinforce_lab.errors import Diverged, RunFailed, failures_at
from reinforce_lab.measure.memory import BUDGET, bytes_needed
from reinforce_lab.measure.probe import Probe, probed_batches, rescales
from reinforce_lab.measure.run import CURVES, REFERENCE, Algorithm, Run, as_arrays
from reinforce_lab.measure.scene import Scene
from reinforce_lab.measure.statistics import improving
from reinforce_lab.measure.variance import Variance, gradient_of, trainable, window_variances
from reinforce_lab.play.actor import Actor
from reinforce_lab.play.environments import wrapper_statistics
from reinforce_lab.play.episodes import Episode, FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.settings import SEEDS, check, check_value, plain


def check_shapes(batch: list[Episode], advantages: list[Tensor]) -> None:
    """Any other shape would broadcast in the loss, and give wrong numbers without an error."""
    for episode, its_advantages in zip(batch, advantages, strict=True):
        if its_advantages.shape != (steps := len(episode.rewards),):
            raise RunFailed(
                "the baseline and the advantages must be one number a step: "
                f"{steps} steps got advantages of shape {list(its_advantages.shape)}"
            )


def copy_gradient(slot: np.ndarray, weight: Any) -> None:
    slot[...] = weight.grad.numpy()


class Recorder:
    """Use it in a `with` block, which is seeded and reports any failure with its episode."""

    def __init__(self, algorithm: Algorithm, settings: Any, method: str, seed: int) -> None:
        check(settings)
        check_value("seed", seed, Annotated[int, SEEDS])
        algorithm.check_batch(method, settings)
        self.algorithm, self.settings = algorithm, settings
        self.method, self.seed, self.activity = method, int(seed), ""
        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}
        self.variances = Variance(settings.window), Variance(settings.window)
        self.probe, self.without = Probe(probed_batches(settings)), np.empty(0)
        self.on_finish: Callable[[], object] = lambda: None

    def __enter__(self) -> "Recorder":
        self.stack = ExitStack()
        self.stack.enter_context(isolated(self.seed))
        self.stack.enter_context(failures_at(self._place))
        return self

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def _place(self) -> str:
        started = self.env.episodes if hasattr(self, "env") else 0
        when = self.activity or (f"episode {started}" if started else "before episode 1")
        return f"{self.method}, seed {self.seed}, {when}"

    def watch(self, env: FlatEnv, actor: Actor, baseline: nn.Module) -> None:
        fixed, per_step = bytes_needed(self.settings, env.task)
        env.room = self.room = (BUDGET - fixed) // per_step
        self.env, self.actor, self.policy, self.baseline = env, actor, actor.policy, baseline
        self.vanilla = self.algorithm.method(REFERENCE)(env.task, self.settings)
        self.scene = Scene(env, self.policy, baseline, self.estimator(baseline))
        self.weights = trainable(self.policy)
        # Copy the gradient as `backward` delivers it, before anything can clip it.
        ends = np.cumsum([weight.numel() for weight in self.weights])
        self.gradient = np.zeros(ends[-1], np.float32)
        for weight, slot in zip(self.weights, np.split(self.gradient, ends[:-1]), strict=True):
            hook = partial(copy_gradient, slot.reshape(weight.shape))
            self.stack.callback(weight.register_post_accumulate_grad_hook(hook).remove)

    def estimator(self, baseline: nn.Module) -> Callable[[list[Episode]], Any]:
        return lambda batch: self.algorithm.batch_loss(self.policy, baseline, batch, self.settings)

    def before_update(self, batch: list[Episode]) -> None:
        """Take the gradient that `vanilla` would get from this batch."""
        if self.settings.probe_episodes and self.method != REFERENCE:
            draws = torch.get_rng_state()  # so that dropout gives the update the same masks
            self.without = gradient_of(self.estimator(self.vanilla)(batch).loss, self.weights)
            torch.set_rng_state(draws)

    def add(self, batch: list[Episode], estimate: Any, **own: Any) -> None:
        """Record an update. Each further keyword is a number of yours, and becomes a curve."""
        check_shapes(batch, estimate.advantages)
        self.batch, curves, gradient = batch, self.curves, self.gradient.copy()
        if not math.isfinite(loss := estimate.loss.item()):
            raise Diverged("the loss is not finite")
        for episode, advantages in zip(batch, estimate.advantages, strict=True):
            weights = advantages.detach().numpy().astype(float)
            mean = weights.sum() / len(weights)
            spread = math.sqrt(np.square(weights - mean).sum() / len(weights))
            self._append(steps=len(weights), advantage_mean=mean, advantage_std=spread)
            curves["return"].append(episode.score)
        variances = {"grad_variance": self.variances[0].add(gradient)}
        if not math.isfinite(self.variances[0].squares):
            raise Diverged("the gradient is not finite")
        if len(self.without):
            variances["grad_variance_without"] = self.variances[1].add(self.without)
            self.probe.add(gradient, self.without, estimate)
        if curves["loss"]:
            self._append(**variances)
        for name, value in own.items():
            if name in (*CURVES, "method", "seed", "episode"):
                raise RunFailed(f"every run records {name!r} already, so choose another name")
            curve = curves.setdefault(name, [])
            curve += [math.nan] * (len(curves["loss"]) - len(curve))  # where it was left out
            curve.append(torch.as_tensor(value, dtype=torch.float64).item())
        self._append(update_episode=len(curves["return"]), loss=loss)
        self.env.room = self.room
        self.scene.consider(batch, estimate, len(curves["return"]))

    def _append(self, **values: float) -> None:
        for name, value in values.items():
            self.curves[name].append(value)

    def finish(self) -> Run:
        if not self.curves["loss"]:
            raise RunFailed("no update was recorded")
        self.curves["loss_variance"] = window_variances(self.curves["loss"], self.settings.window)
        run = Run(self.method, self.seed, plain(self.settings), as_arrays(self.curves))
        run.policy, run.baseline = dict(self.policy.state_dict()), dict(self.baseline.state_dict())
        if not all(x.isfinite().all() for x in (*run.policy.values(), *run.baseline.values())):
            raise Diverged("a weight is not finite")
        run.note, run.wrappers = self.actor.note, wrapper_statistics(self.env)
        run.reward_threshold, run.baseline = self.env.task.reward_threshold, deepcopy(run.baseline)
        run.scene = self.scene.finish(self.settings.gamma)
        run.rescales = rescales(self.batch, *map(self.estimator, (self.baseline, self.vanilla)))
        if self.probe.samples:
            self.probe.report()
            run.probes = [each | {"rescales": run.rescales} for each in self.probe.results]
            span = improving(run.curves["return"])
            run.probe_sample = self.probe.sample(run.curves["steps"], span)
        self.on_finish()
        return run
