"""The experiment command: plan the runs, train those that are missing, and report."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, get_args, get_type_hints

from reinforce_lab import reports, table
from reinforce_lab.environments import Task
from reinforce_lab.errors import BadInput, RunFailed, exit_status, say
from reinforce_lab.files import prepare_output
from reinforce_lab.flags import (
    DEFAULT_METHODS,
    Algorithm,
    MethodsFlag,
    parse_flags,
    read_methods,
    resolve,
    words,
)
from reinforce_lab.limits import RunSettings, check_values, flag
from reinforce_lab.run_files import Job, UnreadableRun
from reinforce_lab.summary import Results
from reinforce_lab.workers import train_all

import joblib
import tyro

DESCRIPTION = "Train REINFORCE with and without a baseline, and compare return and variance."


@dataclass
class Options:
    """Which runs to train, and how to report them."""

    methods: MethodsFlag = DEFAULT_METHODS
    seed: int = 0  # runs use seed, seed+1, ...
    num_seeds: int = 10  # runs per method
    target_return: float | None = None  # also report when the moving average first reaches this
    workers: int | None = None  # processes; None takes the usable cores
    output_dir: Path = Path("output")  # reports here are replaced, runs are kept
    sweep: Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="NAME V1 V2 ...")] = None
    """repeat the experiment for each value of one numeric flag, as in: --sweep lr 5e-4 2e-3"""
    resume: bool = False  # reuse finished runs whose settings and code match


@dataclass
class Experiment:
    """Every method on every seed, under one set of settings."""

    settings: RunSettings
    task: Task
    code: str
    options: Options

    def jobs(self, method: str) -> list[Job]:
        seeds = range(self.options.seed, self.options.seed + self.options.num_seeds)
        folder = self.options.output_dir
        return [Job(self.settings, method, seed, self.code, folder) for seed in seeds]

    def load(self) -> Results:
        """From the files even after training, so that resuming cannot change a byte."""
        reported = ("methods", "seed", "num_seeds", "target_return")
        config = asdict(self.settings) | {name: getattr(self.options, name) for name in reported}
        try:
            runs = {name: [job.load() for job in self.jobs(name)] for name in self.options.methods}
        except UnreadableRun as error:
            raise RunFailed(str(error)) from error
        return Results(config, self.task, runs)


def run_command(algorithm: Algorithm) -> None:
    with exit_status("Finished runs are kept: to go on, repeat the command with --resume."):
        settings, options = parse_flags(algorithm.settings_type, Options, DESCRIPTION)
        options.methods = tuple(read_methods(options.methods, algorithm.methods))
        options.output_dir = options.output_dir.expanduser()
        swept, variants = None, [(settings, options)]
        if options.sweep is not None:
            swept, variants = expand_sweep(settings, options)
        experiments = [plan(algorithm, *variant) for variant in variants]

        prepare_output(options.output_dir, reports.sweep_files(swept) if swept else ())
        for experiment in experiments:
            prepare_output(experiment.options.output_dir, reports.REPORTS)
            prepare_output(experiment.options.output_dir / "runs")

        jobs = [job for each in experiments for name in options.methods for job in each.jobs(name)]
        missing = [job for job in jobs if not (options.resume and is_finished(job))]
        if options.resume:
            say(f"Reusing {len(jobs) - len(missing)} of {len(jobs)} runs; training {len(missing)}.")
        train_all(algorithm.train, missing, options.workers or joblib.cpu_count())
        report(experiments, swept, options.output_dir)


def plan(algorithm: Algorithm, settings: RunSettings, options: Options) -> Experiment:
    check_values(vars(options))
    if options.seed + options.num_seeds > 2**32:
        raise BadInput(f"--seed and --num-seeds go past the last seed, {2**32 - 1:,}")
    return Experiment(*resolve(algorithm, settings), options)


def expand_sweep(
    settings: RunSettings, options: Options
) -> tuple[str, list[tuple[RunSettings, Options]]]:
    """The swept field's name, and the settings and options for each of its values."""
    hints = get_type_hints(type(settings)) | {"seed": int}
    numeric = {
        name: kind
        for name, hint in hints.items()
        for kind in (int, float)
        if kind in (hint, *get_args(hint))
    }
    typed = words(word.replace("=", " ") for word in options.sweep or ())
    if len(typed) < 2:
        raise BadInput("--sweep needs a flag's name and its values, as in: --sweep lr 5e-4 2e-3")
    name = typed[0].lstrip("-").replace("-", "_").lower()
    if name not in numeric:
        choices = ", ".join(flag(each)[2:] for each in numeric)
        raise BadInput(
            f"--sweep: {typed[0]!r} is not a numeric flag of a run; choose from {choices}"
        )

    variants: dict[float, tuple[RunSettings, Options]] = {}
    for text in typed[1:]:
        try:
            value = numeric[name](text)
            check_values({name: value})
        except BadInput as error:
            raise BadInput(f"--sweep: {error}") from None
        except ValueError:
            kind = "a whole number" if numeric[name] is int else "a number"
            raise BadInput(f"--sweep: {flag(name)} needs {kind}, not {text!r}") from None
        if value in variants:
            raise BadInput(f"--sweep: the value {value} is given twice")
        its_options = replace(options, output_dir=options.output_dir / f"sweep_{name}" / str(value))
        if name == "seed":
            variants[value] = settings, replace(its_options, seed=int(value))
        else:
            variants[value] = replace(settings, **{name: value}), its_options
    return name, list(variants.values())


def is_finished(job: Job) -> bool:
    if not job.path.exists():
        return False
    try:
        job.load()
    except UnreadableRun as error:
        say(f"{error}: retraining it.")
        return False
    return True


def report(experiments: list[Experiment], swept: str | None, folder: Path) -> None:
    all_results = [experiment.load() for experiment in experiments]
    written = [
        reports.write_reports(results, experiment.options.output_dir)
        for experiment, results in zip(experiments, all_results, strict=True)
    ]
    if swept:
        files = reports.write_sweep(swept, all_results, folder)
        folders = [experiment.options.output_dir for experiment in experiments]
    else:
        files, folders = written[0], [folder / "runs"]
    for results in all_results:
        heading = f"{flag(swept)} {results.config[swept]}: " if swept else ""
        print(heading + table.report(results), end="\n\n")
    print("Wrote", *files, *(f"{each}/" for each in folders), sep="\n  ")
