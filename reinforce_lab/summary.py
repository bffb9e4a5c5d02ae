"""Reduce the runs of an experiment to the numbers in summary.json."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reinforce_lab.environments import Task
from reinforce_lab.recording import Run
from reinforce_lab.statistics import SOLVED_OVER, drawdown, estimate, first_reaching

import numpy as np

FINAL_EPISODES = 50


@dataclass
class Results:
    config: dict[str, Any]
    task: Task
    runs: dict[str, list[Run]]  # by method, in seed order

    def curves(self, method: str, name: str) -> np.ndarray:
        """One row per seed."""
        return np.stack([run.curves[name] for run in self.runs[method]])

    @cached_property
    def summary(self) -> dict[str, dict[str, Any]]:
        return {method: self._summarise(method) for method in self.runs}

    def _final_returns(self, method: str) -> np.ndarray:
        return self.curves(method, "return")[:, -FINAL_EPISODES:].mean(axis=1)

    def _summarise(self, method: str) -> dict[str, Any]:
        runs, returns = self.runs[method], self.curves(method, "return")
        window = self.config["window"]

        def run_means(name: str) -> list[float | None]:
            return [float(row.mean()) if len(row) else None for row in self.curves(method, name)]

        def reached_at(level: float | None, over: int) -> list[int | None]:
            return [None if level is None else first_reaching(row, level, over) for row in returns]

        gain = None
        if method != "vanilla" and "vanilla" in self.runs:
            gain = estimate((self._final_returns(method) - self._final_returns("vanilla")).tolist())
        return {
            "final_return": estimate(self._final_returns(method).tolist()),
            "difference_from_vanilla": gain,
            "grad_variance": estimate(run_means("grad_variance")),
            "loss_variance": estimate(run_means("loss_variance")),
            "drawdown": estimate([drawdown(row, window) for row in returns]),
            "steps": int(self.curves(method, "steps").sum()),
            "solved_at": reached_at(self.task.reward_threshold, SOLVED_OVER),
            "target_at": reached_at(self.config["target_return"], window),
            "probe": [
                {
                    "episode": checkpoint[0]["episode"],
                    "variance_ratio": estimate([probe["variance_ratio"] for probe in checkpoint]),
                }
                for checkpoint in zip(*(run.probes for run in runs), strict=True)
            ],
        }


def final_return_label(episodes: int) -> str:
    return f"last-{min(FINAL_EPISODES, episodes)} return"
