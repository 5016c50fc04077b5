"""The bounds and tests of protocols against independent values, and the whole procedure's error rates by simulation."""

import numpy as np
import pytest
from scipy import stats

from replab.analysis import statistics
from replab.analysis.statistics.margins import p_equivalent, p_not_worse
from replab.analysis.statistics.sequential import Hypothesis, best_trial, nominal_levels, take_looks

ALPHA, LOOKS, RUNS = 0.05, (10, 20, 30), 20_000


def test_the_published_bounds_for_three_equal_looks():
    levels = nominal_levels(ALPHA, LOOKS, two_sided=True)
    assert stats.norm.isf(np.divide(levels, 2)) == pytest.approx([3.710, 2.511, 1.993], abs=5e-4)
    assert levels == pytest.approx([0.000207, 0.01202, 0.04626], rel=5e-4)
    assert nominal_levels(ALPHA, (30,), two_sided=True) == (ALPHA,)


@pytest.mark.parametrize("two_sided", [True, False])
@pytest.mark.parametrize("looks", [(12, 20), (10, 29, 30), (20, 25, 40, 50)])
def test_the_bounds_spend_alpha_by_the_multivariate_normal(looks, two_sided):
    sides, times = 1 + two_sided, np.divide(looks, looks[-1])
    bounds = stats.norm.isf(np.divide(nominal_levels(0.1, looks, two_sided), sides))
    correlation = np.sqrt(np.minimum.outer(times, times) / np.maximum.outer(times, times))
    for taken in range(2, len(looks) + 1):
        walk = stats.multivariate_normal(cov=correlation[:taken, :taken], seed=0)
        inside = walk.cdf(bounds[:taken], lower_limit=-bounds[:taken] if two_sided else np.full(taken, -30))
        spent = sides * 2 * stats.norm.sf(stats.norm.isf(0.1 / sides / 2) / np.sqrt(times[taken - 1]))
        assert 1 - inside == pytest.approx(spent, abs=5e-5)


def test_at_one_look_it_is_holms_procedure():
    for p_values in np.random.default_rng(0).uniform(0, 0.06, (300, 4)):
        courses = take_looks([Hypothesis(ALPHA, True, [p]) for p in p_values], (10,), holm=True)
        assert [course.rejected for course in courses] == list(statistics.holm(p_values, 4) < ALPHA)


def test_a_rejection_stays_and_frees_alpha_at_the_same_look():
    half, whole = nominal_levels(ALPHA / 2, LOOKS, True), nominal_levels(ALPHA, LOOKS, True)
    assert half[1] < 0.01 < whole[1]
    second, first = take_looks([Hypothesis(ALPHA, True, [0.5, p, 0.9]) for p in (0.01, 1e-4)], LOOKS, holm=True)
    assert (first.rejected, first.look, first.levels) == (True, 1, half)
    assert (second.rejected, second.look, second.levels) == (True, 1, (half[0], *whole[1:]))


@pytest.mark.parametrize(
    ("results", "better", "chosen"),
    [
        ([[1, 2], [3, 2], [2, 3]], "higher", 1),
        ([[3, 2], [2, 1], [1, 2]], "lower", 1),
        ([[0.3, 0.0], [0.1, 0.2]], "higher", 0),
        ([[9, None], [1, 1]], "higher", 1),
        ([[None, None], [1, None], [2, None]], "higher", 2),
        ([[None], [None]], "higher", None),
    ],
)
def test_the_best_trial(results, better, chosen):
    assert best_trial(results, better) == chosen


def test_the_tests_against_a_margin_are_scipys_one_sided_tests():
    gains = np.random.default_rng(0).normal(0.1, 1, (50, 12))
    above = stats.ttest_1samp(gains, -0.5, axis=1, alternative="greater").pvalue
    below = stats.ttest_1samp(gains, 0.5, axis=1, alternative="less").pvalue
    assert p_not_worse(gains, 0.5) == pytest.approx(above)
    assert p_equivalent(gains, 0.5) == pytest.approx(np.maximum(above, below))


@pytest.mark.parametrize(("constant", "not_worse", "equivalent"), [(0, 0, 0), (0.7, 0, 1), (-0.5, 1, 1), (0.5, 0, 1)])
def test_constant_differences_hold_only_inside_the_margin(constant, not_worse, equivalent):
    gains = np.full(5, float(constant))
    assert (p_not_worse(gains, 0.5), p_equivalent(gains, 0.5)) == (not_worse, equivalent)


def tuned_differences(rng, truth, spreads=(0.5, 1, 1.5, 2)):
    """Two arms are tuned, and the chosen trials run on fresh seeds. A trial sets the noise, and never the mean."""
    spreads, shared = np.array(spreads), rng.normal(size=(RUNS, LOOKS[-1]))
    arms = []
    for _ in range(2):
        trials = rng.normal(size=(RUNS, len(spreads), 3)) * spreads[:, None]
        chosen = [best_trial(results, "higher") for results in trials.tolist()]
        arms.append(shared + rng.normal(size=shared.shape) * spreads[chosen, None])
    return arms[1] - arms[0] + truth


def supported(p_values, two_sided, on_the_better_side=None):
    """The share of runs that end in a rejection, on the better side if the test has two. Arrays are looks by runs."""
    courses = [take_looks([Hypothesis(ALPHA, two_sided, p)], LOOKS, False)[0] for p in np.transpose(p_values).tolist()]
    right = np.ones((len(LOOKS), RUNS), bool) if on_the_better_side is None else on_the_better_side
    return np.mean([course.rejected and right[course.look][run] for run, course in enumerate(courses)])


def near(rate):
    """Within three standard errors of the simulation."""
    return pytest.approx(rate, abs=3 * np.sqrt(rate * (1 - rate) / RUNS))


def test_one_two_sided_claim_is_falsely_supported_in_half_of_alpha():
    differences = tuned_differences(np.random.default_rng(0), 0)
    tests = [stats.ttest_1samp(differences[:, :n], 0, axis=1) for n in LOOKS]
    assert supported([test.pvalue for test in tests], True, [test.statistic > 0 for test in tests]) == near(ALPHA / 2)


@pytest.mark.parametrize("test", [p_not_worse, p_equivalent])
def test_a_claim_at_its_margin_is_falsely_supported_in_alpha(test):
    differences = tuned_differences(np.random.default_rng(0), -3)
    assert supported([test(differences[:, :n], 3) for n in LOOKS], False) == near(ALPHA)


def test_an_improvement_on_tasks_that_correlate_by_seed_is_falsely_supported_in_half_of_alpha():
    rng = np.random.default_rng(0)
    # The null hypothesis of a permutation test is that the arms do not differ at all, so not in their spread either.
    luck = np.stack([tuned_differences(rng, 0, spreads=(1, 1, 1, 1)) for _ in range(2)], axis=1)[:, :, None]
    runs = (luck + rng.normal(0, 0.5, (RUNS, 2, 3, LOOKS[-1]))) * np.array([[1], [10], [100]])
    probability, p = np.transpose([[statistics.improvement_test(*arms[..., :n]) for n in LOOKS] for arms in runs])
    assert supported(p, True, probability > 0.5) == near(ALPHA / 2)


def test_ten_true_nulls_under_holm_give_any_rejection_in_alpha():
    rng = np.random.default_rng(0)
    differences = np.stack([tuned_differences(rng, 0) for _ in range(10)])
    p_values = np.transpose([stats.ttest_1samp(differences[..., :n], 0, axis=-1).pvalue for n in LOOKS]).tolist()
    runs = (take_looks([Hypothesis(ALPHA, True, p) for p in family], LOOKS, holm=True) for family in p_values)
    assert np.mean([any(course.rejected for course in courses) for courses in runs]) == near(ALPHA)
