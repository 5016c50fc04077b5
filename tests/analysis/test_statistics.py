"""Against cases worked by hand, and against enumeration."""

import math
import subprocess
import sys
from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from replab.analysis.compare.interval import estimate_text, mean_interval
from replab.analysis.statistics import (
    PERMUTATIONS,
    holm,
    improvement_test,
    interquartile_mean,
    pair_by_seed,
    paired_test,
    permutation_test,
    probability_above,
    ranks,
    sign_flip_p,
    welch_test,
)
from replab.analysis.statistics.means import critical_t


def test_the_interval_of_a_mean():
    margin = 4.302652730 / math.sqrt(3)  # The tabulated t for 2 degrees of freedom.
    assert mean_interval([1, 2, 3]) == approx((2, 2 - margin, 2 + margin))
    assert mean_interval([4]) == (4, None, None)
    assert mean_interval([0.1] * 3) == (0.1, 0.1, 0.1)
    assert mean_interval([1, math.inf]) == (math.inf, None, None)
    assert mean_interval([]) == approx((math.nan, None, None), nan_ok=True)


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (99.31121, 99.31239, "[99.31121, 99.31239]"),
        (1952.98, 3850.07, "[1953, 3850]"),
        (1e-9, 3e-9, "[1.00e-09, 3.00e-09]"),
    ],
)
def test_an_interval_shows_three_digits_of_its_width(low, high, text):
    assert estimate_text(low, low, high)[1] == text


def test_the_commands_and_a_sweeps_end_load_no_heavy_library():
    script = (
        "import sys, replab.commands.compare, replab.analysis.report.publish;"
        "import replab.analysis.compare.interval as interval;"
        "interval.mean_interval([1, 2]); print({'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 19, 999, 1000, 10**6])
def test_the_critical_t_is_scipys(degrees):
    assert critical_t(degrees) == approx(stats.t.ppf(0.975, degrees), rel=1e-10)  # SciPy 1.15's precision


def test_welch_by_hand():
    test = welch_test([1, 2, 3], [2, 4, 6, 8])
    error = math.sqrt(1 / 3 + 20 / 3 / 4)
    degrees = error**4 / ((1 / 3) ** 2 / 2 + (5 / 3) ** 2 / 3)
    assert (test.n, test.mean_difference, test.t) == approx((3, 3, 3 / error))
    assert test.p_value == approx(2 * stats.t.sf(3 / error, degrees))
    assert (test.ci_low, test.ci_high) == approx(stats.t.interval(0.95, degrees, 3, error))


@pytest.mark.filterwarnings("error")
def test_welch_needs_two_values_each_and_some_spread():
    assert welch_test([1], [2, 3]).p_value is None
    assert welch_test([1, 1], [2, 2]).p_value is None
    assert welch_test([1, 1, 1], [2, 3, 5]).p_value == approx(stats.ttest_1samp([2, 3, 5], 1).pvalue)


@pytest.mark.parametrize("test", [paired_test, welch_test])
def test_the_unit_of_a_metric_does_not_change_p(test):
    control, treated = np.array([1.0, 2, 4]), np.array([2.0, 5, 5])
    assert test(control * 1e-15, treated * 1e-15).p_value == approx(test(control, treated).p_value)


def test_rounding_of_large_values_is_no_spread():
    control = np.array([1e6 + 0.1, 2e7 + 0.2, 3e8 + 0.3])
    assert paired_test(control, control + 0.1).p_value is None


def test_small_permutation_tests_are_exact():
    control, treated = np.array([3, 1, 4, 1, 5, 9]), np.array([5, 8, 3, 7, 9, 12])
    sums = [np.dot(signs, treated - control) for signs in product([1, -1], repeat=6)]
    assert permutation_test(control, treated, paired=True).p_value == approx(np.mean(np.abs(sums) >= sums[0]))
    sums = np.array([sum(chosen) for chosen in combinations([*treated, *control[:4]], 6)])
    assert permutation_test(control[:4], treated, paired=False).p_value == approx(2 * np.mean(sums >= sums[0]))
    assert permutation_test([0] * 5, [1] * 5, paired=True).p_value == 2 / 32
    assert permutation_test([1, 2], [1, 2], paired=True).p_value == 1
    assert permutation_test([0], [1], paired=True).p_value is None


@pytest.mark.parametrize(("paired", "t_test"), [(True, paired_test), (False, welch_test)])
def test_large_permutation_tests_repeat_in_any_order_and_agree_with_t(paired, t_test):
    control, treated = np.random.default_rng(0).normal([[0], [0.2]], size=(2, 40))
    test = permutation_test(control, treated, paired)
    assert test.p_value == permutation_test(control[::-1], treated[::-1], paired).p_value
    assert test.p_value == approx(t_test(control, treated).p_value, abs=0.02)
    assert test.mean_difference == approx(treated.mean() - control.mean())


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.7], 4) == approx([0.09, 0.04, 0.09, 0.7])
    assert holm([0.2, 0.01], 10) == approx([1, 0.1])


def test_the_probability_of_improvement_is_mann_whitneys():
    first, second = np.random.default_rng(0).integers(5, size=(2, 9))
    assert probability_above(first, second[:7]) == approx(stats.mannwhitneyu(first, second[:7]).statistic / 63)


def test_seeds_are_paired_by_their_number():
    assert pair_by_seed({2: "a", 0: "b", 1: "c"}, {0: "x", 2: "y", 3: "z"}) == {2: ("a", "y"), 0: ("b", "x")}


def test_ties_that_rounding_would_split():
    correct = np.array([1962, 1966, 1902, 1910, 1940, 1935, 1979, 1946])
    control, treated = correct / 2000, np.add(correct, [-1, 1, 3, 4, 3, 4, -1, 3]) / 2000
    assert permutation_test(control, treated, paired=True).p_value == 14 / 256


@pytest.mark.parametrize(("items", "precision"), [(2000, np.float64), (10**9, np.float64), (10_000, np.float32)])
def test_permutation_tests_agree_with_whole_number_arithmetic(items, precision):
    rng = np.random.default_rng(0)
    for _ in range(20):
        control = rng.integers(items - 9, items, 7)
        treated = control + rng.integers(-2, 5, 7)
        shares = [(counts / items).astype(precision).tolist() for counts in (control, treated)]
        flipped = np.array(list(product([1, -1], repeat=7))) @ (treated - control)
        assert permutation_test(*shares, paired=True).p_value == np.mean(abs(flipped) >= abs(flipped[0]))
        sums = np.array([sum(chosen) for chosen in combinations([*treated, *control[:4]], 7)])
        exact = min(1, 2 * np.mean(sums >= sums[0]), 2 * np.mean(sums <= sums[0]))
        assert permutation_test(shares[0][:4], shares[1], paired=False).p_value == approx(exact)


def test_without_ties_a_sampled_p_is_scipys():
    samples = np.random.default_rng(0).normal(size=(2, 20))
    differences = np.sort(samples[1] - samples[0])
    scipys = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=PERMUTATIONS, batch=1000, rng=0
    )
    assert permutation_test(*samples, paired=True).p_value == scipys.pvalue


@pytest.mark.parametrize("seed", range(5))
def test_the_improvement_test_against_every_swap_of_seeds(seed):
    control, treated = np.random.default_rng(seed).integers([[[0]], [[1]]], 5, size=(2, 3, 7))

    def points(swapped):  # Two for a win, and one for a tie.
        first, second = np.where(swapped, control, treated), np.where(swapped, treated, control)
        return (np.sign(first[:, :, None] - second[:, None, :]) + 1).sum()

    every = np.array([points(swapped) for swapped in product([False, True], repeat=7)])
    exact = np.mean(abs(every - 3 * 49) >= abs(every[0] - 3 * 49))
    assert improvement_test(control, treated) == approx((every[0] / (2 * 3 * 49), exact))


def test_ranks_and_their_test_agree_with_scipy():
    rng = np.random.default_rng(0)
    tied = rng.integers(6, size=30)
    assert ranks(tied) == approx(stats.rankdata(tied))
    for size, method in {26: "exact", 300: "asymptotic"}.items():
        differences = rng.normal(0.1, size=size)
        p = sign_flip_p(np.sign(differences) * ranks(abs(differences)))
        assert p == approx(stats.wilcoxon(differences, method=method).pvalue)
    assert sign_flip_p(np.zeros(5)) == sign_flip_p(np.zeros(500)) == 1


@pytest.mark.parametrize("n", [2, 7, 10, 50, 333])
def test_the_t_tests_and_the_iqm_are_scipys(n):
    control, treated = np.random.default_rng(n).lognormal(size=(2, n))
    for ours, theirs in [
        (paired_test(control, treated), stats.ttest_rel(treated, control)),
        (welch_test(control, treated), stats.ttest_ind(treated, control, equal_var=False)),
    ]:
        expected = (theirs.statistic, theirs.pvalue, *theirs.confidence_interval())
        assert (ours.t, ours.p_value, ours.ci_low, ours.ci_high) == approx(expected, rel=1e-13)
    middle = partial(stats.trim_mean, proportiontocut=0.25)
    options = {"n_resamples": 2000, "batch": 100, "method": "percentile", "rng": np.random.default_rng(0)}
    ends = stats.bootstrap((control,), middle, **options).confidence_interval if n >= 10 else (math.nan, math.nan)
    assert interquartile_mean(control) == approx((middle(control), *ends), rel=1e-13, nan_ok=True)
