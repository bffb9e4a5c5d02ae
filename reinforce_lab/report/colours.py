"""One colour per method, in every figure and replay."""

import colorsys
from itertools import cycle

import numpy as np
from matplotlib.colors import to_hex, to_rgb

# From Okabe and Ito's palette and Paul Tol's, which colour-blind readers can tell apart.
DISTINCT_HUES = {
    "vanilla": "#D55E00",
    "baseline": "#0072B2",
    "state-only": "#009E73",
    "constant": "#CC79A7",
    "gae": "#332288",
    "standardized": "#999933",
}
BUILT_IN = DISTINCT_HUES | {  # some of these are only a lighter or darker shade of those
    "clock-only": "#56B4E9",
    "leave-one-out": "#E69F00",
    "grpo": "#882255",
    "whole-return": "#661100",
    "dr-grpo": "#CC6677",
    "rloo": "#117733",
    "weighted": "#7B3294",
}
SPARE = ("#AA4499", "#44AA99", "#555555", "#8C510A")
DARKEST = 0.27
LIGHTEST = 0.68


def colours(methods: dict[str, str]) -> dict[str, str]:
    """From each label's method to its colour. Labels that share a method get shades of its hue."""
    labels_of: dict[str, list[str]] = {}
    for label, method in methods.items():
        labels_of.setdefault(method, []).append(label)

    needs_shades = len(labels_of) < len(methods)
    usual = DISTINCT_HUES if needs_shades else BUILT_IN
    unused = [colour for method, colour in usual.items() if method not in labels_of]
    spare = cycle([*unused, *SPARE] if needs_shades else [*SPARE, *unused])

    found: dict[str, str] = {}
    for method, labels in labels_of.items():
        colour = usual.get(method) or next(spare)
        found.update(zip(labels, shades(colour, len(labels)), strict=True))
    return {label: found[label] for label in methods}


def shades(colour: str, count: int) -> list[str]:
    if count == 1:
        return [colour]
    hue, _, saturation = colorsys.rgb_to_hls(*to_rgb(colour))
    lightnesses = np.linspace(DARKEST, LIGHTEST, count)
    return [to_hex(colorsys.hls_to_rgb(hue, each, saturation)) for each in lightnesses]
