"""The files of an output folder: write them, and read them back."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reinforce_lab.errors import BadInput, RunFailed, describe
from reinforce_lab.measure.curves import as_arrays
from reinforce_lab.measure.run import PER_EPISODE, REFERENCE, Run
from reinforce_lab.measure.variance import WindowVariance
from reinforce_lab.report import table
from reinforce_lab.report.summary import Audit, Results, differing
from reinforce_lab.settings import as_json, flag
from reinforce_lab.store.files import home
from reinforce_lab.store.identity import versions
from reinforce_lab.store.run_files import (
    UnreadableRun,
    load_run,
    name_start,
    settings_from_format_1,
)

FORMAT = 1  # of summary.json and audit.json
FORMATS = ("png", "pdf", "svg")
FIGURES = {  # by the name of the function in `figures` that draws it
    "advantages": "reinforce_baseline_advantages",
    "scene": "reinforce_baseline_scene",
    "variance": "reinforce_baseline_variance_comparison",
    "returns": "reinforce_baseline_reward_comparison",
    "probe": "reinforce_baseline_probe",
}
AUDIT_FIGURE = "reinforce_baseline_audit"
EPISODE_COLUMNS = "method,seed,episode,return,steps,loss,grad_variance,advantage_mean,advantage_std"
NOT_OF_A_RUN = ("methods", "seed", "num_seeds", "target_return")


@dataclass
class Report:
    """A file to write. A figure is named without its suffix, and comes in several formats."""

    path: Path
    content: Callable[..., Any] | str  # what writes the file, or the name of a figure
    data: tuple
    targets: list[Path] = field(default_factory=list)
    formats: Sequence[str] = ()

    def __str__(self) -> str:
        return str(self.path)

    def paths(self) -> list[Path]:
        if isinstance(self.content, str):
            return [self.path.with_name(f"{self.path.name}.{suffix}") for suffix in FORMATS]
        return [self.path]

    def placed(self, formats: Sequence[str], temporary_for: Callable[[Path], Path]) -> "Report":
        """Every format is staged: one that is not written shows an earlier experiment, and goes."""
        return replace(self, targets=list(map(temporary_for, self.paths())), formats=formats)

    def write(self, _: object = None) -> None:
        if isinstance(self.content, str):
            figures = import_module("reinforce_lab.report.figures")
            wanted = {k: v for k, v in zip(FORMATS, self.targets, strict=True) if k in self.formats}
            figures.save(getattr(figures, self.content), self.data, wanted)
        else:
            with self.targets[0].open("w", newline="", encoding="utf-8") as file:
                self.content(file, *self.data)


def file_names(swept: str = "") -> list[str]:
    stems = (*FIGURES.values(), AUDIT_FIGURE, f"sweep_{swept}", f"sweep_{swept}_curves")
    tables = "results.md", "results.tex", "episodes.csv", "summary.json", "audit.json"
    return [
        *(f"{stem}.{suffix}" for stem in stems for suffix in FORMATS),
        *tables,
        f"sweep_{swept}.csv",
    ]


def shared_reports(results: Results, folder: Path) -> list[Report]:
    return [
        *(Report(folder / stem, name, (results,)) for name, stem in FIGURES.items()),
        Report(folder / "results.md", write_text, (table.markdown(results),)),
        Report(folder / "results.tex", write_text, (table.latex(results),)),
    ]


def experiment_reports(results: Results, folder: Path) -> list[Report]:
    summary = {"reward_threshold": results.reward_threshold, "methods": results.summary}
    return [
        *shared_reports(results, folder),
        Report(folder / "episodes.csv", write_episodes, (results,)),
        Report(folder / "summary.json", write_json, (results.config, summary)),
    ]


def sweep_reports(name: str, sweep: list[Results], folder: Path) -> list[Report]:
    rows = [
        [results.config[name], method, *map(summary["final_return"].get, ("mean", "low", "high"))]
        for results in sweep
        for method, summary in results.summary.items()
    ]
    return [
        Report(folder / f"sweep_{name}", "sweep", (name, sweep)),
        Report(folder / f"sweep_{name}_curves", "sweep_curves", (name, sweep)),
        Report(folder / f"sweep_{name}.csv", write_csv, ("value,method,mean,low,high", rows)),
    ]


def audit_reports(audit: Audit, folder: Path) -> list[Report]:
    methods = {method: audit.summary(method) for method in audit.findings}
    return [
        Report(folder / AUDIT_FIGURE, "audit", (audit,)),
        Report(folder / "audit.json", write_json, (audit.config, {"methods": methods})),
    ]


def write_text(file: Any, text: str) -> None:
    file.write(text)


def write_json(file: Any, config: dict[str, Any], rest: dict[str, Any]) -> None:
    head = {"format": FORMAT, "config": config, "versions": versions()}
    file.write(json.dumps(head | rest, indent=2, allow_nan=False) + "\n")


def as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def write_csv(file: Any, header: str, rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header.split(","))
    writer.writerows([*map(as_cell, row[:2]), *row[2:]] for row in rows)


def write_episodes(file: Any, results: Results) -> None:
    runs = (run for runs in results.runs.values() for run in runs)
    write_csv(file, EPISODE_COLUMNS, (row for run in runs for row in episode_rows(run)))


def episode_rows(run: Run) -> Iterator[Sequence[Any]]:
    curves = {name: curve.tolist() for name, curve in run.curves.items()}
    losses = dict(zip(curves["update_episode"], curves["loss"], strict=True))
    variances = dict(zip(curves["update_episode"][1:], curves["grad_variance"], strict=True))
    per_episode = zip(*(curves[name] for name in PER_EPISODE), strict=True)
    for episode, (score, steps, mean, std) in enumerate(per_episode, 1):
        of_update = losses.get(episode), variances.get(episode)
        yield run.method, run.seed, episode, score, steps, *of_update, mean, std


def for_reports(path: Path) -> Run:
    """Without its weights, which a thousand runs would fill the memory with."""
    try:
        return replace(load_run(path).run, policy={}, baseline={})
    except UnreadableRun as error:
        raise RunFailed(str(error)) from None


def load_results(folder: str | PathLike) -> Results:
    """Open the experiment that an output folder's summary.json and episodes.csv report on.

    Each run comes from its file in runs/. Without that it has no weights, sample or scene.
    """
    folder = home(folder)
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        if summary["format"] > FORMAT:
            raise BadInput(f"{folder} has format {summary['format']}, from a newer release")
        config = settings_from_format_1(summary["config"])
        with (folder / "episodes.csv").open(newline="", encoding="utf-8-sig") as file:
            rows = csv.DictReader(file)
            runs = {
                method: [
                    from_its_file(tabled_run(summary, config, method, index, rows), folder)
                    for index in range(config["num_seeds"])
                ]
                for method in config["methods"]
            }
    except BadInput:
        raise
    except OSError as error:
        reason = f"cannot read {Path(error.filename).name} ({error.strerror})"
        raise BadInput(f"{folder} holds no finished experiment: {reason}") from None
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise BadInput(
            f"{folder}: summary.json or episodes.csv is damaged ({describe(error)})"
        ) from None
    return Results(runs, config)


def tabled_run(summary: dict, config: dict, method: str, index: int, table: Iterator[dict]) -> Run:
    seed, rows = config["seed"] + index, list(islice(table, config["episodes"]))
    found = [(row["method"].lstrip("'"), int(row["seed"]), int(row["episode"])) for row in rows]
    if found != [(method.lstrip("'"), seed, at + 1) for at in range(config["episodes"])]:
        raise ValueError(f"the episodes of {method}, seed {seed} are not all there, in order")
    columns = (*PER_EPISODE, "loss", "grad_variance")
    curves: dict[str, Any] = {
        name: [float(row[name]) for row in rows if row[name]] for name in columns
    }
    curves["update_episode"] = [int(row["episode"]) for row in rows if row["loss"]]
    window = WindowVariance(config["window"])
    curves["loss_variance"] = [window.add(np.array([x], np.float32)) for x in curves["loss"]][1:]
    reported = summary["methods"][method]
    probes = [
        each
        | {
            "variance_ratio": each["variance_ratio"]["per_seed"][index],
            "rescales": reported.get("rescales"),
        }
        for each in reported["probe"]
    ]
    settings = {name: value for name, value in config.items() if name not in NOT_OF_A_RUN}
    run = Run(method, seed, settings, as_arrays(curves), probes, torch.empty(0, 2))
    return replace(run, reward_threshold=summary["reward_threshold"])


def from_its_file(tabled: Run, folder: Path) -> Run:
    """The folder may hold many experiments' runs: this one's has its settings and its numbers."""

    def fingerprint(run: Run) -> tuple:
        ratios = [probe["variance_ratio"] for probe in run.probes]
        return as_json(run.settings), *(run.curves[n].tolist() for n in ("return", "loss")), ratios

    for path in sorted((folder / "runs").glob(f"{name_start(tabled.method, tabled.seed)}*.pt")):
        try:
            run = load_run(path).run
        except UnreadableRun:
            continue
        if fingerprint(run) == fingerprint(tabled):
            return replace(run, reward_threshold=tabled.reward_threshold)
    return tabled


def load_together(folders: list[Path]) -> tuple[Results, list[str]]:
    """All the folders' runs, labelled "folder: method", and lines that say how they differ."""
    if len(folders) < 2 or len({folder.resolve() for folder in folders}) < len(folders):
        raise BadInput("--compare needs two or more different output folders")
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    try:
        loaded = dict(zip(names, map(load_results, folders), strict=True))
    except BadInput as error:
        raise BadInput(f"--compare: {error}") from None
    together, first = Results({}), loaded[names[0]]
    for name, results in loaded.items():
        for method, runs in results.runs.items():
            together.runs[label := f"{name}: {method}"] = runs
            if REFERENCE in results.runs:
                together.references[label] = f"{name}: {REFERENCE}"
            if (
                results is not first
                and method in first.runs
                and results.task_name == first.task_name
            ):
                together.earlier[label] = f"{names[0]}: {method}"
    configs = [results.config for results in loaded.values()]
    lines = [
        f"  {flag(key)}: "
        + "; ".join(f"{n} {each.config.get(key, '(not set)')}" for n, each in loaded.items())
        for key in differing(configs)
    ]
    same = (
        "The settings are the same, so any difference comes from the code, its data or the machine."
    )
    return together, ["Settings that differ:", *lines] if lines else [same]
