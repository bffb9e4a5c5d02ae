"""Read finished experiments back from their output folders."""

import csv
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from reinforce_lab.errors import BadInput, describe
from reinforce_lab.measure.run import Probe, Run, as_arrays
from reinforce_lab.measure.statistics import FINAL_EPISODES
from reinforce_lab.measure.variance import window_variances
from reinforce_lab.plain_values import Config, as_json
from reinforce_lab.report.episodes_csv import read_episodes
from reinforce_lab.report.results import Results, differing
from reinforce_lab.report.summary import Summary
from reinforce_lab.settings import flag
from reinforce_lab.store.earlier import EARLIER, runs_folder
from reinforce_lab.store.files import expand_home, safe_name
from reinforce_lab.store.run_files import SETTINGS_OF_FORMAT_1, UnreadableRun, load_run

FORMAT = 1  # of summary.json and audit.json
NOT_OF_A_RUN = ("methods", "seed", "num_seeds", "target_return", "against", "eval_episodes")


def load_results(folder: str | PathLike) -> Results:
    """Open the runs that a folder's summary.json names. Without their files, read episodes.csv."""
    folder = expand_home(folder)
    try:
        return StoredExperiment(folder).results()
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


class StoredExperiment:
    """A folder's summary.json, and the runs behind it. A run's `place` counts its seed from 0."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stored: dict[str, Any] = json.loads((folder / "summary.json").read_bytes())
        if self.stored["format"] > FORMAT:
            raise BadInput(f"{folder} has format {self.stored['format']}, from a newer release")
        self.config: Config = SETTINGS_OF_FORMAT_1 | self.stored["config"]
        self.summaries: dict[str, Summary] = self.stored["methods"]
        places = range(self.config["num_seeds"])
        self.wanted = [(method, place) for method in self.config["methods"] for place in places]

    def results(self) -> Results:
        paths = [self.file_of(method, place) for method, place in self.wanted]
        has_files = any(path.exists() for path in paths)
        runs = map(load_run, paths) if has_files else self.runs_from_csv()

        results = Results({}, self.config)
        for (method, place), run in zip(self.wanted, runs, strict=True):
            if not self.agrees(run, method, place):
                source = "its run file" if has_files else "episodes.csv"
                raise ValueError(f"{source} disagrees with it on {method}, seed {run.seed}")
            run.reward_threshold = self.stored["reward_threshold"]
            results.runs.setdefault(method, []).append(run)

        for method in results.runs:
            stored = self.summaries[method]
            if sum(steps.sum() for steps in results.curves(method, "steps")) != stored["steps"]:
                raise ValueError("the steps do not add up")
            if "eval_return" in stored:
                results.evaluations[method] = Summary(
                    eval_return=stored["eval_return"],
                    eval_return_greedy=stored["eval_return_greedy"],
                )
        return results

    def agrees(self, run: Run, method: str, place: int) -> bool:
        """Whether this is the run that the summary reports on."""
        if run.method != method or run.seed != self.config["seed"] + place or not run.finished:
            return False
        stored = self.summaries[method]
        returns = run.curves["return"]
        if "mean_return" in stored:
            ours = returns.mean()
            theirs = stored["mean_return"]["per_seed"][place]
        else:  # the first two releases did not report that
            ours = returns[-FINAL_EPISODES:].mean()
            theirs = stored["final_return"]["per_seed"][place]
        # This leaves room for a spreadsheet's rounding.
        return theirs is not None and math.isclose(ours, theirs, rel_tol=1e-7, abs_tol=1e-9)

    def file_of(self, method: str, place: int) -> Path:
        runs = runs_folder(self.folder)
        if "run_files" in self.stored:
            return runs / Path(self.stored["run_files"][method][place]).name
        # Older summaries name no files. There, it is the one with their settings and numbers.
        pattern = f"{safe_name(method)}_seed{self.config['seed'] + place}_*.pt"
        for path in sorted(runs.glob(pattern)):
            with suppress(UnreadableRun):
                run = load_run(path)
                has_the_settings = as_json(run.settings).items() <= self.config.items()
                if has_the_settings and self.agrees(run, method, place):
                    return path
        return runs / pattern

    def runs_from_csv(self) -> Iterator[Run]:
        """These runs have no weights, sample or scene."""
        in_file = read_episodes(self.folder / "episodes.csv")
        for (method, place), (seed, curves) in zip(self.wanted, in_file, strict=True):
            curves["loss_variance"] = window_variances(curves["loss"], self.config["window"])
            run = Run(method, seed, self.settings_of(method), as_arrays(curves))
            run.rescales = self.summaries[method].get("rescales", False)
            for probe in self.summaries[method]["probe"]:
                ratio = probe["variance_ratio"]["per_seed"][place]
                run.stored_probes.append(Probe(episode=probe["episode"], variance_ratio=ratio))
            yield run

    def settings_of(self, method: str) -> Config:
        settings = {name: value for name, value in self.config.items() if name not in NOT_OF_A_RUN}
        if "group_size" in self.summaries[method]:  # it may differ between the methods
            settings["group_size"] = self.summaries[method]["group_size"]
        tuned = settings.pop("tuned", None)
        if tuned:
            settings[tuned["name"]] = tuned["values"][method]
        return settings


def load_together(folders: Sequence[Path]) -> tuple[Results, str]:
    """All the folders' runs, labelled "folder: method", and a text on how they differ."""
    resolved = [folder.resolve() for folder in folders]
    if len(folders) < 2 or len(set(resolved)) < len(folders):
        raise BadInput("--compare needs two or more different output folders")
    names = [short_name(folder) for folder in resolved]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in folders]
    try:
        loaded = dict(zip(names, map(load_results, folders), strict=True))
    except BadInput as error:
        raise BadInput(f"--compare: {error}") from None

    together = Results({})
    first = loaded[names[0]]
    for name, results in loaded.items():
        for method, runs in results.runs.items():
            label = f"{name}: {method}"
            together.runs[label] = runs
            together.evaluations[label] = results.evaluations.get(method, Summary())
            is_same_task = results.task_name == first.task_name
            if results is not first and is_same_task and method in first.runs:
                together.earlier[label] = f"{names[0]}: {method}"
    return together, how_they_differ({name: results.config for name, results in loaded.items()})


def short_name(folder: Path) -> str:
    return f"{EARLIER}/{folder.name}" if folder.parent.name == EARLIER else folder.name


def how_they_differ(configs: dict[str, Config]) -> str:
    lines = []
    for key in differing(list(configs.values())):
        values = [f"{name} {config.get(key, '(not set)')}" for name, config in configs.items()]
        lines.append(f"  {flag(key)}: {'; '.join(values)}")
    if not lines:
        return "The settings are the same: any difference comes from code, data or machine."
    return "\n".join(["Settings that differ:", *lines])
