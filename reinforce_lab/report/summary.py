"""Reduce runs to the numbers of summary.json, and an audit's findings to those of audit.json."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from reinforce_lab.errors import BadInput
from reinforce_lab.measure import statistics, verdicts
from reinforce_lab.measure.audit import SeedAudit
from reinforce_lab.measure.run import REFERENCE, Run
from reinforce_lab.measure.statistics import Estimate, estimate, final_return
from reinforce_lab.notes import plural


@dataclass
class Results:
    runs: dict[str, list[Run]] = field(repr=False)  # by label, which is usually the method
    config: dict[str, Any] = field(default_factory=dict)
    diverged: list[str] = field(default_factory=list)  # methods that a sweep had to leave out
    earlier: dict[str, str] = field(default_factory=dict)  # the same method in the first folder
    evaluations: dict[str, dict[str, Estimate]] = field(default_factory=dict)  # by label and key
    files: dict[str, list[str]] = field(default_factory=dict)  # the names of the runs' files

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

    def beside(self, label: str, method: str | None) -> str | None:
        """The label of another method of the same experiment."""
        other = f"{label.removesuffix(self.runs[label][0].method)}{method}"
        return other if other in self.runs and other != label else None

    def shared_budget(self, label: str, other: str) -> int | None:
        """The episodes that both were given, where that is not the same."""
        budgets = {self.runs[each][0].settings["episodes"] for each in (label, other)}
        return min(budgets) if len(budgets) > 1 else None

    def differences(self, label: str, other: str, equal_steps: bool = False) -> list[float]:
        """In final return, for each seed that both have."""
        theirs, differences = {run.seed: run for run in self.runs[other]}, []
        episodes = None if equal_steps else self.shared_budget(label, other)
        for pair in ((run, theirs[run.seed]) for run in self.runs[label] if run.seed in theirs):
            steps = min(run.curves["steps"].sum() for run in pair) if equal_steps else math.inf
            cut = [(run.curves["return"][:episodes], run.curves["steps"]) for run in pair]
            differences.append(final_return(*cut[0], steps) - final_return(*cut[1], steps))
        return differences

    def flat(self, label: str) -> np.ndarray:
        return np.array(list(map(is_flat, self.curves(label, "return"))))

    @cached_property
    def summary(self) -> dict[str, dict[str, Any]]:
        return {label: self._summarise(label) for label in self.runs}

    def _summarise(self, label: str) -> dict[str, Any]:
        runs = self.runs[label]
        returns, steps = self.curves(label, "return"), self.curves(label, "steps")
        window, other = runs[0].settings["window"], self.beside(label, REFERENCE)

        def run_means(name: str) -> list[float | None]:
            return [row.mean() if len(row) else None for row in self.curves(label, name)]

        def reached_at(level: float | None, over: int) -> list[int | None]:
            return [statistics.first_reaching(row, level, over) for row in returns]

        against = self.beside(label, self.config.get("against"))
        gain = gain_at_equal_steps = share = None
        if other and (differences := self.differences(label, other)):
            gain, share = estimate(differences), float(np.mean(np.array(differences) > 0))
            gain_at_equal_steps = estimate(self.differences(label, other, equal_steps=True))
        return {
            "final_return": estimate(list(map(final_return, returns, steps))),
            "mean_return": estimate([each.mean() for each in returns]),
            **self.evaluations.get(label, {}),
            "difference_from_against": against and estimate(self.differences(label, against)),
            "difference_from_vanilla": gain,
            "difference_at_equal_steps": gain_at_equal_steps,
            "share_beating_vanilla": share,
            "variance_ratio": estimate(list(map(variance_ratio, runs)), positive=True),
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


Sweep = dict[Any, Results]  # by the swept value; a method that diverged there is missing


def swept(results: Results, method: str, key: str) -> Estimate:
    return results.summary[method][key] if method in results.runs else estimate([])


def evaluation(returns: np.ndarray) -> dict[str, Estimate]:
    """From returns [seed, sampled or greedy, episode]. A lone seed's interval is its episodes'."""
    found, keys = {}, ("eval_return", "eval_return_greedy")
    for key, each in zip(keys, returns.swapaxes(0, 1), strict=True):
        found[key], within = estimate(each.mean(axis=1)), estimate(each[0])
        if len(each) == 1:
            found[key] |= {"low": within["low"], "high": within["high"]}
    return found


def variance_ratio(run: Run) -> float | None:
    """With the baseline ÷ without: the median over the updates in which the policy improves."""
    returns, without = run.curves["return"], run.curves["grad_variance_without"]
    span, ends = statistics.improving(returns), run.episodes_of("grad_variance_without")
    starts = run.curves["update_episode"][: len(ends)]
    during = (ends > span.start) & (starts < span.stop) & (without > 0)
    ratios = run.curves["grad_variance"][: len(without)][during] / without[during]
    ratios = ratios[ratios > statistics.ROUNDING * (not run.rescales)]
    return float(np.median(ratios)) if len(ratios) and not is_flat(returns) else None


def is_flat(returns: np.ndarray) -> bool:
    """Every episode had the same return."""
    return len(returns) > 1 and bool(np.ptp(returns) <= 1e-12 * np.abs(returns).max())


def differing(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not the same in all."""
    keys = dict.fromkeys(key for config in configs for key in config)
    return [key for key in keys if any(each.get(key) != configs[0].get(key) for each in configs)]


class Audit:
    """`methods` and `limits` are as in audit.json."""

    def __init__(self, seeds: Sequence[SeedAudit], config: dict[str, Any]) -> None:
        self.seeds, self.config = seeds, config
        self.methods = {
            name: verdicts.judge([seed.methods[name] for seed in seeds], config["audit"])
            for name in seeds[0].methods
        }
        self.limits = {
            name: {"noise": verdicts.noise([seed.limits[name] for seed in seeds])}
            for name in seeds[0].limits
        }
