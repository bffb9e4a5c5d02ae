"""What a baseline does to the learning signal: the returns beside the advantages."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import Curve
from reinforce_lab.report.results import Results, Runs

BINS = 80


def advantages(runs: Runs, *, ax: Axes | None = None) -> Figure | None:
    """The returns beside the advantages, while the policy improves. Each method gets a row."""
    results = Results.of(runs)
    labels = [label for label, group in results.runs.items() if len(group[0].probe_sample)]
    if not labels:
        return None
    colours = parts.colours_of(results)
    if ax:
        histograms(ax, results.runs[labels[0]], colours[labels[0]])
        ax.set_xlabel("Weight of a step")
        ax.set_ylabel("% of steps")
        return parts.figure_of(ax)

    caption = (
        "Left: the same steps, sampled while the policy improves. Middle: mean ± sd over the steps "
        "of each episode, up to the end of that time. Right: the mean of (G − b)² in each batch, "
        "before the baseline learns from it."
    )
    if results.several_seeds:
        caption += " Seeds are pooled."
    title = parts.titled(results, "a baseline centres the learning signal on zero, if it keeps up")
    figure = parts.page(title, caption, height=0.4 + 0.48 * len(labels))
    grid = figure.subplots(len(labels), 3, squeeze=False, width_ratios=[1.4, 1, 1])
    for label, (left, middle, right) in zip(labels, grid, strict=True):
        histograms(left, results.runs[label], colours[label])
        left.set_ylabel(parts.as_text(f"{label}\n% of steps"))
        advantage_over_training(middle, results.runs[label], colours[label])
        critics_error(right, results.runs[label], colours[label])
    for axes, name in zip(grid[-1], ("Weight of a step", "Episode", "Episode"), strict=True):
        axes.set_xlabel(name)
    return figure


def histograms(axes: Axes, runs: list[Run], colour: str) -> None:
    sample = np.concatenate([run.probe_sample.double().numpy() for run in runs])
    returns, advantages = sample.T
    bins = np.histogram_bin_edges(sample, BINS)
    for name, values, its_colour in (
        ("return G", returns, "0.5"),
        ("advantage", advantages, colour),
    ):
        counts, _ = np.histogram(values, bins)
        label = f"{name}\n{values.mean():.3g} ± {values.std():.3g}"
        axes.stairs(
            100 * counts / len(values), bins, fill=True, color=its_colour, alpha=0.6, label=label
        )
    axes.axvline(0, **parts.guide())
    parts.legend_above(axes, *axes.get_legend_handles_labels())


def critics_error(axes: Axes, runs: list[Run], colour: str) -> None:
    curves = [parts.recorded_curve("value_loss", run) for run in runs]
    if all(len(curve.x) for curve in curves):
        episodes, errors = parts.across_curves(curves)
        shown = episodes <= max(episodes_shown(runs), episodes[0])
        parts.line(
            axes, Curve(episodes[shown], errors[shown]), colour, linewidth=parts.thinner(0.4)
        )
        axes.set_ylim(bottom=0)
    else:
        axes.text(0.5, 0.5, "None was recorded.", ha="center", transform=axes.transAxes)
    axes.set_title("the critic's squared error", fontsize="medium")
    parts.count_axis(axes, "")


def episodes_shown(runs: list[Run]) -> int:
    """Until the last seed has stopped improving, but no longer than the shortest run."""
    last_improvement = max(run.improving().stop for run in runs)
    shortest = min(len(run.curves["return"]) for run in runs)
    return min(last_improvement, shortest)


def advantage_over_training(axes: Axes, runs: list[Run], colour: str) -> None:
    count = episodes_shown(runs)
    kept = np.arange(0, count, count // parts.MOST_POINTS + 1)

    def of_each_seed(name: str) -> np.ndarray:
        return np.array([run.curves[name][kept] for run in runs])

    # Pool the seeds' steps. Their variance is that within an episode plus that between episodes.
    steps = of_each_seed("steps")
    means = of_each_seed("advantage_mean")
    mean = np.average(means, axis=0, weights=steps)
    squared_deviations = of_each_seed("advantage_std") ** 2 + (means - mean) ** 2
    sd = np.sqrt(np.average(squared_deviations, axis=0, weights=steps))

    episodes = kept + 1
    axes.fill_between(episodes, mean - sd, mean + sd, color=colour, alpha=0.2, linewidth=0)
    parts.line(axes, Curve(episodes, mean), colour, linewidth=parts.thinner(0.4))
    axes.axhline(0, **parts.guide())
    axes.set_title("the advantage", fontsize="medium")
    parts.count_axis(axes, "")
