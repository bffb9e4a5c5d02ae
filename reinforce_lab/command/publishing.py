"""Write a command's reports, and print its tables."""

from collections.abc import Iterable
from pathlib import Path

from reinforce_lab.command.options import FIGURE_FORMATS, Options
from reinforce_lab.command.workers import run_all, worker_count
from reinforce_lab.notes import Advance
from reinforce_lab.report.writing import Reports, Writer
from reinforce_lab.store.earlier import replacing
from reinforce_lab.store.files import as_typed


def publish(reports: Reports, tables: list[str], options: Options) -> None:
    """Write all the reports or none, so that a folder never mixes two experiments.

    A figure in a format that was not asked for would show an earlier one, so it moves away too.
    """
    unwanted = {f".{kind}" for kind in FIGURE_FORMATS if kind not in options.figure_format}
    with replacing(options.output_dir, reports) as temporaries:
        wanted = [path for path in reports if path.suffix not in unwanted]
        pairs = [(reports[path], temporaries[path]) for path in wanted]
        run_all(write, pairs, worker_count(options.workers))

    listed = []
    for path in reports:
        if path.exists():
            listed.append(path if path.parent == options.output_dir else path.parent)
    print(*tables, sep="\n\n", end="\n\n")
    print_written(dict.fromkeys(listed))


def print_written(paths: Iterable[Path]) -> None:
    print("Wrote", *map(as_typed, paths), sep="\n  ")


def write(report: tuple[Writer, Path], advance: Advance) -> None:
    writer, path = report
    writer(path)
