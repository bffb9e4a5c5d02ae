"""Get the runs of some experiments, by training or from their files, and gather their results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from reinforce_lab.command.jobs import Job, Outcome
from reinforce_lab.command.options import Options
from reinforce_lab.command.planning import Experiment
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.errors import RunFailed
from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.measure.batches import budget
from reinforce_lab.measure.run import Run, Scene
from reinforce_lab.measure.trained import returns_of
from reinforce_lab.notes import Advance, say, say_once
from reinforce_lab.plain_values import plain
from reinforce_lab.play import kernel
from reinforce_lab.play.distributions import NoGreedyAction
from reinforce_lab.report.results import Results
from reinforce_lab.report.summary import Evaluation, summarise_evaluations
from reinforce_lab.start_up import loading_libraries
from reinforce_lab.store.run_files import load_run


def train_experiments(experiments: list[Experiment], options: Options) -> list[Results]:
    jobs = [job for experiment in experiments for job in experiment.jobs]
    files = {}
    if options.resume:
        files = find_saved_runs(jobs, options.workers)
        say(f"Reusing {len(files)} of {len(jobs)} runs; training {len(jobs) - len(files)}.")
    files |= train_runs([job for job in jobs if job not in files], options.workers)
    if not files:
        raise RunFailed("training diverged at every value of the sweep")
    return [gather_results(experiment, files, options) for experiment in experiments]


def find_saved_runs(jobs: list[Job], workers: int | None) -> dict[Job, Path]:
    """The file of each job that has a saved run which passes its check."""
    return files_from(Job.find, [job for job in jobs if job.candidates()], workers)


def train_runs(jobs: list[Job], workers: int | None) -> dict[Job, Path]:
    """The file of each job that did not diverge."""
    if worker_count(workers, jobs) > 1:  # the longest go first, so that no core idles at the end
        jobs = sorted(jobs, key=lambda job: (-budget(job.settings), job.method == REFERENCE))
    return files_from(Job.train, jobs, workers)


def files_from(
    work: Callable[[Job, Advance], Outcome], jobs: list[Job], workers: int | None
) -> dict[Job, Path]:
    with loading_libraries():  # once and here, so that every forked worker has them
        torch.optim.Adam([torch.zeros(1)])  # the first optimiser loads half of torch,
        kernel.fits(np.zeros(1, np.float32), 1)  # and the first kernel half of numba
    total = sum(budget(job.settings) for job in jobs)
    outcomes = run_all(work, jobs, worker_count(workers, jobs), total)
    files = {}
    for job, outcome in zip(jobs, outcomes, strict=True):
        say_once(outcome.note)
        if outcome.path:
            files[job] = outcome.path
    return files


def gather_results(experiment: Experiment, files: dict[Job, Path], options: Options) -> Results:
    results = Results({}, dict(experiment.config))
    for method in options.methods:
        jobs = experiment.jobs_of(method)
        if not all(job in files for job in jobs):
            results.diverged.append(method)
            continue
        paths = [files[job] for job in jobs]
        results.runs[method] = load_for_reports(paths)
        results.files[method] = [path.name for path in paths]
        episodes = experiment.config["eval_episodes"]
        if episodes:
            work = partial(evaluate_file, jobs[0], episodes)
            workers = worker_count(options.workers, jobs)
            evaluations = run_all(work, paths, workers, episodes * len(paths))
            results.evaluations[method] = summarise_evaluations(evaluations)
    results.config["methods"] = list(results.runs)
    return results


def load_for_reports(paths: list[Path]) -> list[Run]:
    """From the files even after training, so that resuming cannot change a byte of the reports."""
    runs: list[Run] = []
    for path in paths:
        # A thousand runs would fill the memory with their weights. Only the first scene is drawn.
        run = replace(load_run(path), policy={}, baseline={})
        if runs:
            run.scene = Scene()
        runs.append(run)
    return runs


def evaluate_file(job: Job, episodes: int, path: Path, advance: Advance) -> Evaluation:
    # The job still has any objects among its settings that a file could not hold.
    run = replace(load_run(path), settings=plain(job.settings))
    sampled = returns_of(job.algorithm, run, episodes, greedy=False)
    try:
        greedy = returns_of(job.algorithm, run, episodes, greedy=True)
    except NoGreedyAction:  # the command has said so before training
        greedy = np.array([np.nan])
    advance(episodes)
    return Evaluation(sampled, greedy)
