"""One episode through the critic's eyes, and on CartPole a map of its values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from reinforce_lab.measure.run import Scene
from reinforce_lab.measure.true_values import with_true_values
from reinforce_lab.report.figures import parts
from reinforce_lab.report.figures.parts import GUIDE, Curve
from reinforce_lab.report.results import Results, Runs

BETTER = "#009E73"
WORSE = "#D55E00"


def scene(runs: Runs) -> Figure | None:
    """It shows the first seed of the first method with a map, or else with any baseline."""
    results = Results.of(runs)
    label = most_telling(results)
    if label is None:
        return None
    run = results.runs[label][0]
    shown = with_true_values(run)
    maps = {}
    if "map_values" in shown:
        maps["Learned"] = shown["map_values"]
    if "map_truth" in shown:
        maps["True"] = shown["map_truth"]

    caption = f"{label}, seed {run.seed}, episode {shown['episode']}."
    if "after" in shown:
        caption += f" Policy and baseline as they were after episode {shown['after']}."
    if maps:
        caption += " Maps: means over the states of the last 20."
    if "truth" in shown:
        caption += " True values come from rollouts of that policy."
    title = f"{results.task_name}: what the baseline expects, and what happens"
    figure = parts.page(title, caption, width=1.3 + 0.45 * len(maps), height=1.15)

    rows = ["angle", "returns", "advantage"] if "angle" in shown else ["returns", "advantage"]
    mosaic: Any = [[*maps, row] for row in rows]
    panels = figure.subplot_mosaic(mosaic, width_ratios=[1] * len(maps) + [1.5])
    if maps:
        value_maps([panels[name] for name in maps], maps, shown)
    colour = parts.colours_of(results)[label]
    if "angle" in shown:
        pole_angle(panels["angle"], shown)
    return_and_baseline(panels["returns"], shown, colour)
    advantage(panels["advantage"], shown, colour)
    mark_steps([panels[row] for row in rows], shown)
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
        axes.set_title(f"{name} value, at step {shown['map_step']}", fontsize="medium")
        axes.set_xlabel("Pole angle (degrees)")
    panels[0].set_ylabel("Angular velocity (degrees per second)")

    means = np.concatenate([np.asarray(each.get_array()) for each in hexagons])
    for each in hexagons:
        each.set_clim(min(means.min(), 0), means.max())  # one scale for both
    panels[-1].figure.colorbar(hexagons[-1], ax=panels[-1], label="Return to expect")


def pole_angle(axes: Axes, shown: Scene) -> None:
    parts.line(axes, by_step(shown["angle"].rad2deg()), "0.4")
    axes.axhline(0, **GUIDE)
    axes.set_ylabel("Pole angle (°)")


def return_and_baseline(axes: Axes, shown: Scene, colour: str) -> None:
    parts.line(axes, by_step(shown["returns"]), "0.4", label="return G")
    parts.line(axes, by_step(shown["values"]), colour, label="baseline b")
    if "truth" in shown:
        truth = Curve(shown["true_steps"].numpy(), shown["truth"].numpy())
        parts.line(axes, truth, "black", linestyle=":", label="true value")
    axes.set_ylabel("Discounted\nreturn")
    axes.legend(fontsize="small")


def advantage(axes: Axes, shown: Scene, colour: str) -> None:
    parts.line(axes, by_step(shown["advantages"]), colour)
    axes.axhline(0, **GUIDE)
    axes.set_ylabel("Advantage")
    axes.margins(y=0.3)
    parts.count_axis(axes, "Step")


def mark_steps(panels: list[Axes], shown: Scene) -> None:
    advantages = shown["advantages"].numpy()
    if advantages.max() > 0:
        mark_step(panels, advantages, int(advantages.argmax()), "reinforced", BETTER)
    if advantages.min() < 0:
        mark_step(panels, advantages, int(advantages.argmin()), "discouraged", WORSE)


def mark_step(
    panels: list[Axes], advantages: np.ndarray, step: int, text: str, colour: str
) -> None:
    """A line through all the panels, and a label in the last, which shows the advantage."""
    for axes in panels:
        axes.axvline(step, color=colour, linewidth=1, alpha=0.7)
    value = advantages[step]
    is_late = step > len(advantages) / 2
    panels[-1].plot(step, value, "o", color=colour)
    panels[-1].annotate(
        f"{value:+.3g}: {text}",
        xy=(step, value),
        xytext=(-6 if is_late else 6, 7 if value > 0 else -7),
        textcoords="offset points",
        ha="right" if is_late else "left",
        va="center",
        color=colour,
        fontsize="small",
    )
