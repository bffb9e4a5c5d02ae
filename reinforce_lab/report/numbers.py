"""Numbers as the tables print them."""

from reinforce_lab.measure.statistics import SeedStatistics

MISSING = "-"
USUAL_DIGITS = 3
MOST_DIGITS = 9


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
    low = number(statistics["low"], sign, digits)
    high = "∞" if statistics["high"] is None else number(statistics["high"], sign, digits)
    return f"{mean} [{low}, {high}]"


def column(rows: list[SeedStatistics]) -> list[str]:
    """With as many digits as it takes to tell the means apart."""

    def distinct_means(digits: int) -> int:
        return len({number(row["mean"], "", digits) for row in rows})

    digits = max(range(USUAL_DIGITS, MOST_DIGITS + 1), key=distinct_means)
    return [with_interval(row, "", digits) for row in rows]
