"""The figures of a sweep, which is one experiment for each value of a setting."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from reinforce_lab.report.figures import parts
from reinforce_lab.report.results import Results, Sweep
from reinforce_lab.report.summary import SummaryStatistic
from reinforce_lab.settings import flag


def in_order(experiments: Sweep) -> Sweep:
    if all(isinstance(value, int | float) for value in experiments):
        return {value: experiments[value] for value in sorted(experiments)}
    return experiments


def fullest_of(experiments: Sweep) -> Results:
    """One of the experiments in which the fewest methods diverged."""
    return max(experiments.values(), key=lambda results: len(results.runs))


def sweep(name: str, experiments: Sweep, *, ax: Axes | None = None) -> Figure:
    """The final return, the drawdown and the variance at each value."""
    experiments = in_order(experiments)
    fullest = fullest_of(experiments)
    if ax:
        against_values(ax, name, experiments, "final_return")
        ax.set_ylabel(fullest.final_label.capitalize())
        return parts.with_legend(ax, inside=True)
    caption = "Small dots: seeds. Large: their mean. Bars: its 95% interval. A gap: it diverged."
    figure = parts.page(parts.titled(fullest, f"the effect of {flag(name)}"), caption)
    returns, drawdowns, variances = figure.subplots(1, 3, width_ratios=[2, 1, 1])

    against_values(returns, name, experiments, "final_return")
    returns.set_ylabel(fullest.final_label.capitalize())
    against_values(drawdowns, name, experiments, "drawdown")
    drawdowns.set_ylabel("Drawdown of the moving average")
    seeds = against_values(variances, name, experiments, "grad_variance")
    variances.set_ylabel("Gradient variance, run average")
    parts.log_scale(variances, [np.array(seeds, float)], "No variance to show.")
    return parts.with_legend(returns)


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
    axes.set_xticks(range(len(labels)), labels, rotation=45 if len(labels) > 3 else 0)
    axes.set_xlim(-0.5, len(labels) - 0.5)
    axes.set_xlabel(flag(name))
    return seeds


def sweep_curves(name: str, experiments: Sweep) -> Figure:
    """The learning curves. One method has one panel, and several have a panel for each value."""
    experiments = in_order(experiments)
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
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(experiments)))
    for (value, results), shade in zip(experiments.items(), shades, strict=True):
        label = f"{flag(name)} {value}"
        curves = [parts.return_by_episode(run) for run in results.all_runs]
        if curves:
            parts.name(parts.seeds_and_mean(axes, curves, to_hex(shade), len(experiments)), label)
        else:
            (nothing,) = axes.plot([], [], linestyle="")
            parts.name(nothing, f"{label}: diverged")
    parts.count_axis(axes, "Episode")
    axes.set_ylabel("Return (undiscounted)")
