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
        f"{plural(config['num_seeds'], 'seed')}. Marks: means. Bars: 95% intervals, as far as the "
        "axes go. Lower is quieter; further left is truer to the policy gradient."
    )
    figure = parts.page(audit_title(result), caption, width=1.6, height=1.1)
    axes, noises, tilts = figure.subplots(), [], [0.1]
    for method, colour in colours({name: name for name in result.findings}).items():
        found = result.summary(method, within_seed=True)
        tilt, noise, scale = found["tilt"], found["noise"], number(found["scale"]["mean"])
        point = ([], []) if noise["mean"] is None else ([tilt["mean"]], [noise["mean"]])
        mark = axes.plot(
            *point, MARKERS[found["verdict"]], color=colour, ms=10, mec="white", ls="", zorder=3
        )
        parts.named(
            mark, f"{method}: {found['verdict']}" + f", scale {scale}" * (scale not in ("-", "1"))
        )
        noises += point[1]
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
    parts.legend(figure, axes)
    return figure
