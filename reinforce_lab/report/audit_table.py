"""An audit's result, and its table."""

import math
from collections.abc import Sequence

from reinforce_lab.measure import verdicts
from reinforce_lab.measure.audit import SeedAudit
from reinforce_lab.measure.statistics import SeedStatistics, across_seeds
from reinforce_lab.measure.verdicts import Judgement
from reinforce_lab.notes import plural
from reinforce_lab.plain_values import Config
from reinforce_lab.play.environments import without_module
from reinforce_lab.play.groups import WHOLE_BATCH
from reinforce_lab.report.formats import Table
from reinforce_lab.report.numbers import MISSING, column, count_or_range, number, with_interval

NAMES_FOR_A_PAPER = {
    "vanilla": "No baseline",
    "baseline": "Value of state and time",
    "state-only": "Value of the state",
    "constant": "Running mean",
    "weighted": "Weighted value",
    "whole-return": "Whole return",
    "clock-only": "Mean at each step",
    "standardized": "Standardised returns",
    "gae": "GAE",
    "leave-one-out": "Leave-one-out",
    "rloo": "RLOO",
    "dr-grpo": "Dr. GRPO",
    "grpo": "GRPO",
}


class Audit:
    """The findings of every seed, judged. Its attributes are as in audit.json."""

    def __init__(self, seeds: Sequence[SeedAudit], config: Config) -> None:
        self.seeds = seeds
        self.config = config
        self.policy_return = across_seeds(seed.policy_return for seed in seeds)
        self.methods = {
            name: verdicts.judge([seed.methods[name] for seed in seeds], config["audit"])
            for name in seeds[0].methods
        }
        self.limits = {
            name: {"noise": verdicts.noise([seed.limits[name] for seed in seeds])}
            for name in seeds[0].limits
        }

    def __repr__(self) -> str:
        return table_of(self).as_text()

    def _repr_markdown_(self) -> str:
        """Notebooks show this."""
        return table_of(self).as_markdown()

    @property
    def noises(self) -> dict[str, SeedStatistics]:
        """Of the methods, and then of the limits."""
        of_methods = {name: judgement["noise"] for name, judgement in self.methods.items()}
        return of_methods | {name: limit["noise"] for name, limit in self.limits.items()}

    @property
    def title(self) -> str:
        task = without_module(self.config["env"])
        leader = self.config["methods"][0]
        trained = count_or_range([seed.trained_episodes for seed in self.seeds], "episode")
        skill = number(self.policy_return["mean"])
        return f"{task}: {leader}'s policy after {trained}, frozen at a return of {skill}"

    @property
    def batches(self) -> str:
        """What the audited batches really held."""
        sizes = [size for seed in self.seeds for size in seed.batch_sizes]
        text = (
            f"batches of {min(sizes)}"
            if len(set(sizes)) == 1
            else f"batches of {min(sizes)} to {max(sizes)}"
        )
        group_size = self.config.get("group_size")
        if group_size == WHOLE_BATCH:
            return f"{text} with one start each"
        return f"{text} and groups of {group_size}" if group_size not in (None, 1) else text

    @property
    def reference_name(self) -> str:
        """Below γ = 1 it is the gradient neither of the return nor of the discounted return."""
        gamma = self.config["gamma"]
        return "the return's gradient" if gamma == 1 else f"plain REINFORCE at γ = {gamma:g}"


def table_of(audit: Audit) -> Table:
    judgements = list(audit.methods.values())
    blank = [MISSING] * len(audit.limits)
    columns = {
        "method": [*audit.methods, "(best constant)", "(fitted value)"],
        "scale": [with_interval(each["scale"]) for each in judgements] + blank,
        "tilt": [with_interval(each["tilt"]) for each in judgements] + blank,
        "noise": column(list(audit.noises.values())),
        "verdict": [each["verdict"] for each in judgements] + blank,
        "unseen bias": [unseen_cell(each) for each in judgements] + blank,
    }
    seeds = plural(len(audit.seeds), "seed")
    fresh = count_or_range([sum(seed.batch_sizes) for seed in audit.seeds], "fresh episode")
    title = f"{audit.title}; {fresh} in {audit.batches}, {seeds}"
    notes = [
        f"Scale and tilt, [98% interval]: 1 and 0 where it averages to {audit.reference_name}.",
        "Noise: the episodes that it takes until the estimate's variance equals its squared mean.",
        "Unseen bias: up to this share of the gradient could have gone unseen, on the worst seed.",
        "In brackets: the noise under the best single number, and under a fully fitted critic.",
    ]

    remarks = []
    for name, judgement in audit.methods.items():
        enough = judgement["episodes_to_settle"]
        if judgement["verdict"] == "not the gradient":
            remark = f"{name}: its scale is not 1, but whether it also points elsewhere is open."
            remarks.append(
                f"{remark} About --audit {enough} would settle it." if enough else remark
            )
        elif enough:
            remarks.append(f"{name}: inconclusive. About --audit {enough} would settle it.")
    without_signal = judgements[0]["scale"]["per_seed"].count(None)
    if without_signal:
        remarks.append(
            f"On {without_signal} of {seeds}, {fresh} cannot tell the gradient from zero, so no "
            "method can be cleared. Raise --audit, or audit an earlier policy."
        )
    return Table(title, columns, notes, remarks)


def table_for_a_paper(audit: Audit) -> Table:
    """With names in place of keys, and with no more digits than an audit can vouch for."""
    table = table_of(audit)
    judgements = list(audit.methods.values())
    blank = [MISSING] * len(audit.limits)
    names = [NAMES_FOR_A_PAPER.get(name, name.rpartition(":")[2]) for name in audit.methods]
    table.columns = {
        "Method": [*names, "(Best constant)", "(Fitted value)"],
        "Scale": [rounded(each["scale"], 2, more_below=0.1) for each in judgements] + blank,
        "Tilt": [rounded(each["tilt"], 2) for each in judgements] + blank,
        "Noise": [rounded(each, 0, more_below=10) for each in audit.noises.values()],
        "Verdict": table.columns["verdict"],
        "Unseen bias": table.columns["unseen bias"],
    }
    return table


def rounded(statistics: SeedStatistics, decimals: int, more_below: float = 0) -> str:
    """All three numbers get the same decimals. A mean below `more_below` gets one more."""
    mean, low, high = statistics["mean"], statistics["low"], statistics["high"]
    if mean is None:
        return with_interval(statistics)
    if abs(mean) < more_below:
        decimals += 1
    if low is None or high is None:
        return f"{mean:.{decimals}f}"
    return f"{mean:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"


def unseen_cell(judgement: Judgement) -> str:
    """It matters only where no difference was found."""
    bounds = judgement["unseen"]["per_seed"]
    if None in bounds or judgement["verdict"] not in ("no bias found", "inconclusive"):
        return MISSING
    percent = 100 * max(bound or 0 for bound in bounds)
    return (
        f"{math.ceil(round(percent, 2))}%"  # an upper bound is rounded up, unless by a mere trace
    )
