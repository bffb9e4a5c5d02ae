"""CPU time to a goal: `baseline` beside Stable-Baselines3's PPO. Needs `pip install ".[ppo]"`.

PPO has the tuned settings of rl-baselines3-zoo. A run ends when its last 100 training episodes
average the goal. Neither side's imports are timed.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from statistics import fmean, median
from typing import Any

import torch
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.machine import cpu_name
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.errors import StopTraining
from reinforce_lab.measure.recorder import Recorder
from reinforce_with_baseline import Settings, train

GOALS = {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -250}
MOST_EPISODES = 4000
ZOO: dict[str, tuple[int, int, dict[str, Any]]] = {  # environments, most steps, settings
    "CartPole-v1": (
        8,
        100_000,
        {"n_steps": 32, "batch_size": 256, "gamma": 0.98, "gae_lambda": 0.8, "n_epochs": 20}
        | {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    ),
    "Acrobot-v1": (16, 400_000, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
    "Pendulum-v1": (
        4,
        200_000,
        {
            "n_steps": 1024,
            "gamma": 0.9,
            "learning_rate": 1e-3,
            "use_sde": True,
            "sde_sample_freq": 4,
        },
    ),
}


class Finish:
    """Stops the clock at the goal. A run that never gets there takes infinitely long."""

    def __init__(self, env: str) -> None:
        self.goal, self.start = GOALS[env], time.process_time()
        self.returns: deque[float] = deque(maxlen=100)
        self.seconds = self.steps = math.inf

    def add(self, score: float, steps: int) -> None:
        self.returns.append(score)
        if len(self.returns) == 100 and fmean(self.returns) >= self.goal:
            self.seconds, self.steps = time.process_time() - self.start, steps
            raise StopTraining


def ppo(env: str, seed: int, finish: Finish) -> None:
    def watch(local: dict, _: dict) -> bool:
        for info in local["infos"]:
            if "episode" in info:
                finish.add(info["episode"]["r"], model.num_timesteps)
        return True

    count, most_steps, settings = ZOO[env]
    envs: Any = make_vec_env(env, count, seed * count, env_kwargs={"render_mode": None})
    envs = VecNormalize(envs) if env == "Acrobot-v1" else envs
    model = PPO("MlpPolicy", envs, seed=seed * count, device="cpu", **settings)
    model.learn(most_steps, watch)


def baseline(env: str, seed: int, finish: Finish) -> None:
    def watch(recorder: Recorder) -> None:
        finish.add(recorder.batch[0].score, int(sum(recorder.curves["steps"])))

    train(Settings(env=env, episodes=MOST_EPISODES, probe_episodes=0), "baseline", seed, watch)


def race(entry: tuple[Callable, str, int], _: Callable) -> tuple[float, float]:
    side, env, seed = entry
    torch.set_num_threads(1)
    train(Settings(env=env, episodes=2, probe_episodes=0), "baseline", 0)  # loads the kernels
    finish = Finish(env)
    with suppress(StopTraining):
        side(env, seed, finish)
    return finish.seconds, finish.steps


def main(seeds: int = 3) -> None:
    """Print the table in docs/performance.md: medians over the seeds."""
    print(
        f"{cpu_name()}\n\n| task, goal | PPO | `baseline` | PPO's time ÷ ours |\n|---|---|---|---|"
    )
    for env, goal in GOALS.items():
        entries = [(side, env, seed) for seed in range(seeds) for side in (ppo, baseline)]
        results, cells, times = run_all(race, entries, worker_count(None)), [], []
        for side in results[::2], results[1::2]:
            seconds, steps = map(median, zip(*side, strict=True))
            arrived = sum(math.isfinite(each) for each, _ in side)
            cells.append(f"{seconds:.2f} s, {steps:,.0f} steps, {arrived}/{seeds} get there")
            times.append(seconds)
        print(f"| {env}, {goal} | {' | '.join(cells)} | {times[0] / times[1]:.1f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
