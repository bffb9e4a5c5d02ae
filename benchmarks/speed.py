"""Speed and memory, as ratios within one run: a noisy machine moves both sides alike."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from statistics import median
from typing import NamedTuple

from reinforce_lab.flags import DEFAULT_METHODS
from reinforce_with_baseline import Settings, train

import tyro
from tqdm import trange

MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024  # bytes there, KiB on Linux


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: float  # the peak of its largest process, workers included


def run(*arguments: str) -> Finished:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return Finished(output, time.perf_counter() - start, usage.ru_maxrss / MAXRSS_PER_MB)


def experiment(*flags: str) -> Finished:
    with tempfile.TemporaryDirectory() as folder:
        return run("reinforce_with_baseline.py", "--workers", "2", "--output-dir", folder, *flags)


def microseconds_per_step(settings: Settings, seed: int) -> float:
    """Of both default methods together. A probe's time counts, but not its steps."""
    start = time.perf_counter()
    runs = [train(settings, method, seed) for method in DEFAULT_METHODS]
    return 1e6 * (time.perf_counter() - start) / sum(each.curves["steps"].sum() for each in runs)


def main(rounds: int = 3) -> None:
    """Print the tables in docs/performance.md. Each round times every side once, on a new seed."""
    # A child starts with its parent's peak, so measure memory before this process trains.
    experiment("--episodes", "1")  # fills numba's and matplotlib's caches
    memory = {
        "default": experiment().megabytes,
        "10× episodes": experiment("--episodes", "5000").megabytes,
        "10× seeds": experiment("--num-seeds", "100").megabytes,
    }
    sides = {
        "fast path": Settings(probe_episodes=0),
        "fast path with probe": Settings(),
        "Gymnasium path": Settings(probe_episodes=0, rollout="gymnasium"),
        "10× window": Settings(probe_episodes=0, window=500),
        "10× episodes": Settings(probe_episodes=0, episodes=5000),
    }
    for path in ("auto", "gymnasium"):
        train(Settings(episodes=2, rollout=path), "baseline", 0)

    times: dict[str, list[float]] = defaultdict(list)
    for seed in trange(rounds, unit="round", disable=None, leave=False):
        plain = run("benchmarks/plain_loop.py")
        steps, seconds = map(float, plain.output.split())
        times["plain loop"].append(1e6 * seconds / steps)
        times["plain command"].append(plain.seconds)
        times["default command"].append(experiment().seconds)
        for name, settings in sides.items():
            times[name].append(microseconds_per_step(settings, seed))

    def row(measure: str, top: str, bottom: str, unit: str = "µs") -> None:
        ratios = [a / b for a, b in zip(times[top], times[bottom], strict=True)]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        medians = f"{median(times[top]):.1f} ÷ {median(times[bottom]):.1f} {unit}"
        print(f"| {measure} | {spread} | {medians} |")

    print(f"| measure | ratio: median of {rounds} rounds (range) | medians |\n|---|---|---|")
    for side in ("fast path", "fast path with probe", "Gymnasium path"):
        row(f"steps per second, {side} ÷ plain loop", "plain loop", side)
    row("default command ÷ plain loop's one seed", "default command", "plain command", "s")
    for side in ("10× episodes", "10× window"):
        row(f"time per step, {side} ÷ default", side, "fast path")
    for side in ("10× episodes", "10× seeds"):
        top, bottom = memory[side], memory["default"]
        print(
            f"| peak memory, {side} ÷ default | {top / bottom:.2f} | {top:.0f} ÷ {bottom:.0f} MB |"
        )


if __name__ == "__main__":
    tyro.cli(main)
