"""The variance of the gradient in the course of training."""

import numpy as np
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import ROUNDING, improving
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, Curve
from reinforce_lab.report.results import Results, Runs


def variance(runs: Runs) -> Figure:
    """The variance during training, and that of the same episodes without their baseline."""
    results = Results.of(runs)
    caption = f"Over the last {results.setting('window')} updates"
    if results.several_seeds:
        caption += "; means over seeds"
    caption += ". Shaded: while the policy improves. A line breaks off where no variance is left."
    title = parts.titled(results, "variance of the policy gradient")
    figure = parts.page(title, caption + caveat(results))
    left, right = figure.subplots(1, 2, sharex=True)

    levels = []
    ratios = []
    for label, colour in parts.colours_of(results).items():
        group = [run for run in results.runs[label] if len(run.curves["grad_variance"])]
        if not group:
            continue
        own = mean_variance(group, "grad_variance")
        parts.name(parts.line(left, own, colour, linewidth=2), label)
        levels.append(own.y)
        if all(len(run.curves["grad_variance_without"]) for run in group):
            without = mean_variance(group, "grad_variance_without")
            dashed = parts.line(left, without, colour, linestyle="--")
            parts.name(dashed, f"its episodes,\nwithout {label}")
            levels.append(without.y)
            ratios.append(own.y / without.y)
            parts.line(right, Curve(own.x, ratios[-1]), colour, linewidth=2)
            spans = [improving(run.curves["return"]) for run in group]
            start, end = np.median([(span.start, span.stop) for span in spans], axis=0)
            right.axvspan(start, end, color=colour, alpha=0.12, linewidth=0)

    parts.log_scale(left, levels, "There is no variance to show.")
    parts.log_scale(right, [*ratios, 1] if ratios else [], "There is no ratio to show.")
    right.axhline(1, color="0.5", linewidth=1)
    left.set_ylabel("Variance (trace of the covariance)")
    right.set_ylabel("With the baseline ÷ without (solid ÷ dashed)")
    for axes in figure.axes:
        parts.count_axis(axes, "Episode")
    parts.legend(figure, left)
    return figure


def mean_variance(runs: list[Run], name: str) -> Curve:
    """Over seeds. It is NaN where only rounding is left."""
    episodes, mean = parts.mean_curve([parts.recorded_curve(name, run) for run in runs])
    return Curve(episodes, np.where(mean > ROUNDING * mean.max(), mean, np.nan))


def caveat(results: Results) -> str:
    rescaling = [label for label, summary in results.summary.items() if summary["rescales"]]
    if not rescaling:
        return ""
    return f" Not comparable, as they rescale the gradient: {', '.join(rescaling)}."


def probe(runs: Runs) -> Figure | None:
    """Each seed's variance ratio in the course of training."""
    results = Results.of(runs)
    if not any(run.probes for run in results.all_runs):
        return None
    caption = (
        f"The last {results.setting('window')} updates, with the baseline and without it. "
        "Thin: seeds. Thick: their mean."
    )
    title = parts.titled(results, "what the baseline does to the variance")
    figure = parts.page(title, caption + caveat(results), width=1.4)
    axes = figure.subplots()
    parts.over_seeds(axes, results, probed_curve)
    parts.name(axes.axhline(1, **GUIDE), "no effect")
    axes.set_ylabel("Variance with the baseline ÷ without")
    axes.set_ylim(bottom=0)
    parts.legend(figure, axes)
    return figure


def probed_curve(run: Run) -> Curve:
    known = [probe for probe in run.probes if probe["variance_ratio"] is not None]
    episodes = np.array([probe["episode"] for probe in known])
    return Curve(episodes, np.array([probe["variance_ratio"] for probe in known]))
