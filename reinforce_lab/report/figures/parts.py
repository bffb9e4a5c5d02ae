"""What the figures share: the page, the axes and the marks."""

import io
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator
from numpy.typing import ArrayLike

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.run import Run
from reinforce_lab.measure.statistics import SeedStatistics, moving_average
from reinforce_lab.report.colours import colours
from reinforce_lab.report.results import Results

Panel = TypeVar("Panel")
Style = dict[str, Any]  # matplotlib's keyword arguments
MOST_POINTS = 1000  # of a line; more would not show
MOST_METHODS_WITH_SEEDS = 4  # with more, their seeds' thin lines turn to mud
STEPS_AROUND = 0.1  # so an average over steps is sharp early on, when a policy changes fastest
LEAST_INCHES_A_POINT = (0.52, 0.39)  # of the font's size, for one panel's width and height
LEGEND_ENTRIES: "WeakKeyDictionary[Artist, LegendEntry]" = WeakKeyDictionary()
DOTTED = "Dotted: some seeds have ended, and count with their last value."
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


def thinner(share: float) -> float:
    """Main lines have the width of the caller's style, and all others a share of that."""
    return share * rcParams["lines.linewidth"]


def guide() -> Style:
    return {"color": "0.5", "linewidth": thinner(0.5), "linestyle": "--"}


def page(title: str, caption: str, width: float = 2, height: float = 1) -> Page:
    """The size is in units of the style's own, or more where the style's letters need it."""
    least = np.multiply(LEAST_INCHES_A_POINT, rcParams["font.size"])
    unit_width, unit_height = np.maximum(rcParams["figure.figsize"], least)
    figure = Page(figsize=(width * unit_width, height * unit_height), layout="constrained")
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


def chosen(panels: Mapping[str, Panel], x: str | None) -> Panel:
    """The panel that `x` names, or else the first."""
    if x is not None and x not in panels:
        raise BadInput(f"x must be {' or '.join(map(repr, panels))}, not {x!r}")
    return panels[x or next(iter(panels))]


def figure_of(axes: Axes) -> Figure:
    figure = axes.figure.figure  # the axes may lie in a subfigure
    assert isinstance(figure, Figure)
    return figure


class LegendEntry(NamedTuple):
    text: str
    comes_last: bool


def name(artist: Artist, text: str, last: bool = False) -> None:
    """Put a mark in the legend. matplotlib's own way would drop a name that starts with `_`."""
    artist.set_label(text)
    LEGEND_ENTRIES[artist] = LegendEntry(as_text(text), last)


def legend_size() -> str:
    """Inside a panel. On a slide, letters are so large that a legend would cover the lines."""
    return "small" if rcParams["font.size"] < 14 else "x-small"


def with_legend(axes: Axes, inside: bool = False) -> Figure:
    """Name the marks of these axes: beside the page, or inside a panel that the caller gave."""
    named = [artist for artist in axes.get_children() if artist in LEGEND_ENTRIES]
    named.sort(key=lambda artist: LEGEND_ENTRIES[artist].comes_last)
    texts = [LEGEND_ENTRIES[artist].text for artist in named]
    if inside:
        axes.legend(named, texts, fontsize=legend_size(), labelspacing=0.25, framealpha=0.7)
    else:
        figure_of(axes).legend(named, texts, loc="outside right center", frameon=False)
    return figure_of(axes)


def legend_above(axes: Axes, marks: Sequence[Artist], texts: Sequence[str]) -> None:
    """In one row above a flat panel, where it covers nothing."""
    compact: Style = {"borderaxespad": 0, "borderpad": 0, "handlelength": 1.2, "columnspacing": 1}
    axes.legend(
        marks,
        texts,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=len(marks),
        fontsize=legend_size(),
        frameon=False,
        **compact,
    )


def count_axis(axes: Axes, label: str) -> None:
    """An x axis that counts episodes or steps."""
    axes.set_xlabel(label)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10]))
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


def across_curves(curves: Sequence[Curve], statistic: Callable = np.mean) -> Curve:
    """Over seeds. A seed that has ended counts with its last value from then on."""
    start = max(curve.x[0] for curve in curves)
    longest = max(curves, key=lambda curve: curve.x[-1])
    ends = [curve.x[-1] for curve in curves]
    grid = np.unique(np.append(longest.x, ends).clip(min=start))
    return Curve(grid, statistic([np.interp(grid, curve.x, curve.y) for curve in curves], axis=0))


def seeds_and_mean(axes: Axes, curves: list[Curve], colour: str, lines_in_panel: int) -> Line2D:
    """Thin lines for the seeds, and a thick one for their mean, dotted once one has ended."""
    if len(curves) > 1 and lines_in_panel <= MOST_METHODS_WITH_SEEDS:
        alpha = float(np.clip(1.1 / math.sqrt(len(curves) * lines_in_panel), 0.05, 0.4))
        for curve in curves:
            line(axes, curve, colour, linewidth=thinner(0.33), alpha=alpha)
    x, y = across_curves(curves)
    count = max(int((x <= min(curve.x[-1] for curve in curves)).sum()), 1)
    thick = line(axes, Curve(x[:count], y[:count]), colour, zorder=3)
    if count < len(x):
        line(axes, Curve(x[count - 1 :], y[count - 1 :]), colour, linestyle=":")
    return thick


def over_seeds(axes: Axes, results: Results, curve_of: Callable[[Run], Curve]) -> None:
    for label, colour in colours_of(results).items():
        curves = [curve for curve in map(curve_of, results.runs[label]) if len(curve.x)]
        if curves:
            name(seeds_and_mean(axes, curves, colour, len(results.runs)), label)
    count_axis(axes, "Episode")


def recorded_curve(curve_name: str, run: Run) -> Curve:
    """One of the run's curves against its episodes. It is empty where the run lacks it."""
    if curve_name not in run.curves:
        return Curve(np.empty(0), np.empty(0))
    values = run.curves[curve_name]
    is_known = np.isfinite(values)
    return Curve(run.episodes_of(curve_name)[is_known], values[is_known])


def return_by_episode(run: Run) -> Curve:
    starts = run.by_start()
    return Curve(starts.ends, moving_average(starts.returns, run.settings["window"]))


def return_by_step(run: Run) -> Curve:
    """The mean return of the episodes that ended at about the same number of steps.

    An average over the last so many episodes would lag far behind where episodes grow longer.
    """
    ends = run.curves["steps"].cumsum()
    reach = np.maximum(STEPS_AROUND * ends, 5 * run.curves["steps"][:10].mean())
    first = np.searchsorted(ends, ends - reach, side="left")
    past_last = np.searchsorted(ends, ends + reach, side="right")
    sums = np.append(0, run.curves["return"].cumsum())
    return Curve(ends, (sums[past_last] - sums[first]) / (past_last - first))


def steps_axis(axes: Axes, runs: list[Run]) -> None:
    """It is logarithmic, as a good policy may play far more steps than it took to learn."""
    last = max(run.curves["steps"].sum() for run in runs)
    after_ten_episodes = min(run.curves["steps"][:10].sum() for run in runs)
    first = min(after_ten_episodes, last / 10)
    axes.set_xscale("log")
    axes.set_xlim(first, 1.1 * last)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Steps played")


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
    axes.add_artist(Line2D(x, y, color=colour, linewidth=thinner(0.7)))
    x, y = x_and_y([place], [statistics["mean"]])
    axes.plot(x, y, "o", color=colour, markersize=7, markeredgecolor="white", zorder=3)
