"""Replay trained policies as GIFs: one for each, and one with all of them side by side."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated

from reinforce_lab.command import replays
from reinforce_lab.command.exits import exit_status
from reinforce_lab.command.flags import (
    DEFAULT_METHODS,
    MethodsFlag,
    parse_flags,
    read_methods,
)
from reinforce_lab.command.planning import Plan, obtain, worker_count
from reinforce_lab.command.workers import run_all
from reinforce_lab.notes import plural
from reinforce_lab.report.colours import colours
from reinforce_lab.settings import SEEDS, Range, check
from reinforce_lab.store.files import home, prepare_output, staged, tidying
from reinforce_lab.store.run_files import load_run
from reinforce_with_baseline import Settings, algorithm


@dataclass
class Options:
    """Which policies to replay, and how."""

    methods: MethodsFlag = DEFAULT_METHODS
    seed: Annotated[int | None, SEEDS] = None  # None is 0, or the first --policy file's
    policy: tuple[Path, ...] | None = None  # run files to replay, in place of training
    replays: Annotated[int, Range(1, 100)] = 10  # episodes of each policy in the comparison
    greedy: bool = False  # take the likeliest action, and do not sample
    speed: Annotated[float, Range(0.01, 1000)] = 1.0  # of the GIFs; 1 is real time
    workers: Annotated[int | None, Range(1, 256)] = None  # processes; None takes the usable cores
    output_dir: Path = Path("output")  # GIFs here are replaced, runs are kept


def train_players(settings: Settings, options: Options) -> list[replays.Player]:
    """The very runs that the experiment gets for this seed, reused where it has saved them."""
    methods = read_methods(options.methods, algorithm())
    plan = Plan.of(algorithm(), settings, methods)
    replays.check_renderer(plan)
    prepare_output(options.output_dir, replays.gif_names(plan.task.name, methods))
    jobs = [plan.job(method, options.seed or 0, options.output_dir) for method in methods]
    with tidying([prepare_output(options.output_dir / "runs")]):
        paths = obtain(jobs, worker_count(options.workers, plan.memory), reuse=True)
    runs = [load_run(path).run for path in paths]
    return [replays.Player(run, run.method, plan) for run in runs]


def show(players: list[replays.Player], options: Options) -> None:
    names = replays.gif_names(players[0].plan.task.name, [player.name for player in players])
    folder, workers = prepare_output(options.output_dir, names), worker_count(options.workers)
    seed = players[0].run.seed if options.seed is None else options.seed
    film = partial(
        replays.film, seed=seed, count=options.replays, greedy=options.greedy, speed=options.speed
    )
    shows = run_all(film, players, workers)
    palette = colours({str(index): player.run.method for index, player in enumerate(players)})
    for each, colour in zip(shows, palette.values(), strict=True):
        each.colour, ends = colour, [replay.frames[-1] for replay in each.replays]
        for end, replay in zip(ends, each.replays, strict=True):
            print(
                f"{each.title}: return {end.score:g} in {plural(end.step, 'step')}, {replay.ending}"
            )
        print(f"{each.title}: mean return {fmean(end.score for end in ends):g}\n")
    subjects: list = [shows, *shows]  # of the comparison, and of each policy's own GIF
    with tidying([folder]), staged(folder) as temporary_for:
        for name, gif in zip(names, run_all(replays.encode, subjects, workers), strict=True):
            temporary_for(folder / name).write_bytes(gif)
    print("Wrote", *(folder / name for name in names), sep="\n  ")


def main() -> None:
    # pygame only draws into memory here, so it needs no display and no sound device.
    os.environ.update(
        SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1"
    )
    settings, options = parse_flags(algorithm(), Options, __doc__)
    with exit_status("Finished runs are kept: to go on, repeat the command."):
        check(settings)
        check(options)
        options.output_dir = home(options.output_dir)
        if options.policy is None:
            show(train_players(settings, options), options)
        else:
            paths = [home(path) for path in options.policy]
            show(replays.load_players(algorithm(), paths, settings), options)


if __name__ == "__main__":
    main()
