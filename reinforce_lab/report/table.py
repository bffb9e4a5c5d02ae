"""An experiment's table, and the verdicts beneath it."""

import math

import numpy as np

from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import SeedStatistics, across_seeds, is_flat
from reinforce_lab.notes import plural
from reinforce_lab.play.groups import WHOLE_BATCH
from reinforce_lab.report import summary
from reinforce_lab.report.formats import Columns, Table
from reinforce_lab.report.numbers import MISSING, column, count_or_range, with_interval
from reinforce_lab.report.results import Results
from reinforce_lab.settings import flag

NOTES = {
    "sampling": "Sampling and greedy: the trained policy's mean return on fresh episodes.",
    "solved": "Solved: at some time, 100 episodes in a row averaged the task's threshold.",
    "variance ratio": "Variance ratio: with the baseline ÷ without it, on the same episodes, while "
    "the policy improves.",
}


def report(results: Results) -> str:
    """What the command prints."""
    lines = []
    if results.diverged:
        lines.append(f"training diverged for {', '.join(results.diverged)}.")
    if results.runs:
        lines.append(table_of(results).as_text())
    return "\n".join(lines)


def table_of(results: Results) -> Table:
    length = count_or_range(results.lengths, "episode")
    if any(run.settings.get("total_steps") for run in results.all_runs):
        steps = [int(run.curves["steps"].sum()) for run in results.all_runs]
        length = f"{count_or_range(steps, 'step')} in {length}"
    title = f"{results.task_name}, {length}, {results.seed_count}"
    columns = columns_of(results)

    notes = ["Means over seeds, [95% interval]."] if results.several_seeds else []
    notes += [note for heading, note in NOTES.items() if heading in columns]
    if results.has_groups:
        notes.append("A group's episodes share one start, and count as one in every recent return.")
    if any(run.rescales for run in results.all_runs):
        notes.append(
            "* Not comparable: it rescales the gradient, or a critic's loss is in it. See --audit."
        )
    return Table(title, columns, notes, remarks_on(results))


def table_for_a_paper(results: Results) -> Table:
    """A paper's table has no verdicts beneath it, so the paired difference gets a column."""
    table = table_of(results)
    differences = [results.statistic(label, "difference_from_vanilla") for label in results.runs]
    if any(each["mean"] is not None for each in differences):
        columns = list(table.columns.items())
        place = list(table.columns).index(results.final_label) + 1
        columns.insert(
            place, ("minus vanilla's", [with_interval(each, "+") for each in differences])
        )
        table.columns = dict(columns)
        table.notes.append("Minus vanilla's: the difference in that return, paired by seed.")
    return table


def columns_of(results: Results) -> Columns:
    """A column with nothing in it is left out."""
    labels = list(results.runs)

    def cells(key: summary.SummaryStatistic) -> list[str]:
        return column([results.statistic(label, key) for label in labels])

    columns = {"method": labels}
    tuned = results.config.get("tuned")
    if tuned:
        columns[flag(tuned["name"])] = [str(value) for value in tuned["values"].values()]
    columns[results.final_label] = cells("final_return")
    columns["all episodes"] = cells("mean_return")
    columns["sampling"] = cells("eval_return")
    columns["greedy"] = cells("eval_return_greedy")
    columns["solved"] = [solved_cell(results, label) for label in labels]
    drawdowns = [results.statistic(label, "drawdown") for label in labels]
    columns["drawdown"] = column([across_seeds([each["mean"]]) for each in drawdowns])
    columns["variance ratio"] = [
        f"{cell}*" if results.summary[label]["rescales"] else cell
        for label, cell in zip(labels, cells("variance_ratio"), strict=True)
    ]
    return {heading: cells for heading, cells in columns.items() if set(cells) != {MISSING}}


def solved_cell(results: Results, label: str) -> str:
    if results.runs[label][0].reward_threshold is None:
        return MISSING
    return share_that_arrived(results.summary[label]["solved_at"])


def share_that_arrived(episodes: list[int | None]) -> str:
    arrived = len(episodes) - episodes.count(None)
    return f"{arrived}/{len(episodes)}"


def remarks_on(results: Results) -> list[str]:
    remarks = []
    for label, runs in results.runs.items():
        flat = flat_runs(runs)
        if flat:
            remarks.append(
                f"{label}: on {flat}/{len(runs)} seeds every episode had the same return, "
                "so there was nothing to learn from."
            )
    remarks += remarks_on_groups(results)
    paired = paired_verdicts(results)
    remarks += paired

    tuned = results.config.get("tuned")
    is_one_experiment = "methods" in results.config
    if tuned:
        remarks.append(f"Each method has its best {flag(tuned['name'])}, chosen on other seeds.")
        for method in tuned["at_edge"]:
            remarks.append(
                f"{method}: its best value lies at the edge of the grid, "
                "so a better one may lie beyond."
            )
    elif paired and is_one_experiment:
        remarks.append(
            f"This holds at one learning rate, {results.setting('lr')}. "
            "To give each method its own, use --sweep lr V1 V2 ... --tune."
        )

    target = results.config.get("target_return")
    if target is not None:
        for label in results.runs:
            remarks.append(target_line(label, target, results.summary[label]["target_at"]))
    return remarks


def remarks_on_groups(results: Results) -> list[str]:
    """Say so where only some methods' episodes shared their starts."""
    sizes = {label: runs[0].settings.get("group_size") for label, runs in results.runs.items()}
    grouped = [label for label, size in sizes.items() if size == WHOLE_BATCH]
    if not grouped or len(grouped) == len(sizes):
        return []
    return [
        f"Only for {', '.join(grouped)} did each batch share one start. "
        "--group-size gives every method the same groups."
    ]


def flat_runs(runs: list[Run]) -> int:
    return sum(is_flat(run.curves["return"]) for run in runs)


def paired_verdicts(results: Results) -> list[str]:
    lines = []
    for label, runs in results.runs.items():
        others = []
        if runs[0].method != REFERENCE:  # its pairs come the other way round
            others.append(results.beside(label, REFERENCE))
            others.append(results.beside(label, results.config.get("against")))
        others.append(results.earlier.get(label))
        for other in dict.fromkeys(others):
            if other is not None:
                lines += verdict(results, label, other)
    return lines


def verdict(results: Results, label: str, other: str) -> list[str]:
    ours = results.runs[label]
    theirs = results.runs[other]
    both = [*ours, *theirs]
    differences = summary.differences(ours, theirs)
    if not differences or flat_runs(both) == len(both):
        return []
    at_equal_steps = summary.differences_at_equal_steps(ours, theirs)

    pairing = "paired by seed"
    budget = summary.shared_budget(ours[0], theirs[0])
    if budget:
        pairing += f" at {plural(budget, 'episode')}"
    lengths = {len(run.curves["return"]) for run in both}
    when = "equal episodes" if budget or len(lengths) == 1 else "the end"
    return [
        f"{label} - {other}, {pairing}: {conclusion(label, across_seeds(differences))}",
        f"  At equal steps: {conclusion(label, across_seeds(at_equal_steps))}",
        f"  At {when} it is ahead on {summary.wins(differences)}/{len(differences)} seeds.",
    ]


def conclusion(label: str, difference: SeedStatistics) -> str:
    if difference["low"] is None or difference["high"] is None:
        words = "one seed decides nothing"
    elif difference["low"] > 0:
        words = f"{label} ends higher"
    elif difference["high"] < 0:
        words = f"{label} ends lower"
    else:
        words = "these seeds do not separate them"
    return f"{with_interval(difference, '+')}: {words}."


def target_line(label: str, target: float, episodes: list[int | None]) -> str:
    line = f"{label}: the moving average reaches {target:g} on {share_that_arrived(episodes)} seeds"
    # A seed that never gets there counts as last: leaving it out would flatter a slow method.
    median = np.median([episode or math.inf for episode in episodes])
    if median < math.inf:
        line += f", the median seed at episode {median:g}"
    return line + "."
