"""The curves of a run: what each episode earned, and how much its updates varied."""

import math
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.run import CURVES, FROM_SECOND_UPDATE, PER_EPISODE, PER_UPDATE
from reinforce_lab.measure.variance import WindowVariance, mean_and_std
from reinforce_lab.play.rollouts import Episode


class GradientTap:
    """Copies the gradient as `backward` delivers it, before anything can clip it."""

    def __init__(self, policy: nn.Module) -> None:
        weights = [weight for weight in policy.parameters() if weight.requires_grad]
        self.gradient = np.zeros(sum(weight.numel() for weight in weights), np.float32)
        slots = np.split(self.gradient, np.cumsum([weight.numel() for weight in weights])[:-1])
        for weight, slot in zip(weights, slots, strict=True):
            weight.register_post_accumulate_grad_hook(partial(copy, slot.reshape(weight.shape)))


def copy(slot: np.ndarray, weight: Tensor) -> None:
    assert weight.grad is not None
    slot[...] = weight.grad.numpy()


def check_shapes(batch: list[Episode], advantages: list[Tensor]) -> None:
    """Any other shape would broadcast in the loss, and give wrong numbers without an error."""
    for episode, its_advantages in zip(batch, advantages, strict=True):
        if its_advantages.shape != (steps := len(episode.rewards),):
            raise RunFailed(
                "the baseline and the advantages must be one number a step: "
                f"{steps} steps got advantages of shape {list(its_advantages.shape)}"
            )


class Curves:
    def __init__(self, policy: nn.Module, window: int) -> None:
        self.values: dict[str, list[float]] = {name: [] for name in CURVES}
        self.tap = GradientTap(policy)
        self.gradients, self.losses = WindowVariance(window), WindowVariance(window)

    def add(self, batch: list[Episode], advantages: list[Tensor], loss: float) -> None:
        check_shapes(batch, advantages)
        if not math.isfinite(loss):
            raise RunFailed("the loss is not finite")
        for episode, its_advantages in zip(batch, advantages, strict=True):
            mean, std = mean_and_std(its_advantages.detach().numpy())
            self._append(PER_EPISODE, episode.score, len(episode.rewards), mean, std)
        self._append(PER_UPDATE, len(self.values["return"]), loss)
        # The loss is float32 like the gradient, so that numba compiles the sums once.
        gradient, losses = self.tap.gradient.copy(), np.array([loss], np.float32)
        variances = self.gradients.add(gradient), self.losses.add(losses)
        if not math.isfinite(self.gradients.squares):
            raise RunFailed("the gradient is not finite")
        if None not in variances:
            self._append(FROM_SECOND_UPDATE, *variances)

    def _append(self, names: tuple[str, ...], *values: Any) -> None:
        for name, value in zip(names, values, strict=True):
            self.values[name].append(value)


def as_arrays(curves: dict[str, Any]) -> dict[str, np.ndarray]:
    whole = ("steps", "update_episode")
    return {name: np.array(curves[name], np.int64 if name in whole else float) for name in CURVES}
