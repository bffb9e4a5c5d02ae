"""An audit's result, and its table."""

import math
from collections.abc import Sequence

from reinforce_lab.measure import verdicts
from reinforce_lab.measure.audit import SeedAudit
from reinforce_lab.measure.statistics import SeedStatistics
from reinforce_lab.measure.verdicts import Judgement
from reinforce_lab.notes import plural
from reinforce_lab.plain_values import Config
from reinforce_lab.play.environments import without_module
from reinforce_lab.play.groups import WHOLE_BATCH
from reinforce_lab.report.formats import Table
from reinforce_lab.report.numbers import MISSING, column, count_or_range, with_interval


class Audit:
    """The findings of every seed, judged. `methods` and `limits` are as in audit.json."""

    def __init__(self, seeds: Sequence[SeedAudit], config: Config) -> None:
        self.seeds = seeds
        self.config = config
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
        return f"{task}: {leader}'s policy after {trained}, frozen"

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


def unseen_cell(judgement: Judgement) -> str:
    """It matters only where no difference was found."""
    bounds = judgement["unseen"]["per_seed"]
    if None in bounds or judgement["verdict"] not in ("no bias found", "inconclusive"):
        return MISSING
    percent = 100 * max(bound or 0 for bound in bounds)
    return (
        f"{math.ceil(round(percent, 2))}%"  # an upper bound is rounded up, unless by a mere trace
    )
