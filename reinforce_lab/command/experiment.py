"""The experiment command: plan the runs, get them, and report. Or audit, or compare."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import tyro

from reinforce_lab.command.exits import exit_status
from reinforce_lab.command.flags import (
    DEFAULT_METHODS,
    MethodsFlag,
    parse_flags,
    read_methods,
    words,
)
from reinforce_lab.command.planning import Plan, load_optimizers, obtain, worker_count
from reinforce_lab.command.sweeps import read_sweep
from reinforce_lab.command.workers import run_all
from reinforce_lab.errors import BadInput
from reinforce_lab.measure.audit import BLOCKS, audit_seed
from reinforce_lab.measure.memory import bytes_needed, check_reports
from reinforce_lab.measure.run import Algorithm
from reinforce_lab.notes import say, say_once
from reinforce_lab.report import folders, table
from reinforce_lab.report.folders import FORMATS, Report
from reinforce_lab.report.summary import Audit, Results
from reinforce_lab.settings import SEEDS, Range, as_json, check, flag, plain
from reinforce_lab.store.files import home, prepare_output, safe_name, staged, tidying

DESCRIPTION = "Train REINFORCE with and without a baseline, and compare return and variance."


@dataclass
class Options:
    """Which runs to train, and how to report them."""

    methods: MethodsFlag = DEFAULT_METHODS
    seed: Annotated[int, SEEDS] = 0  # runs use seed, seed+1, ...
    num_seeds: Annotated[int, Range(1, 1000)] = 10  # runs per method
    target_return: float | None = None  # also report when the moving average first reaches this
    workers: Annotated[int | None, Range(1, 256)] = None  # processes; None takes the usable cores
    output_dir: Path = Path("output")  # reports here are replaced, runs are kept
    figure_format: Annotated[tuple[str, ...], tyro.conf.arg(metavar="png pdf svg")] = ("png",)
    """one or more"""
    sweep: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="NAME V1 V2 ...")] = None
    """repeat the experiment for each value of one flag, as in: --sweep lr 5e-4 2e-3"""
    resume: bool = False  # reuse finished runs that today's code repeats
    audit: Annotated[int, Range(0, 10**8)] = 0
    """measure each method's bias and noise on this many episodes of the first one's policy"""
    compare: Annotated[tuple[Path, ...] | None, tyro.conf.arg(metavar="DIR DIR ...")] = None
    """report on finished output folders together, without training"""


class Experiment(NamedTuple):
    """Every method on every seed, under one set of settings."""

    plan: Plan
    options: Options

    @property
    def seeds(self) -> range:
        return range(self.options.seed, self.options.seed + self.options.num_seeds)

    def config(self, *more: str) -> dict[str, Any]:
        reported = {
            name: getattr(self.options, name) for name in ("methods", "seed", "num_seeds", *more)
        }
        return as_json(plain(self.plan.settings) | reported)


def run_command(algorithm: Algorithm) -> None:
    settings, options = parse_flags(algorithm, Options, DESCRIPTION)
    resume = "Finished runs are kept: to go on, repeat the command with --resume."
    with exit_status("" if options.audit or options.compare else resume):
        check(options)
        options.output_dir = home(options.output_dir)
        options.figure_format = read_formats(options.figure_format)
        if options.compare is not None:
            return compare(algorithm, settings, options)
        options.methods = read_methods(options.methods, algorithm)
        swept, variants = expand_sweep(settings, options)
        experiments = [plan(algorithm, *variant) for variant in variants]
        runs = options.num_seeds * len(options.methods)
        check_reports(runs * sum(each.plan.settings.episodes for each in experiments))
        places = [options.output_dir, *(each.options.output_dir for each in experiments)]
        places += [] if options.audit else [folder / "runs" for folder in places[1:]]
        with tidying([prepare_output(folder, folders.file_names(swept)) for folder in places]):
            (audit if options.audit else train_and_report)(experiments, swept, options)


def read_formats(typed: Iterable[str]) -> tuple[str, ...]:
    formats = tuple(dict.fromkeys(word.lower().lstrip(".") for word in words(typed)))
    if not formats or not set(formats) <= set(FORMATS):
        raise BadInput(
            f"--figure-format takes any of {', '.join(FORMATS)}, not {' '.join(typed)!r}"
        )
    return formats


def expand_sweep(settings: Any, options: Options) -> tuple[str, list[tuple[Any, Options]]]:
    """The swept field's name, if any, and the settings and options for each of its values."""
    if options.sweep is None:
        return "", [(settings, options)]
    if sum(argument.partition("=")[0] == "--sweep" for argument in sys.argv) > 1:
        raise BadInput("--sweep is given twice: it takes one flag, with all its values")
    name, values = read_sweep(options.sweep, type(settings))
    variants = []
    for value in values:
        folder = options.output_dir / f"sweep_{name}" / safe_name(str(plain(value)))
        if name == "seed":
            variants.append((settings, replace(options, output_dir=folder, seed=value)))
        else:
            variants.append(
                (replace(settings, **{name: value}), replace(options, output_dir=folder))
            )
    return name, variants


def plan(algorithm: Algorithm, settings: Any, options: Options) -> Experiment:
    if options.seed + options.num_seeds - 1 not in SEEDS:
        raise BadInput(f"--seed and --num-seeds go past the last seed, {SEEDS.high:,}")
    planned, count = Plan.of(algorithm, settings, options.methods), len(options.methods)
    if options.audit:
        if options.audit < (fewest := 8 * settings.batch_episodes):
            raise BadInput(f"--audit needs at least 8 batches to go on, which is {fewest} episodes")
        whole_batch = replace(settings, episodes=max(settings.episodes, settings.batch_episodes))
        planned.memory = bytes_needed(whole_batch, planned.task, count, (count + 1) * (BLOCKS + 4))
    return Experiment(planned, options)


def workers_for(experiments: list[Experiment], options: Options) -> int:
    return worker_count(options.workers, max(each.plan.memory for each in experiments))


def load_plotting() -> None:
    import_module("reinforce_lab.report.figures")


def train_and_report(experiments: list[Experiment], swept: str, options: Options) -> None:
    jobs = [
        each.plan.job(method, seed, each.options.output_dir)
        for each in experiments
        for method in options.methods
        for seed in each.seeds
    ]
    workers = workers_for(experiments, options)
    paths = iter(obtain(jobs, workers, options.resume, options.resume, load_plotting))
    # From the files even after training, so that resuming cannot change a byte.
    all_results = [
        Results(
            {
                name: [folders.for_reports(next(paths)) for _ in each.seeds]
                for name in options.methods
            },
            each.config("target_return"),
        )
        for each in experiments
    ]
    reports = [
        report
        for each, results in zip(experiments, all_results, strict=True)
        for report in folders.experiment_reports(results, each.options.output_dir)
    ]
    if swept:
        reports += folders.sweep_reports(swept, all_results, options.output_dir)
    written = write(reports, options)
    for results in all_results:
        print(heading(swept, results.config) + table.report(results), end="\n\n")
    kept = [each.options.output_dir / ("" if swept else "runs") for each in experiments]
    files = [path for path in written if path.parent == options.output_dir]
    print("Wrote", *files, *(f"{folder}/" for folder in kept), sep="\n  ")


def heading(swept: str, config: dict[str, Any]) -> str:
    return f"{flag(swept)} {config[swept]}: " if swept else ""


class AuditJob(NamedTuple):
    experiment: Experiment
    seed: int

    def __str__(self) -> str:
        return f"the audit of seed {self.seed}"

    def run(self, advance: Callable[[int], object]) -> tuple[list, str]:
        plan, options = self.experiment
        methods, episodes = options.methods, options.audit
        return audit_seed(plan.algorithm, plan.settings, methods, self.seed, episodes, advance)


def audit(experiments: list[Experiment], swept: str, options: Options) -> None:
    load_optimizers()
    jobs = [AuditJob(each, seed) for each in experiments for seed in each.seeds]
    episodes = sum(job.experiment.plan.settings.episodes + options.audit for job in jobs)
    done = iter(
        run_all(AuditJob.run, jobs, workers_for(experiments, options), episodes, load_plotting)
    )
    audits, reports = [], []
    for each in experiments:
        findings, notes = zip(*(next(done) for _ in each.seeds), strict=True)
        say_once(notes[0])
        by_method = dict(zip(options.methods, zip(*findings, strict=True), strict=True))
        audits.append(Audit(by_method, each.config("audit")))
        reports += folders.audit_reports(audits[-1], each.options.output_dir)
    written = write(reports, options)
    for result in audits:
        print(heading(swept, result.config) + table.audit_report(result), end="\n\n")
    print("Wrote", *written, sep="\n  ")


def compare(algorithm: Algorithm, settings: Any, options: Options) -> None:
    if options.sweep is not None or options.audit:
        raise BadInput("--compare reads finished folders, so it takes neither --sweep nor --audit")
    if (settings, options.methods) != (algorithm.settings_type(), DEFAULT_METHODS):
        say("Ignoring the flags for training: --compare shows runs as they were trained.")
    results, differences = folders.load_together([home(path) for path in options.compare or ()])
    results.config["target_return"] = options.target_return
    if (options.output_dir / "summary.json").exists():  # it holds an experiment's own reports
        options.output_dir /= "comparison"
    with tidying([prepare_output(options.output_dir, folders.file_names())]):
        written = write(folders.shared_reports(results, options.output_dir), options)
    print(table.report(results), "", *differences, sep="\n", end="\n\n")
    print("Wrote", *written, sep="\n  ")


def write(reports: list[Report], options: Options) -> list[Path]:
    """All the reports or none, so that a folder never mixes two experiments."""
    load_plotting()
    with staged(options.output_dir) as temporary_for:
        placed = [report.placed(options.figure_format, temporary_for) for report in reports]
        run_all(Report.write, placed, worker_count(options.workers))
    return [path for report in reports for path in report.paths() if path.exists()]
