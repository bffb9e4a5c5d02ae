"""Write episodes.csv, and read runs back from it."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from reinforce_lab.measure.run import PER_EPISODE, Run, first_update_of
from reinforce_lab.report.results import Results

COLUMNS = (
    "return",
    "steps",
    "loss",
    "grad_variance",
    "advantage_mean",
    "advantage_std",
    "grad_variance_without",
    "value_loss",
)
FORMULA_SIGNS = tuple("=+-@\t\r")

Row = dict[str, str]


def as_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.startswith(FORMULA_SIGNS):
        return f"'{value}"
    return value


def write_csv(header: Sequence[str], rows: Iterable[Sequence[object]], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, header))
        for first, second, *numbers in rows:  # only the first two can hold a user's text
            writer.writerow([as_cell(first), as_cell(second), *numbers])


def write_episodes(results: Results, path: Path) -> None:
    columns = [*COLUMNS, *results.own_curves]
    rows = (row for run in results.all_runs for row in rows_of(run, columns))
    write_csv(["method", "seed", "episode", *columns], rows, path)


def rows_of(run: Run, columns: list[str]) -> Iterator[Sequence[object]]:
    cells = np.full((len(run.curves["return"]), len(columns)), None)
    for column, name in enumerate(columns):
        if name in run.curves:
            is_known = np.isfinite(run.curves[name])
            rows = run.episodes_of(name)[is_known] - 1
            cells[rows, column] = run.curves[name][is_known].tolist()
    for episode, row in enumerate(cells.tolist(), start=1):
        yield (run.method, run.seed, episode, *row)


def read_episodes(path: Path) -> Iterator[tuple[int, dict[str, list[float]]]]:
    """The seed and the curves of each run, in the file's order."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        runs = groupby(csv.DictReader(file), lambda row: (row["method"], int(row["seed"])))
        for (method, seed), group in runs:
            rows = list(group)
            if [int(row["episode"]) for row in rows] != list(range(1, len(rows) + 1)):
                raise ValueError(f"the episodes of {method}, seed {seed} are not in order")
            yield seed, curves_of(rows)


def curves_of(rows: list[Row]) -> dict[str, list[float]]:
    updates = [row for row in rows if row["loss"]]
    curves = {"update_episode": [float(row["episode"]) for row in updates]}
    for name in rows[0]:
        if name in PER_EPISODE:
            curves[name] = [float(row[name]) for row in rows]
        elif name not in ("method", "seed", "episode"):
            first = first_update_of(name)
            cells = [row[name] for row in updates[first:]]
            if any(cells):
                curves[name] = [float(cell or "nan") for cell in cells]
    return curves
