"""Reduce a method's runs to its numbers in summary.json. docs/reference.md defines each."""

from itertools import zip_longest
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from reinforce_lab.measure.ratio import variance_ratio
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import (
    SOLVED_OVER,
    SeedStatistics,
    across_seeds,
    drawdown,
    episodes_within,
    final_return,
    first_reaching,
)


class ProbeSummary(TypedDict):
    episode: int
    variance_ratio: SeedStatistics


class Summary(TypedDict, total=False):
    final_return: SeedStatistics
    mean_return: SeedStatistics
    eval_return: SeedStatistics
    eval_return_greedy: SeedStatistics
    difference_from_against: SeedStatistics | None
    difference_from_vanilla: SeedStatistics | None
    difference_at_equal_steps: SeedStatistics | None
    share_beating_vanilla: float | None
    variance_ratio: SeedStatistics
    grad_variance: SeedStatistics
    loss_variance: SeedStatistics
    drawdown: SeedStatistics
    steps: int
    solved_at: list[int | None]
    target_at: list[int | None]
    rescales: bool
    group_size: int | None
    probe: list[ProbeSummary]


SummaryStatistic = Literal[
    "final_return",
    "mean_return",
    "eval_return",
    "eval_return_greedy",
    "difference_from_vanilla",
    "variance_ratio",
    "grad_variance",
    "drawdown",
]


class Evaluation(NamedTuple):
    """The returns of one trained policy on fresh episodes."""

    sampled: np.ndarray
    greedy: np.ndarray


def summarise(
    runs: list[Run],
    vanilla: list[Run] | None = None,
    against: list[Run] | None = None,
    target_return: float | None = None,
) -> Summary:
    window = runs[0].settings["window"]
    threshold = runs[0].reward_threshold
    gains = differences(runs, vanilla or [])
    gains_at_equal_steps = differences_at_equal_steps(runs, vanilla or [])
    return Summary(
        final_return=across_seeds(final_return(run.by_start().returns) for run in runs),
        mean_return=across_seeds(run.curves["return"].mean() for run in runs),
        difference_from_against=across_seeds(differences(runs, against)) if against else None,
        difference_from_vanilla=across_seeds(gains) if gains else None,
        difference_at_equal_steps=across_seeds(gains_at_equal_steps) if gains else None,
        share_beating_vanilla=wins(gains) / len(gains) if gains else None,
        variance_ratio=across_seeds(map(variance_ratio, runs), positive=True),
        grad_variance=across_seeds(curve_mean(run, "grad_variance") for run in runs),
        loss_variance=across_seeds(curve_mean(run, "loss_variance") for run in runs),
        drawdown=across_seeds(drawdown(run.by_start().returns, window) for run in runs),
        steps=sum(int(run.curves["steps"].sum()) for run in runs),
        solved_at=[episode_reaching(run, threshold, SOLVED_OVER) for run in runs],
        target_at=[episode_reaching(run, target_return, window) for run in runs],
        rescales=any(run.rescales for run in runs),
        group_size=runs[0].settings.get("group_size"),
        probe=summarise_probes(runs),
    )


def episode_reaching(run: Run, level: float | None, window: int) -> int | None:
    starts = run.by_start()
    start = first_reaching(starts.returns, level, window)
    return None if start is None else int(starts.ends[start - 1])


def curve_mean(run: Run, name: str) -> float | None:
    curve = run.curves[name]
    return curve.mean() if len(curve) else None


def summarise_probes(runs: list[Run]) -> list[ProbeSummary]:
    """The seeds' first probes together, then their second ones, and so on."""
    summaries = []
    for probes in zip_longest(*(run.probes for run in runs)):
        episode = max(probe["episode"] for probe in probes if probe)
        ratios = [probe["variance_ratio"] if probe else None for probe in probes]
        ratio = across_seeds(ratios, positive=True)
        summaries.append(ProbeSummary(episode=episode, variance_ratio=ratio))
    return summaries


def paired_by_seed(runs: list[Run], others: list[Run]) -> list[tuple[Run, Run]]:
    by_seed = {other.seed: other for other in others}
    return [(run, by_seed[run.seed]) for run in runs if run.seed in by_seed]


def shared_budget(run: Run, other: Run) -> int | None:
    """The episodes that both were given, where they were not given the same number."""
    budgets = {run.settings["episodes"], other.settings["episodes"]}
    if len(budgets) == 1 or None in budgets:
        return None
    both_lasted = min(len(run.curves["return"]), len(other.curves["return"])) >= min(budgets)
    return min(budgets) if both_lasted else None


def differences(runs: list[Run], others: list[Run]) -> list[float]:
    """In the final return, for each seed that both have."""
    found = []
    for run, other in paired_by_seed(runs, others):
        episodes = shared_budget(run, other)
        ours = final_return(run.by_start(episodes).returns)
        theirs = final_return(other.by_start(episodes).returns)
        found.append(ours - theirs)
    return found


def differences_at_equal_steps(runs: list[Run], others: list[Run]) -> list[float]:
    """The same, with both runs cut off at the steps of the shorter."""

    def final_within(run: Run, steps: int) -> float:
        episodes = episodes_within(run.curves["steps"], steps)
        return final_return(run.by_start(episodes).returns)

    found = []
    for run, other in paired_by_seed(runs, others):
        steps = min(run.curves["steps"].sum(), other.curves["steps"].sum())
        found.append(final_within(run, steps) - final_within(other, steps))
    return found


def wins(differences: list[float]) -> int:
    """A tie is no win."""
    return sum(difference > 0 for difference in differences)


def summarise_evaluations(evaluations: list[Evaluation]) -> Summary:
    return Summary(
        eval_return=mean_of_episodes([each.sampled for each in evaluations]),
        eval_return_greedy=mean_of_episodes([each.greedy for each in evaluations]),
    )


def mean_of_episodes(returns_by_seed: list[np.ndarray]) -> SeedStatistics:
    result = across_seeds(returns.mean() for returns in returns_by_seed)
    if len(returns_by_seed) == 1:  # a lone seed's interval is that of its episodes
        across_episodes = across_seeds(returns_by_seed[0])
        result["low"] = across_episodes["low"]
        result["high"] = across_episodes["high"]
    return result
