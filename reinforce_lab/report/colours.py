"""One colour per method, in every figure and replay."""

from itertools import cycle

# From Okabe and Ito's palette and Paul Tol's, which colour-blind readers can tell apart.
BUILT_IN = {
    "vanilla": "#D55E00",
    "baseline": "#0072B2",
    "state-only": "#009E73",
    "constant": "#CC79A7",
    "clock-only": "#56B4E9",
    "leave-one-out": "#E69F00",
    "grpo": "#882255",
    "standardized": "#999933",
    "gae": "#332288",
    "whole-return": "#661100",
    "dr-grpo": "#CC6677",
    "rloo": "#117733",
}
SPARE = ("#AA4499", "#44AA99", "#555555", "#8C510A")


def colours(methods: dict[str, str]) -> dict[str, str]:
    """From each label's method to its colour. Labels that share a method get their own."""
    usual: dict[str, str] = {}  # the first label of a method gets its usual colour
    for label, method in methods.items():
        if method in BUILT_IN and BUILT_IN[method] not in usual.values():
            usual[label] = BUILT_IN[method]
    unused = [colour for colour in BUILT_IN.values() if colour not in usual.values()]
    spare = cycle([*SPARE, *unused])
    return {label: usual.get(label) or next(spare) for label in methods}
