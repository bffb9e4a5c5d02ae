"""Return and variance in the course of training."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.statistics import moving_average
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, colours_of, line, named
from reinforce_lab.report.summary import Results

NO_RATIO = "The gradient has no variance,\nso there is no ratio."


def shows_seeds(results: Results) -> bool:
    several = any(len(runs) > 1 for runs in results.runs.values())
    return several and len(results.runs) <= parts.MOST_WITH_SEEDS


def returns(runs: Any) -> Figure:
    """The return against episodes and against steps, and where each seed ends."""
    results = Results.of(runs)
    caption = f"Lines: moving averages of up to {results.setting('window')} episodes."
    if any(len(each) > 1 for each in results.runs.values()):
        caption += " Thin: seeds." * shows_seeds(results) + (
            " Thick: their mean, for as long as every seed lasts. Right: the seeds, their mean, "
            "and its 95% interval."
        )
    figure = parts.page(parts.titled(results, "return during training"), caption)
    widths = [3, 3, max(1.2, 0.28 * len(results.runs))]
    by_episode, by_step, at_end = figure.subplots(1, 3, sharey=True, width_ratios=widths)
    parts.learning_curves(by_episode, results)
    for index, (label, colour) in enumerate(colours_of(results).items()):
        averages, steps = parts.averaged(results, label), results.curves(label, "steps").cumsum(1)
        parts.seed_lines(by_step, steps, averages, colour, len(results.runs))
        start, end = steps[:, 0].max(), steps[:, -1].min()
        grid = np.unique(np.linspace(min(start, end), end, 300))
        mean = np.mean([np.interp(grid, *pair) for pair in zip(steps, averages, strict=True)], 0)
        line(by_step, grid, mean, colour, linewidth=2.2, zorder=3)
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


def variance(runs: Any) -> Figure:
    """The variance during training, the episodes' length that drives it, and the frozen ratio."""
    results = Results.of(runs)
    probed = any(group[0].probes for group in results.runs.values())
    caption = (
        f"Left: over the last {results.setting('window')} updates. An episode's gradient is a sum "
        "over its steps, so a method whose episodes are longer (middle) can lie higher. "
        "Once no episode ends early, the clock predicts every return, and only rounding is left."
    )
    caption += (
        " Right: on the same episodes of one frozen policy, where only the method differs." * probed
    )
    if any(len(each) > 1 for each in results.runs.values()):
        caption += " Lines: medians over seeds." + " Bands: quartiles." * shows_seeds(results)
    title = parts.titled(results, "variance of the policy gradient")
    figure = parts.page(title, caption + caveats(results))
    window, length, *frozen = figure.subplots(1, 2 + probed)
    quartiles = {
        label: np.quantile(results.curves(label, "grad_variance"), [0.25, 0.5, 0.75], axis=0)
        for label in results.runs
    }
    floor, drawn = parts.floor_of(list(quartiles.values())), []
    for label, colour in colours_of(results).items():
        episodes = results.runs[label][0].curves["update_episode"]
        low, median, high = quartiles[label].clip(floor)
        named(line(window, episodes[1:], median, colour, linewidth=2), label)
        drawn.append(median)
        if shows_seeds(results):
            kept = slice(None, None, len(median) // parts.MOST_POINTS + 1)
            band = episodes[1:][kept], low[kept], high[kept]
            window.fill_between(*band, color=colour, alpha=0.2, linewidth=0)
            drawn += [low, high]
        # Over the very episodes that the variance's window covers.
        totals = results.curves(label, "steps").cumsum(axis=1)[:, episodes - 1]
        per_update = np.diff(totals, prepend=0) / np.diff(episodes, prepend=0)
        span = results.runs[label][0].settings["window"]
        lengths = np.median([moving_average(row, span) for row in per_update], axis=0)
        line(length, episodes, lengths, colour, linewidth=2)
    enough = any(map(len, drawn))
    parts.log_scale(
        window, drawn, "The variance is zero." if enough else "A variance needs two updates."
    )
    parts.mark_floor(window, floor)
    window.set(title="During training", ylabel="Variance (trace of the covariance)")
    length.set(title="Length of the episodes", ylabel="Steps", ylim=(0, None))
    for axes in window, length:
        parts.count_axis(axes, "Episode")
    for axes in frozen:
        ratios(axes, results)
        axes.set_title("Like for like")
    parts.legend(figure, window)
    return figure


def caveats(results: Results) -> str:
    text = ""
    if rescaling := [label for label, summary in results.summary.items() if summary["rescales"]]:
        text += f" Not comparable, as they rescale the gradient (dotted): {', '.join(rescaling)}."
    if any(results.flat(label).any() for label in results.runs):
        text += " On some seeds every episode had the same return: there was nothing to learn from."
    return text


def probe(runs: Any) -> Figure | None:
    """Each seed's variance ratio at each checkpoint."""
    results = Results.of(runs)
    if not any(group[0].probes for group in results.runs.values()):
        return None
    caption = (
        "Policy and baseline frozen; the same fresh episodes with and without the baseline. "
        "Dots: seeds. Line: their median."
    )
    title = parts.titled(results, "what the baseline does to the variance")
    figure = parts.page(title, caption + caveats(results), width=1.4)
    ratios(axes := figure.subplots(), results)
    parts.legend(figure, axes)
    return figure


def ratios(axes: Axes, results: Results) -> None:
    probed = {k: colour for k, colour in colours_of(results).items() if results.runs[k][0].probes}
    last = max(results.runs[label][0].probes[-1]["episode"] for label in probed)
    offsets, drawn = parts.spread_out(len(probed), min(0.03 * len(probed), 0.16) * last), []
    everything = [
        each["variance_ratio"] for k in probed for run in results.runs[k] for each in run.probes
    ]
    floor = parts.floor_of([everything, [1]])
    for offset, (label, colour) in zip(offsets, probed.items(), strict=True):
        summary = results.summary[label]
        x = np.array([each["episode"] for each in summary["probe"]]) + offset
        seeds, medians = (
            np.array([each["variance_ratio"][key] for each in summary["probe"]], float).clip(floor)
            for key in ("per_seed", "median")
        )
        jitter = parts.spread_out(seeds.shape[1], 0.02 * last)
        axes.scatter(x[:, None] + jitter, seeds, s=12, color=colour, alpha=0.45, linewidths=0)
        dashes = ":" if summary["rescales"] else "-"
        named(line(axes, x, medians, colour, linewidth=2, linestyle=dashes), label)
        drawn.append(seeds)
    named([axes.axhline(1, **GUIDE)], "no effect")
    anything = any((each > 0).any() for each in drawn)
    parts.log_scale(axes, [*drawn, [1] * anything], NO_RATIO)
    parts.mark_floor(axes, floor)
    axes.set_ylabel("Variance with the baseline ÷ without")
    parts.count_axis(axes, "Episodes trained")
