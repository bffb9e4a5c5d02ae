"""What a baseline does to the learning signal: the returns beside the advantages."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import improving
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, Curve
from reinforce_lab.report.results import Results, Runs

BINS = 80


def advantages(runs: Runs) -> Figure | None:
    """The returns beside the advantages, while the policy improves. Each method gets a row."""
    results = Results.of(runs)
    labels = [label for label, group in results.runs.items() if len(group[0].probe_sample)]
    if not labels:
        return None
    caption = (
        "Left and middle: the same steps, sampled while the policy improves. Right: mean ± sd over "
        "the steps of each episode, up to the end of that time."
    )
    if results.several_seeds:
        caption += " Seeds are pooled."
    title = parts.titled(results, "does the learning signal centre on zero?")
    figure = parts.page(title, caption, height=0.35 + 0.42 * len(labels))
    grid = figure.subplots(len(labels), 3, squeeze=False)

    colours = parts.colours_of(results)
    for label, (left, middle, right) in zip(labels, grid, strict=True):
        sample = np.concatenate([run.probe_sample.double().numpy() for run in results.runs[label]])
        returns, its_advantages = sample.T
        bins = np.histogram_bin_edges(sample, BINS)
        histogram(left, returns, bins, "0.55")
        histogram(middle, its_advantages, bins, colours[label])
        advantage_over_training(right, results.runs[label], colours[label])
        left.set_ylabel(parts.as_text(f"{label}\n% of steps"))
    for axes, name in zip(grid[-1], ("Return G", "Advantage", "Episode"), strict=True):
        axes.set_xlabel(name)
    return figure


def histogram(axes: Axes, values: np.ndarray, bins: np.ndarray, colour: str) -> None:
    counts, _ = np.histogram(values, bins)
    axes.stairs(100 * counts / len(values), bins, fill=True, color=colour)
    axes.axvline(0, **GUIDE)
    axes.set_title(f"mean {values.mean():.3g}, sd {values.std():.3g}", fontsize="medium")


def episodes_shown(runs: list[Run]) -> int:
    """Until the last seed has stopped improving, but no longer than the shortest run."""
    last_improvement = max(improving(run.curves["return"]).stop for run in runs)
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
    parts.line(axes, Curve(episodes, mean), colour, linewidth=0.8)
    axes.axhline(0, **GUIDE)
    axes.set_title("advantage during training", fontsize="medium")
    parts.count_axis(axes, "")
