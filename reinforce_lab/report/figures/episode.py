"""One episode through the critic's eyes, and on CartPole a map of its values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from reinforce_lab.measure.run import Scene
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import Curve
from reinforce_lab.report.results import Results, Runs

BETTER = "#009E73"
WORSE = "#D55E00"


def scene(runs: Runs, *, ax: Axes | None = None) -> Figure | None:
    """It shows the first seed of the first method with a map, or else with any baseline."""
    results = Results.of(runs)
    label = most_telling(results)
    if label is None:
        return None
    run = results.runs[label][0]
    shown = run.scene
    colour = parts.colours_of(results)[label]
    if ax:
        return_and_baseline(ax, shown, colour)
        parts.count_axis(ax, "Step")
        return parts.figure_of(ax)

    maps = {}
    if "map_values" in shown:
        maps[f"Learned value, at step {shown['map_step']}"] = shown["map_values"]
    if "map_returns" in shown:
        maps["Observed return"] = shown["map_returns"]
    caption = f"{label}, seed {run.seed}, episode {shown['episode']}."
    if "after" in shown:
        caption += f" The baseline is as it was after episode {shown['after']}."
    if maps:
        caption += " Maps: means over the states of the last 20 episodes."
    title = f"{results.task_name}: what the baseline expects, and what happens"
    figure = parts.page(title, caption, width=1.3 + 0.45 * len(maps), height=1.2)

    rows = ["angle", "returns", "advantage"] if "angle" in shown else ["returns", "advantage"]
    mosaic: Any = [[*maps, row] for row in rows]
    panels = figure.subplot_mosaic(mosaic, width_ratios=[1] * len(maps) + [1.6])
    if maps:
        value_maps([panels[name] for name in maps], maps, shown)
    if "angle" in shown:
        pole_angle(panels["angle"], shown)
    return_and_baseline(panels["returns"], shown, colour)
    advantage(panels["advantage"], shown)
    for row in rows[:-1]:
        panels[row].sharex(panels["advantage"])
        panels[row].tick_params(labelbottom=False)
    return figure


def most_telling(results: Results) -> str | None:
    first_runs = {label: runs[0] for label, runs in results.runs.items() if runs[0].scene}
    with_map = [label for label, run in first_runs.items() if "map_values" in run.scene]
    with_values = [label for label, run in first_runs.items() if run.scene["values"].any()]
    with_baseline = [label for label, run in first_runs.items() if run.baseline or run.probes]
    return next(iter(with_map + with_values + with_baseline), None)


def by_step(series: Tensor) -> Curve:
    return Curve(np.arange(len(series)), series.numpy())


def value_maps(panels: list[Axes], maps: dict[str, Tensor], shown: Scene) -> None:
    _, _, angle, spin = np.degrees(shown["map_states"].numpy().T)
    hexagons = []
    for axes, (name, values) in zip(panels, maps.items(), strict=True):
        hexagons.append(axes.hexbin(angle, spin, values.numpy(), gridsize=11, linewidths=0.2))
        axes.set_title(name, fontsize="medium")
        axes.set_xlabel("Pole angle (degrees)")
    panels[0].set_ylabel("Angular velocity (degrees per second)")

    means = np.concatenate([np.asarray(each.get_array()) for each in hexagons])
    for each in hexagons:
        each.set_clim(min(means.min(), 0), means.max())  # one scale for both
    panels[-1].figure.colorbar(hexagons[-1], ax=panels[-1], label="Discounted return")


def pole_angle(axes: Axes, shown: Scene) -> None:
    parts.line(axes, by_step(shown["angle"].rad2deg()), "0.4")
    axes.axhline(0, **parts.guide())
    axes.set_ylabel("Angle (°)")


def return_and_baseline(axes: Axes, shown: Scene, colour: str) -> None:
    parts.line(axes, by_step(shown["returns"]), "0.4", label="return G")
    parts.line(axes, by_step(shown["values"]), colour, label="baseline b")
    axes.set_ylabel("Return")
    parts.legend_above(axes, *axes.get_legend_handles_labels())


def advantage(axes: Axes, shown: Scene) -> None:
    steps, advantages = curve = by_step(shown["advantages"])
    parts.line(axes, curve, "0.2", linewidth=parts.thinner(0.5))
    shade: parts.Style = {"alpha": 0.3, "linewidth": 0}
    axes.fill_between(steps, advantages.clip(min=0), color=BETTER, label="made likelier", **shade)
    axes.fill_between(steps, advantages.clip(max=0), color=WORSE, label="made less likely", **shade)
    axes.axhline(0, **parts.guide())
    axes.set_ylabel("Advantage")
    axes.margins(y=0.35)
    parts.count_axis(axes, "Step")
    parts.legend_above(axes, *axes.get_legend_handles_labels())
