"""The reports of an output folder: what each file is called, and what writes it."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from reinforce_lab.plain_values import Config
from reinforce_lab.report import audit_table, figures, table
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.report.episodes_csv import write_csv, write_episodes
from reinforce_lab.report.loading import FORMAT
from reinforce_lab.report.results import Results, Sweep
from reinforce_lab.store.files import safe_name
from reinforce_lab.store.identity import versions
from reinforce_lab.store.ownership import is_ours

FIGURES: dict[str, Callable[[Results], Figure | None]] = {
    "reinforce_baseline_scene": figures.scene,
    "reinforce_baseline_advantages": figures.advantages,
    "reinforce_baseline_variance_comparison": figures.variance,
    "reinforce_baseline_reward_comparison": figures.returns,
    "reinforce_baseline_probe": figures.probe,
    "reinforce_baseline_recorded": figures.recorded,
}
AUDIT_FIGURES: dict[str, Callable[[Audit], Figure]] = {
    "reinforce_baseline_audit": figures.audit,
    "reinforce_baseline_mechanism": figures.mechanism,
}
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
WITHOUT_DATE = {".png": None, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
EARLIER_SWEEP = "EARLIER_SWEEP.txt"
EARLIER_SWEEP_NOTE = "This folder holds no results of the latest sweep.\n"
EARLIER_TUNING_NOTE = "The tuned results in this folder were not chosen from the latest sweep.\n"

Writer = Callable[[Path], None]  # writes one report to the path that it is given
Reports = dict[Path, Writer]


def figure_files(*stems: str) -> list[str]:
    return [stem + suffix for stem in stems for suffix in WITHOUT_DATE]


def sweep_files(name: str) -> list[str]:
    return [*figure_files(f"sweep_{name}", f"sweep_{name}_curves"), f"sweep_{name}.csv"]


EXPERIMENT_FILES = [
    *figure_files(*FIGURES),
    "results.md",
    "results.tex",
    "episodes.csv",
    "summary.json",
    EARLIER_SWEEP,
]
AUDIT_FILES = [*figure_files(*AUDIT_FIGURES), "audit.md", "audit.tex", "audit.json"]


def in_every_format(stem: Path, draw: Callable[[], Figure | None]) -> Reports:
    paths = [stem.with_name(stem.name + suffix) for suffix in WITHOUT_DATE]
    return dict.fromkeys(paths, partial(write_figure, draw))


def figures_and_tables(results: Results, folder: Path) -> Reports:
    reports: Reports = {}
    for name, draw in FIGURES.items():
        reports |= in_every_format(folder / name, partial(draw, results))
    reports[folder / "results.md"] = partial(write_text, table.table_of(results).as_markdown())
    reports[folder / "results.tex"] = partial(
        write_text, table.table_for_a_paper(results).as_latex()
    )
    return reports


def experiment_reports(results: Results, folder: Path) -> Reports:
    if not results.runs:
        return {}
    summary = {
        "reward_threshold": results.reward_threshold,
        "methods": results.summary,
        "run_files": results.files,
    }
    reports = figures_and_tables(results, folder)
    reports[folder / "episodes.csv"] = partial(write_episodes, results)
    reports[folder / "summary.json"] = partial(write_json, results.config, summary)
    reports[folder / EARLIER_SWEEP] = remove
    return reports


def audit_reports(audit: Audit, folder: Path) -> Reports:
    reports: Reports = {}
    for name, draw in AUDIT_FIGURES.items():
        reports |= in_every_format(folder / name, partial(draw, audit))
    its_table = audit_table.table_of(audit)
    reports[folder / "audit.md"] = partial(write_text, its_table.as_markdown())
    reports[folder / "audit.tex"] = partial(write_text, its_table.as_latex())
    findings = {"methods": audit.methods, "limits": audit.limits}
    reports[folder / "audit.json"] = partial(write_json, audit.config, findings)
    return reports


def earlier_sweep_note(folder: Path, note: str = EARLIER_SWEEP_NOTE) -> Reports:
    """The folder keeps all that it holds."""
    return {folder / EARLIER_SWEEP: partial(write_text, note)}


def holds_tuned_results(folder: Path) -> bool:
    summary = folder / "summary.json"
    return is_ours(summary) and b'"tuned": {' in summary.read_bytes()


def sweep_reports(name: str, sweep: Sweep, methods: Sequence[str], folder: Path) -> Reports:
    written = {safe_name(str(value)) for value, results in sweep.items() if results.runs}
    reports: Reports = {}
    for subfolder in folder.glob(f"sweep_{name}/*/"):
        if subfolder.name not in written:
            reports |= earlier_sweep_note(subfolder)
    if holds_tuned_results(folder):
        reports |= earlier_sweep_note(folder, EARLIER_TUNING_NOTE)

    rows = []
    for value, results in sweep.items():
        for method in methods:
            final = results.statistic(method, "final_return")
            rows.append([value, method, final["mean"], final["low"], final["high"]])
    header = ["value", "method", "mean", "low", "high"]
    stem = f"sweep_{name}"
    reports |= in_every_format(folder / stem, partial(figures.sweep, name, sweep))
    reports |= in_every_format(
        folder / f"{stem}_curves", partial(figures.sweep_curves, name, sweep)
    )
    reports[folder / f"{stem}.csv"] = partial(write_csv, header, rows)
    return reports


def write_figure(draw: Callable[[], Figure | None], path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = draw()
        if figure is not None:
            figure.savefig(path, metadata=WITHOUT_DATE[path.suffix])


def remove(path: Path) -> None:
    """A report that is not written is removed."""


def write_text(text: str, path: Path) -> None:
    path.write_text(text, "utf-8", newline="")


def write_json(config: Config, content: Mapping[str, object], path: Path) -> None:
    whole = {"format": FORMAT, "config": config, "versions": versions(), **content}
    write_text(json.dumps(whole, indent=2, allow_nan=False) + "\n", path)
