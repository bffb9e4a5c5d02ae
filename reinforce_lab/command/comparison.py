"""--compare: report on several finished folders together."""

from contextlib import ExitStack

from reinforce_lab.command.options import Options
from reinforce_lab.command.publishing import publish
from reinforce_lab.command.spelling import paths, spelled
from reinforce_lab.errors import BadInput
from reinforce_lab.report import table, writing
from reinforce_lab.report.loading import load_together
from reinforce_lab.store.files import writing_to


def compare(options: Options) -> None:
    results, differences = load_together(paths(options.compare or ()))
    against = None
    if options.against is not None:
        methods = [runs[0].method for runs in results.runs.values()]
        against = spelled(options.against, methods)
        if against not in methods:
            raise BadInput(f"--against: none of these folders holds {against}")
    results.config["against"] = against
    results.config["target_return"] = options.target_return

    with ExitStack() as locks:
        locks.enter_context(writing_to([options.output_dir]))
        if (options.output_dir / "summary.json").exists():  # it holds an experiment's own reports
            options.output_dir /= "comparison"
            locks.enter_context(writing_to([options.output_dir]))
        reports = writing.figures_and_tables(results, options.output_dir)
        publish(reports, [table.report(results), differences], options)
