"""The figures of a sweep: one experiment for each value of a setting."""

import math

from matplotlib.figure import Figure

from reinforce_lab.report.figures import parts
from reinforce_lab.report.summary import Results
from reinforce_lab.settings import flag


def in_order(name: str, experiments: list[Results]) -> list[Results]:
    numeric = all(isinstance(each.config[name], int | float) for each in experiments)
    return sorted(experiments, key=lambda each: each.config[name]) if numeric else experiments


def sweep(name: str, experiments: list[Results]) -> Figure:
    experiments = in_order(name, experiments)
    caption = (
        "Small dots: seeds. Large: their mean. Bars: its 95% interval, as far as the axis goes."
    )
    figure = parts.page(parts.titled(experiments[0], f"the effect of {flag(name)}"), caption)
    final = " / ".join(dict.fromkeys(each.final_label for each in experiments))
    labels = {
        "final_return": final.capitalize(),
        "drawdown": "Drawdown of the moving average",
        "grad_variance": "Gradient variance, run average",
    }
    colours = parts.colours_of(experiments[0])
    offsets = parts.spread_out(len(colours), 0.75)
    for axes, (key, label) in zip(figure.subplots(1, 3), labels.items(), strict=True):
        drawn = []
        for offset, (method, colour) in zip(offsets, colours.items(), strict=True):
            for index, results in enumerate(experiments):
                estimate = results.summary[method][key]
                mean = parts.dots(axes, index + offset, estimate, colour, 0.45 / len(colours))
                drawn.append(estimate["per_seed"])
            parts.named(mean, method)
        if key == "grad_variance":
            parts.log_scale(axes, drawn, "No variance to show.")
        axes.set(xlabel=flag(name), ylabel=label, xlim=(-0.5, len(experiments) - 0.5))
        values = [parts.as_text(str(each.config[name])) for each in experiments]
        axes.set_xticks(range(len(values)), values, rotation=45 if len(values) > 5 else 0)
    parts.legend(figure, axes)
    return figure


def sweep_curves(name: str, experiments: list[Results]) -> Figure:
    experiments = in_order(name, experiments)
    columns = min(len(experiments), 4 if len(experiments) > 6 or len(experiments) == 4 else 3)
    rows = math.ceil(len(experiments) / columns)
    title = parts.titled(experiments[0], f"return during training, by {flag(name)}")
    caption = (
        "Moving averages. Thick: the mean over seeds. Thin, for up to four methods: the seeds."
    )
    figure = parts.page(title, caption, height=0.3 + 0.7 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, results in zip(grid.flat, experiments, strict=False):
        parts.over_seeds(axes, results, parts.learning_curve)
        axes.set_title(parts.as_text(f"{flag(name)} {results.config[name]}"), fontsize="medium")
    for axes in grid.flat[len(experiments) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel("Return (undiscounted)")
    parts.legend(figure, grid[0, 0])
    return figure
