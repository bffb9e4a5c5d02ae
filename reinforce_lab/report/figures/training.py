"""Return and variance in the course of training."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, colours_of, named
from reinforce_lab.report.summary import Results


def returns(runs: Any) -> Figure:
    """The return against episodes and against steps, and where each seed ends."""
    results = Results.of(runs)
    caption = f"Lines: moving averages of up to {results.setting('window')} episodes."
    caption += results.several_seeds * (
        " Thin: seeds. Thick: their mean, for as long as every seed lasts. Right: the seeds, their "
        "mean, and its 95% interval."
    )
    figure = parts.page(parts.titled(results, "return during training"), caption)
    widths = [3, 3, max(1.2, 0.28 * len(results.runs))]
    by_episode, by_step, at_end = figure.subplots(1, 3, sharey=True, width_ratios=widths)
    parts.over_seeds(by_episode, results, parts.learning_curve)
    parts.over_seeds(
        by_step, results, lambda x: (x.curves["steps"].cumsum(), parts.learning_curve(x)[1])
    )
    for index, (label, colour) in enumerate(colours_of(results).items()):
        parts.dots(at_end, index, results.summary[label]["final_return"], colour, 0.7)
    levels = {"solved": results.reward_threshold, "target": results.config.get("target_return")}
    for (name, level), dashes in zip(levels.items(), ("--", ":"), strict=True):
        if level is not None:
            style: dict[str, Any] = {**GUIDE, "linestyle": dashes}
            for axes in figure.axes:
                named([axes.axhline(level, **style)], f"{name} ({level:g})")
    by_episode.set_ylabel("Return (undiscounted)")
    parts.count_axis(by_step, "Steps played")
    at_end.set(xticks=[], xlim=(-0.6, len(results.runs) - 0.4))
    at_end.set_xlabel(results.final_label.capitalize())
    parts.legend(figure, by_episode)
    return figure


def curve_of(name: str, run: Run) -> parts.Curve:
    if name not in run.curves:
        return np.empty(0), np.empty(0)
    known = np.isfinite(run.curves[name])
    return run.episodes_of(name)[known], run.curves[name][known]


def variance(runs: Any) -> Figure:
    """The variance during training, and how much of it each baseline removed."""
    results = Results.of(runs)
    caption = f"Left: over the last {results.setting('window')} updates. Lines: means over seeds."
    figure = parts.page(
        parts.titled(results, "variance of the policy gradient"), caption + caveats(results)
    )
    window, like_for_like = figure.subplots(1, 2)
    parts.over_seeds(window, results, partial(curve_of, "grad_variance"))
    means = [each.get_ydata() for each in window.get_lines() if hasattr(each, "legend_text")]
    parts.log_scale(window, means, "There is no variance to show.")
    window.set(title="During training", ylabel="Variance (trace of the covariance)")
    ratios(like_for_like, results)
    parts.legend(figure, window)
    return figure


def caveats(results: Results) -> str:
    rescaling = [label for label, summary in results.summary.items() if summary["rescales"]]
    return f" Not comparable, as they rescale the gradient: {', '.join(rescaling)}." * bool(
        rescaling
    )


def probe(runs: Any) -> Figure | None:
    """Each seed's variance ratio in the course of training."""
    results = Results.of(runs)
    if not any(group[0].probes for group in results.runs.values()):
        return None
    caption = "The latest episodes, with and without the baseline. Thin: seeds. Thick: their mean."
    title = parts.titled(results, "what the baseline does to the variance")
    figure = parts.page(title, caption + caveats(results), width=1.4)
    ratios(axes := figure.subplots(), results)
    parts.legend(figure, axes)
    return figure


def ratios(axes: Axes, results: Results) -> None:
    def probed(run: Run) -> parts.Curve:
        pairs = [(x["episode"], x["variance_ratio"]) for x in run.probes if x["variance_ratio"]]
        return tuple(np.reshape(pairs, (-1, 2)).T)

    parts.over_seeds(axes, results, probed)
    named([axes.axhline(1, **GUIDE)], "no effect")
    axes.set(ylabel="Variance with the baseline ÷ without", ylim=(0, None))


def recorded(runs: Any) -> Figure | None:
    """The numbers of your own that `recorder.add` was given."""
    results = Results.of(runs)
    if not (names := results.own_curves):
        return None
    caption = "One value an update." + " Thin: seeds. Thick: their mean." * results.several_seeds
    figure = parts.page(
        parts.titled(results, "recorded during training"), caption, 1.4, 0.3 + 0.6 * len(names)
    )
    for name, (axes,) in zip(names, figure.subplots(len(names), squeeze=False), strict=True):
        parts.over_seeds(axes, results, partial(curve_of, name))
        axes.set_ylabel(parts.as_text(name))
    parts.legend(figure, axes)
    return figure
