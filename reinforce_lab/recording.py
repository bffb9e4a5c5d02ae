"""Turn the updates of one training run into a `Run`: its curves, probes and final weights."""

import math
import traceback
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from reinforce_lab.errors import BadInput, RunFailed, describe
from reinforce_lab.limits import RunSettings
from reinforce_lab.provenance import is_library
from reinforce_lab.rollouts import Episode
from reinforce_lab.variance import Probe, WindowVariance, flatten, mean_and_std

import numpy as np
import torch
from torch import Tensor, nn

PER_EPISODE = ("return", "steps", "advantage_mean", "advantage_std")
PER_UPDATE = ("update_episode", "loss")
FROM_SECOND_UPDATE = ("grad_variance", "loss_variance")
CURVES = PER_EPISODE + PER_UPDATE + FROM_SECOND_UPDATE


@dataclass
class Run:
    method: str
    seed: int
    settings: dict[str, Any]
    curves: dict[str, np.ndarray]  # see CURVES
    probes: list[dict[str, Any]]  # episode, steps and variance_ratio of each checkpoint
    probe_sample: Tensor  # [n, 2]: G_t and G_t − b_t of steps drawn from the last probe
    policy: dict[str, Tensor]  # state dicts
    baseline: dict[str, Tensor]
    note: str  # why the run left the fast path, if it did


def require_finite(what: str, *values: float) -> None:
    if not all(map(math.isfinite, values)):
        raise FloatingPointError(f"{what} is not finite")


class Recorder:
    """Wraps a run, so that whatever goes wrong in it is reported with its place."""

    def __init__(self, settings: RunSettings, method: str, seed: int) -> None:
        self.settings, self.method, self.seed = settings, method, seed
        self.episode = 0
        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}
        self.probes: list[dict[str, Any]] = []
        self.probe_sample = torch.empty(0, 2)
        self.weights: list[nn.Parameter] = []
        self.gradients = WindowVariance(settings.window)
        self.losses = WindowVariance(settings.window)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, Exception) and not isinstance(error, BadInput):
            raise failure(self._place(), error) from error

    def episode_numbers(self) -> Iterator[int]:
        while self.episode < self.settings.episodes:
            self.episode += 1
            yield self.episode

    def update(
        self, batch: list[Episode], advantages: list[Tensor], loss: float, policy: nn.Module
    ) -> None:
        """Call while the policy's `.grad` still holds this update's gradient."""
        require_finite("the loss", loss)
        for episode, episode_advantages in zip(batch, advantages, strict=True):
            mean, std = mean_and_std(episode_advantages.numpy())
            self._append(PER_EPISODE, sum(episode.rewards), len(episode.rewards), mean, std)
        self._append(PER_UPDATE, self.episode, loss)
        self.weights = self.weights or list(policy.parameters())  # slow to list every time
        gradient = flatten(weight.grad for weight in self.weights if weight.grad is not None)
        # float32 like the gradient, so that numba compiles the sums once.
        variances = self.gradients.add(gradient), self.losses.add(np.array([loss], np.float32))
        require_finite("the gradient", self.gradients.squares)
        if None not in variances:
            self._append(FROM_SECOND_UPDATE, *variances)

    def probe(self, probe: Probe) -> None:
        require_finite("a probe's gradient", probe.without.variance, probe.with_baseline.variance)
        self.probes.append(
            {"episode": self.episode, "steps": probe.steps, "variance_ratio": probe.variance_ratio}
        )
        self.probe_sample = torch.from_numpy(probe.sample)

    def finish(self, policy: nn.Module, baseline: nn.Module, note: str) -> Run:
        weights = dict(policy.state_dict()), dict(baseline.state_dict())
        if not all(tensor.isfinite().all() for each in weights for tensor in each.values()):
            raise RunFailed(f"{self._place()}: a weight is not finite")
        curves = {
            name: np.array(values, np.int64 if name in ("steps", "update_episode") else np.float64)
            for name, values in self.curves.items()
        }
        identity = self.method, self.seed, asdict(self.settings)
        return Run(*identity, curves, self.probes, self.probe_sample, *weights, note)

    def _place(self) -> str:
        when = f"episode {self.episode}" if self.episode else "before episode 1"
        return f"{self.method}, seed {self.seed}, {when}"

    def _append(self, names: tuple[str, ...], *values: Any) -> None:
        for name, value in zip(names, values, strict=True):
            self.curves[name].append(float(value))


def failure(place: str, error: Exception) -> RunFailed | KeyboardInterrupt:
    """In place of a traceback, name the last line of the user's own code that led to the error."""
    cause: BaseException | None = error
    while isinstance(cause, SystemError):  # how Ctrl-C comes out of compiled code
        cause = cause.__cause__
    if isinstance(cause, KeyboardInterrupt):
        return KeyboardInterrupt()
    lines = [
        f" (at {Path(frame.filename).name}:{frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not is_library(Path(frame.filename))
    ]
    line = lines[-1] if lines and not isinstance(error, FloatingPointError) else ""
    return RunFailed(f"{place}: {describe(error)}{line}")
