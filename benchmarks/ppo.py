"""CPU time to a goal: `baseline` and `gae` beside two tuned PPOs. Needs `pip install ".[ppo]"`.

A run ends when its last 100 training episodes average the goal. Imports and compiling are not
timed. Every side has settings for each task. Ours come from `--tune`, which uses other seeds.
"""

import math
import os
import shutil
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from statistics import fmean, median
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
import tyro

from benchmarks.machine import cpu_name
from reinforce_lab import Recorder
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.errors import StopTraining
from reinforce_lab.notes import Advance
from reinforce_with_baseline import Settings, train

GOALS = {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -250}
MOST_STEPS = 400_000
FIRST_TUNING_SEED = 1000
GAE_LAMBDA = 0.8  # fixed, so that both of our methods have the same grid
GRIDS: dict[str, dict[str, list]] = {
    "CartPole-v1": {"batch_episodes": [2, 4, 8], "lr": [8e-3, 16e-3, 32e-3], "hidden": [8, 16]},
    "Acrobot-v1": {"gamma": [0.97, 0.99], "lr": [1e-3, 2e-3, 4e-3], "hidden": [32, 64]},
    "Pendulum-v1": {
        "gamma": [0.95, 0.97],
        "batch_episodes": [2],
        "lr": [3e-3, 4e-3, 6e-3],
        "value_lr": [0.02],
        "hidden": [32, 64],
    },
}
# From `--tune`, with `--seeds 32` on Pendulum, whose seeds differ much, and `--seeds 8` elsewhere.
TUNED: dict[str, dict[str, dict[str, Any]]] = {
    "baseline": {
        "CartPole-v1": {"batch_episodes": 8, "lr": 32e-3, "hidden": 8},
        "Acrobot-v1": {"gamma": 0.97, "lr": 4e-3, "hidden": 64},
        "Pendulum-v1": {
            "gamma": 0.95,
            "batch_episodes": 2,
            "lr": 3e-3,
            "value_lr": 0.02,
            "hidden": 64,
        },
    },
    "gae": {
        "CartPole-v1": {"batch_episodes": 4, "lr": 32e-3, "hidden": 8},
        "Acrobot-v1": {"gamma": 0.99, "lr": 4e-3, "hidden": 64},
        "Pendulum-v1": {
            "gamma": 0.97,
            "batch_episodes": 2,
            "lr": 4e-3,
            "value_lr": 0.02,
            "hidden": 64,
        },
    },
}

ZOO: dict[str, dict[str, Any]] = {  # rl-baselines3-zoo's settings for Stable-Baselines3
    "CartPole-v1": {
        "n_envs": 8,
        "n_timesteps": 100_000,
        "n_steps": 32,
        "batch_size": 256,
        "gamma": 0.98,
        "gae_lambda": 0.8,
        "n_epochs": 20,
        "learning_rate": lambda left: 1e-3 * left,
        "clip_range": lambda left: 0.2 * left,
    },
    "Acrobot-v1": {
        "n_envs": 16,
        "n_timesteps": MOST_STEPS,
        "normalize": True,
        "n_steps": 256,
        "gae_lambda": 0.94,
        "n_epochs": 4,
    },
    "Pendulum-v1": {
        "n_envs": 4,
        "n_timesteps": 200_000,
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
}
RLTOOLS = {  # for Pendulum, with the zoo's γ
    "GAMMA": 0.9,
    "N_EPOCHS": 2,
    "BATCH_SIZE": 256,
    "N_ENVIRONMENTS": 4,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": 1024,
    "TOTAL_STEP_LIMIT": 600_000,
    "EPISODE_STEP_LIMIT": 200,
    "INITIAL_ACTION_STD": 2.0,
    "ACTION_ENTROPY_COEFFICIENT": 0.0,
    "NORMALIZE_OBSERVATIONS": True,
}


class Result(NamedTuple):
    seconds: float
    steps: float


class Stopwatch:
    """Stops at the goal. A run that never gets there takes infinitely long."""

    def __init__(self, env: str) -> None:
        self.goal = GOALS[env]
        self.returns: deque[float] = deque(maxlen=100)
        self.steps = 0
        self.result = Result(math.inf, math.inf)
        self.start()

    def start(self) -> None:
        self.started = time.process_time()

    def add_episode(self, score: float, steps: int) -> None:
        self.returns.append(score)
        self.steps += steps
        has_arrived = len(self.returns) == 100 and fmean(self.returns) >= self.goal
        if has_arrived and self.result.seconds == math.inf:
            self.result = Result(time.process_time() - self.started, self.steps)

    @property
    def is_running(self) -> bool:
        return self.result.seconds == math.inf


Racer = Callable[[str, int, Stopwatch], None]


def ours(method: str, changes: dict[str, Any], env: str, seed: int, stopwatch: Stopwatch) -> None:
    def watch(recorder: Recorder) -> None:
        for episode in recorder.batch:
            stopwatch.add_episode(episode.score, episode.steps)
        if not stopwatch.is_running:
            raise StopTraining

    settings = Settings(env=env, total_steps=MOST_STEPS, probe_episodes=0, **changes)
    settings = replace(settings, value_hidden=settings.hidden, gae_lambda=GAE_LAMBDA)
    train(replace(settings, episodes=2), method, seed)  # this loads the kernels
    stopwatch.start()
    with suppress(StopTraining):
        train(settings, method, seed, watch)


def stable_baselines(env: str, seed: int, stopwatch: Stopwatch) -> None:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def watch(local: dict, _: dict) -> bool:
        for info in local["infos"]:
            if "episode" in info:
                stopwatch.add_episode(info["episode"]["r"], info["episode"]["l"])
        return stopwatch.is_running

    settings = dict(ZOO[env])
    count = settings.pop("n_envs")
    most_steps = settings.pop("n_timesteps")
    stopwatch.start()
    envs: Any = make_vec_env(env, count, seed * count, env_kwargs={"render_mode": None})
    if settings.pop("normalize", False):
        envs = VecNormalize(envs)
    PPO("MlpPolicy", envs, seed=seed * count, device="cpu", **settings).learn(most_steps, watch)


class PendulumForRLtools(gym.Wrapper):
    """RLtools expects actions from −1 to 1, and tells us of no episodes, so we count them here."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__(gym.make("Pendulum-v1", disable_env_checker=True))
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self.stopwatch = stopwatch
        self.score = 0.0
        self.steps = 0

    def reset(self, **given: Any) -> tuple:
        if self.steps:
            self.stopwatch.add_episode(self.score, self.steps)
        self.score = 0.0
        self.steps = 0
        return self.env.reset(**given)

    def step(self, action: Any) -> tuple:
        result: Any = self.env.step(2 * np.asarray(action, np.float32))
        self.score += result[1]
        self.steps += 1
        return result


def rltools(env: str, seed: int, stopwatch: Stopwatch) -> None:
    # Beside torch, it refuses to use MKL. It gets OpenBLAS, on one thread like the other sides.
    os.environ.update(RL_TOOLS_DISABLE_MKL="1", OPENBLAS_NUM_THREADS="1")
    from rltools import PPO

    ppo = PPO(lambda: PendulumForRLtools(stopwatch), enable_evaluation=False, **RLTOOLS)
    state = ppo.State(seed)
    stopwatch.start()
    while stopwatch.is_running and not state.step():
        pass


def race(racer: Racer, env: str, seed: int, advance: Advance | None = None) -> Result:
    torch.set_num_threads(1)
    stopwatch = Stopwatch(env)
    racer(env, seed, stopwatch)
    return stopwatch.result


def tune_ours(seeds: int, tasks: tuple[str, ...]) -> None:
    """Print the settings with the least mean time. One seed that never arrives rules them out."""
    tuning_seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + seeds)
    for env, method in product(tasks, TUNED):
        grid = GRIDS[env]
        times = {}
        for values in product(*grid.values()):
            changes = dict(zip(grid, values, strict=True))
            work = partial(race, partial(ours, method, changes), env)
            results = run_all(work, tuning_seeds, worker_count(None))
            times[values] = fmean(result.seconds for result in results)
        best = min(times, key=lambda values: times[values])
        print(env, method, dict(zip(grid, best, strict=True)), f"{times[best]:.2f} s", flush=True)


def main(seeds: int = 10, tune: bool = False, tasks: tuple[str, ...] = tuple(GOALS)) -> None:
    """Print the rows of the table in docs/performance.md: medians over the seeds."""
    train(Settings(episodes=2), "baseline", 0)  # so that forked workers have the libraries
    if tune:
        return tune_ours(seeds, tasks)
    print(cpu_name(), end="\n\n")
    print("| task | method | seconds | steps | arrive | time ÷ `baseline`'s | time ÷ `gae`'s |")
    print("|---|---|---|---|---|---|---|")
    for env in tasks:
        racers: dict[str, Racer] = {
            "`baseline`, tuned": partial(ours, "baseline", TUNED["baseline"][env]),
            "`gae`, tuned": partial(ours, "gae", TUNED["gae"][env]),
            "`baseline`, defaults": partial(ours, "baseline", {}),
            "Stable-Baselines3": stable_baselines,
        }
        if env == "Pendulum-v1" and find_spec("rltools") and shutil.which("g++"):
            racers["RLtools"] = rltools
        results: dict[str, list[Result]] = {name: [] for name in racers}
        for seed, name in product(range(seeds), racers):  # in turns, so that noise hits all alike
            results[name].append(race(racers[name], env, seed))

        print_rows(env, results)


def print_rows(env: str, results: dict[str, list[Result]]) -> None:
    seconds = {name: median(result.seconds for result in results[name]) for name in results}
    for name, its_results in results.items():
        steps = median(result.steps for result in its_results)
        arrived = sum(result.seconds < math.inf for result in its_results)
        cells = [
            env,
            name,
            f"{seconds[name]:.2f}",
            f"{steps:,.0f}",
            f"{arrived}/{len(its_results)}",
        ]
        for method in TUNED:
            ratio = seconds[name] / seconds[f"`{method}`, tuned"]
            cells.append(f"{ratio:.2f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
