"""What the figures share: the page, the axes and the marks."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import Estimate, moving_average
from reinforce_lab.report.colours import colours
from reinforce_lab.report.summary import Results

Curve = tuple[np.ndarray, np.ndarray]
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
    numbers = np.concatenate([[], *(np.array(each, float) for each in values)], axis=None)
    if not (positive := numbers[numbers > 0]).size:
        axes.text(0.5, 0.7, otherwise, ha="center", transform=axes.transAxes)
        return
    low, high = positive.min() / 1.5, positive.max() * 1.5
    axes.set(**{f"{which}scale": "log"})
    axes.set(**{f"{which}lim": (low, high)})
    ticks = LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=9)
    axis = axes.yaxis if which == "y" else axes.xaxis
    axis.set(major_locator=ticks, minor_locator=NullLocator(), major_formatter=short)


def short(value: float, _: object = None) -> str:
    if value <= 0 or 1e-3 <= value < 1e4:
        return f"{value:g}"
    exponent = math.floor(math.log10(value) + 1e-9)
    power = "10" + str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{value / 10**exponent:.3g}×{power}".removeprefix("1×")


def line(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, **style: Any) -> Any:
    kept = np.unique(np.linspace(0, len(x) - 1, min(len(x), MOST_POINTS)).astype(int))
    return axes.plot(x[kept], y[kept], color=colour, marker="o" if len(x) == 1 else "", **style)


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """Over seeds, for as long as every one of them lasts."""
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    grid = np.unique(np.append(curves[0][0].clip(start, end), end))
    return grid, np.mean([np.interp(grid, x, y) for x, y in curves], axis=0)


def over_seeds(axes: Axes, results: Results, curve_of: Callable[[Run], Curve]) -> None:
    """A thick line for each method's mean, and thin ones for its seeds."""
    for label, colour in colours_of(results).items():
        curves = [curve for curve in map(curve_of, results.runs[label]) if len(curve[0])]
        if len(curves) > 1 and len(results.runs) <= MOST_WITH_SEEDS:
            alpha = float(np.clip(1.1 / math.sqrt(len(curves) * len(results.runs)), 0.05, 0.5))
            for curve in curves:
                line(axes, *curve, colour, linewidth=0.7, alpha=alpha)
        if curves:
            named(line(axes, *mean_curve(curves), colour, linewidth=2.2, zorder=3), label)
    count_axis(axes, "Episode")


def learning_curve(run: Run, by_steps: bool = False) -> Curve:
    x = run.curves["steps"].cumsum() if by_steps else run.episodes_of("return")
    return x, moving_average(run.curves["return"], run.settings["window"])


def spread_out(count: int, width: float) -> np.ndarray:
    """Even offsets within a width around zero, which keep marks off each other."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def dots(
    axes: Axes, at: float, estimate: Estimate, colour: str, width: float, across: bool = False
) -> Any:
    """The seeds, their mean and its interval. The interval does not stretch the axes."""
    seeds, turn = np.array(estimate["per_seed"], float), -1 if across else 1
    mean, *ends = np.array([estimate["mean"], estimate["low"], estimate["high"]], float)
    x, y = (at + spread_out(len(seeds), width), seeds)[::turn]
    axes.scatter(x, y, s=14, color=colour, alpha=0.45, lw=0)
    axes.add_artist(Line2D(*([at, at], ends)[::turn], color=colour, linewidth=1.5))
    return axes.plot(*([at], [mean])[::turn], "o", color=colour, ms=7, mec="white", zorder=3)
