"""One colour per method, in every figure and replay."""

from collections.abc import Iterable
from itertools import cycle

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BUILT_IN = {
    "vanilla": "#D55E00",
    "baseline": "#0072B2",
    "state-only": "#009E73",
    "constant": "#CC79A7",
}
SPARE = ("#E69F00", "#56B4E9", "#000000", "#F0E442")


def method_colours(methods: Iterable[str]) -> dict[str, str]:
    spare = cycle(SPARE)
    return {method: BUILT_IN.get(method) or next(spare) for method in dict.fromkeys(methods)}
