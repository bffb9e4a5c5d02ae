"""The experiment command: plan the runs, get them, and report. Or audit, or compare."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from tyro.conf import arg

from reinforce_lab.command.flags import Shared, paths, read_sweep, run_command, spelled, words
from reinforce_lab.command.planning import obtain, plan_run, worker_count
from reinforce_lab.command.workers import run_all
from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.measure.audit import Auditor, SeedAudit
from reinforce_lab.measure.memory import check_reports
from reinforce_lab.measure.run import Algorithm
from reinforce_lab.measure.trained import evaluate_run
from reinforce_lab.notes import say
from reinforce_lab.report import table
from reinforce_lab.report.loading import load_together
from reinforce_lab.report.summary import Audit, Results, Sweep, differing, evaluation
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
    tune: bool = False  # then train each method at its best value of the sweep, on further seeds
    against: str | None = None  # pair the other methods with this one, as well as with vanilla
    eval_episodes: Annotated[int, Range(0, 10**7)] = 0  # of each trained policy, sampled and greedy
    resume: bool = False  # reuse finished runs that today's code repeats
    audit: Annotated[int, Range(0, 10**8)] = 0
    """measure each method's bias and noise on this many episodes of the first one's policy"""
    compare: Annotated[tuple[Path, ...] | None, arg(metavar="DIR DIR ...")] = None
    """report on finished output folders together, without training"""


class Experiment:
    """Every method on every seed, each under its settings."""

    def __init__(self, algorithm: Algorithm, settings: dict[str, Any], options: Options) -> None:
        seeds = range(options.seed, options.seed + options.num_seeds)
        if seeds[-1] + options.tune * len(seeds) not in SEEDS:
            raise BadInput(f"--seed and --num-seeds go past the last seed, {SEEDS.high:,}")
        self.folder, audited = options.output_dir, len(settings) * bool(options.audit)
        firsts = [plan_run(algorithm, x, k, self.folder, audited) for k, x in settings.items()]
        if 0 < options.audit < (fewest := 8 * firsts[0].settings.batch_episodes):
            raise BadInput(f"--audit needs at least 8 batches to go on, which is {fewest} episodes")
        swept = options.sweep is not None
        self.jobs = [replace(job, seed=seed, may_diverge=swept) for job in firsts for seed in seeds]
        configs = [as_json(job.settings) for job in firsts]
        names = ["audit"] if options.audit else ["target_return", "against", "eval_episodes"]
        own = {name: getattr(options, name) for name in ["methods", "seed", "num_seeds", *names]}
        self.config = configs[0] | dict.fromkeys(differing(configs)) | as_json(own)


def main(algorithm: Algorithm) -> None:
    run_command(algorithm, Options, run, "To go on, repeat the command with --resume.")


def run(algorithm: Algorithm, settings: Any, options: Options) -> None:
    options.figure_format = tuple(x.lower().lstrip(".") for x in words(options.figure_format))
    if not options.figure_format or not set(options.figure_format) <= set(FORMATS):
        raise BadInput(f"--figure-format takes one or more of {', '.join(FORMATS)}")
    if options.compare is not None:
        return compare(algorithm, settings, options)
    if options.against is not None:
        options.against = spelled(options.against, options.methods)
        if options.against not in options.methods:
            raise BadInput(f"--against takes one of --methods: {', '.join(options.methods)}")
    if options.audit and (options.tune or options.eval_episodes or options.against):
        raise BadInput("--audit takes none of --tune, --eval-episodes and --against")
    name, values = read_sweep(options.sweep, type(settings))
    if options.tune and name in ("", "seed"):
        raise BadInput("--tune needs a --sweep of a setting, as in: --sweep lr 5e-4 1e-3 2e-3")
    experiments = [variant(algorithm, settings, options, name, values, x) for x in values]
    check_reports(sum(job.settings.episodes for each in experiments for job in each.jobs))
    with writing_to([options.output_dir, *(each.folder for each in experiments)]):
        found: list = (audit if options.audit else train)(experiments, options)
        reports, tables = dict[Path, Callable](), []
        for each, value, results in zip(experiments, plain(values), found, strict=True):
            reports |= writing().reports_on(results, each.folder)
            text = table.audit_report(results) if options.audit else table.report(results)
            tables.append(f"{flag(name)} {value}: {text}" if name else text)
        if name and not options.audit:
            sweep = dict(zip(plain(values), found, strict=True))
            reports |= writing().sweep_reports(name, sweep, options.methods, options.output_dir)
        publish(reports, tables, options)
        if options.tune:
            tune(algorithm, settings, options, name, dict(zip(values, found, strict=True)))


def variant(
    algorithm: Algorithm, settings: Any, options: Options, name: str, values: list, value: Any
) -> Experiment:
    """The experiment for one value of a sweep, or the only one where there is no name."""
    if name:
        folder = options.output_dir / f"sweep_{name}" / safe_name(str(plain(value)))
        options = replace(options, output_dir=folder)
        options.eval_episodes *= not options.tune  # only the tuned policies are worth the time
    if name == "seed":  # each block of seeds starts after the lower ones, so that none overlap
        lower = sorted(each for each in values if each <= value)
        options.seed = reduce(lambda first, each: max(each, first + options.num_seeds), lower)
    elif name:
        settings = replace(settings, **{name: value})
    return Experiment(algorithm, dict.fromkeys(options.methods, settings), options)


def tune(algorithm: Algorithm, settings: Any, options: Options, name: str, sweep: Sweep) -> None:
    """Train each method at its best value, on seeds that the choice has not seen."""
    best = {method: best_value(sweep, method) for method in options.methods}
    edges = (min(sweep), max(sweep)) if all(type(x) in (int, float) for x in sweep) else ()
    options = replace(options, seed=options.seed + options.num_seeds, sweep=None, tune=False)
    chosen = {method: replace(settings, **{name: value}) for method, value in best.items()}
    tuned = Experiment(algorithm, chosen, options)
    at_edge = [method for method, value in best.items() if value in edges]
    tuned.config["tuned"] = as_json({"name": name, "values": best, "at_edge": at_edge})
    (results,) = train([tuned], options)
    reports = writing().reports_on(results, tuned.folder)
    publish(reports, ["\nTuned: " + table.report(results)], options)


def best_value(sweep: Sweep, method: str) -> Any:
    if not (summaries := {k: x.summary[method] for k, x in sweep.items() if method in x.runs}):
        raise RunFailed(f"--tune: {method} diverged at every value")
    keys = "final_return", "mean_return"  # the second settles ties
    return max(summaries, key=lambda value: [summaries[value][key]["mean"] for key in keys])


def train(experiments: list[Experiment], options: Options) -> list[Results]:
    jobs = [job for each in experiments for job in each.jobs]
    if not (saved := obtain(jobs, options.workers, options.resume, options.resume, writing)):
        raise RunFailed("training diverged at every value of the sweep")
    found = []
    for each in experiments:
        diverged = list(dict.fromkeys(job.method for job in each.jobs if job not in saved))
        methods = [method for method in options.methods if method not in diverged]
        found.append(results := Results({}, each.config | {"methods": methods}, diverged))
        for method in methods:
            files = [saved[job] for job in each.jobs if job.method == method]
            # From the files even after training, so that resuming cannot change a byte. And
            # without the weights, which a thousand runs would fill the memory with.
            results.runs[method] = [replace(load_run(x), policy={}, baseline={}) for x in files]
            results.files[method] = [path.name for path in files]
            if episodes := each.config["eval_episodes"]:
                work = partial(evaluate_file, jobs[0].algorithm, episodes)
                workers = worker_count(options.workers, jobs)
                played = run_all(work, files, workers, episodes * len(files))
                results.evaluations[method] = evaluation(np.array(played))
    return found


def evaluate_file(algorithm: Algorithm, episodes: int, path: Path, advance: Callable) -> list:
    run = load_run(path)
    returns = [evaluate_run(algorithm, run, episodes, greedy) for greedy in (False, True)]
    advance(episodes)
    return returns


def audit(experiments: list[Experiment], options: Options) -> list[Audit]:
    jobs = [job for each in experiments for job in each.jobs[: options.num_seeds]]
    episodes = sum(job.settings.episodes + options.audit for job in jobs)
    work, workers = partial(audit_job, options), worker_count(options.workers, jobs)
    done = iter(run_all(work, jobs, workers, episodes, writing))
    return [Audit([next(done) for _ in range(options.num_seeds)], x.config) for x in experiments]


def audit_job(options: Options, job: Job, advance: Callable) -> SeedAudit:
    auditor = Auditor(options.methods, options.audit, advance)
    return auditor.run(job.algorithm, job.settings, job.seed)


def compare(algorithm: Algorithm, settings: Any, options: Options) -> None:
    if options.sweep is not None or options.audit or options.tune or options.eval_episodes:
        raise BadInput("--compare takes none of --sweep, --tune, --audit and --eval-episodes")
    if (settings, options.methods) != (algorithm.settings_type(), Options.methods):
        say("Ignoring the flags for training: --compare shows runs as they were trained.")
    results, differences = load_together(paths(options.compare or ()))
    methods = [runs[0].method for runs in results.runs.values()]
    if (against := options.against and spelled(options.against, methods)) not in (None, *methods):
        raise BadInput(f"--against: none of these folders holds {against}")
    results.config |= {"target_return": options.target_return, "against": against}
    with ExitStack() as locks:
        locks.enter_context(writing_to([options.output_dir]))
        if (options.output_dir / "summary.json").exists():  # it holds an experiment's own reports
            options.output_dir /= "comparison"
            locks.enter_context(writing_to([options.output_dir]))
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
    shown = (options.output_dir, writing().EARLIER)
    written = (x if {x.parent, x.name} & {*shown} else x.parent for x in reports if x.exists())
    print(*tables, "\n  ".join(["Wrote", *map(str, dict.fromkeys(written))]), sep="\n\n")
