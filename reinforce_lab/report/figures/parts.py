"""What the figures share: the page, the axes and the marks."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import SeedStatistics, moving_average
from reinforce_lab.report.colours import colours
from reinforce_lab.report.results import Results

Style = dict[str, Any]  # matplotlib's keyword arguments
GUIDE: Style = {"color": "0.5", "linewidth": 1, "linestyle": "--"}
MOST_POINTS = 1000  # of a line; more would not show
MOST_METHODS_WITH_SEEDS = 4  # with more, their seeds' thin lines turn to mud
IN_LEGEND = "legend"
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Page(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show it, whether or not pyplot was imported."""
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def as_text(text: str) -> str:
    """For users' text, which matplotlib would read as mathematics between dollar signs."""
    return text.replace("$", r"\$")


def page(title: str, caption: str, width: float = 2, height: float = 1) -> Page:
    """The size is in units of the style's own."""
    usual_width, usual_height = rcParams["figure.figsize"]
    figure = Page(figsize=(width * usual_width, height * usual_height), layout="constrained")
    small_letters_a_line = int(155 * figure.get_figwidth() / rcParams["font.size"])
    large_letters_a_line = int(0.7 * small_letters_a_line)
    figure.suptitle(textwrap.fill(as_text(title), large_letters_a_line), fontsize="large")
    caption = textwrap.fill(as_text(caption), small_letters_a_line)
    figure.supxlabel(caption, fontsize="small", alpha=0.75)
    return figure


def titled(results: Results, subject: str) -> str:
    return f"{results.task_name}: {subject} ({results.seed_count})"


def colours_of(results: Results) -> dict[str, str]:
    return colours({label: runs[0].method for label, runs in results.runs.items()})


def name(artist: Artist, text: str) -> None:
    """Put a mark in the legend. matplotlib's own way would drop a name that starts with `_`."""
    artist.set_label(text)
    artist.__dict__[IN_LEGEND] = as_text(text)


def legend(figure: Figure, axes: Axes) -> None:
    named = [artist for artist in axes.get_children() if IN_LEGEND in vars(artist)]
    texts = [vars(artist)[IN_LEGEND] for artist in named]
    figure.legend(named, texts, loc="outside right center", frameon=False)


def count_axis(axes: Axes, label: str) -> None:
    """An x axis that counts episodes or steps."""
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    _, largest = axes.get_xlim()
    if largest >= 1e4:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def log_scale(axes: Axes, values: Sequence[ArrayLike], otherwise: str, which: str = "y") -> None:
    """A log axis can show neither zero nor a missing value, so say when nothing else is left."""
    numbers = np.concatenate([np.empty(0), *(np.array(each, float) for each in values)], axis=None)
    positive = numbers[numbers > 0]
    if positive.size == 0:
        axes.text(0.5, 0.7, otherwise, ha="center", transform=axes.transAxes)
        return
    low = positive.min() / 1.5
    high = positive.max() * 1.5
    axes.set(**{f"{which}scale": "log"})
    axes.set(**{f"{which}lim": (low, high)})
    multiples = (1, 2, 5) if high < 200 * low else (1,)
    axis = axes.yaxis if which == "y" else axes.xaxis
    axis.set_major_locator(LogLocator(subs=multiples, numticks=9))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(short_number)


def short_number(value: float, position: object = None) -> str:
    """Such as 200 or 2×10⁴. This is far quicker to draw than matplotlib's mathematics."""
    if value <= 0 or 1e-3 <= value < 1e4:
        return f"{value:g}"
    exponent = math.floor(math.log10(value) + 1e-9)
    power = "10" + str(exponent).translate(SUPERSCRIPTS)
    return f"{value / 10**exponent:.3g}×{power}".removeprefix("1×")


def line(axes: Axes, curve: Curve, colour: str, **style: Any) -> Line2D:
    count = len(curve.x)
    kept = np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int)
    marker = "o" if count == 1 else ""  # a line through one point would not show
    (drawn,) = axes.plot(curve.x[kept], curve.y[kept], color=colour, marker=marker, **style)
    return drawn


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """Over seeds, for as long as every one of them lasts."""
    start = max(curve.x[0] for curve in curves)
    end = min(curve.x[-1] for curve in curves)
    grid = np.unique(np.append(curves[0].x.clip(start, end), end))
    return Curve(grid, np.mean([np.interp(grid, curve.x, curve.y) for curve in curves], axis=0))


def over_seeds(axes: Axes, results: Results, curve_of: Callable[[Run], Curve]) -> None:
    """A thick line for each method's mean, and thin ones for its seeds."""
    methods = len(results.runs)
    for label, colour in colours_of(results).items():
        curves = [curve for curve in map(curve_of, results.runs[label]) if len(curve.x)]
        if len(curves) > 1 and methods <= MOST_METHODS_WITH_SEEDS:
            alpha = float(np.clip(1.1 / math.sqrt(len(curves) * methods), 0.05, 0.5))
            for curve in curves:
                line(axes, curve, colour, linewidth=0.7, alpha=alpha)
        if curves:
            name(line(axes, mean_curve(curves), colour, linewidth=2.2, zorder=3), label)
    count_axis(axes, "Episode")


def recorded_curve(curve_name: str, run: Run) -> Curve:
    """One of the run's curves against its episodes. It is empty where the run lacks it."""
    if curve_name not in run.curves:
        return Curve(np.empty(0), np.empty(0))
    values = run.curves[curve_name]
    is_known = np.isfinite(values)
    return Curve(run.episodes_of(curve_name)[is_known], values[is_known])


def return_by_episode(run: Run) -> Curve:
    average = moving_average(run.curves["return"], run.settings["window"])
    return Curve(run.episodes_of("return"), average)


def spread_out(count: int, width: float) -> np.ndarray:
    """Even offsets within a width around zero, which keep marks off each other."""
    return (np.arange(count) - (count - 1) / 2) * width / count


def dots(
    axes: Axes,
    place: float,
    statistics: SeedStatistics,
    colour: str,
    width: float,
    horizontal: bool = False,
) -> None:
    """The seeds, their mean and its interval. The interval does not stretch the axes."""

    def x_and_y(places: ArrayLike, values: Sequence[float | None]) -> tuple[ArrayLike, ArrayLike]:
        numbers = np.array(values, float)
        return (numbers, places) if horizontal else (places, numbers)

    seeds = statistics["per_seed"]
    x, y = x_and_y(place + spread_out(len(seeds), width), seeds)
    axes.scatter(x, y, s=14, color=colour, alpha=0.45, linewidth=0)
    x, y = x_and_y([place, place], [statistics["low"], statistics["high"]])
    axes.add_artist(Line2D(x, y, color=colour, linewidth=1.5))
    x, y = x_and_y([place], [statistics["mean"]])
    axes.plot(x, y, "o", color=colour, markersize=7, markeredgecolor="white", zorder=3)
