"""Speed and memory, as ratios within one run: a noisy machine moves both sides alike."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import gymnasium as gym
import tyro
from torch import Tensor, nn
from torch.distributions import Categorical
from tqdm import trange

import reinforce_with_baseline as script
from benchmarks.machine import cpu_name
from reinforce_lab import notes
from reinforce_with_baseline import Settings

MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # bytes there, KiB on Linux
FIRST_RELEASE = "ac51c5b"
ACTIVATIONS = nn.Tanh, nn.GELU, nn.SiLU, nn.ELU, nn.LeakyReLU
TASKS = "Acrobot-v1", "Pendulum-v1", "FrozenLake-v1"
TIME_TRAINING = """
import sys, time
from reinforce_with_baseline import Settings, train
train(Settings(episodes=2), "baseline", 0)
start, seeds = time.perf_counter(), range(3 * int(sys.argv[1]), 3 * int(sys.argv[1]) + 3)
runs = [train(Settings(probe_episodes=0), m, s) for m in ("vanilla", "baseline") for s in seeds]
print(sum(run.curves["steps"].sum() for run in runs), time.perf_counter() - start)
"""
# A child starts with its parent's peak memory, so a small process stands between the two.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Finished(NamedTuple):
    output: str
    seconds: float

    @property
    def per_step(self) -> float:
        steps, seconds = map(float, self.output.split())
        return 1e6 * seconds / steps


def run(*arguments: str, cwd: str = ".") -> Finished:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, *arguments], cwd=cwd, text=True)
    return Finished(output, time.perf_counter() - start)


def command(flags: str = "", name: str = "reinforce_with_baseline.py") -> tuple[float, float, int]:
    """Its seconds, the peak megabytes of its largest process, and its steps of training."""
    with tempfile.TemporaryDirectory() as folder:
        done = run(
            "-c",
            PEAK,
            sys.executable,
            name,
            "--workers=2",
            f"--output-dir={folder}",
            *flags.split(),
        )
        steps = 0
        if (table := Path(folder, "episodes.csv")).exists():
            steps = sum(int(line.split(",")[4]) for line in table.read_text().splitlines()[1:])
    return done.seconds, int(done.output) / MAXRSS_PER_MB, steps


def per_step(seed: int, edit: AbstractContextManager | None = None, **changes: Any) -> float:
    """Microseconds, over both default methods."""
    settings = Settings(**{"probe_episodes": 0} | changes)  # type: ignore[arg-type]
    with edit or nullcontext():
        script.train(Settings(env=settings.env, episodes=2), "baseline", 0)
        start = time.perf_counter()
        runs = [script.train(settings, method, seed) for method in ("vanilla", "baseline")]
    return 1e6 * (time.perf_counter() - start) / sum(each.curves["steps"].sum() for each in runs)


def in_place_of_relu(layer: Callable[[], nn.Module]) -> AbstractContextManager:
    class Edited(script.Policy):
        def __init__(self, task: script.Task, settings: Settings) -> None:
            super().__init__(task, settings)
            self.net = nn.Sequential(*(layer() if type(x) is nn.ReLU else x for x in self.net))

    return patch.object(script, "Policy", Edited)


class Tempered(script.Policy):
    def forward(self, states: Tensor) -> Categorical:
        return Categorical(logits=self.net(self.standardize(states)) / 2)


def with_dropout() -> nn.Module:
    return nn.Sequential(nn.ReLU(), nn.Dropout(0.1))


class Stopwatch:
    """Adds up the time in some functions, while it is patched in."""

    def __init__(self, owner: Any, *names: str) -> None:
        self.seconds = 0.0
        timed = {name: self.timed(getattr(owner, name)) for name in names}
        self.patch = patch.multiple(owner, **timed)  # type: ignore[call-overload]

    def timed(self, function: Callable) -> Callable:
        def wrapper(*given: Any, **named: Any) -> Any:
            start = time.perf_counter()
            result = function(*given, **named)
            self.seconds += time.perf_counter() - start
            return result

        return wrapper


def beside_the_environment(env: str, seed: int) -> tuple[float, float]:
    """Microseconds a step without the environment's own: of all training, and of playing alone."""
    script.train(Settings(env=env, episodes=2), "baseline", 0)
    own, playing = (
        Stopwatch(type(gym.make(env).unwrapped), "step", "reset"),
        Stopwatch(script, "play_episode"),
    )
    with own.patch, playing.patch:
        start = time.perf_counter()
        run = script.train(Settings(env=env, probe_episodes=0, episodes=300), "baseline", seed)
        seconds = time.perf_counter() - start
    unit = 1e6 / run.curves["steps"].sum()
    return unit * (seconds - own.seconds), unit * (playing.seconds - own.seconds)


def one_round(seed: int, first_release: str) -> dict[str, float]:
    plain = run("benchmarks/plain_loop.py")
    times = {"plain": plain.per_step, "plain command": plain.seconds}
    times["default command"] = command()[0]
    times["render"] = command("--episodes 500 --seed 0", "render_cartpole_baseline.py")[0]
    times["small command"] = command("--episodes 2 --num-seeds 2")[0]
    times["torch"] = run("-c", "import torch; torch.optim.Adam([torch.zeros(1)])").seconds
    times["first release"] = run("-c", TIME_TRAINING, str(seed), cwd=first_release).per_step
    times["this release"] = run("-c", TIME_TRAINING, str(seed)).per_step
    times["stock"] = per_step(seed)
    for kind in ACTIVATIONS:
        times[kind.__name__] = per_step(seed, in_place_of_relu(kind))
    normalised = in_place_of_relu(lambda: nn.Sequential(nn.LayerNorm(128), nn.ReLU()))
    times["LayerNorm"] = per_step(seed, normalised)
    times["temperature"] = per_step(seed, patch.object(script, "Policy", Tempered), episodes=200)
    times["dropout"] = per_step(seed, in_place_of_relu(with_dropout), episodes=200)
    for env in TASKS:
        times[env], times[f"playing {env}"] = beside_the_environment(env, seed)
    return times


def growth() -> None:
    few, audit = "--num-seeds 4", "--num-seeds 2 --episodes 30 --batch-episodes 8 --audit"
    default, audited = command(few), command(f"{audit} 1000")
    larger = {
        "episodes": (command(f"{few} --episodes 5000"), default),
        "seeds": (command("--num-seeds 40"), default),
        "window": (command(f"{few} --window 500"), default),
        "audit": (command(f"{audit} 10000"), audited),
    }
    start_up = command("--episodes 2 --num-seeds 2")[0], command(f"{audit} 64")[0]
    for name, (large, small) in larger.items():
        work, fixed = (large[2] / small[2], start_up[0]) if small[2] else (9936 / 936, start_up[1])
        speed = (large[0] - fixed) / (small[0] - fixed) / work
        memory = f"{large[1] / small[1]:.2f} | {large[1]:.0f} ÷ {small[1]:.0f} MB"
        print(f"| 10× the {name}: time per step; peak memory | {speed:.2f}; {memory} |", flush=True)


def main(rounds: int = 3) -> None:
    """Print the table in docs/performance.md. Each round times every side once, on new seeds."""
    times: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as old, patch.object(notes, "say"):
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE])
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        command("--episodes 1")  # fills numba's and matplotlib's caches
        for seed in trange(rounds, unit="round", disable=None, leave=False):
            for name, value in one_round(seed, old).items():
                times[name].append(value)

    def row(measure: str, top: str, bottom: str, unit: str = "µs") -> None:
        ratios = [a / b for a, b in zip(times[top], times[bottom], strict=True)]
        medians = f"{median(times[top]):.1f} ÷ {median(times[bottom]):.1f}"
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {measure} | {spread} | {medians} {unit} |")

    print(
        f"{cpu_name()}\n\n| measure | median of {rounds} rounds (range) | medians |\n|---|---|---|"
    )
    row("steps per second: stock ÷ plain loop", "plain", "this release")
    row(f"stock ÷ {FIRST_RELEASE}", "first release", "this release")
    for name in (*(kind.__name__ for kind in ACTIVATIONS), "LayerNorm"):
        row(f"{name} ÷ stock", "stock", name)
    for name in "temperature", "dropout":
        row(f"a policy with {name} ÷ plain loop", "plain", name)
    for env in TASKS:
        row(f"a step of play_episode on {env} ÷ a whole fast-path step", f"playing {env}", "stock")
        row("the same, with its share of the update", env, "stock")
    row("2 episodes and 2 seeds ÷ importing torch and one Adam", "small command", "torch", "s")
    row("default command ÷ plain loop's one seed", "default command", "plain command", "s")
    row("render command ÷ default command", "render", "default command", "s")
    growth()
    six = "vanilla baseline leave-one-out grpo standardized gae"
    flags = f"--methods {six} --batch-episodes 8 --episodes 200 --audit 10000 --num-seeds 1"
    print(f"| an audit of six methods on 10,000 episodes, one seed | | {command(flags)[0]:.0f} s |")


if __name__ == "__main__":
    tyro.cli(main)
