"""The figures of an audit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.algorithm import REFERENCE
from reinforce_lab.measure.audit import lowest_point
from reinforce_lab.report.audit_table import Audit
from reinforce_lab.report.colours import colours
from reinforce_lab.report.figures import parts

LIMIT_COLOUR = "0.3"


def colours_of(result: Audit) -> dict[str, str]:
    return colours({name: name for name in (*result.methods, REFERENCE)})


def audit(result: Audit) -> Figure:
    """A row for each method. A good one lies at the left in both panels."""
    rows = len(result.methods) + len(result.limits)
    caption = (
        "Large dots: means. Bars: their intervals, as in the table. Small dots: seeds. "
        "A triangle: at least this much."
    )
    figure = parts.page(result.title, caption, height=0.55 + 0.07 * rows)
    left, right = figure.subplots(1, 2, sharey=True)
    tilts(left, result)
    noises(right, result)
    return figure


def tilts(axes: Axes, result: Audit) -> None:
    palette = colours_of(result)
    for row, (name, judgement) in enumerate(result.methods.items()):
        parts.dots(axes, row, judgement["tilt"], palette[name], width=0.5, horizontal=True)
    widest = max(judgement["tilt"]["high"] or 0 for judgement in result.methods.values())
    axes.set_xlim(-0.02, max(0.3, widest + 0.05))
    axes.set_xlabel(f"Tilt: the sine of the angle to {result.reference_name}")


def noises(axes: Axes, result: Audit) -> None:
    palette = colours_of(result)
    labels = [f"{name}: {judgement['verdict']}" for name, judgement in result.methods.items()]
    labels += [name.replace("_", " ") for name in result.limits]
    for row, (name, noise) in enumerate(result.noises.items()):
        parts.dots(axes, row, noise, palette.get(name, LIMIT_COLOUR), width=0.5, horizontal=True)
        if noise["mean"] is None and noise["low"]:  # only a lower bound is known
            axes.plot(
                noise["low"], row, ">", color=palette.get(name, LIMIT_COLOUR), fillstyle="none"
            )
    axes.set_yticks(range(len(labels)), [parts.as_text(label) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    seeds = [
        np.array([*noise["per_seed"], noise["low"]], float) for noise in result.noises.values()
    ]
    parts.log_scale(axes, seeds, "The gradient does not vary.", which="x")
    axes.set_xlabel("Noise: episodes until variance = ‖mean‖²")


def mechanism(result: Audit) -> Figure:
    """A baseline narrows the gradients around one mean, unless it is too large."""
    caption = f"Seed {result.config['seed']}. Left: the plane in which the gradients vary most."
    figure = parts.page(result.title, caption, height=1.15)
    left, right = figure.subplots(1, 2)
    clouds(left, result)
    variance_against_constant(right, result)
    return figure


def clouds(axes: Axes, result: Audit) -> None:
    palette = colours_of(result)
    for (name, cloud), sign in zip(result.seeds[0].clouds.items(), "+x", strict=True):
        label = "no baseline" if name == REFERENCE else parts.as_text(f"with {name}")
        x, y = np.pad(cloud, [(0, 0), (0, 2 - cloud.shape[1])]).T  # a policy may have one weight
        colour = palette.get(name, LIMIT_COLOUR)
        axes.scatter(x, y, s=10, alpha=0.5, linewidth=0, color=colour, label=label)
        axes.plot(x.mean(), y.mean(), sign, color="k", ms=13, mew=1.5, zorder=4, label="their mean")
    axes.set_title("Each dot is one episode's gradient")
    axes.set_xlabel("First principal component")
    axes.set_ylabel("Second principal component")
    axes.legend(fontsize="small", markerscale=1.2, ncols=2)


def variance_against_constant(axes: Axes, result: Audit) -> None:
    seed = result.seeds[0]
    palette = colours_of(result)
    parabola = seed.parabola
    best = lowest_point(parabola)
    constants = np.linspace(-0.25, 2.4, 200) * (best or 1)
    axes.plot(constants, parabola(constants), color="black", label="a constant b")
    axes.plot(0, parabola(0), "o", ms=9, color=palette[REFERENCE], label="no baseline")
    axes.plot(best, parabola(best), "o", ms=9, color="black", label=f"best constant, {best:.3g}")

    for name, finding in seed.methods.items():
        if name == REFERENCE:
            continue
        label = name
        variance = finding.variance
        scale = result.methods[name]["scale"]
        its_scale = scale["per_seed"][0]
        if its_scale and not (scale["low"] or 0) <= 1 <= (scale["high"] or 0):
            label += " ÷ its scale²"  # shrinking the gradient is no gain
            variance /= its_scale**2
        if result.methods[name]["verdict"] == "biased":
            label += " (biased)"
        axes.axhline(variance, color=palette[name], label=parts.as_text(label))
    axes.axhline(seed.limits["fitted_value"].variance, **parts.GUIDE, label="fitted value")

    axes.set_title("A baseline can also be too large")
    axes.set_xlabel("Constant baseline b")
    axes.set_ylabel("Variance of one episode's gradient")
    axes.set_ylim(bottom=0)
    axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
