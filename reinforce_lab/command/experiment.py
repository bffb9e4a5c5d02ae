"""The experiment command: plan the runs, get them, and report. Or audit, or compare."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import arg

from reinforce_lab.command.flags import Shared, read_sweep, run_command, words
from reinforce_lab.command.planning import obtain, plan_runs, worker_count
from reinforce_lab.command.workers import run_all
from reinforce_lab.errors import BadInput
from reinforce_lab.measure.audit import SeedAudit, audit_seed
from reinforce_lab.measure.memory import check_reports
from reinforce_lab.measure.run import Algorithm
from reinforce_lab.notes import say
from reinforce_lab.report import table
from reinforce_lab.report.loading import load_together
from reinforce_lab.report.summary import Audit, Results
from reinforce_lab.settings import SEEDS, Range, as_json, flag, plain
from reinforce_lab.store.files import safe_name, staged, writing_to
from reinforce_lab.store.identity import Job
from reinforce_lab.store.run_files import load_run

FORMATS = ("png", "pdf", "svg")
writing = partial(import_module, "reinforce_lab.report.writing")  # its matplotlib loads slowly


@dataclass
class Options(Shared):
    """Train REINFORCE with and without a baseline, and compare return and variance."""

    seed: Annotated[int, SEEDS] = 0  # runs use seed, seed+1, ...
    num_seeds: Annotated[int, Range(1, 1000)] = 10  # runs per method
    target_return: float | None = None  # also report when the moving average first reaches this
    figure_format: Annotated[tuple[str, ...], arg(metavar="png pdf svg")] = ("png",)  # one or more
    sweep: Annotated[tuple[str, ...] | None, arg(metavar="NAME V1 V2 ...")] = None
    """repeat the experiment for each value of one flag, as in: --sweep lr 5e-4 2e-3"""
    resume: bool = False  # reuse finished runs that today's code repeats
    audit: Annotated[int, Range(0, 10**8)] = 0
    """measure each method's bias and noise on this many episodes of the first one's policy"""
    compare: Annotated[tuple[Path, ...] | None, arg(metavar="DIR DIR ...")] = None
    """report on finished output folders together, without training"""


class Experiment:
    """Every method on every seed, under one set of settings."""

    def __init__(
        self, algorithm: Algorithm, settings: Any, options: Options, title: str = ""
    ) -> None:
        seeds = range(options.seed, options.seed + options.num_seeds)
        if seeds[-1] not in SEEDS:
            raise BadInput(f"--seed and --num-seeds go past the last seed, {SEEDS.high:,}")
        if 0 < options.audit < (fewest := 8 * settings.batch_episodes):
            raise BadInput(f"--audit needs at least 8 batches to go on, which is {fewest} episodes")
        self.folder, self.title = options.output_dir, title
        firsts = plan_runs(algorithm, settings, options.methods, self.folder, bool(options.audit))
        self.jobs = [replace(job, seed=seed) for job in firsts for seed in seeds]
        reported = "methods", "seed", "num_seeds", "audit" if options.audit else "target_return"
        self.config = as_json(
            plain(firsts[0].settings) | {k: getattr(options, k) for k in reported}
        )


def main(algorithm: Algorithm) -> None:
    run_command(algorithm, Options, run, "To go on, repeat the command with --resume.")


def run(algorithm: Algorithm, settings: Any, options: Options) -> None:
    options.figure_format = tuple(x.lower().lstrip(".") for x in words(options.figure_format))
    if not options.figure_format or not set(options.figure_format) <= set(FORMATS):
        raise BadInput(f"--figure-format takes one or more of {', '.join(FORMATS)}")
    if options.compare is not None:
        return compare(algorithm, settings, options)
    swept, experiments = plan(algorithm, settings, options)
    check_reports(sum(job.settings.episodes for each in experiments for job in each.jobs))
    folders = [options.output_dir, *(each.folder for each in experiments)]
    with writing_to(folders + [folder / "runs" for folder in folders[1:] if not options.audit]):
        found: list = (audit if options.audit else train)(experiments, options)
        reports, tables = dict[Path, Callable](), []
        for each, results in zip(experiments, found, strict=True):
            reports |= writing().reports_on(results, each.folder)
            tables.append(
                each.title + (table.audit_report if options.audit else table.report)(results)
            )
        if swept and not options.audit:
            reports |= writing().sweep_reports(swept, found, options.output_dir)
        publish(reports, tables, options)


def plan(algorithm: Algorithm, settings: Any, options: Options) -> tuple[str, list[Experiment]]:
    """The swept field's name, if any, and an experiment for each of its values."""
    if options.sweep is None:
        return "", [Experiment(algorithm, settings, options)]
    (name, values), experiments = read_sweep(options.sweep, type(settings)), []
    for value in values:
        folder = options.output_dir / f"sweep_{name}" / safe_name(str(plain(value)))
        changed = replace(
            options, output_dir=folder, seed=value if name == "seed" else options.seed
        )
        settings = settings if name == "seed" else replace(settings, **{name: value})
        experiments.append(
            Experiment(algorithm, settings, changed, f"{flag(name)} {plain(value)}: ")
        )
    return name, experiments


def train(experiments: list[Experiment], options: Options) -> list[Results]:
    jobs = [job for each in experiments for job in each.jobs]
    paths = iter(obtain(jobs, options.workers, options.resume, options.resume, writing))
    found = []
    for each in experiments:
        # From the files even after training, so that resuming cannot change a byte. And without
        # the weights, which a thousand runs would fill the memory with.
        runs = [replace(load_run(next(paths)), policy={}, baseline={}) for _ in each.jobs]
        found.append(Results(Results.of(runs).runs, each.config))
    return found


def audit(experiments: list[Experiment], options: Options) -> list[Audit]:
    jobs = [job for each in experiments for job in each.jobs[: options.num_seeds]]
    episodes = sum(job.settings.episodes + options.audit for job in jobs)
    work, workers = partial(audit_job, options), worker_count(options.workers, jobs)
    done = iter(run_all(work, jobs, workers, episodes, writing))
    return [Audit([next(done) for _ in range(options.num_seeds)], x.config) for x in experiments]


def audit_job(options: Options, job: Job, advance: Callable) -> SeedAudit:
    script, settings = job.algorithm, job.settings
    return audit_seed(script, settings, options.methods, job.seed, options.audit, advance)


def compare(algorithm: Algorithm, settings: Any, options: Options) -> None:
    if options.sweep is not None or options.audit:
        raise BadInput("--compare reads finished folders, so it takes neither --sweep nor --audit")
    if (settings, options.methods) != (algorithm.settings_type(), Options.methods):
        say("Ignoring the flags for training: --compare shows runs as they were trained.")
    results, differences = load_together(options.compare or ())
    results.config["target_return"] = options.target_return
    if (options.output_dir / "summary.json").exists():  # it holds an experiment's own reports
        options.output_dir /= "comparison"
    with writing_to([options.output_dir]):
        reports = writing().shared_reports(results, options.output_dir)
        publish(reports, [table.report(results), differences], options)


def publish(reports: dict[Path, Callable], tables: list[str], options: Options) -> None:
    """Write all the reports or none, so that a folder never mixes two experiments.

    A figure in a format that was not asked for would show an earlier one, so it is removed.
    """
    unwanted = set(FORMATS) - set(options.figure_format)
    with staged(options.output_dir, reports) as temporary:
        wanted = [(reports[x], temporary[x]) for x in reports if x.suffix[1:] not in unwanted]
        run_all(writing().write, wanted, worker_count(options.workers))
    written = (x if x.parent == options.output_dir else x.parent for x in reports if x.exists())
    print(*tables, "\n  ".join(["Wrote", *map(str, dict.fromkeys(written))]), sep="\n\n")
