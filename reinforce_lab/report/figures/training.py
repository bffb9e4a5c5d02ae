"""Return and variance in the course of training."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import ROUNDING, improving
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
    parts.over_seeds(by_step, results, partial(parts.learning_curve, by_steps=True))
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
    """The variance during training, and that of the same episodes without their baseline."""
    results = Results.of(runs)
    caption = f"Over the last {results.setting('window')} updates"
    caption += "; means over seeds" * results.several_seeds
    caption += ". Shaded: while the policy improves. A line breaks off where no variance is left."
    title = parts.titled(results, "variance of the policy gradient")
    figure = parts.page(title, caption + caveats(results))
    window, like_for_like = figure.subplots(1, 2, sharex=True)
    levels, ratios = [], [np.ones(1)]
    for label, colour in colours_of(results).items():
        group = [run for run in results.runs[label] if len(run.curves["grad_variance"])]
        if not group:
            continue
        episodes, own = parts.mean_curve([curve_of("grad_variance", run) for run in group])
        without = np.full(len(own), own.max())
        if probed := all(len(run.curves["grad_variance_without"]) for run in group):
            without = parts.mean_curve([curve_of("grad_variance_without", x) for x in group])[1]
        floor = ROUNDING * (own if results.summary[label]["rescales"] else without).max()
        own, without = (np.where(each > floor, each, np.nan) for each in (own, without))
        named(parts.line(window, episodes, own, colour, linewidth=2), label)
        levels.append(own)
        if probed:
            dashed = parts.line(window, episodes, without, colour, linestyle="--")
            named(dashed, f"its episodes,\nwithout {label}")
            parts.line(like_for_like, episodes, own / without, colour, linewidth=2)
            spans = [improving(run.curves["return"]) for run in group]
            start, end = np.median([(span.start, span.stop) for span in spans], axis=0)
            like_for_like.axvspan(start, end, color=colour, alpha=0.12, linewidth=0)
            levels.append(without)
            ratios.append(own / without)
    parts.log_scale(window, levels, "There is no variance to show.")
    parts.log_scale(like_for_like, ratios * (len(ratios) > 1), "There is no ratio to show.")
    like_for_like.axhline(1, color="0.5", linewidth=1)
    window.set_ylabel("Variance (trace of the covariance)")
    like_for_like.set_ylabel("With the baseline ÷ without (solid ÷ dashed)")
    for axes in figure.axes:
        parts.count_axis(axes, "Episode")
    parts.legend(figure, window)
    return figure


def caveats(results: Results) -> str:
    rescaling = [label for label, summary in results.summary.items() if summary["rescales"]]
    text = f" Not comparable, as they rescale the gradient: {', '.join(rescaling)}."
    return text if rescaling else ""


def probe(runs: Any) -> Figure | None:
    """Each seed's variance ratio in the course of training."""
    results = Results.of(runs)
    if not any(group[0].probes for group in results.runs.values()):
        return None
    caption = "The latest episodes, with and without the baseline. Thin: seeds. Thick: their mean."
    title = parts.titled(results, "what the baseline does to the variance")
    figure = parts.page(title, caption + caveats(results), width=1.4)
    parts.over_seeds(axes := figure.subplots(), results, probed_curve)
    named([axes.axhline(1, **GUIDE)], "no effect")
    axes.set(ylabel="Variance with the baseline ÷ without", ylim=(0, None))
    parts.legend(figure, axes)
    return figure


def probed_curve(run: Run) -> parts.Curve:
    known = [each for each in run.probes if each["variance_ratio"] is not None]
    return np.array([x["episode"] for x in known]), np.array([x["variance_ratio"] for x in known])


def recorded(runs: Any) -> Figure | None:
    """The numbers of your own that `recorder.add` was given."""
    results = Results.of(runs)
    if not (names := results.own_curves):
        return None
    caption = "One value an update." + " Thin: seeds. Thick: their mean." * results.several_seeds
    title = parts.titled(results, "recorded during training")
    figure = parts.page(title, caption, width=1.4, height=0.3 + 0.6 * len(names))
    for name, (axes,) in zip(names, figure.subplots(len(names), squeeze=False), strict=True):
        parts.over_seeds(axes, results, partial(curve_of, name))
        axes.set_ylabel(parts.as_text(name))
    parts.legend(figure, axes)
    return figure
