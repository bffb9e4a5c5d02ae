"""Numbers as the tables print them."""

import math
from collections.abc import Collection
from itertools import combinations

from reinforce_lab.measure.statistics import SeedStatistics
from reinforce_lab.notes import plural

MISSING = "-"
USUAL_DIGITS = 3
MOST_DIGITS = 7


def number(value: float | None, sign: str = "", digits: int = USUAL_DIGITS) -> str:
    """Small and huge numbers get their significant digits. The others are written out in full."""
    if value is None:
        return MISSING
    if abs(value) < 10 or abs(value) >= 1e12:
        return f"{value:{sign}.{digits}g}"
    whole_digits = len(str(int(abs(value))))
    fewest_decimals = 1 if abs(value) < 1e4 else 0
    decimals = max(digits - whole_digits, fewest_decimals)
    return f"{value:{sign}.{decimals}f}"


def with_interval(statistics: SeedStatistics, sign: str = "", digits: int = USUAL_DIGITS) -> str:
    mean = number(statistics["mean"], sign, digits)
    if statistics["low"] is None:
        return mean
    if statistics["mean"] is None:  # only a bound is known
        return f"≥ {statistics['low']:g}"
    low = number(statistics["low"], sign, digits)
    high = "∞" if statistics["high"] is None else number(statistics["high"], sign, digits)
    return f"{mean} [{low}, {high}]"


def column(rows: list[SeedStatistics]) -> list[str]:
    """With as many digits as it takes to tell apart the means that really differ."""
    known = [row for row in rows if row["mean"] is not None]
    pairs = [pair for pair in combinations(known, 2) if not is_tie(*pair)]

    def pairs_told_apart(digits: int) -> int:
        return sum(number(a["mean"], "", digits) != number(b["mean"], "", digits) for a, b in pairs)

    digits = max(range(USUAL_DIGITS, MOST_DIGITS + 1), key=pairs_told_apart)
    return [with_interval(row, "", digits) for row in rows]


def is_tie(first: SeedStatistics, second: SeedStatistics) -> bool:
    """Whether the means differ only by rounding, or by a small part of their intervals."""
    widths = [(row["high"] or 0) - (row["low"] or 0) for row in (first, second)]
    tolerance = max(min(widths) / 10, 0)
    return math.isclose(first["mean"] or 0, second["mean"] or 0, rel_tol=1e-6, abs_tol=tolerance)


def count_or_range(counts: Collection[int], noun: str) -> str:
    most = plural(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"
