"""--compare: report on several finished folders together."""

from reinforce_lab.command.options import Options
from reinforce_lab.command.publishing import publish
from reinforce_lab.command.spelling import paths, spelled
from reinforce_lab.errors import BadInput
from reinforce_lab.report import table, writing
from reinforce_lab.report.loading import load_together
from reinforce_lab.report.results import Results
from reinforce_lab.store.locks import Locks


def compare(options: Options) -> None:
    folders = paths(options.compare or ())
    with Locks() as locks:
        locks.wait_for([*folders, options.output_dir])  # first, so that we read what they wrote
        results, differences = load_together(folders)
        results.config["against"] = read_against(options.against, results)
        results.config["target_return"] = options.target_return

        if (options.output_dir / "summary.json").exists():  # it holds an experiment's own reports
            options.output_dir /= "comparison"
        reports = writing.figures_and_tables(results, options.output_dir)
        locks.claim([options.output_dir])
        publish(reports, [table.report(results), differences], options)


def read_against(typed: str | None, results: Results) -> str | None:
    if typed is None:
        return None
    methods = [runs[0].method for runs in results.runs.values()]
    against = spelled(typed, methods)
    if against not in methods:
        raise BadInput(f"--against: none of these folders holds {against}")
    return against
