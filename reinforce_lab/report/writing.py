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
from reinforce_lab.report.formats import Table
from reinforce_lab.report.loading import FORMAT
from reinforce_lab.report.results import Results, Sweep
from reinforce_lab.store.identity import versions

FIGURES: dict[str, Callable[[Results], Figure | None]] = {
    "reinforce_baseline_scene": figures.scene,
    "reinforce_baseline_advantages": figures.advantages,
    "reinforce_baseline_variance_comparison": figures.variance,
    "reinforce_baseline_reward_comparison": figures.returns,
    "reinforce_baseline_probe": figures.probe,
    "reinforce_baseline_recorded": figures.recorded,
}
AUDIT_FIGURES: dict[str, Callable[..., Figure]] = {
    "reinforce_baseline_audit": figures.audit,
    "reinforce_baseline_mechanism": figures.mechanism,
}
STYLE: Any = {
    "font.size": 11,
    "lines.linewidth": 2,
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

Writer = Callable[[Path], None]  # writes one report to the path that it is given
Reports = dict[Path, Writer]


def in_every_format(stem: Path, draw: Callable[[], Figure | None]) -> Reports:
    paths = [stem.with_name(stem.name + suffix) for suffix in WITHOUT_DATE]
    return dict.fromkeys(paths, partial(write_figure, draw))


def figures_and_tables(results: Results, folder: Path) -> Reports:
    reports: Reports = {}
    for name, draw in FIGURES.items():
        reports |= in_every_format(folder / name, partial(draw, results))
    reports[folder / "results.md"] = partial(write_markdown, table.table_of, results)
    reports[folder / "results.tex"] = partial(write_latex, table.table_for_a_paper, results)
    return reports


def experiment_reports(results: Results, folder: Path) -> Reports:
    reports = figures_and_tables(results, folder)
    reports[folder / "episodes.csv"] = partial(write_episodes, results)
    reports[folder / "summary.json"] = partial(write_summary, results)
    return reports if results.runs else dict.fromkeys(reports, write_nothing)


def audit_reports(audit: Audit | None, folder: Path) -> Reports:
    reports: Reports = {}
    for name, draw in AUDIT_FIGURES.items():
        reports |= in_every_format(folder / name, partial(draw, audit))
    reports[folder / "audit.md"] = partial(write_markdown, audit_table.table_of, audit)
    reports[folder / "audit.tex"] = partial(write_latex, audit_table.table_for_a_paper, audit)
    reports[folder / "audit.json"] = partial(write_findings, audit)
    return reports if audit else dict.fromkeys(reports, write_nothing)


def sweep_reports(name: str, sweep: Sweep, methods: Sequence[str], folder: Path) -> Reports:
    rows = []
    for value, results in sweep.items():
        for method in methods:
            final = results.statistic(method, "final_return")
            rows.append([value, method, final["mean"], final["low"], final["high"]])
    header = ["value", "method", "mean", "low", "high"]
    stem = f"sweep_{name}"
    reports = in_every_format(folder / stem, partial(figures.sweep, name, sweep))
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


def write_nothing(path: Path) -> None:
    """Where training diverged, no report of an earlier command may pass for this one's."""


def write_markdown(table_of: Callable[..., Table], subject: object, path: Path) -> None:
    write_text(table_of(subject).as_markdown(), path)


def write_latex(table_of: Callable[..., Table], subject: object, path: Path) -> None:
    write_text(table_of(subject).as_latex(), path)


def write_summary(results: Results, path: Path) -> None:
    summary = {
        "reward_threshold": results.reward_threshold,
        "methods": results.summary,
        "run_files": results.files,
    }
    write_json(results.config, summary, path)


def write_findings(audit: Audit | None, path: Path) -> None:
    assert audit is not None
    findings = {
        "policy_return": audit.policy_return,
        "methods": audit.methods,
        "limits": audit.limits,
    }
    write_json(audit.config, findings, path)


def write_text(text: str, path: Path) -> None:
    path.write_text(text, "utf-8", newline="")


def write_json(config: Config, content: Mapping[str, object], path: Path) -> None:
    whole = {"format": FORMAT, "config": config, "versions": versions(), **content}
    write_text(json.dumps(whole, indent=2, allow_nan=False) + "\n", path)
