"""Replay trained policies as GIFs: one for each, and one with all of them side by side."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from reinforce_lab import Algorithm
from reinforce_lab.command import replays
from reinforce_lab.command.flags import run_command
from reinforce_lab.command.options import ReplayOptions
from reinforce_lab.command.planning import check_greedy_action, plan_run
from reinforce_lab.command.publishing import print_written
from reinforce_lab.command.replays import Subject
from reinforce_lab.command.spelling import paths
from reinforce_lab.command.training import find_saved_runs, train_runs
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.errors import BadInput
from reinforce_lab.notes import plural
from reinforce_lab.play.environments import without_module
from reinforce_lab.report.colours import colours
from reinforce_lab.report.panels import Show
from reinforce_lab.store.earlier import replacing
from reinforce_lab.store.locks import Locks
from reinforce_lab.store.run_files import load_run
from reinforce_with_baseline import Settings, algorithm


def render(script: Algorithm, settings: Settings, options: ReplayOptions) -> None:
    if options.policy is None:
        render_experiment(script, settings, options)
    else:
        render_files(script, settings, paths(options.policy), options)


def render_experiment(script: Algorithm, settings: Settings, options: ReplayOptions) -> None:
    """Show the very runs that the experiment gets for this seed. Saved ones are reused."""
    jobs = [plan_run(script, settings, method, options.output_dir) for method in options.methods]
    jobs = [replace(job, seed=options.seed or 0) for job in jobs]
    replays.check_renderer(script, jobs[0].settings)
    if options.greedy:
        check_greedy_action(jobs[0])
    with Locks() as locks:
        locks.claim([options.output_dir])
        files = find_saved_runs(jobs, options.workers)
        files |= train_runs([job for job in jobs if job not in files], options.workers)
        subjects = [Subject(job.method, load_run(files[job])) for job in jobs]
        write_gifs(script, subjects, options)


def render_files(
    script: Algorithm, settings: Settings, files: list[Path], options: ReplayOptions
) -> None:
    if not files:
        raise BadInput("--policy needs at least one run file")
    typed = {name: value for name, value in vars(settings).items() if name in options.typed}
    runs = [replays.load_policy(script, path, typed) for path in files]
    tasks = {without_module(run.settings["env"]) for run in runs}
    if len(tasks) > 1:
        raise BadInput(f"--policy: cannot compare {' with '.join(sorted(tasks))}")

    methods = [run.method for run in runs]
    subjects = []
    for path, run in zip(files, runs, strict=True):
        name = run.method if methods.count(run.method) == 1 else path.stem
        subjects.append(Subject(name, run))
    with Locks() as locks:
        locks.claim([options.output_dir])
        write_gifs(script, subjects, options)


def write_gifs(script: Algorithm, subjects: list[Subject], options: ReplayOptions) -> None:
    first_run = subjects[0].run
    if options.seed is None:
        options.seed = first_run.seed
    workers = worker_count(options.workers)
    shows = run_all(partial(replays.film, script, options), subjects, workers)
    palette = colours({str(place): subject.run.method for place, subject in enumerate(subjects)})
    for show, colour in zip(shows, palette.values(), strict=True):
        show.colour = colour
        print_returns(show)

    names = replays.gif_names(first_run.settings["env"], [subject.name for subject in subjects])
    files = [options.output_dir / name for name in names]
    with replacing(options.output_dir, files) as temporaries:
        contents: list[list[Show] | Show] = [shows, *shows]  # the comparison comes first
        gifs = run_all(replays.encode, contents, workers)
        for path, gif in zip(files, gifs, strict=True):
            temporaries[path].write_bytes(gif)
    print_written(files)


def print_returns(show: Show) -> None:
    for replay in show.replays:
        steps = plural(replay.last_step, "step")
        print(f"{show.title}: return {replay.score:g} in {steps}, {replay.ending}")
    print(f"{show.title}: mean return {fmean(replay.score for replay in show.replays):g}\n")


def main(flags: list[str] | None = None) -> None:
    # pygame only draws into memory here. Under the "dummy" video driver, some tasks draw nothing.
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    run_command(algorithm(), ReplayOptions, render, flags)


if __name__ == "__main__":
    main()
