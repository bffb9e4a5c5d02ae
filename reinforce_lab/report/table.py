"""The tables and verdicts, as plain text, Markdown and LaTeX."""

import math
import re

import numpy as np

from reinforce_lab.measure.statistics import Estimate, estimate
from reinforce_lab.notes import plural
from reinforce_lab.report.summary import Audit, Results

MISSING = "-"
Rows = list[dict[str, str]]
TEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {"[": "{[}", "*": "{*}"}  # these two, after a \\
NAMED = "backslash", "asciitilde", "asciicircum", "less", "greater", "bar"
TEX |= {sign: rf"\text{name}{{}}" for sign, name in zip("\\~^<>|", NAMED, strict=True)}


def number(value: float | None, sign: str = "") -> str:
    if value is None:
        return MISSING
    return format(value, sign + (".1f" if 10 <= abs(value) < 1e4 else ".3g"))


def with_interval(estimate: Estimate, sign: str = "") -> str:
    mean, low, high = (number(estimate[key], sign) for key in ("mean", "low", "high"))
    return mean if estimate["low"] is None else f"{mean} [{low}, {high}]"


def row(results: Results, label: str) -> dict[str, str]:
    summary, flat = results.summary[label], results.flat(label)
    variance, reference = summary["grad_variance"]["mean"], results.references.get(label)
    plain = results.summary[reference]["grad_variance"]["mean"] if reference else None
    solved = sum(episode is not None for episode in summary["solved_at"])
    solvable = results.runs[label][0].reward_threshold is not None
    lasts = [run.probes[-1]["variance_ratio"] for run in results.runs[label] if run.probes]
    ratio = estimate([each for each, same in zip(lasts, flat, strict=False) if not same])["median"]
    comparable = plain and variance is not None and not flat.all()
    mark = "*" if summary["rescales"] else ""
    return {
        "method": label,
        results.final_label: with_interval(summary["final_return"]),
        "solved": f"{solved}/{len(flat)}" if solvable else MISSING,
        "drawdown": number(summary["drawdown"]["mean"]),
        "grad var": number(variance),
        "vs vanilla": number(variance / plain) + mark if comparable else MISSING,
        "loss var": number(summary["loss_variance"]["mean"]),
        "probe ratio": MISSING if ratio is None else number(ratio) + mark,
    }


def conclusion(label: str, difference: Estimate) -> str:
    low, high = difference["low"], difference["high"]
    if low is None or high is None:
        words = "one seed decides nothing"
    elif low <= 0 <= high:
        words = "these seeds do not separate them"
    else:
        words = f"{label} ends {'higher' if low > 0 else 'lower'}"
    return f"{with_interval(difference, '+')}: {words}."


def verdict(results: Results, label: str, other: str) -> list[str]:
    differences = results.differences(label, other)
    if not differences or (results.flat(label).all() and results.flat(other).all()):
        return []
    wins = f"{sum(each > 0 for each in differences)}/{len(differences)}"
    equally_long = len({len(x) for k in (label, other) for x in results.curves(k, "return")}) == 1
    at_equal_steps = estimate(results.differences(label, other, equal_steps=True))
    return [
        f"{label} - {other}, paired by seed: {conclusion(label, estimate(differences))}",
        f"  At equal steps: {conclusion(label, at_equal_steps)}",
        f"  {'At equal episodes' if equally_long else 'At the end'} it is ahead on {wins} seeds.",
    ]


def target_line(label: str, target: float, episodes: list[int | None]) -> str:
    reached = sum(episode is not None for episode in episodes)
    line = f"{label}: the moving average reaches {target:g} on {reached}/{len(episodes)} seeds"
    # A seed that never gets there counts as last: leaving it out would flatter a slow method.
    median = np.median([episode or math.inf for episode in episodes])
    return f"{line}, the median seed at episode {median:g}." if median < math.inf else f"{line}."


def contents(results: Results) -> tuple[str, Rows, list[str], list[str]]:
    """The title, the rows, the notes on them, and the verdicts."""
    fewest, most = min(results.lengths), max(results.lengths)
    episodes = f"{fewest:,} to " * (fewest < most) + plural(most, "episode")
    rows, notes, verdicts = [row(results, label) for label in results.runs], [], []
    if results.several_seeds:
        notes.append("Means over seeds, [95% interval]. Probe ratio: the median, at the end.")
    if any(each["rescales"] for each in results.summary.values()):
        notes.append(
            "* Not comparable: it rescales the gradient, and so its variance. See --audit."
        )
    for label in results.runs:
        if (flat := results.flat(label)).any():
            verdicts.append(
                f"{label}: on {flat.sum()}/{len(flat)} seeds every episode had the same return, "
                "so there was nothing to learn from."
            )
    for label in results.runs:
        for other in filter(None, [results.reference(label), results.earlier.get(label)]):
            verdicts += verdict(results, label, other)
    if (target := results.config.get("target_return")) is not None:
        verdicts += [
            target_line(k, target, each["target_at"]) for k, each in results.summary.items()
        ]
    return (
        f"{results.task_name}, {episodes}, {results.seed_count}",
        rows,
        notes,
        verdicts,
    )


def aligned(rows: Rows) -> list[str]:
    columns = [[heading, *(each[heading] for each in rows)] for heading in rows[0]]
    padded = [
        [(str.rjust if index else str.ljust)(cell, max(map(len, column))) for cell in column]
        for index, column in enumerate(columns)
    ]
    return ["  ".join(cells) for cells in zip(*padded, strict=True)]


def report(results: Results) -> str:
    title, rows, notes, verdicts = contents(results)
    return "\n".join([title, "", *aligned(rows), *notes, "", *verdicts]).rstrip()


def markdown(results: Results) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_|<>&$~#]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

    title, rows, notes, verdicts = contents(results)
    head, *body = ("| " + " | ".join(map(escape, cells)) + " |" for cells in cells_of(rows))
    table = "\n".join([head, "|---" + "|--:" * (len(rows[0]) - 1) + "|", *body])
    items = "\n".join("  " * line.startswith(" ") + f"- {escape(line)}" for line in verdicts)
    return "\n\n".join([escape(title), table, *map(escape, notes), items]).rstrip() + "\n"


def latex(results: Results) -> str:
    """A tabular that needs no package. The title and the notes are comments, for a caption."""

    def escape(text: str) -> str:
        text = "".join(TEX.get(sign, sign) for sign in " ".join(text.split()))
        return re.sub(r"(?<![^ }])-(?=\d)", "$-$", text)

    title, rows, notes, _ = contents(results)
    head, *body = (" & ".join(map(escape, cells)) + r" \\" for cells in cells_of(rows))
    begin = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    comments = (f"% {escape(line)}" for line in (title, *notes))
    rule = r"\hline"
    return "\n".join([*comments, begin, rule, head, rule, *body, rule, r"\end{tabular}", ""])


def cells_of(rows: Rows) -> list[list[str]]:
    return [list(rows[0]), *(list(each.values()) for each in rows)]


def audit_title(audit: Audit) -> str:
    config = audit.config
    return (
        f"{config['env'].rpartition(':')[2]}: {config['methods'][0]}'s policy after "
        f"{plural(config['episodes'], 'episode')}, frozen"
    )


def audit_report(audit: Audit) -> str:
    rows, config = [], audit.config
    for method in audit.findings:
        found = audit.summary(method, within_seed=True)
        unseen = found["unseen"]["median"] if found["verdict"] == "no bias found" else None
        rows.append(
            {
                "method": method,
                **{key: with_interval(found[key]) for key in ("scale", "tilt", "noise")},
                "verdict": found["verdict"],
                "unseen bias": MISSING if unseen is None else f"{unseen:.0%}",
            }
        )
    seeds, fresh = plural(config["num_seeds"], "seed"), plural(config["audit"], "fresh episode")
    lines = [
        f"{audit_title(audit)}; {fresh} in batches of {config['batch_episodes']}, {seeds}",
        "",
        *aligned(rows),
        "Means, [95% interval]. Without bias, scale is 1 and tilt is 0.",
        "Noise: the episodes that it takes until the estimate's variance equals its squared mean.",
        "Unseen bias: up to this share of the gradient could have gone unseen on the median seed.",
    ]
    if silent := sum(math.isnan(each.scale) for each in next(iter(audit.findings.values()))):
        lines.append(
            f"On {silent} of {seeds}, {fresh} cannot tell the gradient from zero. "
            "Raise --audit, or audit an earlier policy."
        )
    return "\n".join(lines)
