"""The figures of a sweep, which is one experiment for each value of a setting."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.noise import caveat
from reinforce_lab.report.results import Results, Runs, Sweep, SweptValue
from reinforce_lab.report.summary import SummaryStatistic
from reinforce_lab.settings import flag

MOST_LETTERS_ON_AN_AXIS = 24


def in_order(given: Mapping[SweptValue, Runs]) -> Sweep:
    are_numbers = all(isinstance(value, int | float) for value in given)
    values = sorted(given) if are_numbers else list(given)
    return {value: Results.of(given[value]) for value in values}


def fullest_of(experiments: Sweep) -> Results:
    """One of the experiments in which the fewest methods diverged."""
    return max(experiments.values(), key=lambda results: len(results.runs))


def sweep(name: str, runs: Mapping[SweptValue, Runs], *, ax: Axes | None = None) -> Figure:
    """The final return at each value, above the variance and the drawdown."""
    experiments = in_order(runs)
    fullest = fullest_of(experiments)
    if ax:
        against_values(ax, name, experiments, "final_return")
        ax.set_ylabel(fullest.final_label.capitalize())
        return parts.with_legend(ax, inside=True)
    caption = "Small dots: seeds. Large: their mean. Bars: its 95% interval."
    if any(results.diverged for results in experiments.values()):
        caption += " A gap: it diverged."
    title = parts.titled(fullest, f"the effect of {flag(name)}")
    figure = parts.page(title, caption + caveat(fullest), width=1.4, height=1.6)
    returns, variances, drawdowns = figure.subplots(3, sharex=True, height_ratios=[3, 2.6, 1.4])

    against_values(returns, name, experiments, "final_return")
    returns.set_title("How well does it learn?", fontsize="medium")
    returns.set_ylabel(fullest.final_label.capitalize())
    variance_against_values(variances, name, experiments)
    variances.set_title("How noisy is its gradient?", fontsize="medium")
    against_values(drawdowns, name, experiments, "drawdown")
    drawdowns.set_title("How far does it fall back?", fontsize="medium")
    drawdowns.set_ylabel("Drawdown")
    for axes in figure.axes:
        axes.label_outer()
    return parts.with_legend(returns)


def variance_against_values(axes: Axes, name: str, experiments: Sweep) -> None:
    """The ratio where it was measured, because a run's own variance also grows with its skill."""
    summaries = [each for results in experiments.values() for each in results.summary.values()]
    if any(each["variance_ratio"]["mean"] is not None for each in summaries):
        seeds = [*against_values(axes, name, experiments, "variance_ratio"), 1]
        axes.axhline(1, **parts.guide())
        axes.set_ylabel("Variance ratio\n(1 = no baseline)")
    else:
        seeds = against_values(axes, name, experiments, "grad_variance")
        axes.set_ylabel("Gradient variance,\nrun average")
    parts.log_scale(axes, [np.array(seeds, float)], "No variance to show.")


def against_values(
    axes: Axes, name: str, experiments: Sweep, key: SummaryStatistic
) -> list[float | None]:
    """Draw one entry of the summary at each swept value. Returns every seed's number."""
    colours = parts.colours_of(fullest_of(experiments))
    offsets = parts.spread_out(len(colours), 0.5)
    seeds = []
    for offset, (method, colour) in zip(offsets, colours.items(), strict=True):
        statistics = [results.statistic(method, key) for results in experiments.values()]
        places = np.arange(len(experiments)) + offset
        for place, each in zip(places, statistics, strict=True):
            parts.dots(axes, place, each, colour, width=0.3 / len(colours))
            seeds += each["per_seed"]
        means = np.array([each["mean"] for each in statistics], float)
        parts.name(parts.line(axes, parts.Curve(places, means), colour), method)

    labels = [parts.as_text(str(value)) for value in experiments]
    is_crowded = sum(map(len, labels)) > MOST_LETTERS_ON_AN_AXIS
    axes.set_xticks(range(len(labels)), labels, rotation=45 if is_crowded else 0)
    axes.set_xlim(-0.5, len(labels) - 0.5)
    axes.set_xlabel(flag(name))
    return seeds


def counts_steps(experiments: Sweep) -> bool:
    """Runs with a budget in steps have played different numbers of episodes."""
    return any(run.settings.get("total_steps") for run in all_runs(experiments))


def all_runs(experiments: Sweep) -> list[Run]:
    return [run for results in experiments.values() for run in results.all_runs]


def sweep_curves(name: str, runs: Mapping[SweptValue, Runs]) -> Figure:
    """The learning curves. One method has one panel, and several have a panel for each value."""
    experiments = in_order(runs)
    fullest = fullest_of(experiments)
    title = parts.titled(fullest, f"return during training, by {flag(name)}")
    caption = "Moving averages. Thick: the mean over seeds. Thin: the seeds."
    if any(len(results.lengths) > 1 for results in experiments.values()):
        caption += f" {parts.DOTTED}"
    methods = {method for results in experiments.values() for method in results.runs}
    if len(methods) == 1:
        axes = parts.page(f"{methods.pop()} on {title}", caption, width=1.4).subplots()
        one_line_for_each_value(axes, name, experiments)
        return parts.with_legend(axes)

    count = len(experiments)
    columns = 3 if count in (5, 6) else min(count, 4)
    rows = math.ceil(count / columns)
    figure = parts.page(title, caption, height=0.3 + 0.7 * rows)
    for place, (value, results) in enumerate(experiments.items()):
        first = figure.axes[0] if place else None
        axes = figure.add_subplot(rows, columns, place + 1, sharey=first)
        if counts_steps(experiments):
            parts.over_seeds(axes, results, parts.return_by_step)
            parts.steps_axis(axes, all_runs(experiments))
        else:
            parts.over_seeds(axes, results, parts.return_by_episode)
        heading = f"{flag(name)} {value}"
        if not results.runs:
            heading += ": diverged"
        axes.set_title(parts.as_text(heading), fontsize="medium")
        if place % columns == 0:
            axes.set_ylabel("Return (undiscounted)")
        if results is fullest:
            parts.with_legend(axes)
    return figure


def one_line_for_each_value(axes: Axes, name: str, experiments: Sweep) -> None:
    curve_of = parts.return_by_step if counts_steps(experiments) else parts.return_by_episode
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(experiments)))
    for (value, results), shade in zip(experiments.items(), shades, strict=True):
        label = f"{flag(name)} {value}"
        curves = [curve_of(run) for run in results.all_runs]
        if curves:
            parts.name(parts.seeds_and_mean(axes, curves, to_hex(shade), len(experiments)), label)
        else:
            (nothing,) = axes.plot([], [], linestyle="")
            parts.name(nothing, f"{label}: diverged")
    if counts_steps(experiments):
        parts.steps_axis(axes, all_runs(experiments))
    else:
        parts.count_axis(axes, "Episode")
    axes.set_ylabel("Return (undiscounted)")
