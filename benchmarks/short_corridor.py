"""An exact check of any method and the script's loss, on a task whose gradient is exactly 2."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tyro
from torch import Tensor, nn
from torch.distributions import Categorical

from benchmarks.exact_tasks import RIGHT
from reinforce_lab.measure.probe import Estimator, frozen_gradients
from reinforce_lab.measure.session import isolated
from reinforce_lab.play.rollouts import Rollouts
from reinforce_with_baseline import Settings, algorithm

BATCH, BATCHES_TO_LEARN_FROM = 8, 200


class Coin(nn.Module):
    """Its weights are its two logits, so no edit to the script's network moves the answer."""

    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Linear(1, 2, bias=False)
        nn.init.zeros_(self.net.weight)

    def forward(self, states: Tensor) -> Categorical:
        return Categorical(logits=self.net(states), validate_args=False)


def corridor(
    methods: Sequence[str], seed: int
) -> tuple[Rollouts, dict[tuple[str, str], Estimator]]:
    """The fair coin's episodes, and each method, having learned from some, under both losses."""
    script, estimators = algorithm(), {}
    settings = Settings(env="ShortCorridor-v0", gamma=1, batch_episodes=BATCH, value_hidden=32)
    env = script.make_env(settings, seed)
    rollouts = Rollouts(script.play_episode, env, Coin(), seed, "audit", "gymnasium")
    batches = [rollouts.play(BATCH) for _ in range(BATCHES_TO_LEARN_FROM)]
    for method in methods:
        summed = Estimator(
            script.batch_loss, script.method(method)(rollouts.task, settings), settings
        )
        for batch in batches:
            summed.look_on(rollouts.policy, batch)
        estimators[method, "sum"] = summed
        estimators[method, "mean"] = summed._replace(
            settings=replace(settings, loss_reduction="mean")
        )
    return rollouts, estimators


def gradient_estimates(methods: Sequence[str], episodes: int, seed: int) -> dict[tuple, np.ndarray]:
    """For each method and loss reduction, every batch's estimate."""
    with isolated(seed):
        rollouts, estimators = corridor(methods, seed)
        played = frozen_gradients(rollouts, list(estimators.values()), episodes // BATCH, BATCH)
        rows = [[-gradient[RIGHT] for gradient in gradients] for *_, gradients in played]
    return dict(zip(estimators, np.array(rows, float).T, strict=True))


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
