"""The variance of the gradient, in the course of training and against the policy's skill."""

from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import ROUNDING, end_of_learning, is_flat
from reinforce_lab.report.colours import BUILT_IN
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import Curve
from reinforce_lab.report.numbers import number
from reinforce_lab.report.results import Results, Runs

SKILL_BINS = 14
FEWEST_UPDATES = 8  # in a window whose variance is worth placing at a skill
NOTHING = "There is no variance to show."


class Series(NamedTuple):
    """One line of the figure: a method's own variance, or that of its episodes without it."""

    label: str
    runs: list[Run]
    curve_name: str
    colour: str

    @property
    def is_own(self) -> bool:
        return self.curve_name == "grad_variance"

    @property
    def style(self) -> parts.Style:
        return {} if self.is_own else {"linewidth": parts.thinner(0.7), "linestyle": "--"}


def variance(
    runs: Runs, *, x: Literal["episodes", "return"] | None = None, ax: Axes | None = None
) -> Figure:
    """The variance against episodes and against the recent return. `x` or `ax` gives one panel."""
    results = Results.of(runs)
    panels = {"episodes": variance_by_episode, "return": variance_by_skill}
    title = parts.titled(results, "how noisy is the policy gradient?")
    caption = f"The variance over the last {results.setting('window')} updates"
    caption += ", as the median over seeds." if results.several_seeds else "."
    caption += " A line ends where its policy has stopped improving."
    if x or ax:
        axes = ax or parts.page(title, caption + caveat(results), width=1.3).subplots()
        parts.chosen(panels, x)(axes, results)
        return parts.with_legend(axes, inside=ax is not None)

    figure = parts.page(title, caption + caveat(results))
    left, right = figure.subplots(1, 2)
    variance_by_episode(left, results)
    left.set_title("In the course of training", fontsize="medium")
    variance_by_skill(right, results)
    state_the_ratio(right, results)
    right.set_title("Between equally good policies", fontsize="medium")
    return parts.with_legend(left)


def series_of(results: Results) -> list[Series]:
    found = []
    for label, colour in parts.colours_of(results).items():
        colours = {"grad_variance": colour, "grad_variance_without": BUILT_IN[REFERENCE]}
        for name, its_colour in colours.items():
            runs = [run for run in results.runs[label] if len(run.curves[name])]
            if runs:
                found.append(Series(label, runs, name, its_colour))
    return found


def name_lines(series: list[Series], lines: list[Line2D]) -> None:
    """All the dashed lines share one entry in the legend, which comes last."""
    for each, line in zip(series, lines, strict=True):
        if each.is_own:
            parts.name(line, each.label)
    dashed = {each.label: line for each, line in zip(series, lines, strict=True) if not each.is_own}
    if dashed:
        first = next(iter(dashed))
        whose = first if len(dashed) == 1 else "each method"
        parts.name(dashed[first], f"{whose}'s episodes,\nwith b = 0", last=True)


def learning_ends_at(run: Run) -> int:
    """The episode. It looks through the same window as the variance does."""
    episodes_an_update = len(run.curves["return"]) / len(run.curves["update_episode"])
    return end_of_learning(run.curves["return"], round(run.settings["window"] * episodes_an_update))


def without_rounding(variances: np.ndarray) -> np.ndarray:
    return np.where(variances > ROUNDING * variances.max(), variances, np.nan)


def variance_by_episode(axes: Axes, results: Results) -> None:
    series = series_of(results)
    lines = []
    while_learning = []
    for each in series:
        curves = [parts.recorded_curve(each.curve_name, run) for run in each.runs]
        episodes, median = parts.across_curves(curves, np.median)
        median = without_rounding(median)
        end = max(np.median([learning_ends_at(run) for run in each.runs]), episodes[0])
        learning = Curve(episodes[episodes <= end], median[episodes <= end])
        lines.append(parts.line(axes, learning, each.colour, **each.style))
        axes.scatter(learning.x[-1], learning.y[-1], color=each.colour, linewidth=0)
        while_learning.append(learning.y)
    name_lines(series, lines)

    parts.log_scale(axes, while_learning, NOTHING)
    axes.set_xlim(left=0)
    axes.set_ylabel("Gradient variance")
    parts.count_axis(axes, "Episode")


def against_skill(run: Run, curve_name: str) -> Curve:
    """Each window's variance against the mean return of its episodes, while the run learns."""
    variances = without_rounding(run.curves[curve_name])
    ends = run.episodes_of(curve_name)
    updates = np.arange(len(ends)) + 2  # that have been made by each of those episodes
    first_updates = (updates - run.settings["window"]).clip(min=0)
    starts = np.append(0, run.curves["update_episode"])[first_updates]
    sums = np.append(0, run.curves["return"].cumsum())
    skills = (sums[ends] - sums[starts]) / (ends - starts)

    has_enough_updates = updates >= min(FEWEST_UPDATES, updates[-1])
    kept = has_enough_updates & (ends <= learning_ends_at(run)) & np.isfinite(variances)
    return Curve(skills[kept], variances[kept])


def binned(curves: list[Curve], edges: np.ndarray) -> Curve:
    """In each bin, the median of the seeds' medians. A lone seed of several is left out."""
    points = []
    for place in range(len(edges) + 1):
        medians = []
        for curve in curves:
            inside = np.digitize(curve.x, edges) == place
            if inside.any():
                medians.append([np.median(curve.x[inside]), np.median(curve.y[inside])])
        if len(medians) >= min(2, (len(curves) + 1) // 2):
            points.append(np.median(medians, axis=0))
    return Curve(*np.reshape(points, (-1, 2)).T)


def variance_by_skill(axes: Axes, results: Results) -> None:
    axes.set_ylabel("Gradient variance")
    axes.set_xlabel("Recent return of the policy")
    if all(is_flat(run.curves["return"]) for run in results.all_runs):
        message = "The return never changed,\nso there was nothing to learn from."
        axes.text(0.5, 0.5, message, ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return

    series = series_of(results)
    by_seed = [[against_skill(run, each.curve_name) for run in each.runs] for each in series]
    skills = np.concatenate([np.empty(0), *(curve.x for curves in by_seed for curve in curves)])
    inner_edges = np.histogram_bin_edges(skills, SKILL_BINS)[1:-1]
    curves = [binned(its_curves, inner_edges) for its_curves in by_seed]
    lines = []
    for each, curve in zip(series, curves, strict=True):
        lines.append(parts.line(axes, curve, each.colour, **each.style))
    name_lines(series, lines)
    parts.log_scale(axes, [curve.y for curve in curves], NOTHING)
    axes.locator_params(axis="x", nbins=5)


def state_the_ratio(axes: Axes, results: Results) -> None:
    """The table's own number, in the corner that rising lines leave free."""
    sentences = []
    for label, summary in results.summary.items():
        ratio = summary["variance_ratio"]["mean"]
        if ratio is not None and not summary["rescales"]:
            sentences.append(
                f"In the median update,\n{label} leaves {number(ratio)}\nof the variance."
            )
    if len(sentences) == 1:  # several would crowd the panel
        text = parts.as_text(sentences[0])
        axes.text(0.97, 0.04, text, ha="right", transform=axes.transAxes)


def caveat(results: Results) -> str:
    rescaling = [label for label, runs in results.runs.items() if any(run.rescales for run in runs)]
    if not rescaling:
        return ""
    return f" Not comparable, as they rescale the gradient or add to it: {', '.join(rescaling)}."


def probe(runs: Runs, *, ax: Axes | None = None) -> Figure | None:
    """Each seed's variance ratio in the course of training."""
    results = Results.of(runs)
    if not any(run.probes for run in results.all_runs):
        return None
    caption = f"The last {results.setting('window')} updates, with the baseline and without it."
    if results.several_seeds:
        caption += " Thin: seeds. Thick: their mean."
    title = parts.titled(results, "the share of the variance that a baseline leaves")
    axes = ax or parts.page(title, caption + caveat(results), width=1.4).subplots()
    parts.over_seeds(axes, results, probed_curve)
    parts.name(axes.axhline(1, **parts.guide()), "no effect")
    axes.set_ylabel("Variance ratio")
    axes.set_ylim(bottom=0)
    return parts.with_legend(axes, inside=ax is not None)


def probed_curve(run: Run) -> Curve:
    known = [probe for probe in run.probes if probe["variance_ratio"] is not None]
    episodes = np.array([probe["episode"] for probe in known])
    return Curve(episodes, np.array([probe["variance_ratio"] for probe in known]))
