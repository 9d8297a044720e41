import pytest
from hypothesis import given, strategies as st
from scipy.stats import ttest_1samp

from dglab.sweeps import verdict
from dglab.sweeps.verdicts import t_interval


@given(st.lists(st.integers(-300, 300), min_size=2, max_size=20, unique=True))
def test_the_interval_is_scipys(tenths):
    differences = [value / 10 for value in tenths]
    gain = t_interval(differences)
    low, high = ttest_1samp(differences, 0).confidence_interval()
    assert (gain.low, gain.high) == pytest.approx((max(low, -100), min(high, 100)), abs=1e-9)


def test_an_interval_holds_only_gains_that_are_possible():
    assert str(t_interval([-7.5, 17.5])) == "+5.0 (-100.0 to +100.0)"  # the formula gives -153.8 to +163.8


@pytest.mark.parametrize(
    ("differences", "published", "shortfall", "expected"),
    [
        ([6, 7, 8], 9, 0, "holds"),  # 4.5 to 9.5
        ([6, 7, 8], 2, 0, "holds"),
        ([6, 7, 8], 10, 0, "holds, but is smaller"),
        ([6, 7, 8], 9, 5.1, "inconclusive"),
        ([6, 7, 8], 9, -20, "holds"),
        ([0.6, 1.3, 2.0], 1, 0, "inconclusive"),  # over three standard errors, and yet it holds zero
        ([-1, 0, 1], 3, 0, "doesn't hold at this scale"),
        ([-8, -7, -6], 3, 0, "doesn't hold at this scale"),
        ([-8, -7, -6], 3, 6, "inconclusive"),
        ([30], 3, 0, "inconclusive"),
    ],
)
def test_a_verdict_follows_the_stated_rule(differences, published, shortfall, expected):
    assert verdict(t_interval(differences), published, shortfall) == expected
