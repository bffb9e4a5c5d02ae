"""Write the reports: figures, CSV and JSON. The next command replaces them."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from reinforce_lab import figures
from reinforce_lab.files import atomic
from reinforce_lab.provenance import versions
from reinforce_lab.recording import Run
from reinforce_lab.summary import Results

from matplotlib.figure import Figure

FORMAT = 1
FIGURES = {
    "reinforce_baseline_reward_comparison.png": figures.rewards,
    "reinforce_baseline_variance_comparison.png": figures.window_variance,
    "reinforce_baseline_probe.png": figures.probe_ratios,
    "reinforce_baseline_advantages.png": figures.advantages,
}
REPORTS = (*FIGURES, "episodes.csv", "summary.json")
EPISODE_COLUMNS = "method,seed,episode,return,steps,loss,grad_variance,advantage_mean,advantage_std"


def write_reports(results: Results, folder: Path) -> list[Path]:
    for name, draw in FIGURES.items():
        if figure := draw(results):
            write_figure(folder / name, figure)
        else:
            (folder / name).unlink(missing_ok=True)  # it shows an earlier experiment
    rows = (row for runs in results.runs.values() for run in runs for row in episode_rows(run))
    write_csv(folder / "episodes.csv", EPISODE_COLUMNS, rows)
    summary = {
        "format": FORMAT,
        "config": results.config,
        "versions": versions(),
        "reward_threshold": results.task.reward_threshold,
        "methods": results.summary,
    }
    with atomic(folder / "summary.json") as temporary:
        temporary.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return [folder / name for name in REPORTS if (folder / name).exists()]


def sweep_files(name: str) -> tuple[str, str]:
    return f"sweep_{name}.png", f"sweep_{name}.csv"


def write_sweep(name: str, sweep: list[Results], folder: Path) -> list[Path]:
    png, table = (folder / file_name for file_name in sweep_files(name))
    write_figure(png, figures.sweep(name, sweep))
    rows = (
        [results.config[name], method, *map(summary["final_return"].get, ("mean", "low", "high"))]
        for results in sweep
        for method, summary in results.summary.items()
    )
    write_csv(table, "value,method,mean,low,high", rows)
    return [png, table]


def episode_rows(run: Run) -> Iterator[Sequence[Any]]:
    curves = {name: curve.tolist() for name, curve in run.curves.items()}
    losses = dict(zip(curves["update_episode"], curves["loss"], strict=True))
    variances = dict(zip(curves["update_episode"][1:], curves["grad_variance"], strict=True))
    for index in range(len(curves["return"])):
        episode = index + 1
        yield (
            *(run.method, run.seed, episode, curves["return"][index], curves["steps"][index]),
            *(losses.get(episode), variances.get(episode)),
            *(curves["advantage_mean"][index], curves["advantage_std"][index]),
        )


def write_csv(path: Path, header: str, rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split(","))
        writer.writerows(rows)


def write_figure(path: Path, figure: Figure) -> None:
    with atomic(path) as temporary:
        figure.savefig(temporary, format="png", dpi=150)
