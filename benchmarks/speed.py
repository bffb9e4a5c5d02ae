"""Speed and memory, as ratios within one run, because a noisy machine moves both sides alike."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple
from unittest.mock import patch

import torch
import tyro
from torch import Tensor, nn
from torch.distributions import Categorical

import reinforce_with_baseline as script
from benchmarks.machine import cpu_name
from examples import minimal
from reinforce_lab import figures, notes
from reinforce_with_baseline import Policy, Settings

HERE = Path(__file__).parent.parent
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # bytes there, KiB on Linux
# A child starts with its parent's peak memory, so a small process stands between the two.
REPORT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
START_TORCH = "import torch; torch.optim.Adam([torch.zeros(1)])"
SHORT_EPISODES = """
import time
from reinforce_with_baseline import Settings, train
train(Settings(episodes=2), "baseline", 0)
start = time.process_time()
train(Settings(max_episode_steps=5, batch_episodes=64, episodes=12800), "baseline", 0)
print(time.process_time() - start)
"""

Part = Literal["training", "commands", "features", "growth"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of its largest process


def row(measure: str, *numbers: float) -> None:
    print(f"| {measure} |", "; ".join(f"{number:.3g}" for number in numbers), "|", flush=True)


def python(*arguments: str, checkout: Path = HERE) -> Cost:
    start = time.perf_counter()
    whole = [sys.executable, "-c", REPORT_PEAK, sys.executable, *arguments]
    peak = subprocess.check_output(whole, cwd=checkout)
    return Cost(time.perf_counter() - start, int(peak) / MAXRSS_PER_MB)


def command(flags: str, checkout: Path = HERE) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [f"--output-dir={folder}", "--workers=2", *flags.split()]
        return python("reinforce_with_baseline.py", *arguments, checkout=checkout)


def seconds_of(function: Callable, *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


# ---- Training steps ----


def per_step(policy: type[Policy], episodes: int, seed: int) -> float:
    """CPU microseconds for each training step of `baseline`."""
    with patch.object(script, "Policy", policy), patch.object(notes, "say"):
        script.train(Settings(episodes=2), "baseline", 0)
        start = time.process_time()
        run = script.train(Settings(episodes=episodes), "baseline", seed)
    return 1e6 * (time.process_time() - start) / run.curves["steps"].sum()


def plain_per_step(seed: int) -> float:
    minimal.train(with_baseline=True, episodes=1, seed=seed)
    start = time.process_time()
    scores, _, _ = minimal.train(with_baseline=True, episodes=150, seed=seed)
    return 1e6 * (time.process_time() - start) / scores.sum().item()  # a step pays 1


def in_place_of_relu(*layers: Callable[[], nn.Module]) -> type[Policy]:
    class Edited(Policy):
        def __init__(self, task: script.Task, settings: Settings) -> None:
            super().__init__(task, settings)
            for place in (1, 3):
                self.net[place] = nn.Sequential(*(make() for make in layers))

    return Edited


class Tempered(Policy):
    def forward(self, states: Tensor) -> Categorical:
        return Categorical(logits=self.net(self.standardize(states)) / 2)


class WithSoftmax(Policy):
    def forward(self, states: Tensor) -> Categorical:
        return Categorical(torch.softmax(self.net(self.standardize(states)), dim=-1))


def training(rounds: int) -> None:
    policies: dict[str, type[Policy]] = {
        "stock": Policy,
        "Tanh": in_place_of_relu(nn.Tanh),
        "GELU": in_place_of_relu(nn.GELU),
        "LayerNorm": in_place_of_relu(lambda: nn.LayerNorm(128), nn.ReLU),
        "a temperature": Tempered,
        "a softmax": WithSoftmax,
        "dropout": in_place_of_relu(nn.ReLU, lambda: nn.Dropout(0.1)),
    }
    plain = []
    ours: dict[str, list[float]] = {name: [] for name in policies}
    for seed in range(rounds):
        plain.append(plain_per_step(seed))
        for name, policy in policies.items():
            ours[name].append(per_step(policy, 100 if name == "dropout" else 300, seed))
    row("µs per step: the plain loop; ours", median(plain), median(ours["stock"]))
    ratios = [median(plain) / median(times) for times in ours.values()]
    row(f"steps per second ÷ the plain loop's: {'; '.join(policies)}", *ratios)


# ---- Whole commands ----


def short_episodes(checkout: Path) -> float:
    return float(subprocess.check_output([sys.executable, "-c", SHORT_EPISODES], cwd=checkout))


def commands(rounds: int, earlier: Path | None) -> None:
    small = "--episodes 2 --num-seeds 2"
    command(small)  # the very first one compiles
    ratios = [command(small).seconds / python("-c", START_TORCH).seconds for _ in range(rounds)]
    row("a command with next to no training ÷ torch's start-up", median(ratios))

    row("seconds for the default command", command("").seconds)
    if earlier:
        command(small, earlier)
        measures: dict[str, Callable[[Path], float]] = {
            "the default command": lambda checkout: command("", checkout).seconds,
            "a command with next to no training": lambda checkout: command(small, checkout).seconds,
            "five-step episodes in batches of 64": short_episodes,
        }
        for name, seconds in measures.items():
            ratios = [seconds(HERE) / seconds(earlier) for _ in range(rounds)]
            row(f"{name} ÷ the earlier checkout's, in each round", *ratios)

    with tempfile.TemporaryDirectory() as folder:
        python("reinforce_with_baseline.py", "--num-seeds=1", f"--output-dir={folder}")
        runs = [str(path) for path in Path(folder).glob("runs/*.pt")]
        cost = python("render_cartpole_baseline.py", f"--output-dir={folder}", "--policy", *runs)
    row("seconds to replay two saved runs of CartPole", cost.seconds)


def features() -> None:
    """From Python, at two sizes. Each is a cost for one unit of work, so equal numbers are good."""

    def microseconds_a_step(steps: int, method: str, **changes: int) -> float:
        settings = Settings(env="Acrobot-v1", max_episode_steps=50, total_steps=steps)
        vars(settings).update(changes)
        return 1e6 * seconds_of(script.train, settings, method, 0) / steps

    microseconds_a_step(500, "baseline")
    for name, method, changes in [
        ("single episodes, with `weighted`", "weighted", {}),
        ("batches of 8", "leave-one-out", {"batch_episodes": 8}),
        ("groups of 8", "grpo", {"group_size": 8}),
        ("batches of 400 steps", "baseline", {"batch_steps": 400}),
    ]:
        times = [microseconds_a_step(steps, method, **changes) for steps in (10_000, 100_000)]
        row(f"µs per step in {name}: 10,000 steps; 100,000", *times)

    prompts = Settings(env="AddUp-v0", group_size=8, episodes=8)
    times = [
        1e6 * seconds_of(script.audit, prompts, ["grpo"], size) / size for size in (2000, 20_000)
    ]
    row("µs per audited episode: 2,000 episodes; 20,000", *times)

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):  # `export` prints
        runs = [
            script.train(Settings(episodes=2, hidden=x), "vanilla", 0) for x in (128, 128, 1280)
        ]
        times = [seconds_of(script.export, run, Path(folder, "policy.pt2")) for run in runs]
    row("seconds to export: the first time; again; ten times as wide", *times)

    for draw in (figures.returns, figures.variance):
        times = []
        for episodes in (200, 2000):
            settings = Settings(episodes=episodes, max_episode_steps=20, hidden=8, value_hidden=8)
            run = script.train(settings, "constant", 0)
            times.append(seconds_of(lambda run=run, draw=draw: draw(run).draw_without_rendering()))
        row(f"seconds for `figures.{draw.__name__}`: 200 episodes; 2,000", *times)


def growth() -> None:
    """Through the command. Every episode has 50 steps, so the work grows with their number."""
    task = "--env Pendulum-v1 --max-episode-steps 50 --num-seeds 2 --methods baseline"
    flags = {
        "episodes": "--episodes {}00",
        "steps, in groups": "--group-size 4 --total-steps {}0000",
        "seeds": "--episodes 200 --num-seeds {}",
        "audit": "--episodes 8 --batch-episodes 8 --audit {}000",
    }

    def quickest(its_flags: str) -> Cost:
        """A short command is mostly start-up, whose noise would swamp the rest."""
        return min(command(f"{task} {its_flags}") for _ in range(3))

    start_up = quickest("--episodes 2").seconds
    for name, flag in flags.items():
        size = 1 if name == "audit" else 4
        small = quickest(flag.format(size))
        large = command(f"{task} {flag.format(10 * size)}")
        slower = (large.seconds - start_up) / (small.seconds - start_up) / 10
        row(
            f"10× the {name}: time per step; peak memory", slower, large.megabytes / small.megabytes
        )


def main(
    rounds: int = 3,
    earlier: Path | None = None,
    parts: tuple[Part, ...] = ("training", "commands", "features", "growth"),
) -> None:
    """Print the table in docs/performance.md. `earlier` is another checkout to compare with."""
    torch.set_num_threads(1)
    print(f"{cpu_name()}\n\n| measure | result |\n|---|---|")
    if "training" in parts:
        training(rounds)
    if "commands" in parts:
        commands(rounds, earlier)
    if "features" in parts:
        features()
    if "growth" in parts:
        growth()


if __name__ == "__main__":
    tyro.cli(main)
