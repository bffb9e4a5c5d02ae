"""Figures for slides and papers."""

import shutil
import subprocess
from functools import cache
from itertools import combinations
from pathlib import Path

import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text

from reinforce_lab import figures
from reinforce_lab.errors import BadInput
from reinforce_with_baseline import ConstantBaseline, audit, train

from helpers import small_settings


class Mine(ConstantBaseline):
    pass


@cache
def data(kind):
    settings = small_settings(episodes=60, lr=0.01, window=10, probe_episodes=10)
    if kind == "audit":
        return audit(settings, ["baseline", Mine], episodes=100)
    return [train(settings, method, seed) for method in ("vanilla", "baseline") for seed in (0, 1)]


def assert_nothing_is_clipped_or_overprinted(figure):
    figure.draw_without_rendering()
    unseen = set()  # the labels of ticks that lie outside their axis
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        unseen |= {
            tick.label1 for tick in axis.majorTicks if not low <= (tick.get_loc() or 0) <= high
        }
        unseen |= {tick.label2 for tick in axis.majorTicks if tick.label1 in unseen}
    texts = [
        x for x in figure.findobj(Text) if x.get_visible() and x.get_text() and x not in unseen
    ]
    boxes = {text: Text.get_window_extent(text).padded(-1) for text in texts}
    for text, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for first, second in combinations(boxes, 2):
        is_twin = first.get_text() == second.get_text()
        assert is_twin or not boxes[first].overlaps(boxes[second]), (first, second)


PANELS = [
    ("returns", "episodes", "Episode"),
    ("returns", "steps", "Steps played"),
    ("variance", "episodes", "Episode"),
    ("variance", "return", "Recent return of the policy"),
    ("probe", None, "Episode"),
    ("advantages", None, "Weight of a step"),
    ("scene", None, "Step"),
    ("audit", None, "Noise (episodes)"),
    ("mechanism", "episodes", "Episodes averaged"),
    ("mechanism", "constant", "Constant baseline b"),
]


@pytest.mark.parametrize(("name", "x", "label"), PANELS)
def test_a_panel_goes_on_the_callers_axes_and_fits_at_20_points(name, x, label):
    given = data("audit" if name in ("audit", "mechanism") else "runs")
    draw, choice = getattr(figures, name), {"x": x} if x else {}
    with rc_context({"font.size": 20}):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        assert draw(given, ax=axes, **choice) is figure
        assert (figure.axes, axes.get_xlabel(), axes.xaxis.label.get_size()) == ([axes], label, 20)
        assert_nothing_is_clipped_or_overprinted(figure)
        if x in (None, "episodes"):
            assert_nothing_is_clipped_or_overprinted(draw(given))


@pytest.mark.parametrize(("name", "x"), [each[:2] for each in PANELS if each[0] != "audit"])
def test_every_line_of_a_panel_follows_the_callers_line_width(name, x):
    def widths(width):
        given = data("audit" if name == "mechanism" else "runs")
        with rc_context({"lines.linewidth": width}):
            axes = Figure().subplots()
            getattr(figures, name)(given, ax=axes, **({"x": x} if x else {}))
        return [line.get_linewidth() for line in axes.get_lines()]

    assert widths(4) == pytest.approx([4 * width for width in widths(1)])


def test_an_unknown_axis_is_refused():
    with pytest.raises(BadInput, match="'episodes' or 'steps', not 'return'"):
        figures.returns(data("runs"), x="return")


def test_an_audit_from_python_is_the_commands(experiment):
    flags = "--episodes 60 --lr 0.01 --methods baseline constant --audit 100 --num-seeds 1"
    printed = experiment(flags).stdout
    assert (
        str(data("audit")).split()
        == printed.partition("Wrote")[0].replace("\nconstant", "\nMine").split()
    )


def test_the_latex_table_has_the_paired_difference_and_compiles(experiment):
    printed = experiment("--episodes 30 --lr 0.01").stdout
    difference = printed.partition("paired by seed: ")[2].split()[0].replace("-", "$-$")
    assert f"& {difference} {{[}}" in Path("output/results.tex").read_text("utf-8")
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    experiment("--audit 16")
    body = r"\input{output/results.tex} \input{output/audit.tex}"
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
