"""The reports of an output folder: what each file is called, and what writes it."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from reinforce_lab.measure.run import Run
from reinforce_lab.report import figures, table
from reinforce_lab.report.loading import FORMAT
from reinforce_lab.report.summary import Audit, Results, Sweep, swept
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.identity import versions

FIGURES = {
    "reinforce_baseline_advantages": figures.advantages,
    "reinforce_baseline_scene": figures.scene,
    "reinforce_baseline_variance_comparison": figures.variance,
    "reinforce_baseline_reward_comparison": figures.returns,
    "reinforce_baseline_probe": figures.probe,
    "reinforce_baseline_recorded": figures.recorded,
}
COLUMNS = "return steps loss grad_variance advantage_mean advantage_std grad_variance_without"
STYLE: Any = {
    "font.size": 11,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "savefig.dpi": 130,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "svg.hashsalt": "same ids every time",
}
EARLIER, EARLIER_NOTE = "EARLIER_SWEEP.txt", "This folder holds no results of the latest sweep.\n"
UNDATED: Any = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
Reports = dict[Path, Callable[[Path], object]]  # each file, and what writes it to a given path


def drawn(stem: Path, draw: Callable, *data: Any) -> Reports:
    paths = (stem.with_name(stem.name + suffix) for suffix in (".png", ".pdf", ".svg"))
    return dict.fromkeys(paths, partial(write_figure, draw, data))


def shared_reports(results: Results, folder: Path) -> Reports:
    reports: Reports = {}
    for name, draw in FIGURES.items():
        reports |= drawn(folder / name, draw, results)
    return reports | {
        folder / "results.md": partial(write_text, table.markdown(results)),
        folder / "results.tex": partial(write_text, table.latex(results)),
    }


def reports_on(results: Results | Audit, folder: Path) -> Reports:
    if isinstance(results, Audit):
        content = {"methods": results.methods, "limits": results.limits}
        return {
            **drawn(folder / "reinforce_baseline_audit", figures.audit, results),
            **drawn(folder / "reinforce_baseline_mechanism", figures.mechanism, results),
            folder / "audit.json": partial(write_json, results.config, content),
        }
    if not results.runs:
        return {}
    summary: dict = {"reward_threshold": results.reward_threshold, "methods": results.summary}
    summary["run_files"] = results.files
    return shared_reports(results, folder) | {
        folder / "episodes.csv": partial(write_episodes, results),
        folder / "summary.json": partial(write_json, results.config, summary),
    }


def sweep_reports(name: str, sweep: Sweep, methods: Sequence[str], folder: Path) -> Reports:
    rows = [
        [value, method, *map(swept(results, method, "final_return").get, ("mean", "low", "high"))]
        for value, results in sweep.items()
        for method in methods
    ]
    # An earlier sweep's folders keep all that they hold, and get a note. This sweep's lose theirs.
    ours = {safe_name(str(value)) for value, results in sweep.items() if results.runs}
    mark, folders = partial(write_text, EARLIER_NOTE), folder.glob(f"sweep_{name}/*/")
    notes: Reports = {x / EARLIER: write_nothing if x.name in ours else mark for x in folders}
    header = "value", "method", "mean", "low", "high"
    return notes | {
        **drawn(folder / f"sweep_{name}", figures.sweep, name, sweep),
        **drawn(folder / f"sweep_{name}_curves", figures.sweep_curves, name, sweep),
        folder / f"sweep_{name}.csv": partial(write_csv, header, rows),
    }


def write(report: tuple[Callable, Path], _: object) -> None:
    report[0](report[1])


def write_figure(draw: Callable, data: tuple, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        if figure := draw(*data):
            figure.savefig(path, metadata=UNDATED.get(path.suffix))


def write_nothing(_: Path) -> None:
    """So the file is removed."""


def write_text(text: str, path: Path) -> None:
    path.write_text(text, "utf-8", newline="")


def write_json(config: dict[str, Any], content: dict[str, Any], path: Path) -> None:
    head = {"format": FORMAT, "config": config, "versions": versions()}
    write_text(json.dumps(head | content, indent=2, allow_nan=False) + "\n", path)


def as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Any]], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_cell, header))
        writer.writerows([*map(as_cell, row[:2]), *row[2:]] for row in rows)


def write_episodes(results: Results, path: Path) -> None:
    columns = [*COLUMNS.split(), *results.own_curves]
    rows = (row for runs in results.runs.values() for run in runs for row in rows_of(run, columns))
    write_csv(["method", "seed", "episode", *columns], rows, path)


def rows_of(run: Run, columns: list[str]) -> Iterator[Sequence[Any]]:
    cells = np.full((len(run.curves["return"]), len(columns)), None)
    for column, name in enumerate(columns):
        if name in run.curves:
            known = np.isfinite(run.curves[name])
            cells[run.episodes_of(name)[known] - 1, column] = run.curves[name][known].tolist()
    return ((run.method, run.seed, episode, *row) for episode, row in enumerate(cells.tolist(), 1))
