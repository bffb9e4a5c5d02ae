"""How often does the audit of one seed accuse a method that is unbiased by proof?"""

from collections import Counter
from functools import partial
from typing import Literal

import tyro

from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.measure.audit import audit_seed
from reinforce_lab.measure.verdicts import judge
from reinforce_lab.notes import Advance
from reinforce_with_baseline import Settings, algorithm

METHODS = ("baseline", "leave-one-out", "clock-only")
VERDICTS = ("no bias found", "inconclusive", "no signal", "rescaled", "not the gradient", "biased")
TASKS = {
    "ladder": Settings(env="benchmarks.ladder:Ladder-v0", gamma=1, episodes=40, batch_episodes=8),
    "cartpole": Settings(episodes=80, batch_episodes=8),
}


def verdicts(settings: Settings, episodes: int, seed: int, advance: Advance) -> dict[str, str]:
    found = audit_seed(algorithm(), settings, METHODS, episodes, seed, advance)
    return {name: judge([each], episodes)["verdict"] for name, each in found.methods.items()}


def main(
    task: Literal["ladder", "cartpole"] = "ladder",
    seeds: int = 100,
    episodes: int = 1000,
    first_seed: int = 0,
) -> None:
    """Count each verdict. The last three are false alarms."""
    work = partial(verdicts, TASKS[task], episodes)
    found = run_all(
        work, range(first_seed, first_seed + seeds), worker_count(None), seeds * episodes
    )
    print("| method |", " | ".join(VERDICTS), "|")
    print("|---" * (1 + len(VERDICTS)) + "|")
    for method in METHODS:
        counts = Counter(of_seed[method] for of_seed in found)
        print(f"| `{method}` |", " | ".join(str(counts[verdict]) for verdict in VERDICTS), "|")


if __name__ == "__main__":
    tyro.cli(main)
