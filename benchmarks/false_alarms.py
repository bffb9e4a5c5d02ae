"""How often does the audit of one seed accuse an unbiased method, and catch a biased one?"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import tyro

from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.measure.audit import audit_seed
from reinforce_lab.measure.verdicts import judge
from reinforce_with_baseline import Settings, algorithm

METHODS = ("baseline", "leave-one-out", "clock-only", "standardized")
LADDER = Settings(env="benchmarks.exact_tasks:Ladder-v0", gamma=1, episodes=40, batch_episodes=8)


def verdicts(settings: Settings, episodes: int, seed: int, advance: Callable) -> list[str]:
    found = audit_seed(algorithm(), settings, METHODS, episodes, seed, advance)
    return [judge([each], episodes)["verdict"] for each in found.methods.values()]


def main(seeds: int = 100, episodes: int = 1000, env: str = LADDER.env) -> None:
    """Print the table in docs/method.md. The first three methods are unbiased by proof."""
    kinds = "no bias found", "inconclusive", "rescaled", "biased", "no signal"
    print("| method |", " | ".join(kinds), "|\n" + "|---" * 6 + "|")
    work = partial(verdicts, replace(LADDER, env=env), episodes)
    found = run_all(work, range(seeds), worker_count(None), seeds * (episodes + LADDER.episodes))
    for method, counts in zip(METHODS, map(Counter, zip(*found, strict=True)), strict=True):
        print(f"| `{method}` |", " | ".join(str(counts[kind]) for kind in kinds), "|")


if __name__ == "__main__":
    tyro.cli(main)
