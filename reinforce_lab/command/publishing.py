"""Write a command's reports, and print its tables."""

from collections.abc import Iterable
from pathlib import Path

from reinforce_lab.command.options import FIGURE_FORMATS, Options
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.notes import Advance
from reinforce_lab.report.writing import EARLIER_SWEEP, Reports, Writer
from reinforce_lab.store.files import staged
from reinforce_lab.store.ownership import refuse_to_replace_others


def publish(reports: Reports, tables: list[str], options: Options) -> None:
    """Write all the reports or none, so that a folder never mixes two experiments.

    A figure in a format that was not asked for would show an earlier one, so it is removed.
    """
    unwanted = {f".{kind}" for kind in FIGURE_FORMATS if kind not in options.figure_format}
    refuse_to_replace_others(reports)  # again, as one may have appeared during the training
    with staged(options.output_dir, reports) as temporaries:
        wanted = [path for path in reports if path.suffix not in unwanted]
        pairs = [(reports[path], temporaries[path]) for path in wanted]
        run_all(write, pairs, worker_count(options.workers))

    listed = []
    for path in reports:
        if path.exists():
            is_named = path.parent == options.output_dir or path.name == EARLIER_SWEEP
            listed.append(path if is_named else path.parent)
    print(*tables, sep="\n\n", end="\n\n")
    print_written(dict.fromkeys(listed))


def print_written(paths: Iterable[Path]) -> None:
    here = Path.cwd()
    short = [path.relative_to(here) if path.is_relative_to(here) else path for path in paths]
    print("Wrote", *short, sep="\n  ")


def write(report: tuple[Writer, Path], advance: Advance) -> None:
    writer, path = report
    writer(path)
