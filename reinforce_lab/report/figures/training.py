"""The return in the course of training, and any numbers of the user's own."""

from functools import partial
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.report.figures import parts
from reinforce_lab.report.results import Results, Runs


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
        f"{parts.STEPS_AROUND:.0%} of each number of steps."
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
    parts.over_seeds(axes, results, parts.return_by_step)
    parts.steps_axis(axes, results.all_runs)
    goal_lines(axes, results)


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
        parts.name(axes.axhline(threshold, **parts.guide()), f"solved ({threshold:g})")
    target = results.config.get("target_return")
    if target is not None:
        dotted: parts.Style = parts.guide() | {"linestyle": ":"}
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
