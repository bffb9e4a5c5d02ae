"""What each ingredient of the defaults adds: train `baseline` without it, on a task that needs it.

An ingredient is taken out by replacing a piece of the source text. The small tasks are the tests'.
"""

import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import tyro

import reinforce_with_baseline as script
from reinforce_lab.command.planning import worker_count
from reinforce_lab.command.workers import run_all
from reinforce_lab.measure.statistics import estimate
from reinforce_lab.play import actor, scaling
from reinforce_lab.report.table import number, with_interval

sys.path.append(str(Path(__file__).parent.parent / "tests"))


def task(env: str, episodes: int, seeds: int, **settings: Any) -> tuple[int, dict[str, Any]]:
    return seeds, {
        "env": env if "-v" in env else f"toy_envs:{env}-v0",
        "episodes": episodes,
    } | settings


CARTPOLE, NOISY = task("CartPole-v1", 200, 16), task("Dial", 2000, 8, method="vanilla", lr=4e-3)
INGREDIENTS = {  # the task, the text to replace, and its replacement
    "standardised states": (CARTPOLE, "Standardize(task) if scaled", "Standardize(task) if False"),
    "outliers left out": (task("Blind", 300, 4), "self.seen >= self.next_look", "False"),
    "actions in units of the box": (
        task("Dial", 300, 4, env_kwargs={"low": 5, "high": 35}),
        "IntoBox(task) if scaled",
        "IntoBox(task) if False",
    ),
    "a tiny ε": (task("Cue", 300, 4, env_kwargs={"pay": 1e-12}), "1e-20", "1e-8"),
    "a bound on the mean": (task("Turns", 600, 8), "tensor(bounded)", "tensor(bounded & False)"),
    "a small start": (task("Acrobot-v1", 300, 16), "shrink_last_layer(self.net, 0.01)", "pass"),
    "centred gradients": (CARTPOLE, "linear_layers(policy)[1:]", "[]"),
    "lower momentum": (CARTPOLE, "(0.7, 0.999)", "(0.9, 0.999)"),
    "a falling rate": (NOISY, "(1 + updates / 750) ** -0.5", "1"),
    "a quicker rate for the spread": (task("Steer", 1000, 4), "6 * settings.lr", "settings.lr"),
    "steps that narrow with the spread": (
        task("Steer", 1000, 8, lr=1e-2),
        "min(log_std.mean().exp().item(), 1)",
        "1",
    ),
    "the critic's clock": (CARTPOLE, '"baseline": TimeAwareValue', '"baseline": StateValue'),
    "the task's own end": (task("Shift", 200, 4), "length == self.longest", "False"),
}


def returns_of(job: tuple[dict, str, str, int], _: Callable) -> tuple[float, float]:
    (settings, old, new, seed), method = job, job[0].get("method", "baseline")
    settings = {name: value for name, value in settings.items() if name != "method"}
    modules = (script,) if old in inspect.getsource(script) else (scaling, actor, script)
    with ExitStack() as stack:
        for module in modules:
            text = inspect.getsource(module).replace(old, new)
            stack.enter_context(patch.dict(vars(module)))
            exec(compile(text, inspect.getfile(module), "exec"), vars(module))
        run = script.train(script.Settings(**settings, probe_episodes=0), method, seed)
    return run.curves["return"].mean(), run.curves["return"][-50:].mean()


def main(first_seed: int = 0, only: tuple[str, ...] = ()) -> None:
    """Print the table in docs/results.md: the mean return of all episodes."""
    print("| ingredient | task | with; without | gain | worst seed's end |\n" + "|---" * 5 + "|")
    with_all: dict[str, np.ndarray] = {}
    for name in only or INGREDIENTS:
        (count, settings), old, new = INGREDIENTS[name]

        def returns(*edit: str, settings: dict = settings, count: int = count) -> np.ndarray:
            jobs = [(settings, *edit, first_seed + seed) for seed in range(count)]
            return np.array(run_all(returns_of, jobs, worker_count(None)))

        if (key := ", ".join(f"{x}={y}" for x, y in settings.items())) not in with_all:
            with_all[key] = returns("", "")
        (ours, our_ends), (without, other_ends) = with_all[key].T, returns(old, new).T
        means = f"{number(ours.mean())}; {number(without.mean())}"
        gain = with_interval(estimate(list(ours - without)), "+")
        worst = f"{number(our_ends.min())}; {number(other_ends.min())}"
        print(f"| {name} | {key[4:]}, {count} seeds | {means} | {gain} | {worst} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
