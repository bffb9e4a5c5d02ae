"""The return in the course of training, and any numbers of the user's own."""

from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, Curve
from reinforce_lab.report.results import Results, Runs


def returns(runs: Runs) -> Figure:
    """The return against episodes and against steps, and where each seed ends."""
    results = Results.of(runs)
    caption = f"Lines: moving averages of up to {results.setting('window')} episodes."
    if results.several_seeds:
        caption += (
            " Thin: seeds. Thick: their mean, for as long as every seed lasts. "
            "Right: the seeds, their mean, and its 95% interval."
        )
    figure = parts.page(parts.titled(results, "return during training"), caption)
    widths = [3, 3, max(1.2, 0.28 * len(results.runs))]
    by_episode, by_step, at_end = figure.subplots(1, 3, sharey=True, width_ratios=widths)

    parts.over_seeds(by_episode, results, parts.return_by_episode)
    by_episode.set_ylabel("Return (undiscounted)")
    parts.over_seeds(by_step, results, return_by_step)
    parts.count_axis(by_step, "Steps played")
    final_returns(at_end, results)
    for axes in figure.axes:
        goal_lines(axes, results)
    parts.legend(figure, by_episode)
    return figure


def return_by_step(run: Run) -> Curve:
    return Curve(run.curves["steps"].cumsum(), parts.return_by_episode(run).y)


def final_returns(axes: Axes, results: Results) -> None:
    for place, (label, colour) in enumerate(parts.colours_of(results).items()):
        parts.dots(axes, place, results.summary[label]["final_return"], colour, width=0.7)
    axes.set_xticks([])
    axes.set_xlim(-0.6, len(results.runs) - 0.4)
    axes.set_xlabel(results.final_label.capitalize())


def goal_lines(axes: Axes, results: Results) -> None:
    threshold = results.reward_threshold
    if threshold is not None:
        parts.name(axes.axhline(threshold, **GUIDE), f"solved ({threshold:g})")
    target = results.config.get("target_return")
    if target is not None:
        dotted: parts.Style = GUIDE | {"linestyle": ":"}
        parts.name(axes.axhline(target, **dotted), f"target ({target:g})")


def recorded(runs: Runs) -> Figure | None:
    """The numbers of your own that `recorder.add` was given."""
    results = Results.of(runs)
    names = results.own_curves
    if not names:
        return None
    caption = "One value for each update."
    if results.several_seeds:
        caption += " Thin: seeds. Thick: their mean."
    title = parts.titled(results, "recorded during training")
    figure = parts.page(title, caption, width=1.4, height=0.3 + 0.6 * len(names))
    figure.subplots(len(names))
    for name, axes in zip(names, figure.axes, strict=True):
        parts.over_seeds(axes, results, partial(parts.recorded_curve, name))
        axes.set_ylabel(parts.as_text(name))
    parts.legend(figure, figure.axes[-1])
    return figure
