"""Speed and memory, as ratios within one run: a noisy machine moves both sides alike."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
import tyro
from torch import Tensor, nn
from torch.distributions import Categorical

import reinforce_with_baseline as script
from benchmarks import plain_loop
from benchmarks.machine import cpu_name
from reinforce_lab import notes
from reinforce_with_baseline import Policy, Settings

MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # bytes there, KiB on Linux
# A child starts with its parent's peak memory, so a small process stands between the two.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(
    flags: str, folder: Path, name: str = "reinforce_with_baseline.py"
) -> tuple[float, float]:
    """Its seconds, and the peak megabytes of its largest process."""
    start = time.perf_counter()
    arguments = [sys.executable, name, "--workers=2", f"--output-dir={folder}", *flags.split()]
    peak = subprocess.check_output([sys.executable, "-c", PEAK, *arguments])
    return time.perf_counter() - start, int(peak) / MAXRSS_PER_MB


def per_step(policy: type, episodes: int, seed: int) -> float:
    """CPU microseconds for each training step of `baseline`."""
    with patch.object(script, "Policy", policy), patch.object(notes, "say"):
        script.train(Settings(episodes=2), "baseline", 0)
        start = time.process_time()
        run = script.train(Settings(episodes=episodes, probe_episodes=0), "baseline", seed)
    return 1e6 * (time.process_time() - start) / run.curves["steps"].sum()


def plain_per_step() -> float:
    plain_loop.train(with_critic=True, episodes=1)
    start = time.process_time()
    steps = plain_loop.train(with_critic=True, episodes=150)
    return 1e6 * (time.process_time() - start) / steps


def in_place_of_relu(*layers: Callable[[], nn.Module]) -> type:
    class Edited(Policy):
        def __init__(self, task: script.Task, settings: Settings) -> None:
            super().__init__(task, settings)
            self.net[1], self.net[3] = (nn.Sequential(*(x() for x in layers)) for _ in range(2))

    return Edited


class Tempered(Policy):
    def forward(self, states: Tensor) -> Categorical:
        return Categorical(logits=self.net(self.standardize(states)) / 2)


def row(measure: str, *cells: Any) -> None:
    print(f"| {measure} |", "; ".join(f"{x:.3g}" for x in cells), "|", flush=True)


def training(rounds: int) -> None:
    compiled = {kind.__name__: in_place_of_relu(kind) for kind in (nn.Tanh, nn.GELU, nn.ELU)}
    compiled["LayerNorm"] = in_place_of_relu(lambda: nn.LayerNorm(128), nn.ReLU)
    others = {
        "a temperature": Tempered,
        "dropout": in_place_of_relu(nn.ReLU, lambda: nn.Dropout(0.1)),
    }
    times = [
        {"plain": plain_per_step(), "stock": per_step(Policy, 300, seed)}
        | {name: per_step(kind, 300, seed) for name, kind in compiled.items()}
        | {name: per_step(kind, 150, seed) for name, kind in others.items()}
        for seed in range(rounds)
    ]

    def ratio(slower: str, quicker: str) -> float:
        return median(each[slower] / each[quicker] for each in times)

    row(
        "µs per step: the plain loop; ours",
        *(median(x[k] for x in times) for k in ("plain", "stock")),
    )
    row("steps per second ÷ the plain loop's", ratio("plain", "stock"))
    row(f"with {'; '.join(compiled)} ÷ the stock policy's", *(ratio("stock", x) for x in compiled))
    row(f"with {'; '.join(others)} ÷ the plain loop's", *(ratio("plain", x) for x in others))


def commands(folder: Path) -> None:
    start_up = command("--episodes 2 --num-seeds 2", folder)[0]
    row(
        "seconds: a command with next to no training; the default", start_up, command("", folder)[0]
    )
    replays = []
    for env in "CartPole-v1", "Acrobot-v1", "CliffWalking-v1":
        command(f"--env {env} --episodes 150 --num-seeds 1", folder / env)
        runs = " ".join(map(str, (folder / env).glob("runs/*.pt")))
        replays.append(command(f"--policy {runs}", folder, "render_cartpole_baseline.py")[0])
    row("seconds to replay saved runs of CartPole; Acrobot; CliffWalking", *replays)
    six = "--methods baseline vanilla leave-one-out grpo standardized gae --batch-episodes 8"
    audited = command(f"{six} --episodes 200 --audit 10000 --num-seeds 1", folder)[0]
    row("seconds to audit six methods on 10,000 episodes", audited)


def growth(folder: Path) -> None:
    """Every episode has 50 steps, so ten times the episodes is ten times the work."""
    task = "--env Pendulum-v1 --max-episode-steps 50 --num-seeds 2 --methods baseline"
    flags = {
        "episodes": "--episodes {}00",
        "seeds": "--episodes 300 --num-seeds {}",
        "window": "--episodes 600 --window {}0",
        "audit": "--episodes 2 --batch-episodes 8 --audit {}00",
        "evaluation": "--episodes 2 --eval-episodes {}00",
    }
    start_up = command(f"{task} --episodes 2", folder)[0]
    for name, flag in flags.items():
        small, large = (command(f"{task} {flag.format(size)}", folder) for size in (4, 40))
        slower = (large[0] - start_up) / (small[0] - start_up) / (1 if name == "window" else 10)
        row(f"10× the {name}: time per step; peak memory", slower, large[1] / small[1])


def main(rounds: int = 3) -> None:
    """Print the table in docs/performance.md."""
    torch.set_num_threads(1)
    print(f"{cpu_name()}\n\n| measure | result |\n|---|---|")
    training(rounds)
    with tempfile.TemporaryDirectory() as folder:
        commands(Path(folder))
        growth(Path(folder))


if __name__ == "__main__":
    tyro.cli(main)
