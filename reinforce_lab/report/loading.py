"""Read finished experiments back from their output folders."""

import csv
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path

from reinforce_lab.errors import BadInput, describe
from reinforce_lab.measure.run import Run, as_arrays
from reinforce_lab.measure.variance import window_variances
from reinforce_lab.report.summary import Results, differing
from reinforce_lab.settings import as_json, flag
from reinforce_lab.store.files import home, safe_name
from reinforce_lab.store.run_files import SETTINGS_OF_FORMAT_1, UnreadableRun, load_run

FORMAT = 1  # of summary.json and audit.json
NOT_OF_A_RUN = (
    "methods",
    "seed",
    "num_seeds",
    "target_return",
    "against",
    "eval_episodes",
    "tuned",
)


def load_results(folder: str | PathLike) -> Results:
    """Open the experiment that an output folder's summary.json and episodes.csv report on.

    Each run comes from its file in runs/. Without that it has no weights, sample or scene.
    """
    folder = home(folder)
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        if summary["format"] > FORMAT:
            raise BadInput(f"{folder} has format {summary['format']}, from a newer release")
        config = SETTINGS_OF_FORMAT_1 | summary["config"]
        with (folder / "episodes.csv").open(newline="", encoding="utf-8-sig") as file:
            tables = groupby(csv.DictReader(file), lambda row: (row["method"], row["seed"]))
            runs = {
                method: [
                    from_its_file(tabled_run(summary, method, index, [*next(tables)[1]]), folder)
                    for index in range(config["num_seeds"])
                ]
                for method in config["methods"]
            }
    except BadInput:
        raise
    except OSError as error:
        reason = f"cannot read {Path(error.filename).name} ({error.strerror})"
        raise BadInput(f"{folder} holds no finished experiment: {reason}") from None
    except (ValueError, LookupError, TypeError, StopIteration, csv.Error) as error:
        raise BadInput(
            f"{folder}: summary.json or episodes.csv is damaged ({describe(error)})"
        ) from None
    reported = summary["methods"].items()
    evaluations = {name: {k: x[k] for k in x if k.startswith("eval_")} for name, x in reported}
    return Results(runs, config, evaluations=evaluations)


def tabled_run(summary: dict, method: str, index: int, rows: list[dict]) -> Run:
    config, reported = SETTINGS_OF_FORMAT_1 | summary["config"], summary["methods"][method]
    seed = config["seed"] + index
    found = [(x.pop("method").lstrip("'"), int(x.pop("seed")), int(x.pop("episode"))) for x in rows]
    if found != [(method.lstrip("'"), seed, at + 1) for at in range(len(rows))]:
        raise ValueError(f"the episodes of {method}, seed {seed} are not all there, in order")
    curves = {name: [float(row[name]) for row in rows if row[name]] for name in rows[0]}
    curves["update_episode"] = [at for at, row in enumerate(rows, 1) if row["loss"]]
    curves["loss_variance"] = window_variances(curves["loss"], config["window"])
    settings = {name: value for name, value in config.items() if name not in NOT_OF_A_RUN}
    if tuned := config.get("tuned"):
        settings[tuned["name"]] = tuned["values"][method]
        settings["value_lr"] = settings["value_lr"] or settings["lr"]
    run = Run(method, seed, settings, as_arrays(curves), rescales=reported.get("rescales", False))
    run.probes = [
        x | {"variance_ratio": x["variance_ratio"]["per_seed"][index]} for x in reported["probe"]
    ]
    return replace(run, reward_threshold=summary["reward_threshold"])


def from_its_file(tabled: Run, folder: Path) -> Run:
    """The folder may hold many experiments' runs: this one's has its settings and its numbers."""

    def fingerprint(run: Run) -> tuple:
        return as_json(run.settings), *(run.curves[name].tolist() for name in ("return", "loss"))

    for path in sorted(
        (folder / "runs").glob(f"{safe_name(tabled.method)}_seed{tabled.seed}_*.pt")
    ):
        with suppress(UnreadableRun):
            if fingerprint(run := load_run(path)) == fingerprint(tabled):
                return replace(run, reward_threshold=tabled.reward_threshold)
    return tabled


def load_together(typed: Sequence[Path]) -> tuple[Results, str]:
    """All the folders' runs, labelled "folder: method", and a text on how they differ."""
    folders = [home(each) for each in typed]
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
            together.evaluations[label] = results.evaluations[method]
            if name != names[0] and method in first.runs and results.task_name == first.task_name:
                together.earlier[label] = f"{names[0]}: {method}"
    text = ""
    for key in differing([results.config for results in loaded.values()]):
        values = (f"{name} {each.config.get(key, '(not set)')}" for name, each in loaded.items())
        text += f"\n  {flag(key)}: {'; '.join(values)}"
    same = "The settings are the same: any difference comes from the code, its data or the machine."
    return together, f"Settings that differ:{text}" if text else same
