"""The experiment command: check the flags, plan the runs, get them, and report on them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from reinforce_lab.command.audits import audit_experiments
from reinforce_lab.command.comparison import compare
from reinforce_lab.command.flags import run_command
from reinforce_lab.command.options import FIGURE_FORMATS, Options
from reinforce_lab.command.planning import Experiment, plan_experiment
from reinforce_lab.command.publishing import publish
from reinforce_lab.command.spelling import spelled, words
from reinforce_lab.command.sweeps import SweepPlan, plan_sweep, plan_tuned
from reinforce_lab.command.training import train_experiments
from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.notes import say
from reinforce_lab.report import table, writing
from reinforce_lab.settings import flag
from reinforce_lab.store.locks import Locks

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings


def main(algorithm: Algorithm, flags: Sequence[str] | None) -> None:
    run_command(algorithm, Options, run, flags)


def run(algorithm: Algorithm, settings: Settings, options: Options) -> None:
    options.figure_format = read_formats(options.figure_format)
    check_combination(options)
    if options.compare is not None:
        if any(name in options.typed for name in [*vars(settings), "methods"]):
            say("Ignoring the flags for training: --compare shows runs as they were trained.")
        compare(options)
        return

    if options.against is not None:
        options.against = spelled(options.against, options.methods)
        if options.against not in options.methods:
            raise BadInput(f"--against takes one of --methods: {', '.join(options.methods)}")

    with Locks() as locks:
        if options.sweep is None:
            experiment = plan_experiment(algorithm, settings, options)
            locks.claim([options.output_dir])
            if options.audit:
                run_audit(experiment, options)
            else:
                run_experiment(experiment, options)
        else:
            plan = plan_sweep(algorithm, settings, options)
            locks.claim([options.output_dir, *(each.folder for each in plan.experiments.values())])
            if options.audit:
                run_audit_sweep(plan, options)
            else:
                run_sweep(plan, options)


def read_formats(typed: Iterable[str]) -> tuple[str, ...]:
    formats = tuple(word.lower().lstrip(".") for word in words(typed))
    if not formats or not set(formats) <= set(FIGURE_FORMATS):
        raise BadInput(f"--figure-format takes one or more of {', '.join(FIGURE_FORMATS)}")
    return formats


def check_combination(options: Options) -> None:
    sweeps = options.sweep is not None
    trains = sweeps or options.audit or options.tune or options.eval_episodes
    if options.compare is not None and trains:
        raise BadInput("--compare takes none of --sweep, --tune, --audit and --eval-episodes")
    if options.audit and (options.tune or options.eval_episodes or options.against):
        raise BadInput("--audit takes none of --tune, --eval-episodes and --against")
    if options.tune and not sweeps:
        raise BadInput("--tune needs a --sweep of a setting, as in: --sweep lr 5e-4 1e-3 2e-3")


def run_experiment(experiment: Experiment, options: Options, heading: str = "") -> None:
    (results,) = train_experiments([experiment], options)
    reports = writing.experiment_reports(results, experiment.folder)
    publish(reports, [heading + table.report(results)], options)


def run_sweep(plan: SweepPlan, options: Options) -> None:
    found = train_experiments(list(plan.experiments.values()), options)
    sweep = dict(zip(plan.experiments, found, strict=True))
    reports: writing.Reports = {}
    tables = []
    for value, results in sweep.items():
        reports |= writing.experiment_reports(results, plan.experiments[value].folder)
        tables.append(f"{flag(plan.name)} {value}: {table.report(results)}")
    reports |= writing.sweep_reports(plan.name, sweep, options.methods, options.output_dir)
    publish(reports, tables, options)
    if options.tune:
        run_experiment(plan_tuned(plan, sweep, options), options, heading="\nTuned: ")


def run_audit(experiment: Experiment, options: Options) -> None:
    (audit,) = audit_experiments([experiment], options)
    assert audit is not None
    publish(writing.audit_reports(audit, experiment.folder), [str(audit)], options)


def run_audit_sweep(plan: SweepPlan, options: Options) -> None:
    audits = audit_experiments(list(plan.experiments.values()), options)
    reports: writing.Reports = {}
    tables = []
    for (value, experiment), audit in zip(plan.experiments.items(), audits, strict=True):
        reports |= writing.audit_reports(audit, experiment.folder)
        tables.append(f"{flag(plan.name)} {value}: {audit or 'training diverged.'}")
    publish(reports, tables, options)
