"""An exact check of any method and the script's loss, on a task whose gradient is exactly 2."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tyro
from torch import Tensor, nn
from torch.distributions import Categorical

from reinforce_lab.measure.variance import gradient_of, trainable
from reinforce_lab.play.episodes import FlatEnv
from reinforce_lab.play.randomness import isolated
from reinforce_lab.play.sampler import Sampler
from reinforce_lab.play.tasks import ShortCorridor
from reinforce_with_baseline import Settings, algorithm, batch_loss, make_env, play_batch

BATCH = 8
BATCHES_TO_LEARN_FROM = 200


class Coin(nn.Module):
    """Its weights are its two logits, so no edit to the script's network moves the answer."""

    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Linear(1, 2, bias=False)
        nn.init.zeros_(self.net.weight)

    def forward(self, states: Tensor) -> Categorical:
        return Categorical(logits=self.net(states), validate_args=False)


def gradient_estimates(methods: Sequence[str], episodes: int, seed: int) -> dict[tuple, np.ndarray]:
    """For each method and loss reduction, every batch's estimate."""
    settings = Settings(env="ShortCorridor-v0", gamma=1, batch_episodes=BATCH, value_hidden=32)
    estimates = defaultdict(list)
    with isolated(seed), FlatEnv(make_env(settings, seed), seed) as env:
        coin: Any = Coin()  # it stands in for the script's Policy
        actor = Sampler(coin, env).actor()
        baselines = {name: algorithm().method(name)(env.task, settings) for name in methods}
        for index in range(BATCHES_TO_LEARN_FROM + episodes // BATCH):
            batch = play_batch(env, actor, settings)
            for name, baseline in baselines.items():
                if index < BATCHES_TO_LEARN_FROM:
                    estimate = batch_loss(coin, baseline, batch, settings)
                    baseline.observe(batch)
                    baseline.learn(estimate.returns, estimate.values)
                    continue
                for its in settings, replace(settings, loss_reduction="mean"):
                    loss = batch_loss(coin, baseline, batch, its).loss
                    gradient = -gradient_of(loss, trainable(coin))
                    estimates[name, its.loss_reduction].append(gradient[ShortCorridor.RIGHT])
    return {key: np.array(samples, float) for key, samples in estimates.items()}


def standard_error(samples: np.ndarray) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))


def main(
    methods: tuple[str, ...] = ("vanilla", "baseline", "leave-one-out"),
    episodes: int = 100_000,
    seed: int = 0,
) -> None:
    """Print the table in docs/method.md."""
    print("| method | loss | estimate (exact: 2) | standard error | variance of an episode |")
    print("|---|---|---|---|---|")
    for (method, reduction), samples in gradient_estimates(methods, episodes, seed).items():
        figures = f"{samples.mean():.3f} | {standard_error(samples):.3f}"
        print(f"| `{method}` | `{reduction}` | {figures} | {BATCH * samples.var(ddof=1):.3g} |")


if __name__ == "__main__":
    tyro.cli(main)
