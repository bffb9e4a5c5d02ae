"""Reduce runs to the numbers of summary.json, and an audit's findings to those of audit.json."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from reinforce_lab.errors import BadInput
from reinforce_lab.measure import statistics
from reinforce_lab.measure.audit import Finding, verdict
from reinforce_lab.measure.run import REFERENCE, Run
from reinforce_lab.measure.statistics import Estimate, estimate, final_return
from reinforce_lab.notes import plural


@dataclass
class Results:
    runs: dict[str, list[Run]] = field(repr=False)  # by label, which is usually the method
    config: dict[str, Any] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)  # whom each label is measured against
    earlier: dict[str, str] = field(default_factory=dict)  # the same method in the first folder

    def __post_init__(self) -> None:
        if REFERENCE in self.runs:
            self.references = dict.fromkeys(self.runs, REFERENCE)

    @staticmethod
    def of(runs: "Results | Run | Iterable[Run] | Mapping[str, Any]") -> "Results":
        """Runs that differ in the seed alone make one group. A mapping names its own groups."""
        if isinstance(runs, Results):
            return runs
        groups: dict[str, list[Run]] = {}
        if isinstance(runs, Mapping):
            groups = {str(k): [v] if isinstance(v, Run) else list(v) for k, v in runs.items()}
        else:
            runs = [runs] if isinstance(runs, Run) else list(runs)
            varied = differing([run.settings for run in runs])
            for run in runs:
                parts = (f"{name}={run.settings.get(name)}" for name in varied)
                groups.setdefault(", ".join([run.method, *parts]), []).append(run)
        if not groups or not all(groups.values()):
            raise BadInput("there are no runs to show")
        for label, group in groups.items():
            seeds = {run.seed for run in group}
            if len(seeds) < len(group) or differing([run.settings for run in group]):
                raise BadInput(
                    f"the runs of {label!r} must differ in their seeds, and in nothing else; "
                    "to tell others apart, give {label: runs}"
                )
        return Results(groups)

    def curves(self, label: str, name: str) -> list[np.ndarray]:
        """One for each seed. Their lengths may differ."""
        return [run.curves[name] for run in self.runs[label]]

    @property
    def own_curves(self) -> list[str]:
        runs = (run for runs in self.runs.values() for run in runs)
        return list(dict.fromkeys(name for run in runs for name in run.own_curves))

    @property
    def lengths(self) -> set[int]:
        return {len(curve) for label in self.runs for curve in self.curves(label, "return")}

    def common(self, describe: Any) -> str:
        """What `describe` says of each label's runs: one answer, or the different ones."""
        return " / ".join(dict.fromkeys(str(describe(runs)) for runs in self.runs.values()))

    def setting(self, name: str) -> str:
        return self.common(lambda runs: runs[0].settings[name])

    @property
    def task_name(self) -> str:
        return self.common(lambda runs: runs[0].settings["env"].rpartition(":")[2])

    @property
    def seed_count(self) -> str:
        return self.common(lambda runs: plural(len(runs), "seed"))

    @property
    def several_seeds(self) -> bool:
        return any(len(runs) > 1 for runs in self.runs.values())

    @property
    def final_label(self) -> str:
        return f"last-{min(statistics.FINAL_EPISODES, max(self.lengths))} return"

    @property
    def reward_threshold(self) -> float | None:
        thresholds = {runs[0].reward_threshold for runs in self.runs.values()}
        return thresholds.pop() if len(thresholds) == 1 else None

    def reference(self, label: str) -> str | None:
        return None if self.references.get(label) == label else self.references.get(label)

    def differences(self, label: str, other: str, equal_steps: bool = False) -> list[float]:
        """In final return, for each seed that both have."""
        theirs, differences = {run.seed: run for run in self.runs[other]}, []
        for pair in ((run, theirs[run.seed]) for run in self.runs[label] if run.seed in theirs):
            budget = min(run.curves["steps"].sum() for run in pair) if equal_steps else math.inf
            a, b = (final_return(x.curves["return"], x.curves["steps"], budget) for x in pair)
            differences.append(a - b)
        return differences

    def flat(self, label: str) -> np.ndarray:
        """For each seed: did every episode have the same return?"""
        curves = self.curves(label, "return")
        return np.array([len(x) > 1 and np.ptp(x) <= 1e-12 * np.abs(x).max() for x in curves])

    @cached_property
    def summary(self) -> dict[str, dict[str, Any]]:
        return {label: self._summarise(label) for label in self.runs}

    def _summarise(self, label: str) -> dict[str, Any]:
        runs = self.runs[label]
        returns, steps = self.curves(label, "return"), self.curves(label, "steps")
        window, other = runs[0].settings["window"], self.reference(label)

        def run_means(name: str) -> list[float | None]:
            return [row.mean() if len(row) else None for row in self.curves(label, name)]

        def reached_at(level: float | None, over: int) -> list[int | None]:
            return [statistics.first_reaching(row, level, over) for row in returns]

        gain = gain_at_equal_steps = share = None
        if other and (differences := self.differences(label, other)):
            gain, share = estimate(differences), float(np.mean(np.array(differences) > 0))
            gain_at_equal_steps = estimate(self.differences(label, other, equal_steps=True))
        return {
            "final_return": estimate(list(map(final_return, returns, steps))),
            "difference_from_vanilla": gain,
            "difference_at_equal_steps": gain_at_equal_steps,
            "share_beating_vanilla": share,
            "grad_variance": estimate(run_means("grad_variance")),
            "loss_variance": estimate(run_means("loss_variance")),
            "drawdown": estimate([statistics.drawdown(row, window) for row in returns]),
            "steps": int(sum(map(np.sum, steps))),
            "solved_at": reached_at(runs[0].reward_threshold, statistics.SOLVED_OVER),
            "target_at": reached_at(self.config.get("target_return"), window),
            "rescales": any(run.rescales for run in runs),
            "probe": [
                {
                    "episode": max(probe["episode"] for probe in probes if probe),
                    "variance_ratio": estimate([probe.get("variance_ratio") for probe in probes]),
                }
                for probes in zip_longest(*(run.probes for run in runs), fillvalue=dict[str, Any]())
            ],
        }


def differing(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not the same in all."""
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if any(each.get(key) != configs[0].get(key) for each in configs)]


@dataclass
class Audit:
    findings: Mapping[str, Sequence[Finding]]  # by method, one for each seed
    config: dict[str, Any]

    def summary(self, method: str, within_seed: bool = False) -> dict[str, Any]:
        """`within_seed` gives a lone seed the intervals of its own episodes."""
        findings = self.findings[method]
        scale, squared_tilt, noise = (
            estimate([getattr(each, part) for each in findings])
            for part in ("scale", "squared_tilt", "noise")
        )
        if (
            within_seed
            and len(clear := [each for each in findings if not math.isnan(each.scale)]) == 1
        ):
            for value, width in zip(
                (scale, squared_tilt, noise), clear[0].half_widths, strict=True
            ):
                if value["mean"] is not None:
                    value["low"], value["high"] = value["mean"] - width, value["mean"] + width
        return {
            "scale": scale,
            "tilt": square_root(squared_tilt),
            "noise": noise,
            "unseen": estimate([each.unseen for each in findings]),
            "verdict": verdict(findings),
        }


def square_root(squares: Estimate) -> Estimate:
    """Taken after the mean over seeds: clipping each seed at zero first would pass for a tilt."""

    def root(square: float | None) -> float | None:
        return None if square is None else round(math.sqrt(min(max(square, 0), 1)), 5)

    return Estimate(
        mean=root(squares["mean"]),
        low=root(squares["low"]),
        high=root(squares["high"]),
        median=root(squares["median"]),
        per_seed=list(map(root, squares["per_seed"])),
    )
