"""The figures of an audit."""

import math
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.measure.audit import FITTED_VALUE, NO_BASELINE, lowest_point
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.report.colours import colours
from reinforce_lab.report.figures import parts

LIMIT_COLOUR = "0.3"
MOST_RUNNING_MEANS = 25  # of each method


def colours_of(result: Audit) -> dict[str, str]:
    return colours({name: name for name in (*result.methods, REFERENCE)})


def audit(result: Audit, *, ax: Axes | None = None) -> Figure:
    """A row for each method. A good one lies at the left of each panel. `ax` gets the noise."""
    if ax:
        noises(ax, result)
        return parts.figure_of(ax)
    rows = len(result.methods) + len(result.limits)
    caption = (
        "Large dots: means. Bars: their intervals, as in the table. Small dots: seeds. "
        "A triangle: at least this much. "
        "Noise: the episodes at which an estimate's variance equals its squared mean."
    )
    figure = parts.page(result.title, caption, height=0.5 + 0.11 * rows)
    left, right = figure.subplots(1, 2, sharey=True)
    tilts(left, result)
    left.set_title("Does it point elsewhere?", fontsize="medium")
    noises(right, result)
    right.set_title("How many episodes does it need?", fontsize="medium")
    return figure


def tilts(axes: Axes, result: Audit) -> None:
    palette = colours_of(result)
    for row, (name, judgement) in enumerate(result.methods.items()):
        parts.dots(axes, row, judgement["tilt"], palette[name], width=0.5, horizontal=True)
    widest = max(judgement["tilt"]["high"] or 0 for judgement in result.methods.values())
    axes.set_xlim(-0.02, max(0.3, widest + 0.05))
    axes.set_xlabel(f"Tilt: the sine of the angle to\n{result.reference_name}")


def noises(axes: Axes, result: Audit) -> None:
    palette = colours_of(result)
    labels = [f"{name}:\n{judgement['verdict']}" for name, judgement in result.methods.items()]
    labels += [name.replace("_", " ") for name in result.limits]
    for row, (name, noise) in enumerate(result.noises.items()):
        parts.dots(axes, row, noise, palette.get(name, LIMIT_COLOUR), width=0.5, horizontal=True)
        if noise["mean"] is None and noise["low"]:  # only a lower bound is known
            axes.plot(
                noise["low"], row, ">", color=palette.get(name, LIMIT_COLOUR), fillstyle="none"
            )
    axes.set_yticks(range(len(labels)), [parts.as_text(label) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    seeds = [
        np.array([*noise["per_seed"], noise["low"]], float) for noise in result.noises.values()
    ]
    parts.log_scale(axes, seeds, "The gradient does not vary.", which="x")
    axes.set_xlabel("Noise (episodes)")


def mechanism(
    result: Audit, *, x: Literal["episodes", "constant"] | None = None, ax: Axes | None = None
) -> Figure:
    """A baseline finds the same gradient sooner, unless it is too large. `x` or `ax` gives one."""
    panels = {"episodes": running_means, "constant": variance_against_constant}
    caption = f"Seed {result.config['seed']}."
    if x != "constant":
        caption += (
            " Each thin line is a running mean over episodes of its own, measured along the "
            "true gradient's direction, which comes from yet other episodes."
        )
    if x or ax:
        axes = ax or parts.page(result.title, caption, width=1.3).subplots()
        parts.chosen(panels, x)(axes, result)
        return parts.with_legend(axes, inside=ax is not None)

    figure = parts.page(result.title, caption, height=1.15)
    left, right = figure.subplots(1, 2)
    running_means(left, result)
    left.set_title("The same mean, with more or less noise", fontsize="medium")
    parts.with_legend(left, inside=True)
    variance_against_constant(right, result)
    right.set_title("A baseline can also be too large", fontsize="medium")
    return parts.with_legend(right)


def keeps_the_scale(result: Audit, name: str) -> bool:
    scale = result.methods[name]["scale"]
    return scale["low"] is None or scale["high"] is None or scale["low"] <= 1 <= scale["high"]


def running_means(axes: Axes, result: Audit) -> None:
    """Without a baseline, and with the first whose gradient has the same scale."""
    seed = result.seeds[0]
    others = [
        name for name in result.methods if name != REFERENCE and keeps_the_scale(result, name)
    ]
    shown = others[0] if others else FITTED_VALUE
    palette = colours_of(result)

    # Deal the batches into rows of equal length, so that the running means are independent.
    rows = min(MOST_RUNNING_MEANS, math.isqrt(len(seed.batch_sizes)))
    length = len(seed.batch_sizes) // rows
    batches = np.arange(1, length + 1)
    episodes = batches * np.mean(seed.batch_sizes)
    kept = np.unique(np.geomspace(1, length, parts.MOST_POINTS).round().astype(int)) - 1

    for name, label in ((NO_BASELINE, NO_BASELINE), (shown, f"with {shown}")):
        colour = palette[REFERENCE] if name == NO_BASELINE else palette.get(name, LIMIT_COLOUR)
        for row in seed.along_the_gradient[name][: rows * length].reshape(rows, length):
            means = row.cumsum() / batches
            curve = parts.Curve(episodes[kept], means[kept])
            parts.line(axes, curve, colour, linewidth=parts.thinner(0.4), alpha=0.6)
        (in_the_legend,) = axes.plot([], [], color=colour)
        parts.name(in_the_legend, label)
    without = seed.along_the_gradient[NO_BASELINE]
    parts.name(axes.axhline(without.mean(), color="black"), "mean of all, no baseline")

    # The very first estimates are wild, so the axes start a little later.
    first = min(4, length / 2)
    reach = 2.5 * without.std() / math.sqrt(first) or 1
    axes.set_ylim(without.mean() - reach, without.mean() + reach)
    axes.set_xscale("log")
    axes.set_xlim(first * episodes[0], episodes[-1])
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(parts.short_number)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Episodes averaged")
    axes.set_ylabel("Mean gradient")


def variance_against_constant(axes: Axes, result: Audit) -> None:
    seed = result.seeds[0]
    palette = colours_of(result)
    parabola = seed.parabola
    best = lowest_point(parabola)
    constants = np.linspace(-0.25, 2.4, 200) * (best or 1)
    curve = parts.Curve(constants, parabola(constants))
    parts.name(parts.line(axes, curve, "black"), "a constant b")
    (at_zero,) = axes.plot(0, parabola(0), "o", markersize=9, color=palette[REFERENCE])
    parts.name(at_zero, NO_BASELINE)
    (at_best,) = axes.plot(best, parabola(best), "o", markersize=9, color="black")
    parts.name(at_best, f"best constant, {best:.3g}")

    for name, finding in seed.methods.items():
        if name == REFERENCE:
            continue
        label = name
        variance = finding.variance
        its_scale = result.methods[name]["scale"]["per_seed"][0]
        if its_scale and not keeps_the_scale(result, name):
            label += " ÷ its scale²"  # shrinking the gradient is no gain
            variance /= its_scale**2
        if result.methods[name]["verdict"] == "biased":
            label += " (biased)"
        parts.name(axes.axhline(variance, color=palette[name]), label)
    parts.name(axes.axhline(seed.limits["fitted_value"].variance, **parts.guide()), FITTED_VALUE)

    axes.set_xlabel("Constant baseline b")
    axes.set_ylabel("Gradient variance")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(parts.short_number)
