"""Draw the figures. Each function returns one, or None where the experiment has no such data."""

from typing import Any

from reinforce_lab.colours import method_colours
from reinforce_lab.errors import plural
from reinforce_lab.limits import flag
from reinforce_lab.statistics import moving_average, t_half_width
from reinforce_lab.summary import FINAL_EPISODES, Results

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 1, "linestyle": "--"}


def new_figure(
    results: Results, title: str, caption: str, rows: int = 1, columns: int = 1
) -> tuple[Figure, Any]:
    size = (8, 4.8) if columns == 1 else (12, 1.3 + 2.7 * rows)
    figure = Figure(figsize=size, layout="constrained")
    seeds = plural(results.config["num_seeds"], "seed")
    figure.suptitle(f"{results.task.name}: {title} ({seeds})", fontsize=13, parse_math=False)
    figure.supxlabel(caption, fontsize=9, color="0.3")
    axes = figure.subplots(rows, columns)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
        each.set_axisbelow(True)
    return figure, axes


def legend_above(axes: Axes, columns: int | None = None) -> None:
    entries = len(axes.get_legend_handles_labels()[1])
    columns = columns or (entries if entries <= 5 else 3)
    legend = axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def episode_axis(axes: Axes, results: Results, label: str = "Episode") -> None:
    last = results.config["episodes"]
    axes.set(xlabel=label, xlim=(-0.03 * last, 1.03 * last))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def log_axis(axes: Axes, values: Any, otherwise: str) -> None:
    """A log axis can show neither zero nor a missing value, so say when nothing else is left."""
    if (np.array(values, float) > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    else:
        axes.text(0.5, 0.7, otherwise, ha="center", transform=axes.transAxes)


def curve(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, label: str) -> None:
    axes.plot(x, y, color=colour, linewidth=2, label=label, marker="o" if len(x) == 1 else "")


def band(axes: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)


def rewards(results: Results) -> Figure:
    window, several = results.config["window"], results.config["num_seeds"] > 1
    caption = f"Light: each episode's return. Dark: moving average of up to {window} episodes."
    if several:
        caption += "\nBoth are means over seeds. Band: 95% interval of the dark line."
    figure, axes = new_figure(results, "return during training", caption)
    episodes = np.arange(1, results.config["episodes"] + 1)
    for method, colour in method_colours(results.runs).items():
        returns = results.curves(method, "return")
        averages = np.stack([moving_average(row, window) for row in returns])
        mean = averages.mean(axis=0)
        axes.plot(episodes, returns.mean(axis=0), color=colour, alpha=0.35, linewidth=0.6)
        curve(axes, episodes, mean, colour, method)
        if several:
            half_width = t_half_width(averages)
            band(axes, episodes, mean - half_width, mean + half_width, colour)
    if (threshold := results.task.reward_threshold) is not None:
        axes.axhline(threshold, label=f"solved ({threshold:g})", **GUIDE)
    if (target := results.config["target_return"]) is not None:
        axes.axhline(target, label=f"target ({target:g})", **GUIDE | {"linestyle": ":"})
    axes.set_ylabel("Return (undiscounted)")
    episode_axis(axes, results)
    legend_above(axes)
    return figure


def window_variance(results: Results) -> Figure:
    several = results.config["num_seeds"] > 1
    caption = f"Over the last {results.config['window']} updates, or all so far."
    if several:
        caption += " Line: median over seeds. Band: quartiles."
    caption += "\nIt includes the policy's drift, and grows as episodes get longer."
    figure, axes = new_figure(results, "variance of the policy gradient", caption)
    medians = []
    for method, colour in method_colours(results.runs).items():
        episodes = results.runs[method][0].curves["update_episode"][1:]
        variances = results.curves(method, "grad_variance")
        low, median, high = np.quantile(variances, [0.25, 0.5, 0.75], axis=0)
        curve(axes, episodes, median, colour, method)
        band(axes, episodes, low, high, colour)
        medians.append(median)
    log_axis(
        axes, medians, "The variance is zero." if len(median) else "A variance needs two updates."
    )
    axes.set_ylabel("Gradient variance (trace of the covariance)")
    episode_axis(axes, results)
    legend_above(axes)
    return figure


def probed_methods(results: Results) -> dict[str, str]:
    colours = method_colours(results.runs)
    return {method: colours[method] for method, runs in results.runs.items() if runs[0].probes}


def spread_out(count: int, width: float) -> np.ndarray:
    """Even offsets within a width around zero, which keep marks off each other."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def probe_ratios(results: Results) -> Figure | None:
    if not (methods := probed_methods(results)):
        return None
    caption = (
        f"Policy and baseline frozen; the same {results.config['probe_episodes']} fresh episodes "
        "with and without the baseline.\nDots: seeds. Line: their median."
    )
    figure, axes = new_figure(results, "what the baseline does to the variance", caption)
    drawn = []
    for index, (method, colour) in enumerate(methods.items()):
        probes = results.summary[method]["probe"]
        episodes = np.array([probe["episode"] for probe in probes])
        ratios = np.array([probe["variance_ratio"]["per_seed"] for probe in probes], float)
        medians = np.array([probe["variance_ratio"]["median"] for probe in probes], float)
        x = episodes + spread_out(len(methods), 0.03 * len(methods) * episodes[-1])[index]
        jitter = spread_out(ratios.shape[1], 0.022 * episodes[-1])
        axes.scatter(x[:, None] + jitter, ratios, s=14, color=colour, alpha=0.5, linewidths=0)
        curve(axes, x, medians, colour, method)
        drawn.append(ratios)
    axes.axhline(1, label="no effect", **GUIDE)
    log_axis(axes, drawn, "The gradient has no variance here, so there is no ratio to show.")
    axes.set(xlabel="Episodes trained", ylabel="Variance with the baseline ÷ without")
    axes.set_xticks(episodes)
    legend_above(axes)
    return figure


def advantages(results: Results) -> Figure | None:
    if not (methods := probed_methods(results)):
        return None
    caption = (
        "Left and middle: the same steps, sampled from fresh episodes after training, seeds "
        "pooled.\nRight: mean ± standard deviation over the steps of each training episode, "
        "seeds pooled."
    )
    title = "does the learning signal centre on zero?"
    figure, grid = new_figure(results, title, caption, len(methods), 3)
    samples = {
        method: np.concatenate([run.probe_sample for run in results.runs[method]]).astype(float)
        for method in methods
    }
    bins = np.histogram_bin_edges(np.concatenate(list(samples.values())), 80)
    for (method, colour), row in zip(methods.items(), grid.reshape(-1, 3), strict=True):
        # A sampled step stands for as many steps as its seed left out.
        runs = results.runs[method]
        sizes = [len(run.probe_sample) for run in runs]
        weights = np.repeat(np.divide([run.probes[-1]["steps"] for run in runs], sizes), sizes)
        returns, signal = samples[method].T
        histogram(row[0], returns, weights, bins, "0.55", "Return $G_t$")
        histogram(row[1], signal, weights, bins, colour, "Advantage $G_t - b_t$")
        row[0].set_ylabel(f"{method}\n% of steps", parse_math=False)
        advantage_over_training(row[2], results, method, colour)
    return figure


def histogram(
    axes: Axes, values: np.ndarray, weights: np.ndarray, bins: np.ndarray, colour: str, label: str
) -> None:
    counts, _ = np.histogram(values, bins, weights=weights)
    axes.stairs(100 * counts / weights.sum(), bins, fill=True, color=colour)
    axes.axvline(0, **GUIDE)
    mean = np.average(values, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    axes.set_title(f"mean {mean:.3g}, sd {spread:.3g}", fontsize=10)
    axes.set(xlabel=label, ylabel="% of steps")


def advantage_over_training(axes: Axes, results: Results, method: str, colour: str) -> None:
    steps, means, stds = (
        results.curves(method, name) for name in ("steps", "advantage_mean", "advantage_std")
    )
    mean = np.average(means, axis=0, weights=steps)
    spread = np.sqrt(np.average(stds**2 + (means - mean) ** 2, axis=0, weights=steps))
    episodes = np.arange(1, len(mean) + 1)
    band(axes, episodes, mean - spread, mean + spread, colour)
    axes.plot(episodes, mean, color=colour, linewidth=0.8, marker="o" if len(mean) == 1 else "")
    axes.axhline(0, **GUIDE)
    axes.set_title("during training", fontsize=10)
    axes.set_ylabel("Advantage $G_t - b_t$")
    episode_axis(axes, results)


def sweep(name: str, experiments: list[Results]) -> Figure:
    experiments = sorted(experiments, key=lambda results: results.config[name])
    first = experiments[0]
    caption = "Small dots: seeds. Large dots: their mean. Bars: its 95% interval."
    figure, panels = new_figure(first, f"the effect of {flag(name)}", caption, columns=3)
    figure.set_figheight(4.6)
    labels = {
        "final_return": f"Return, last {FINAL_EPISODES} episodes at most",
        "drawdown": "Drawdown of the moving average",
        "grad_variance": "Gradient variance, run average",
    }
    if all(results.config["episodes"] >= FINAL_EPISODES for results in experiments):
        labels["final_return"] = f"Return, last {FINAL_EPISODES} episodes"
    colours = method_colours(first.runs)
    for axes, (key, label) in zip(panels, labels.items(), strict=True):
        drawn = []
        for index, (method, colour) in enumerate(colours.items()):
            estimates = [results.summary[method][key] for results in experiments]
            mean, low, high, seeds = (
                np.array([each[part] for each in estimates], float)
                for part in ("mean", "low", "high", "per_seed")
            )
            x = np.arange(len(experiments)) + spread_out(len(colours), 0.7)[index]
            jitter = spread_out(seeds.shape[1], 0.4 / len(colours))
            axes.scatter(x[:, None] + jitter, seeds, s=9, color=colour, alpha=0.35, linewidths=0)
            errors = [mean - low, high - mean]
            axes.errorbar(x, mean, errors, fmt="o", color=colour, capsize=4, label=method)
            drawn.append(seeds)
        if key == "grad_variance":
            log_axis(axes, drawn, "No variance to show.")
        axes.set(xlabel=flag(name), ylabel=label, xlim=(-0.5, len(experiments) - 0.5))
        axes.set_xticks(range(len(experiments)), [str(each.config[name]) for each in experiments])
    legend_above(panels[1], columns=2)
    return figure
