"""The table and the verdict that a command prints."""

import math
from typing import Any

from reinforce_lab.errors import plural
from reinforce_lab.statistics import Estimate
from reinforce_lab.summary import Results, final_return_label

import numpy as np

MISSING = "-"


def number(value: float | None, sign: str = "") -> str:
    if value is None:
        return MISSING
    return format(value, sign + (".1f" if 10 <= abs(value) < 1e4 else ".3g"))


def with_interval(estimate: Estimate, sign: str = "") -> str:
    mean, low, high = (number(estimate[key], sign) for key in ("mean", "low", "high"))
    return mean if estimate["low"] is None else f"{mean} [{low}, {high}]"


def row(results: Results, method: str) -> dict[str, str]:
    summary = results.summary[method]
    variance = summary["grad_variance"]["mean"]
    vanilla = (
        results.summary["vanilla"]["grad_variance"]["mean"] if "vanilla" in results.runs else 0
    )
    solved = sum(episode is not None for episode in summary["solved_at"])
    solvable = results.task.reward_threshold is not None
    last_probe = summary["probe"][-1]["variance_ratio"]["median"] if summary["probe"] else None
    return {
        "method": method,
        final_return_label(results.config["episodes"]): with_interval(summary["final_return"]),
        "solved": f"{solved}/{len(summary['solved_at'])}" if solvable else MISSING,
        "drawdown": number(summary["drawdown"]["mean"]),
        "grad var": number(variance),
        "vs vanilla": number(variance / vanilla if vanilla else None),
        "loss var": number(summary["loss_variance"]["mean"]),
        "probe ratio": number(last_probe),
    }


def verdict(method: str, difference: Estimate) -> str:
    low, high = difference["low"], difference["high"]
    if low is None or high is None:
        conclusion = "one seed decides nothing"
    elif low <= 0 <= high:
        conclusion = "these seeds do not separate them"
    else:
        conclusion = f"{method} ends {'higher' if low > 0 else 'lower'}"
    return f"{method} - vanilla, paired by seed: {with_interval(difference, '+')}: {conclusion}."


def target_line(method: str, target: float, episodes: list[int | None]) -> str:
    reached = sum(episode is not None for episode in episodes)
    line = f"{method}: the moving average reaches {target:g} on {reached}/{len(episodes)} seeds"
    # A seed that never gets there counts as last: leaving it out would flatter a slow method.
    median = np.median([episode or math.inf for episode in episodes])
    return f"{line}, the median seed at episode {median:g}." if median < math.inf else f"{line}."


def report(results: Results) -> str:
    config: dict[str, Any] = results.config
    rows = [row(results, method) for method in results.runs]
    columns = [[heading, *(each[heading] for each in rows)] for heading in rows[0]]
    padded = [
        [(str.rjust if index else str.ljust)(cell, max(map(len, column))) for cell in column]
        for index, column in enumerate(columns)
    ]
    seeds = plural(config["num_seeds"], "seed")
    lines = [f"{results.task.name}, {plural(config['episodes'], 'episode')}, {seeds}", ""]
    lines += ["  ".join(cells) for cells in zip(*padded, strict=True)]
    if config["num_seeds"] > 1:
        lines.append("Means over seeds, [95% interval]. Probe ratio: the median, after training.")
    lines.append("")
    for method, summary in results.summary.items():
        if summary["difference_from_vanilla"]:
            lines.append(verdict(method, summary["difference_from_vanilla"]))
    if config["target_return"] is not None:
        for method, summary in results.summary.items():
            lines.append(target_line(method, config["target_return"], summary["target_at"]))
    return "\n".join(lines).rstrip()
