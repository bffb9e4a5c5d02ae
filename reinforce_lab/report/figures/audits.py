"""The figures of an audit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reinforce_lab.measure.audit import SeedAudit, lowest_point
from reinforce_lab.measure.run import REFERENCE
from reinforce_lab.report.colours import colours
from reinforce_lab.report.figures import parts
from reinforce_lab.report.summary import Audit
from reinforce_lab.report.table import audit_title, reference_name


def audit(result: Audit) -> Figure:
    """A row for each method: a good one lies at the left in both panels."""
    entries = result.methods | {k.replace("_", " "): x for k, x in result.limits.items()}
    caption = "Large dots: means. Bars: their intervals, as in the table. Small dots: seeds."
    figure = parts.page(audit_title(result), caption, height=0.55 + 0.07 * len(entries))
    tilts, noises = figure.subplots(1, 2, sharey=True)
    palette, labels = colours({name: name for name in result.methods}), []
    for row, (name, entry) in enumerate(entries.items()):
        for axes, key in (tilts, "tilt"), (noises, "noise"):
            if key in entry:
                parts.dots(axes, row, entry[key], palette.get(name, "0.3"), 0.5, across=True)
        labels.append(parts.as_text(f"{name}: {entry['verdict']}" if "verdict" in entry else name))
    widest = max(entry["tilt"]["high"] or 0 for entry in result.methods.values())
    tilts.set_yticks(range(len(labels)), labels)
    tilts.set(ylim=(len(labels) - 0.5, -0.5), xlim=(-0.02, max(0.3, widest + 0.05)))
    tilts.set_xlabel(f"Tilt: the sine of the angle to {reference_name(result)}")
    seeds = [entry["noise"]["per_seed"] for entry in entries.values()]
    parts.log_scale(noises, seeds, "The gradient does not vary.", "x")
    noises.set_xlabel("Noise: episodes until variance = ‖mean‖²")
    return figure


def mechanism(result: Audit) -> Figure:
    """A baseline narrows the gradients around one mean, unless it is too large."""
    caption = f"Seed {result.config['seed']}. Left: the plane in which the gradients vary most."
    figure = parts.page(audit_title(result), caption, height=1.15)
    left, right = figure.subplots(1, 2)
    palette = colours({name: name for name in (*result.methods, REFERENCE)})
    for (name, cloud), sign in zip(result.seeds[0].clouds.items(), "+x", strict=True):
        label = "no baseline" if name == REFERENCE else f"with {name}"
        points = np.pad(cloud, [(0, 0), (0, 2 - cloud.shape[1])])  # a policy may have one weight
        label, colour = parts.as_text(label), palette.get(name, "0.3")
        left.scatter(points[:, 0], points[:, 1], s=10, alpha=0.5, lw=0, color=colour, label=label)
        left.plot(*points.mean(0), sign, color="k", ms=13, mew=1.5, zorder=4, label="their mean")
    left.set(title="Each dot is one episode's gradient", xlabel="First principal component")
    left.set_ylabel("Second principal component")
    left.legend(fontsize="small", markerscale=1.2, ncols=2)
    variance_against_constant(right, result.seeds[0], result, palette)
    return figure


def variance_against_constant(axes: Axes, seed: SeedAudit, result: Audit, palette: dict) -> None:
    best = lowest_point(parabola := seed.parabola)
    constants = np.linspace(-0.25, 2.4, 200) * (best or 1)
    axes.plot(constants, parabola(constants), color="black", label="a constant b")
    axes.plot(0, parabola(0), "o", ms=9, color=palette[REFERENCE], label="no baseline")
    axes.plot(best, parabola(best), "o", ms=9, color="black", label=f"best constant, {best:.3g}")
    for name, found in seed.methods.items():
        label, level, entry = name, found.variance, result.methods[name]
        (scale, *_), low, high = (entry["scale"][key] for key in ("per_seed", "low", "high"))
        if scale and not low <= 1 <= high:
            label, level = f"{name} ÷ its scale²", level / scale**2  # shrinking is no gain
        if name != REFERENCE:
            label += " (biased)" * (entry["verdict"] == "biased")
            axes.axhline(level, color=palette[name], label=parts.as_text(label))
    axes.axhline(seed.limits["fitted_value"].variance, **parts.GUIDE, label="fitted value")
    axes.set(title="A baseline can also be too large", xlabel="Constant baseline b", ylim=(0, None))
    axes.set_ylabel("Variance of one episode's gradient")
    axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
