import numpy as np
import pytest
from pytest import approx

from reinforce_lab.measure.statistics import (
    across_seeds,
    drawdown,
    first_reaching,
    improving,
    moving_average,
)
from reinforce_lab.report.table import conclusion, target_line


def test_the_interval_matches_a_t_table():
    result = across_seeds([1, None, 2, 6])
    half_width = 4.303 * np.sqrt(7 / 3)  # two degrees of freedom
    assert (result["mean"], result["median"]) == (3, 2)
    assert (result["low"], result["high"]) == approx((3 - half_width, 3 + half_width), abs=1e-3)


def test_one_seed_has_no_interval():
    assert across_seeds([4]) == {"mean": 4, "low": None, "high": None, "median": 4, "per_seed": [4]}


def test_curves_by_hand():
    returns = np.array([2, 4, 12, 0, 2, 20])
    assert moving_average(returns, 2).tolist() == [2, 3, 8, 6, 1, 11]
    assert moving_average(returns[:3], 50).tolist() == [2, 3, 6]
    assert drawdown(returns, 2) == 7
    assert drawdown(np.array([90, 0, 0, 30]), 3) == 20  # from the first full window
    assert drawdown(np.array([90, 0, 0]), 3) == 60
    assert [first_reaching(returns, level, 2) for level in (0, 8, 9, 12)] == [2, 3, 6, None]
    assert first_reaching(returns, 0, 100) is None


@pytest.mark.parametrize(
    ("differences", "words"),
    [
        ([5], "one seed decides nothing"),
        ([5, -1, 9], "these seeds do not separate them"),
        ([5, 6, 5], "baseline ends higher"),
        ([-5, -6, -5], "baseline ends lower"),
    ],
)
def test_the_verdict_follows_the_interval(differences, words):
    assert words in conclusion("baseline", across_seeds(differences))


def test_seeds_that_miss_the_target_count_as_last():
    assert "2/3 seeds, the median seed at episode 90" in target_line("m", 195, [60, None, 90])
    assert "median" not in target_line("m", 195, [60, None, None])


def test_a_policy_improves_from_a_tenth_to_nine_tenths_of_its_rise():
    # The mean of the last 20 rises from 0 to 1000. On the ramp, it lags 9.5 behind the return.
    returns = np.clip(np.arange(1200) - 50, 0, 1000)
    assert improving(returns) == slice(160, 961)  # counted from 0: 100.5 at 160, and 900.5 at 960
    assert improving(-returns) == slice(0, 1200)
