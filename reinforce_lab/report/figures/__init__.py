"""Each function returns a matplotlib figure in the current style, or None without its data.

`returns`, `variance`, `probe`, `advantages` and `scene` take what `load_results` gives, runs from
`train`, or a dict from labels to such runs.
"""

from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from reinforce_lab.report.figures.bias import audit
from reinforce_lab.report.figures.critic import advantages, scene
from reinforce_lab.report.figures.sweeps import sweep, sweep_curves
from reinforce_lab.report.figures.training import probe, returns, variance

__all__ = ["advantages", "audit", "probe", "returns", "scene", "sweep", "sweep_curves", "variance"]

COMMAND_STYLE = {
    "font.size": 11,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "savefig.dpi": 130,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "svg.hashsalt": "same ids every time",
}
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def save(draw: Callable[..., Figure | None], data: tuple, paths: dict[str, Path]) -> None:
    """As the commands do: in their style, to a path for each format."""
    with matplotlib.rc_context(COMMAND_STYLE):  # type: ignore[arg-type]
        if figure := draw(*data):
            for suffix, path in paths.items():
                figure.savefig(path, format=suffix, metadata=UNDATED.get(suffix))
