"""The figures of a sweep: one experiment for each value of a setting."""

import math

import numpy as np
from matplotlib.figure import Figure

from reinforce_lab.report.figures import parts
from reinforce_lab.report.summary import Results, Sweep, swept
from reinforce_lab.settings import flag


def in_order(experiments: Sweep) -> tuple[Sweep, Results]:
    """Also one of them in which as few methods diverged as can be."""
    numeric = all(isinstance(value, int | float) for value in experiments)
    fullest = max(experiments.values(), key=lambda each: len(each.runs))
    return dict(sorted(experiments.items())) if numeric else experiments, fullest


def sweep(name: str, experiments: Sweep) -> Figure:
    experiments, fullest = in_order(experiments)
    caption = "Small dots: seeds. Large: their mean. Bars: its 95% interval. A gap: it diverged."
    figure = parts.page(parts.titled(fullest, f"the effect of {flag(name)}"), caption)
    labels = {
        "final_return": fullest.final_label.capitalize(),
        "drawdown": "Drawdown of the moving average",
        "grad_variance": "Gradient variance, run average",
    }
    colours, values = parts.colours_of(fullest), [parts.as_text(str(x)) for x in experiments]
    for axes, key in zip(figure.subplots(1, 3, width_ratios=[2, 1, 1]), labels, strict=True):
        for offset, method in zip(parts.spread_out(len(colours), 0.5), colours, strict=True):
            estimates = [swept(each, method, key) for each in experiments.values()]
            places, means = np.arange(len(values)) + offset, [x["mean"] for x in estimates]
            for place, estimate in zip(places, estimates, strict=True):
                parts.dots(axes, place, estimate, colours[method], 0.3 / len(colours))
            parts.named(axes.plot(places, np.array(means, float), color=colours[method]), method)
        axes.set(xlabel=flag(name), ylabel=labels[key], xlim=(-0.5, len(values) - 0.5))
        axes.set_xticks(range(len(values)), values, rotation=45 * (len(values) > 3))
    seeds = [np.asarray(each.get_offsets())[:, 1] for each in axes.collections]
    parts.log_scale(axes, seeds, "No variance to show.")
    parts.legend(figure, axes)
    return figure


def sweep_curves(name: str, experiments: Sweep) -> Figure:
    experiments, fullest = in_order(experiments)
    columns = min(len(experiments), 4 if len(experiments) > 6 or len(experiments) == 4 else 3)
    rows = math.ceil(len(experiments) / columns)
    title = parts.titled(fullest, f"return during training, by {flag(name)}")
    caption = "Moving averages. Thick: the mean over seeds. Thin: the seeds."
    figure = parts.page(title, caption, height=0.3 + 0.7 * rows)
    for place, (value, results) in enumerate(experiments.items()):
        first = figure.axes[0] if place else None
        axes = figure.add_subplot(rows, columns, place + 1, sharey=first)
        parts.over_seeds(axes, results, parts.learning_curve)
        label = f"{flag(name)} {value}" + ": diverged" * (not results.runs)
        axes.set_title(parts.as_text(label), fontsize="medium")
        axes.set_ylabel("Return (undiscounted)" * (place % columns == 0))
        if results is fullest:
            parts.legend(figure, axes)
    return figure
