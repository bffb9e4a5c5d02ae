"""What each ingredient of the defaults adds: train without it, on a task that needs it.

An ingredient is taken out by replacing a piece of the source text. The small tasks are the tests'.
"""

import inspect
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import tyro

import reinforce_with_baseline as script
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.measure.statistics import across_seeds, final_return
from reinforce_lab.notes import Advance
from reinforce_lab.play import scaling
from reinforce_lab.report.numbers import number, with_interval

sys.path.append(str(Path(__file__).parent.parent / "tests"))


class Trial(NamedTuple):
    env: str
    episodes: int
    seeds: int
    method: str = "baseline"
    lr: float = 1e-3
    env_kwargs: tuple[tuple[str, float], ...] = ()


class Edit(NamedTuple):
    old: str
    new: str


CARTPOLE = Trial("CartPole-v1", 200, 16)
INGREDIENTS = {
    "the critic's clock": (CARTPOLE, Edit('"baseline": TimeAwareValue', '"baseline": StateValue')),
    "the task's own end": (
        Trial("toy_envs:Shift-v0", 200, 4),
        Edit("episode.steps == self.longest", "False"),
    ),
    "standardised states": (
        CARTPOLE,
        Edit(
            "self.standardize = standardizer(task, settings)", "self.standardize = lab.RawUnits()"
        ),
    ),
    "stand-ins left out": (
        Trial("toy_envs:Blind-v0", 300, 4),
        Edit("self.groups,", "self.groups + np.array([0, 0, np.inf]),"),
    ),
    "actions in units of the box": (
        Trial("toy_envs:Dial-v0", 300, 4, env_kwargs=(("low", 5), ("high", 35))),
        Edit("policy.into_box = lab.IntoBox(policy.task)", "pass"),
    ),
    "a tiny ε": (
        Trial("toy_envs:Cue-v0", 300, 4, env_kwargs=(("pay", 1e-12),)),
        Edit("POLICY_EPSILON = 1e-20", "POLICY_EPSILON = 1e-8"),
    ),
    "a bound on the mean": (
        Trial("toy_envs:Turns-v0", 600, 8),
        Edit("tensor(bounded)", "tensor(bounded & False)"),
    ),
    "a small start": (
        Trial("Acrobot-v1", 300, 16),
        Edit("FIRST_LOGIT_SCALE = 0.01", "FIRST_LOGIT_SCALE = 1"),
    ),
    "centred gradients": (CARTPOLE, Edit("lab.linear_layers(policy)[1:]", "[]")),
    "lower momentum": (CARTPOLE, Edit("(0.7, 0.999)", "(0.9, 0.999)")),
    "a falling rate": (
        Trial("toy_envs:Dial-v0", 2000, 8, method="vanilla", lr=4e-3),
        Edit("(1 + updates / UPDATES_TO_SLOW_DOWN) ** -0.5", "1"),
    ),
    "a quicker rate for the spread": (
        Trial("toy_envs:Steer-v0", 1000, 4),
        Edit("SPREAD_SPEED_UP = 6", "SPREAD_SPEED_UP = 1"),
    ),
    "steps that narrow with the spread": (
        Trial("toy_envs:Steer-v0", 1000, 8, lr=1e-2),
        Edit("min(spread, 1)", "1"),
    ),
}
NO_EDIT = Edit("", "")


def edited_names(edit: Edit) -> tuple[Any, dict[str, Any]]:
    """The module that holds the text, and its names after the edit."""
    module = script if edit.old in inspect.getsource(script) else scaling
    source = inspect.getsource(module)
    if edit.old not in source:
        raise ValueError(f"the source no longer has {edit.old!r}")
    names = {"__name__": module.__name__}
    exec(compile(source.replace(edit.old, edit.new), inspect.getfile(module), "exec"), names)
    return module, names


def train_edited(trial: Trial, edit: Edit, seed: int, advance: Advance) -> np.ndarray:
    settings = script.Settings(env=trial.env, episodes=trial.episodes, lr=trial.lr)
    settings = replace(settings, env_kwargs=dict(trial.env_kwargs), probe_episodes=0)
    module, names = edited_names(edit)
    if module is script:
        return names["train"](settings, trial.method, seed).curves["return"]
    with (
        patch.object(scaling.Standardize, "observe", names["Standardize"].observe),
        patch.object(script.lab, "IntoBox", names["IntoBox"]),
    ):
        return script.train(settings, trial.method, seed).curves["return"]


@cache
def returns_of(trial: Trial, edit: Edit, first_seed: int) -> np.ndarray:
    """[seeds, episodes]"""
    seeds = range(first_seed, first_seed + trial.seeds)
    return np.array(run_all(partial(train_edited, trial, edit), seeds, worker_count(None)))


def main(first_seed: int = 0, only: tuple[str, ...] = ()) -> None:
    """Print the table in docs/results.md: the mean return of all episodes."""
    print("| ingredient | task, episodes, seeds | with; without | gain | worst seed's last 50 |")
    print("|---|---|---|---|---|")
    for name in only or INGREDIENTS:
        trial, edit = INGREDIENTS[name]
        with_it = returns_of(trial, NO_EDIT, first_seed)
        without = returns_of(trial, edit, first_seed)
        task = f"{trial.env}, {trial.episodes}, {trial.seeds}"
        means = f"{number(with_it.mean())}; {number(without.mean())}"
        gain = with_interval(across_seeds((with_it - without).mean(axis=1)), "+")
        worst = [number(min(map(final_return, returns))) for returns in (with_it, without)]
        print(f"| {name} | {task} | {means} | {gain} | {'; '.join(worst)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
