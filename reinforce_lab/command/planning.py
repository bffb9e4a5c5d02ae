"""Check a command's settings against their task, and get the runs that it asks for."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import torch

from reinforce_lab.command.workers import run_all
from reinforce_lab.measure.memory import BUDGET, bytes_needed
from reinforce_lab.measure.run import REFERENCE, Algorithm
from reinforce_lab.notes import say, say_once
from reinforce_lab.play.environments import FallbackTimeLimit, find_id, layers
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import check
from reinforce_lab.store.identity import Job, code_digest


@dataclass
class Plan:
    algorithm: Algorithm
    settings: Any  # with the values that were left open filled in
    task: Task
    code: str
    memory: float  # the most bytes that one run can need

    @staticmethod
    def of(algorithm: Algorithm, settings: Any, methods: Sequence[str] = ()) -> "Plan":
        check(settings)
        for method in methods:
            algorithm.check_batch(method, settings)
        settings = replace(settings, env=find_id(settings.env))
        with algorithm.make_env(settings, 0) as env:
            task = Task.of(env)
            code = code_digest(algorithm, methods, settings.env, env)
        memory = bytes_needed(settings, task)
        if any(isinstance(layer, FallbackTimeLimit) for layer in layers(env)):
            say_once(
                f"{task.name} has no time limit, so episodes end after {task.step_limit} steps. "
                "--max-episode-steps changes that."
            )
        limit = settings.max_episode_steps or task.step_limit
        value_lr = settings.value_lr or settings.lr
        settings = replace(settings, value_lr=value_lr, max_episode_steps=limit)
        return Plan(algorithm, settings, task, code, memory)

    def job(self, method: str, seed: int, folder: Path) -> Job:
        return Job(self.algorithm, self.settings, method, seed, self.code, folder)


def worker_count(asked: int | None, memory: float = 1) -> int:
    """Fewer than were asked for, where that many runs at once could exceed the budget."""
    return max(1, min(asked or joblib.cpu_count(), int(BUDGET // memory)))


def load_optimizers() -> None:
    """Half of torch loads with the first optimiser. Forked workers then have it already."""
    gc.disable()  # it would search a growing heap again and again, and find nothing
    try:
        torch.optim.Adam([torch.zeros(1)])
    finally:
        gc.enable()


def obtain(
    jobs: list[Job],
    workers: int,
    reuse: bool,
    announce: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Path]:
    """Each job's run file: a saved one that passes its check, if allowed, or else a new one."""
    load_optimizers()
    paths: dict[int, Path] = {}
    saved = [index for index, job in enumerate(jobs) if reuse and job.candidates()]
    checks = run_all(Job.find, [jobs[index] for index in saved], workers, episodes(jobs, saved))
    for index, (path, complaints) in zip(saved, checks, strict=True):
        if path:
            paths[index] = path
        for complaint in complaints:
            say(f"{complaint}: training that run again.")
    missing = [index for index in range(len(jobs)) if index not in paths]
    if announce:
        say(f"Reusing {len(paths)} of {len(jobs)} runs; training {len(missing)}.")

    if workers > 1:  # longest first, so that no core idles at the end; the reference has no probe
        missing.sort(key=lambda at: (-jobs[at].settings.episodes, jobs[at].method == REFERENCE))
    to_train = [jobs[index] for index in missing]
    trained = run_all(Job.train, to_train, workers, episodes(jobs, missing), meanwhile)
    for index, (path, note) in zip(missing, trained, strict=True):
        paths[index] = path
        say_once(note)
    return [paths[index] for index in range(len(jobs))]


def episodes(jobs: list[Job], chosen: list[int]) -> int:
    return sum(jobs[index].settings.episodes for index in chosen)
