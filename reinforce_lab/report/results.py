"""The runs of an experiment, grouped for its reports."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import FINAL_EPISODES, SeedStatistics, across_seeds
from reinforce_lab.notes import plural
from reinforce_lab.plain_values import Config, as_json
from reinforce_lab.play.environments import without_module
from reinforce_lab.report.summary import Summary, SummaryStatistic, summarise


@dataclass
class Results:
    runs: dict[str, list[Run]] = field(repr=False)  # by label, which is usually the method
    config: Config = field(default_factory=dict)
    diverged: list[str] = field(default_factory=list)  # methods that a sweep had to leave out
    earlier: dict[str, str] = field(default_factory=dict)  # the same method in the first folder
    evaluations: dict[str, Summary] = field(default_factory=dict)  # each label's eval_ keys
    files: dict[str, list[str]] = field(default_factory=dict)  # the names of the runs' files

    @staticmethod
    def of(runs: "Runs") -> "Results":
        """Runs that differ in the seed alone make one group. A mapping names its own groups."""
        if isinstance(runs, Results):
            return runs
        if isinstance(runs, Mapping):
            groups = {str(label): as_list(group) for label, group in runs.items()}
        else:
            groups = grouped_by_settings(as_list(runs))
        if not groups or not all(groups.values()):
            raise BadInput("there are no runs to show")
        for label, group in groups.items():
            has_repeated_seed = len({run.seed for run in group}) < len(group)
            if has_repeated_seed or differing([run.settings for run in group]):
                raise BadInput(
                    f"the runs of {label!r} must differ in their seeds, and in nothing else; "
                    "to tell others apart, give {label: runs}"
                )
        return Results(groups)

    @cached_property
    def summary(self) -> dict[str, Summary]:
        summaries = {}
        for label, runs in self.runs.items():
            summary = summarise(
                runs,
                vanilla=self.runs.get(self.beside(label, REFERENCE) or ""),
                against=self.runs.get(self.beside(label, self.config.get("against")) or ""),
                target_return=self.config.get("target_return"),
            )
            summaries[label] = summary | self.evaluations.get(label, Summary())
        return summaries

    def statistic(self, label: str, key: SummaryStatistic) -> SeedStatistics:
        """One entry of the summary. It is empty where the method diverged, or lacks that key."""
        return self.summary.get(label, Summary()).get(key) or across_seeds([])

    def beside(self, label: str, method: str | None) -> str | None:
        """The label of another method of the same experiment, if it is there."""
        if method is None:
            return None
        experiment = label.removesuffix(self.runs[label][0].method)
        other = experiment + method
        return other if other in self.runs and other != label else None

    def curves(self, label: str, name: str) -> list[np.ndarray]:
        """One for each seed. Their lengths may differ."""
        return [run.curves[name] for run in self.runs[label]]

    @property
    def all_runs(self) -> list[Run]:
        return [run for runs in self.runs.values() for run in runs]

    @property
    def own_curves(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.all_runs for name in run.own_curves))

    @property
    def lengths(self) -> set[int]:
        """How many episodes the runs lasted."""
        return {len(run.curves["return"]) for run in self.all_runs}

    def common(self, describe: Callable[[list[Run]], object]) -> str:
        """What `describe` says of each label's runs: one answer, or the different ones."""
        answers = [str(describe(runs)) for runs in self.runs.values()]
        return " / ".join(dict.fromkeys(answers))

    def setting(self, name: str) -> str:
        return self.common(lambda runs: runs[0].settings[name])

    @property
    def task_name(self) -> str:
        return self.common(lambda runs: without_module(runs[0].settings["env"]))

    @property
    def seed_count(self) -> str:
        return self.common(lambda runs: plural(len(runs), "seed"))

    @property
    def several_seeds(self) -> bool:
        return any(len(runs) > 1 for runs in self.runs.values())

    @property
    def final_label(self) -> str:
        most_starts = max(len(run.by_start().returns) for run in self.all_runs)
        return f"last-{min(FINAL_EPISODES, most_starts)} return"

    @property
    def has_groups(self) -> bool:
        return any(run.settings.get("group_size") not in (None, 1) for run in self.all_runs)

    @property
    def reward_threshold(self) -> float | None:
        thresholds = {runs[0].reward_threshold for runs in self.runs.values()}
        return thresholds.pop() if len(thresholds) == 1 else None


Runs = Results | Run | Iterable[Run] | Mapping[str, Run | Iterable[Run]]  # what a figure takes
SweptValue = Any  # a number, a bool or the name of a choice
Sweep = dict[SweptValue, Results]  # a method that diverged at a value is missing there


def as_list(runs: Run | Iterable[Run]) -> list[Run]:
    return [runs] if isinstance(runs, Run) else list(runs)


def grouped_by_settings(runs: list[Run]) -> dict[str, list[Run]]:
    varied = differing([run.settings for run in runs])
    groups: dict[str, list[Run]] = {}
    for run in runs:
        settings = [f"{name}={as_json(run.settings.get(name))}" for name in varied]
        label = ", ".join([run.method, *settings])
        if not run.finished:
            label += ", unfinished"
        groups.setdefault(label, []).append(run)
    return groups


def differing(configs: Sequence[Config]) -> list[str]:
    """The keys whose values are not the same in all."""
    configs = [as_json(config) for config in configs]  # an array cannot be compared with !=
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if any(each.get(key) != configs[0].get(key) for each in configs)]
