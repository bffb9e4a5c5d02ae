"""The return in the course of training, and any numbers of the user's own."""

from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, Curve
from reinforce_lab.report.results import Results, Runs

STEPS_AROUND = 0.1  # so the average is sharp early on, when a policy changes fastest


def returns(
    runs: Runs, *, x: Literal["episodes", "steps"] | None = None, ax: Axes | None = None
) -> Figure:
    """The return against episodes and steps, and at the end. `x` or `ax` gives one panel."""
    results = Results.of(runs)
    panels = {"episodes": returns_by_episode, "steps": returns_by_step}
    title = parts.titled(results, "return during training")
    unit = "starts" if results.has_groups else "episodes"
    caption = (
        f"Averages over the last {results.setting('window')} {unit}, or over those within "
        f"{STEPS_AROUND:.0%} of each number of steps."
    )
    if results.several_seeds:
        caption += " Thin: seeds. Thick: their mean."
    if len({run.curves["steps"].sum() for run in results.all_runs}) > len(results.runs):
        caption += f" {parts.DOTTED}"
    if x or ax:
        axes = ax or parts.page(title, caption, width=1.3).subplots()
        parts.chosen(panels, x)(axes, results)
        axes.set_ylabel("Return")
        return parts.with_legend(axes, inside=ax is not None)

    if results.several_seeds:
        caption += " Right: the seeds, their mean, and its 95% interval."
    figure = parts.page(title, caption)
    widths = [3, 3, max(1.2, 0.28 * len(results.runs))]
    by_episode, by_step, at_end = figure.subplots(1, 3, sharey=True, width_ratios=widths)
    returns_by_episode(by_episode, results)
    by_episode.set_ylabel("Return (undiscounted)")
    returns_by_step(by_step, results)
    final_returns(at_end, results)
    return parts.with_legend(by_episode)


def returns_by_episode(axes: Axes, results: Results) -> None:
    parts.over_seeds(axes, results, parts.return_by_episode)
    goal_lines(axes, results)


def returns_by_step(axes: Axes, results: Results) -> None:
    parts.over_seeds(axes, results, return_by_step)
    parts.count_axis(axes, "Steps played")
    goal_lines(axes, results)


def return_by_step(run: Run) -> Curve:
    """The mean return of the episodes that ended at about the same number of steps.

    An average over the last so many episodes would lag far behind where episodes grow longer.
    """
    ends = run.curves["steps"].cumsum()
    reach = np.maximum(STEPS_AROUND * ends, 5 * run.curves["steps"][:10].mean())
    first = np.searchsorted(ends, ends - reach, side="left")
    past_last = np.searchsorted(ends, ends + reach, side="right")
    sums = np.append(0, run.curves["return"].cumsum())
    return Curve(ends, (sums[past_last] - sums[first]) / (past_last - first))


def final_returns(axes: Axes, results: Results) -> None:
    for place, (label, colour) in enumerate(parts.colours_of(results).items()):
        parts.dots(axes, place, results.summary[label]["final_return"], colour, width=0.7)
    axes.set_xticks([])
    axes.set_xlim(-0.6, len(results.runs) - 0.4)
    axes.set_xlabel(results.final_label.capitalize())
    goal_lines(axes, results)


def goal_lines(axes: Axes, results: Results) -> None:
    threshold = results.reward_threshold
    if threshold is not None:
        parts.name(axes.axhline(threshold, **GUIDE), f"solved ({threshold:g})")
    target = results.config.get("target_return")
    if target is not None:
        dotted: parts.Style = GUIDE | {"linestyle": ":"}
        parts.name(axes.axhline(target, **dotted), f"target ({target:g})")


def recorded(runs: Runs, *, ax: Axes | None = None) -> Figure | None:
    """The numbers of your own that `recorder.add` was given. `ax` gets the first of them."""
    results = Results.of(runs)
    names = results.own_curves
    if not names:
        return None
    if ax:
        own_curve(ax, results, names[0])
        return parts.with_legend(ax, inside=True)
    caption = "One value for each update."
    if results.several_seeds:
        caption += " Thin: seeds. Thick: their mean."
    title = parts.titled(results, "recorded during training")
    figure = parts.page(title, caption, width=1.4, height=0.3 + 0.6 * len(names))
    figure.subplots(len(names))
    for name, axes in zip(names, figure.axes, strict=True):
        own_curve(axes, results, name)
    return parts.with_legend(figure.axes[-1])


def own_curve(axes: Axes, results: Results, name: str) -> None:
    parts.over_seeds(axes, results, partial(parts.recorded_curve, name))
    axes.set_ylabel(parts.as_text(name))
