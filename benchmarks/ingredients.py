"""What each ingredient of the defaults adds: train `baseline` without it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import tyro
from torch import nn

import reinforce_with_baseline as script
from reinforce_lab.command.planning import worker_count
from reinforce_lab.command.workers import run_all
from reinforce_lab.measure.statistics import estimate
from reinforce_lab.play.scaling import IntoBox
from reinforce_with_baseline import Settings, make_optimizer

TASKS = {"CartPole-v1": (300, 16), "Acrobot-v1": (250, 8), "Pendulum-v1": (800, 6)}  # and seeds


def at_a_constant_rate(policy: script.Policy, settings: Settings) -> tuple:
    optimizer, _ = make_optimizer(policy, settings)
    return optimizer, script.LambdaLR(optimizer, lambda _: 1)


def with_usual_momentum(policy: script.Policy, settings: Settings) -> tuple:
    optimizer, scheduler = make_optimizer(policy, settings)
    optimizer.param_groups[0]["betas"] = 0.9, 0.999
    return optimizer, scheduler


def unbounded(task: script.Task) -> IntoBox:
    box = IntoBox(task)
    box.bounded.fill_(False)
    return box


def replacing(name: str, part: Any) -> Callable[[], AbstractContextManager]:
    return lambda: patch.object(script, name, part)


WITHOUT: dict[str, Callable[[], AbstractContextManager]] = {
    "nothing": nullcontext,
    "standardised states": replacing("Standardize", lambda *_: nn.Identity()),
    "the small start": replacing("shrink_last_layer", lambda *_: None),
    "the horizon critic": lambda: patch.dict(script.METHODS, baseline=script.StateValue),
    "the falling rate": replacing("make_optimizer", at_a_constant_rate),
    "the lower momentum": replacing("make_optimizer", with_usual_momentum),
    "centred gradients": replacing("linear_layers", lambda _: []),
    "the bound on the mean": replacing("IntoBox", unbounded),
    "all but the critic": nullcontext,
}


def returns(job: tuple[str, str, int], _: Callable) -> np.ndarray:
    without, env, seed = job
    scaling: Any = "none" if without == "all but the critic" else "auto"
    settings = Settings(env=env, episodes=TASKS[env][0], probe_episodes=0, scaling=scaling)
    with WITHOUT[without]():
        return script.train(settings, "baseline", seed).curves["return"]


def cell(without: str, env: str) -> str:
    if without == "the bound on the mean" and env != "Pendulum-v1":
        return ""  # their actions are discrete
    jobs = [(without, env, seed) for seed in range(TASKS[env][1])]
    curves = np.array(run_all(returns, jobs, worker_count(None)))
    whole = estimate(curves.mean(axis=1))
    worst = curves[:, -50:].mean(axis=1).min()
    return f"{whole['mean']:.0f} [{whole['low']:.0f}, {whole['high']:.0f}]; {worst:.0f}"


def main() -> None:
    """Print the table in docs/results.md: the mean return of all episodes; the worst seed's end."""
    heads = (
        f"{env}, {episodes} episodes, {seeds} seeds" for env, (episodes, seeds) in TASKS.items()
    )
    print("| without |", " | ".join(heads), "|\n|---|---|---|---|")
    for without in WITHOUT:
        print(f"| {without} |", " | ".join(cell(without, env) for env in TASKS), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
