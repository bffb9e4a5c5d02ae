"""Check a command's settings against their task, and get the runs that it asks for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import torch

from reinforce_lab.command.workers import run_all
from reinforce_lab.measure.memory import BUDGET, bytes_needed
from reinforce_lab.measure.run import REFERENCE, Algorithm
from reinforce_lab.notes import say, say_once
from reinforce_lab.play.environments import find_id, time_limit
from reinforce_lab.play.spaces import Task
from reinforce_lab.settings import check
from reinforce_lab.store.identity import Job, code_digest


def plan_run(
    algorithm: Algorithm, settings: Any, method: str, folder: Path, audited: int = 0
) -> Job:
    """Seed 0, with the settings that were left open filled in. `audited` counts methods."""
    check(settings)
    algorithm.check_batch(method, settings)
    settings = replace(settings, env=find_id(settings.env))
    with algorithm.make_env(settings, 0) as env:
        task, code = Task.of(env), code_digest(algorithm, method, settings.env, env)
    fixed, per_step = bytes_needed(settings, task, audited)
    memory = fixed + per_step * settings.batch_episodes * task.step_limit  # at worst
    if not (limit := time_limit(settings)):
        say_once(
            f"{task.name} has no time limit, so episodes end after {task.step_limit} steps. "
            "--max-episode-steps changes that."
        )
    value_lr = settings.value_lr or settings.lr
    settings = replace(settings, value_lr=value_lr, max_episode_steps=limit or task.step_limit)
    return Job(algorithm, settings, method, 0, code, folder, memory)


def worker_count(asked: int | None, jobs: Sequence[Job] = ()) -> int:
    """Fewer than were asked for, where that many runs at once could exceed the budget."""
    fitting = int(BUDGET // max((job.memory for job in jobs), default=1))
    return max(1, min(asked or joblib.cpu_count(), fitting))


def obtain(
    jobs: list[Job], workers: int | None, reuse: bool, announce: bool, meanwhile: Callable
) -> dict[Job, Path]:
    """Each job's run file: a saved one that passes its check, if allowed, or else a new one."""
    torch.optim.Adam([torch.zeros(1)])  # loads half of torch, which forked workers then have
    paths: dict[Job, Path] = {}

    def do(work: Callable, chosen: list[Job]) -> None:
        episodes = sum(job.settings.episodes for job in chosen)
        done = run_all(work, chosen, worker_count(workers, jobs), episodes, meanwhile)
        for job, (path, note) in zip(chosen, done, strict=True):
            paths.update({job: path} if path else {})
            say_once(note)

    do(Job.find, [job for job in jobs if reuse and job.candidates()])
    missing = [job for job in jobs if job not in paths]
    if announce:
        say(f"Reusing {len(paths)} of {len(jobs)} runs; training {len(missing)}.")
    if worker_count(workers, jobs) > 1:  # longest first, so that no core idles at the end
        missing.sort(key=lambda job: (-job.settings.episodes, job.method == REFERENCE))
    do(Job.train, missing)
    return paths
