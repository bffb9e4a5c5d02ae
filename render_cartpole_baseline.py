"""Replay trained policies as GIFs: one for each, and one with all of them side by side."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated

from reinforce_lab.command import replays
from reinforce_lab.command.flags import Shared, paths, run_command
from reinforce_lab.command.planning import obtain, plan_run, worker_count
from reinforce_lab.command.workers import run_all
from reinforce_lab.errors import BadInput
from reinforce_lab.measure.run import Algorithm, Run
from reinforce_lab.notes import plural
from reinforce_lab.report.colours import colours
from reinforce_lab.settings import SEEDS, Range
from reinforce_lab.store.files import staged, writing_to
from reinforce_lab.store.run_files import load_run
from reinforce_with_baseline import Settings, algorithm

Players = list[tuple[str, Run]]  # each run, and the name of its GIF


@dataclass
class Options(Shared):
    """Replay trained policies as GIFs."""

    seed: Annotated[int | None, SEEDS] = None  # None is 0, or the first --policy file's
    policy: tuple[Path, ...] | None = None  # run files to replay, in place of training
    replays: Annotated[int, Range(1, 100)] = 10  # episodes of each policy in the comparison
    greedy: bool = False  # take the likeliest action, and do not sample
    speed: Annotated[float, Range(0.01, 1000)] = 1.0  # of the GIFs; 1 is real time


def render(script: Algorithm, settings: Settings, options: Options) -> None:
    folder = options.output_dir
    if options.policy is not None:
        players = saved_players(script, settings, paths(options.policy))
        with writing_to([folder]):
            return show(script, players, options)
    # The very runs that the experiment gets for this seed, reused where it has saved them.
    jobs = [plan_run(script, settings, method, folder) for method in options.methods]
    replays.check_renderer(script, jobs[0].settings)
    with writing_to([folder]):
        jobs = [replace(job, seed=options.seed or 0) for job in jobs]
        files = obtain(jobs, options.workers, True, False, lambda: None)
        show(script, [(job.method, load_run(files[job])) for job in jobs], options)


def saved_players(script: Algorithm, settings: Settings, files: list[Path]) -> Players:
    if not (runs := [replays.load_policy(script, path, settings) for path in files]):
        raise BadInput("--policy needs at least one run file")
    if len(tasks := {run.settings["env"].rpartition(":")[2] for run in runs}) > 1:
        raise BadInput(f"--policy: cannot compare {' with '.join(sorted(tasks))}")
    methods = [run.method for run in runs]
    return [
        (path.stem if methods.count(run.method) > 1 else run.method, run)
        for path, run in zip(files, runs, strict=True)
    ]


def show(script: Algorithm, players: Players, options: Options) -> None:
    (_, first), workers = players[0], worker_count(options.workers)
    options.seed = first.seed if options.seed is None else options.seed
    shows = run_all(partial(replays.film, script, options), players, workers)
    palette = colours({str(index): run.method for index, (_, run) in enumerate(players)})
    for each, colour in zip(shows, palette.values(), strict=True):
        each.colour, ends = colour, [replay.frames[-1] for replay in each.replays]
        for end, replay in zip(ends, each.replays, strict=True):
            steps = plural(end.step, "step")
            print(f"{each.title}: return {end.score:g} in {steps}, {replay.ending}")
        print(f"{each.title}: mean return {fmean(end.score for end in ends):g}\n")
    names = replays.gif_names(first.settings["env"], [name for name, _ in players])
    with staged(options.output_dir, [options.output_dir / name for name in names]) as temporary:
        gifs = run_all(replays.encode, [shows, *shows], workers)  # the comparison comes first
        for path, gif in zip(temporary.values(), gifs, strict=True):
            path.write_bytes(gif)
    print("Wrote", *temporary, sep="\n  ")


def main() -> None:
    # pygame only draws into memory here, so it needs no display and no sound device.
    os.environ.update(
        SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1"
    )
    run_command(algorithm(), Options, render, "To go on, repeat the command.")


if __name__ == "__main__":
    main()
