"""What the figures share: the page, the axes and the marks."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from reinforce_lab.measure.statistics import Estimate, moving_average
from reinforce_lab.report.colours import colours
from reinforce_lab.report.summary import Results

GUIDE: dict[str, Any] = {"color": "0.5", "linewidth": 1, "linestyle": "--"}
MOST_POINTS = 1000  # of a line; more would not show
MOST_WITH_SEEDS = 4  # methods, beyond which their seeds' lines turn to mud


class Page(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show it, whether or not pyplot was imported."""
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def as_text(text: str) -> str:
    """Users' text, which matplotlib would read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def page(title: str, caption: str, width: float = 2, height: float = 1) -> Page:
    """The size is in units of the style's own."""
    size = np.multiply(rcParams["figure.figsize"], [width, height])
    figure = Page(figsize=tuple(size), layout="constrained")
    letters = int(155 * size[0] / rcParams["font.size"])
    lines = textwrap.wrap(as_text(title), int(0.7 * letters))
    figure.suptitle("\n".join(lines), fontsize="large")
    figure.supxlabel(textwrap.fill(as_text(caption), letters), fontsize="small", alpha=0.75)
    return figure


def titled(results: Results, subject: str) -> str:
    return f"{results.task_name}: {subject} ({results.seed_count})"


def colours_of(results: Results) -> dict[str, str]:
    return colours({label: runs[0].method for label, runs in results.runs.items()})


def legend(figure: Figure, axes: Axes) -> None:
    # By hand, as matplotlib would drop a label that starts with an underscore.
    lines = [line for line in axes.get_lines() if hasattr(line, "legend_text")]
    texts = [as_text(line.legend_text) for line in lines]
    figure.legend(lines, texts, loc="outside right center", frameon=False)


def named(lines: Any, text: str) -> None:
    lines[0].legend_text = text
    lines[0].set_label(text)


def count_axis(axes: Axes, label: str) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    if axes.get_xlim()[1] >= 1e4:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def log_scale(axes: Axes, values: Sequence[Any], otherwise: str, which: str = "y") -> None:
    """A log axis can show neither zero nor a missing value, so say when nothing else is left."""
    numbers = np.concatenate([np.array(each, float) for each in values], axis=None)
    if not (positive := numbers[numbers > 0]).size:
        axes.text(0.5, 0.7, otherwise, ha="center", transform=axes.transAxes)
        return
    low, high = positive.min() / 1.5, positive.max() * 1.5
    getattr(axes, f"set_{which}scale")("log")
    getattr(axes, f"set_{which}lim")(low, high)
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(short))


def floor_of(values: Sequence[Any]) -> float:
    """Where to draw values that are mere rounding, so that they do not stretch a log axis."""
    numbers = np.concatenate([np.array(each, float) for each in values], axis=None)
    largest = np.nanmax(numbers, initial=0)
    if not (numbers < 1e-9 * largest).any():
        return 0
    # A method that rescales may lie far below the others, and must still show.
    usual = np.quantile(numbers[numbers >= 1e-9 * largest], 0.1)
    return 10.0 ** math.floor(math.log10(min(largest / 1e5, usual)))


def mark_floor(axes: Axes, floor: float) -> None:
    if floor:
        axes.yaxis.set_major_formatter(
            FuncFormatter(lambda value, _: ("≤" if value < 1.01 * floor else "") + short(value))
        )


def short(value: float, _: object = None) -> str:
    if value <= 0 or 1e-3 <= value < 1e4:
        return f"{value:g}"
    exponent = math.floor(math.log10(value) + 1e-9)
    power = "10" + str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{value / 10**exponent:.3g}×{power}".removeprefix("1×")


def line(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, **style: Any) -> Any:
    kept = np.unique(np.linspace(0, len(x) - 1, min(len(x), MOST_POINTS)).astype(int))
    return axes.plot(x[kept], y[kept], color=colour, marker="o" if len(x) == 1 else "", **style)


def seed_lines(axes: Axes, xs: Any, ys: np.ndarray, colour: str, methods: int) -> None:
    if len(ys) > 1 and methods <= MOST_WITH_SEEDS:
        alpha = float(np.clip(1.1 / math.sqrt(len(ys) * methods), 0.05, 0.5))
        for x, y in zip(np.broadcast_to(xs, ys.shape), ys, strict=True):
            line(axes, x, y, colour, linewidth=0.7, alpha=alpha)


def averaged(results: Results, label: str, name: str = "return") -> np.ndarray:
    window = results.runs[label][0].settings["window"]
    return np.stack([moving_average(row, window) for row in results.curves(label, name)])


def learning_curves(axes: Axes, results: Results) -> None:
    for label, colour in colours_of(results).items():
        averages = averaged(results, label)
        episodes = np.arange(1, averages.shape[1] + 1)
        seed_lines(axes, episodes, averages, colour, len(results.runs))
        named(line(axes, episodes, averages.mean(axis=0), colour, linewidth=2.2, zorder=3), label)
    count_axis(axes, "Episode")


def spread_out(count: int, width: float) -> np.ndarray:
    """Even offsets within a width around zero, which keep marks off each other."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def dots(axes: Axes, x: float, estimate: Estimate, colour: str, width: float) -> Any:
    """The seeds, their mean and its interval. The interval does not stretch the axes."""
    seeds = np.array(estimate["per_seed"], float)
    axes.scatter(x + spread_out(len(seeds), width), seeds, s=14, color=colour, alpha=0.45, lw=0)
    if estimate["low"] is not None:
        ends = np.array([estimate["low"], estimate["high"]], float)
        axes.add_artist(Line2D([x, x], ends, color=colour, linewidth=1.5))
    mean = np.array([estimate["mean"]], float)
    return axes.plot([x], mean, "o", color=colour, markersize=7, markeredgecolor="white", zorder=3)
