"""What a baseline does to the learning signal: over all steps, and in one episode."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.statistics import improving
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, as_text, colours_of
from reinforce_lab.report.summary import Results

BETTER, WORSE = "#009E73", "#D55E00"


def advantages(runs: Any) -> Figure | None:
    """The returns beside the advantages, while the policy improves."""
    results = Results.of(runs)
    sampled = {k: c for k, c in colours_of(results).items() if len(results.runs[k][0].probe_sample)}
    if not sampled:
        return None
    caption = (
        "Left and middle: the same steps, sampled while the policy improves. Right: mean ± sd over "
        "the steps of each episode, up to the end of that time."
    ) + " Seeds are pooled." * results.several_seeds
    title = parts.titled(results, "does the learning signal centre on zero?")
    figure = parts.page(title, caption, height=0.35 + 0.42 * len(sampled))
    grid = figure.subplots(len(sampled), 3, squeeze=False)
    for (label, colour), row in zip(sampled.items(), grid, strict=True):
        sample = np.concatenate([run.probe_sample.double().numpy() for run in results.runs[label]])
        bins = np.histogram_bin_edges(sample, 80)
        histogram(row[0], sample[:, 0], bins, "0.55")
        histogram(row[1], sample[:, 1], bins, colour)
        row[0].set_ylabel(as_text(f"{label}\n% of steps"))
        advantage_over_training(row[2], results, label, colour)
    for axes, name in zip(grid[-1], ("Return G", "Advantage", "Episode"), strict=True):
        axes.set_xlabel(name)
    return figure


def histogram(axes: Axes, values: np.ndarray, bins: np.ndarray, colour: str) -> None:
    axes.stairs(100 * np.histogram(values, bins)[0] / len(values), bins, fill=True, color=colour)
    axes.axvline(0, **GUIDE)
    axes.set_title(f"mean {values.mean():.3g}, sd {values.std():.3g}", fontsize="medium")


def advantage_over_training(axes: Axes, results: Results, label: str, colour: str) -> None:
    returns = results.curves(label, "return")
    shortest = min(*map(len, returns), max(improving(each).stop for each in returns))
    kept = np.arange(0, shortest, shortest // parts.MOST_POINTS + 1)
    steps, means, stds = (
        np.array([curve[kept] for curve in results.curves(label, name)])
        for name in ("steps", "advantage_mean", "advantage_std")
    )
    mean = np.average(means, axis=0, weights=steps)
    spread = np.sqrt(np.average(stds**2 + (means - mean) ** 2, axis=0, weights=steps))
    axes.fill_between(kept + 1, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)
    parts.line(axes, kept + 1, mean, colour, linewidth=0.8)
    axes.axhline(0, **GUIDE)
    axes.set_title("advantage during training", fontsize="medium")
    parts.count_axis(axes, "")


def scene(runs: Any) -> Figure | None:
    """One episode through the critic's eyes, and on CartPole a map of its values.

    It shows the first seed of the first method with a map, or else with any baseline.
    """
    results = Results.of(runs)
    firsts = {label: group[0] for label, group in results.runs.items() if group[0].scene}
    able = [label for label, run in firsts.items() if run.scene["values"].any()]
    if not (able := able or [label for label, run in firsts.items() if run.baseline or run.probes]):
        return None
    label = max(able, key=lambda each: "map_values" in firsts[each].scene)
    run, colour = firsts[label], colours_of(results)[label]
    shown = {name: np.asarray(value) for name, value in run.scene.items()}
    maps = [name for name in ("map_values", "map_truth") if name in shown]
    caption = f"{label}, seed {run.seed}, episode {run.scene['episode']}."
    if "after" in shown:
        caption += f" Policy and baseline as they were after episode {run.scene['after']}."
    caption += " Maps: means over the states of the last 20." * bool(maps)
    caption += " True values come from rollouts of that policy." * ("truth" in shown)
    title = f"{results.task_name}: what the baseline expects, and what happens"
    figure = parts.page(title, caption, width=1.3 + 0.45 * len(maps), height=1.15)
    rows = ["angle"] * ("angle" in shown) + ["returns", "advantage"]
    mosaic: Any = [[*maps, row] for row in rows]
    panels = figure.subplot_mosaic(mosaic, width_ratios=[1] * len(maps) + [1.5])
    if maps:
        value_maps({name: panels.pop(name) for name in maps}, shown)
    episode_panels(panels, shown, colour)
    for row in rows[:-1]:
        panels[row].sharex(panels["advantage"])
        panels[row].tick_params(labelbottom=False)
    return figure


def value_maps(panels: dict[str, Axes], shown: dict[str, np.ndarray]) -> None:
    angle, spin = np.degrees(shown["map_states"][:, 2:].T)
    cells = [x.hexbin(angle, spin, shown[k], gridsize=11, lw=0.2) for k, x in panels.items()]
    means = np.concatenate([np.asarray(each.get_array()) for each in cells])
    for axes, marks, name in zip(panels.values(), cells, ("Learned", "True"), strict=False):
        marks.set_clim(min(means.min(), 0), means.max())  # one scale for both
        axes.set_title(f"{name} value, at step {shown['map_step']}", fontsize="medium")
        axes.set_xlabel("Pole angle (degrees)")
    next(iter(panels.values())).set_ylabel("Angular velocity (degrees per second)")
    axes.figure.colorbar(marks, ax=axes, label="Return to expect")


def episode_panels(panels: dict[Any, Axes], shown: dict[str, np.ndarray], colour: str) -> None:
    advantage = shown["advantages"]
    steps, axes = np.arange(len(advantage)), panels["advantage"]
    if "angle" in panels:
        parts.line(panels["angle"], steps, np.degrees(shown["angle"]), "0.4")
        panels["angle"].axhline(0, **GUIDE)
        panels["angle"].set_ylabel("Pole angle (°)")
    parts.line(panels["returns"], steps, shown["returns"], "0.4", label="return G")
    parts.line(panels["returns"], steps, shown["values"], colour, label="baseline b")
    if "truth" in shown:
        truth = shown["true_steps"], shown["truth"]
        parts.line(panels["returns"], *truth, colour="k", ls=":", label="true value")
    panels["returns"].set_ylabel("Discounted\nreturn")
    panels["returns"].legend(fontsize="small")
    parts.line(axes, steps, advantage, colour)
    axes.axhline(0, **GUIDE)
    axes.set_ylabel("Advantage")
    axes.margins(y=0.3)
    for step, sign, tint in (advantage.argmax(), 1, BETTER), (advantage.argmin(), -1, WORSE):
        if sign * advantage[step] <= 0:
            continue
        for panel in panels.values():
            panel.axvline(int(step), color=tint, linewidth=1, alpha=0.7)
        side = -1 if step > len(steps) / 2 else 1
        axes.plot(step, advantage[step], "o", color=tint)
        axes.annotate(
            f"{advantage[step]:+.3g}: {'reinforced' if sign > 0 else 'discouraged'}",
            (step, advantage[step]),
            (6 * side, 7 * sign),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            color=tint,
            fontsize="small",
        )
    parts.count_axis(axes, "Step")
