"""The tables and verdicts, as plain text, Markdown and LaTeX."""

import math
import re
from operator import add

import numpy as np

from reinforce_lab.measure.run import REFERENCE
from reinforce_lab.measure.statistics import Estimate, estimate
from reinforce_lab.notes import plural
from reinforce_lab.report.summary import Audit, Results
from reinforce_lab.settings import flag

MISSING = "-"
Columns = dict[str, list[str]]  # each heading, and the cells below it
TEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {"÷": r"$\div$"}
TEX |= {"[": "{[}", "*": "{*}"}  # after a row's \\ these would open an argument
NAMED = "backslash", "asciitilde", "asciicircum", "less", "greater", "bar"
TEX |= {sign: rf"\text{name}{{}}" for sign, name in zip("\\~^<>|", NAMED, strict=True)}
NOTES = {
    "greedy": "Sampling and greedy: the trained policy's mean return on fresh episodes.",
    "solved": "Solved: at some time, 100 episodes in a row averaged the task's threshold.",
    "variance ratio": "Variance ratio: with the baseline ÷ without it, on the same episodes, while "
    "the policy improves.",
}


def number(value: float | None, sign: str = "", digits: int = 3) -> str:
    if value is None:
        return MISSING
    if not 10 <= abs(value) < 1e12:
        return format(value, f"{sign}.{digits}g")
    return format(value, f"{sign}.{max(digits - len(str(int(abs(value)))), abs(value) < 1e4):d}f")


def with_interval(estimate: Estimate, sign: str = "", digits: int = 3) -> str:
    mean, low, high = (number(estimate[key], sign, digits) for key in ("mean", "low", "high"))
    high = "∞" if estimate["high"] is None else high
    return mean if estimate["low"] is None else f"{mean} [{low}, {high}]"


def column(estimates: list[Estimate]) -> list[str]:
    """With as many digits as it takes to tell the means apart, short of their rounding."""
    counts = [len({number(each["mean"], "", x) for each in estimates}) for x in range(3, 10)]
    return [with_interval(each, "", 3 + counts.index(max(counts))) for each in estimates]


def columns_of(results: Results) -> Columns:
    summaries, tuned = list(results.summary.values()), results.config.get("tuned")

    def cells(key: str, **hidden: None) -> list[str]:
        return column([each.get(key, estimate([])) | hidden for each in summaries])

    solved = [f"{sum(map(bool, x['solved_at']))}/{len(x['solved_at'])}" for x in summaries]
    solvable = [runs[0].reward_threshold is not None for runs in results.runs.values()]
    marks = ["*" * each["rescales"] for each in summaries]
    columns = {
        "method": list(results.runs),
        **({flag(tuned["name"]): list(map(str, tuned["values"].values()))} if tuned else {}),
        results.final_label: cells("final_return"),
        "all episodes": cells("mean_return"),
        "sampling": cells("eval_return"),
        "greedy": cells("eval_return_greedy"),
        "solved": [text if can else MISSING for text, can in zip(solved, solvable, strict=True)],
        "drawdown": cells("drawdown", low=None),
        "variance ratio": list(map(add, cells("variance_ratio"), marks)),
    }
    return {heading: cells for heading, cells in columns.items() if set(cells) != {MISSING}}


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
    budget = results.shared_budget(label, other)
    at = f" at {plural(budget, 'episode')}" if budget else ""
    when = "equal episodes" if equally_long or budget else "the end"
    at_equal_steps = estimate(results.differences(label, other, equal_steps=True))
    return [
        f"{label} - {other}, paired by seed{at}: {conclusion(label, estimate(differences))}",
        f"  At equal steps: {conclusion(label, at_equal_steps)}",
        f"  At {when} it is ahead on {wins} seeds.",
    ]


def paired_verdicts(results: Results) -> list[str]:
    lines = []
    for label, runs in results.runs.items():
        others = [results.beside(label, x) for x in (REFERENCE, results.config.get("against"))]
        if runs[0].method == REFERENCE:  # its pairs come the other way round
            others = []
        for other in filter(None, dict.fromkeys([*others, results.earlier.get(label)])):
            lines += verdict(results, label, other)
    return lines


def target_line(label: str, target: float, episodes: list[int | None]) -> str:
    reached = sum(episode is not None for episode in episodes)
    line = f"{label}: the moving average reaches {target:g} on {reached}/{len(episodes)} seeds"
    # A seed that never gets there counts as last: leaving it out would flatter a slow method.
    median = np.median([episode or math.inf for episode in episodes])
    return f"{line}, the median seed at episode {median:g}." if median < math.inf else f"{line}."


def contents(results: Results) -> tuple[str, Columns, list[str], list[str]]:
    """The title, the columns, the notes on them, and the verdicts."""
    fewest, most = min(results.lengths), max(results.lengths)
    episodes = f"{fewest:,} to " * (fewest < most) + plural(most, "episode")
    columns, verdicts = columns_of(results), []
    notes = ["Means over seeds, [95% interval]."] * results.several_seeds
    notes += [note for heading, note in NOTES.items() if heading in columns]
    if any(each["rescales"] for each in results.summary.values()):
        notes.append("* Not comparable: it rescales the gradient and its variance. See --audit.")
    for label in results.runs:
        if (flat := results.flat(label)).any():
            verdicts.append(
                f"{label}: on {flat.sum()}/{len(flat)} seeds every episode had the same return, "
                "so there was nothing to learn from."
            )
    verdicts += (paired := paired_verdicts(results))
    if tuned := results.config.get("tuned"):
        verdicts.append(f"Each method has its best {flag(tuned['name'])}, chosen on other seeds.")
        edge = "its best value lies at the edge of the grid, so a better one may lie beyond."
        verdicts += [f"{method}: {edge}" for method in tuned["at_edge"]]
    elif paired and "methods" in results.config:
        rate = f"This holds at one learning rate, {results.setting('lr')}."
        verdicts.append(f"{rate} To give each method its own, use --sweep lr V1 V2 ... --tune.")
    if (target := results.config.get("target_return")) is not None:
        verdicts += [
            target_line(k, target, each["target_at"]) for k, each in results.summary.items()
        ]
    return f"{results.task_name}, {episodes}, {results.seed_count}", columns, notes, verdicts


def aligned(columns: Columns) -> list[str]:
    widths = [max(map(len, [heading, *cells])) for heading, cells in columns.items()]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for first, *cells in rows_of(columns)
    ]


def report(results: Results) -> str:
    diverged = f"training diverged for {', '.join(results.diverged)}.\n" * bool(results.diverged)
    if not results.runs:
        return diverged.rstrip()
    title, columns, notes, verdicts = contents(results)
    return "\n".join([diverged + title, "", *aligned(columns), *notes, "", *verdicts]).rstrip()


def markdown(results: Results) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_|<>&$~#]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

    title, columns, notes, verdicts = contents(results)
    head, *body = ("| " + " | ".join(map(escape, cells)) + " |" for cells in rows_of(columns))
    table = "\n".join([head, "|---" + "|--:" * (len(columns) - 1) + "|", *body])
    items = "\n".join("  " * line.startswith(" ") + f"- {escape(line)}" for line in verdicts)
    return "\n\n".join([escape(title), table, *map(escape, notes), items]).rstrip() + "\n"


def latex(results: Results) -> str:
    """A tabular that needs no package. The title and the notes are comments, for a caption."""

    def escape(text: str) -> str:
        text = "".join(TEX.get(sign, sign) for sign in " ".join(text.split()))
        return re.sub(r"(?<![^ }])-(?=\d)", "$-$", text)

    title, columns, notes, _ = contents(results)
    head, *body = (" & ".join(map(escape, cells)) + r" \\" for cells in rows_of(columns))
    begin = r"\begin{tabular}{l" + "r" * (len(columns) - 1) + "}"
    comments = (f"% {escape(line)}" for line in (title, *notes))
    rule = r"\hline"
    return "\n".join([*comments, begin, rule, head, rule, *body, rule, r"\end{tabular}", ""])


def rows_of(columns: Columns) -> list[tuple[str, ...]]:
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def reference_name(audit: Audit) -> str:
    """Below γ = 1 it is the gradient neither of the return nor of the discounted return."""
    gamma = audit.config["gamma"]
    return "the return's gradient" if gamma == 1 else f"plain REINFORCE at γ = {gamma:g}"


def audit_title(audit: Audit) -> str:
    config = audit.config
    return (
        f"{config['env'].rpartition(':')[2]}: {config['methods'][0]}'s policy after "
        f"{plural(config['episodes'], 'episode')}, frozen"
    )


def audit_report(audit: Audit) -> str:
    config, entries, blank = audit.config, list(audit.methods.values()), [MISSING] * 2
    unseen = [  # it matters only where no difference was found
        f"{math.floor(100 * x['unseen']['mean'])}%"
        if x["tilt"]["low"] == 0 and x["scale"]["low"] <= 1 <= x["scale"]["high"]
        else MISSING
        for x in entries
    ]
    columns = {
        "method": [*audit.methods, "(best constant)", "(fitted value)"],
        "scale": [with_interval(each["scale"]) for each in entries] + blank,
        "tilt": [with_interval(each["tilt"]) for each in entries] + blank,
        "noise": column([each["noise"] for each in (*entries, *audit.limits.values())]),
        "verdict": [each["verdict"] for each in entries] + blank,
        "unseen bias": unseen + blank,
    }
    seeds, fresh = plural(config["num_seeds"], "seed"), plural(config["audit"], "fresh episode")
    lines = [
        f"{audit_title(audit)}; {fresh} in batches of {config['batch_episodes']}, {seeds}\n",
        *aligned(columns),
        f"Scale and tilt, [98% interval]: 1 and 0 where it averages to {reference_name(audit)}.",
        "Noise: the episodes that it takes until the estimate's variance equals its squared mean.",
        "Unseen bias: up to this share of the gradient could have gone unseen.",
        "In brackets: the noise under the best single number, and under a fully fitted critic.",
    ]
    for name, entry in audit.methods.items():
        if enough := entry["episodes_to_settle"]:
            lines.append(f"{name}: inconclusive. About --audit {enough} would settle it.")
    if silent := entries[0]["scale"]["per_seed"].count(None):
        lines.append(
            f"On {silent} of {seeds}, {fresh} cannot tell the gradient from zero, so the noise is "
            "at least as shown. Raise --audit, or audit an earlier policy."
        )
    return "\n".join(lines)
