"""The audit's figure."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from reinforce_lab.notes import plural
from reinforce_lab.report.colours import colours
from reinforce_lab.report.figures import parts
from reinforce_lab.report.summary import Audit
from reinforce_lab.report.table import audit_title, number

MARKERS = {"no bias found": "o", "rescaled": "s", "biased": "X", "no signal": ""}


def audit(result: Audit) -> Figure:
    """Noise against tilt: a good estimator lies low and at the left."""
    config = result.config
    caption = (
        f"{plural(config['audit'], 'fresh episode')} in batches of {config['batch_episodes']}, "
        f"{plural(config['num_seeds'], 'seed')}. Marks: means. Bars: 95% intervals. "
        "Lower is quieter; further left is truer to the policy gradient."
    )
    figure = parts.page(audit_title(result), caption, width=2, height=1.1)
    axes, beside = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1.3])
    noises, tilts = [], [0.1]
    for index, (method, colour) in enumerate(colours({k: k for k in result.findings}).items()):
        found = result.summary(method, within_seed=True)
        tilt, noise, scale = found["tilt"], found["noise"], number(found["scale"]["mean"])
        point = ([], []) if noise["mean"] is None else ([tilt["mean"]], [noise["mean"]])
        mark = axes.plot(
            *point,
            marker=MARKERS[found["verdict"]],
            color=colour,
            ms=10,
            mec="white",
            ls="",
            zorder=3,
        )
        parts.named(
            mark, f"{method}: {found['verdict']}" + f", scale {scale}" * (scale not in ("-", "1"))
        )
        parts.dots(beside, index, noise, colour, 0.5)  # as unbiased methods lie on one line
        noises += [*point[1], *noise["per_seed"]]
        tilts += point[0]
        if noise["low"] is not None and tilt["low"] is not None:
            axes.plot([tilt["low"], tilt["high"]], point[1] * 2, color=colour)
            axes.add_artist(Line2D(point[0] * 2, [noise["low"], noise["high"]], color=colour))
            noises.append(noise["high"])
            tilts.append(tilt["high"])
    axes.set_xlim(-0.04 * max(tilts), 1.06 * max(tilts))
    parts.log_scale(axes, [noises], "These episodes cannot tell the gradient from zero.")
    axes.set_xlabel("Tilt: the sine of the angle to the true gradient")
    axes.set_ylabel("Noise: episodes until variance = ‖mean‖²")
    beside.set(
        xticks=[], xlim=(-0.7, len(result.findings) - 0.3), xlabel="Side by side, with seeds"
    )
    parts.legend(figure, axes)
    return figure
