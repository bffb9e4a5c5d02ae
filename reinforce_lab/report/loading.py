"""Read finished experiments back from their output folders."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np

from reinforce_lab.errors import BadInput, describe
from reinforce_lab.measure.run import FROM_SECOND_UPDATE, PER_EPISODE, Run, as_arrays
from reinforce_lab.measure.variance import window_variances
from reinforce_lab.report.summary import Results, differing
from reinforce_lab.settings import as_json, flag
from reinforce_lab.store.files import home, safe_name
from reinforce_lab.store.run_files import SETTINGS_OF_FORMAT_1, UnreadableRun, load_run

FORMAT = 1  # of summary.json and audit.json
NOT_OF_A_RUN = ("methods", "seed", "num_seeds", "target_return", "against", "eval_episodes")
TOLERANCES = {"final_return": 1e-7, "mean_return": 1e-7, "drawdown": 1e-4, "grad_variance": 0.01}


def load_results(folder: str | PathLike) -> Results:
    """Open the runs that a folder's summary.json names. Without their files, read episodes.csv."""
    folder = home(folder)
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        if summary["format"] > FORMAT:
            raise BadInput(f"{folder} has format {summary['format']}, from a newer release")
        config = summary["config"] = SETTINGS_OF_FORMAT_1 | summary["config"]
        wanted = [(x, index) for x in config["methods"] for index in range(config["num_seeds"])]
        paths = [file_of(folder, summary, *each) for each in wanted]
        saved = any(path.exists() for path in paths)
        runs = map(load_run, paths) if saved else from_csv(folder, summary, wanted)
        results = Results({}, config)
        for (method, index), run in zip(wanted, runs, strict=True):
            if not agrees(run, summary, method, index):
                source = "its run file" if saved else "episodes.csv"
                raise ValueError(f"{source} disagrees with it on {method}, seed {run.seed}")
            run.reward_threshold, reported = summary["reward_threshold"], summary["methods"][method]
            results.runs.setdefault(method, []).append(run)
            evaluated = (key for key in reported if key.startswith("eval_"))
            results.evaluations[method] = {key: reported[key] for key in evaluated}
        if any(results.summary[x]["steps"] != summary["methods"][x]["steps"] for x in results.runs):
            raise ValueError("the steps do not add up")
        return results
    except UnreadableRun as error:
        raise BadInput(f"{error}. Repeat that folder's command with --resume.") from None
    except BadInput:
        raise
    except OSError as error:
        reason = f"cannot read {Path(error.filename).name} ({error.strerror})"
        raise BadInput(f"{folder} holds no finished experiment: {reason}") from None
    except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        damaged = "summary.json or its data, in runs/ or episodes.csv, is damaged"
        raise BadInput(f"{folder}: {damaged} ({describe(error)})") from None


def agrees(run: Run, summary: dict, method: str, index: int) -> bool:
    """The tolerances leave room for a spreadsheet's rounding."""
    ours, stored = Results({method: [run]}).summary[method], summary["methods"][method]
    return (run.method, run.seed) == (method, summary["config"]["seed"] + index) and all(
        np.isclose(ours[key]["mean"] or 0, stored[key]["per_seed"][index] or 0, tolerance, 1e-9)
        for key, tolerance in TOLERANCES.items()
        if key in stored
    )


def file_of(folder: Path, summary: dict, method: str, index: int) -> Path:
    """Older summaries name no files: there, it is the one with their settings and numbers."""
    if "run_files" in summary:
        return folder / "runs" / Path(summary["run_files"][method][index]).name
    pattern = f"{safe_name(method)}_seed{summary['config']['seed'] + index}_*.pt"
    for path in sorted((folder / "runs").glob(pattern)):
        with suppress(UnreadableRun):
            same = as_json((run := load_run(path)).settings).items() <= summary["config"].items()
            if same and agrees(run, summary, method, index):
                return path
    return folder / "runs" / pattern


def from_csv(folder: Path, summary: dict, wanted: list[tuple[str, int]]) -> Iterator[Run]:
    """These runs have no weights, sample or scene."""
    with (folder / "episodes.csv").open(newline="", encoding="utf-8-sig") as file:
        tables = groupby(csv.DictReader(file), lambda x: (x.pop("method"), int(x.pop("seed"))))
        for (method, index), ((_, seed), table) in zip(wanted, tables, strict=True):
            rows, reported, config = list(table), summary["methods"][method], summary["config"]
            if [int(row.pop("episode")) for row in rows] != list(range(1, len(rows) + 1)):
                raise ValueError(f"the episodes of {method}, seed {seed} are not in order")
            updates = [row for row in rows if row["loss"]]
            rows_of = {name: updates[name in FROM_SECOND_UPDATE :] for name in rows[0]}
            curves = {k: [float(row[k] or "nan") for row in rows_of[k]] for k in rows_of}
            curves = {name: curve for name, curve in curves.items() if not np.isnan(curve).all()}
            curves |= {name: [float(row[name]) for row in rows] for name in PER_EPISODE}
            curves["update_episode"] = [at for at, row in enumerate(rows, 1) if row["loss"]]
            curves["loss_variance"] = window_variances(curves["loss"], config["window"])
            settings = {name: value for name, value in config.items() if name not in NOT_OF_A_RUN}
            if tuned := settings.pop("tuned", None):
                settings[tuned["name"]] = tuned["values"][method]
            run = Run(method, seed, settings, as_arrays(curves))
            run.rescales = reported.get("rescales", False)
            for probe in reported["probe"]:
                ratio = probe["variance_ratio"]["per_seed"][index]
                run.probes.append(probe | {"variance_ratio": ratio})
            yield run


def load_together(folders: Sequence[Path]) -> tuple[Results, str]:
    """All the folders' runs, labelled "folder: method", and a text on how they differ."""
    if len(folders) < 2 or len({folder.resolve() for folder in folders}) < len(folders):
        raise BadInput("--compare needs two or more different output folders")
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    try:
        loaded = dict(zip(names, map(load_results, folders), strict=True))
    except BadInput as error:
        raise BadInput(f"--compare: {error}") from None
    together, first, text = Results({}), loaded[names[0]], ""
    for name, results in loaded.items():
        for method, runs in results.runs.items():
            together.runs[label := f"{name}: {method}"] = runs
            together.evaluations[label] = results.evaluations[method]
            if name != names[0] and method in first.runs and results.task_name == first.task_name:
                together.earlier[label] = f"{names[0]}: {method}"
    for key in differing([results.config for results in loaded.values()]):
        values = (f"{name} {each.config.get(key, '(not set)')}" for name, each in loaded.items())
        text += f"\n  {flag(key)}: {'; '.join(values)}"
    same = "The settings are the same: any difference comes from the code, its data or the machine."
    return together, f"Settings that differ:{text}" if text else same
