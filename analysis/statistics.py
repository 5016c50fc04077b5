"""Tests and intervals, all at the 95% level. SciPy takes a second to import, so each function does that itself."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

ALPHA = 0.05
#: Numbers that agree this closely, relative to the largest value, differ by rounding alone.
NO_SPREAD = 1e-12
BOOTSTRAP_RESAMPLES = 2000
#: A permutation test is exact where there are no more arrangements: up to 14 pairs, or 8 values against 8.
PERMUTATIONS = 20_000


@dataclass(frozen=True)
class PairedTest:
    """Of `treated - control`. With no spread, or one pair, there is no t, p or interval.

    Of independent samples, `n` is the size of the smaller, and there is no `sd_difference`.
    """

    n: int
    mean_control: float
    mean_treated: float
    mean_difference: float
    sd_difference: float | None = None
    t: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def paired_test(control: Sequence[float], treated: Sequence[float]) -> PairedTest:
    from scipy import stats

    differences = np.subtract(treated, control)
    means = (len(differences), float(np.mean(control)), float(np.mean(treated)), float(differences.mean()))
    if np.ptp(differences) <= _rounding(control, treated):
        return PairedTest(*means, sd_difference=0.0 if len(differences) > 1 else None)
    result = stats.ttest_rel(treated, control)
    low, high = result.confidence_interval(1 - ALPHA)
    return PairedTest(*means, *map(float, (differences.std(ddof=1), result.statistic, result.pvalue, low, high)))


def welch_test(control: Sequence[float], treated: Sequence[float]) -> PairedTest:
    from scipy import stats

    means = _independent_means(control, treated)
    if means.n < 2 or max(np.ptp(control), np.ptp(treated)) <= _rounding(control, treated):
        return means
    with warnings.catch_warnings():
        # SciPy warns of a sample that is constant, but the other one's spread makes the test sound.
        warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
        result = stats.ttest_ind(treated, control, equal_var=False)
    low, high = map(float, result.confidence_interval(1 - ALPHA))
    return replace(means, t=float(result.statistic), p_value=float(result.pvalue), ci_low=low, ci_high=high)


def permutation_test(control: Sequence[float], treated: Sequence[float], paired: bool) -> PairedTest:
    """Two-sided, of the difference in means, and seeded where not exact. It has a p, but no t or interval."""
    from scipy import stats

    means = _independent_means(control, treated)
    if means.n < 2:
        return means
    # Sorted, so that a sampled p does not depend on the order of the seeds.
    samples = (np.sort(np.subtract(treated, control)),) if paired else (np.sort(treated), np.sort(control))

    def difference(first: np.ndarray, *second: np.ndarray, axis: int) -> np.ndarray:
        return first.mean(axis) - sum(sample.mean(axis) for sample in second)

    result = stats.permutation_test(
        samples,
        difference,
        permutation_type="samples" if paired else "independent",
        n_resamples=PERMUTATIONS,
        batch=1000,
        rng=np.random.default_rng(0),
    )
    return replace(means, p_value=float(result.pvalue), sd_difference=float(samples[0].std(ddof=1)) if paired else None)


def holm(p_values: Sequence[float], family: int) -> np.ndarray:
    """Adjusted for `family` tests, of which those that are not given count as p = 1."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * (family - np.arange(len(order))))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def probability_above(first: Sequence[float], second: Sequence[float]) -> float:
    """The chance that a value of the first sample exceeds one of the second. A tie counts half."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.mean() / (2 * len(ordered)))


def paired_power(effect: float, sd: float, n: int) -> float:
    """The chance that a paired t-test on n pairs passes its upper two-sided critical value."""
    return t_power(effect, [sd], n)


def t_power(effect: float, sds: Sequence[float], n: int, alpha: float = ALPHA) -> float:
    """The same for n values a group. `sds` is that of the paired differences, or each group's for Welch's test."""
    from scipy import stats

    spread = math.hypot(*sds)
    degrees = (n - 1) / sum((sd / spread) ** 4 for sd in sds)
    return float(stats.nct.sf(stats.t.isf(alpha / 2, degrees), degrees, effect / spread * np.sqrt(n)))


def share_interval(count: int, total: int) -> tuple[float, float]:
    """The exact Clopper-Pearson interval."""
    from scipy import stats

    low, high = stats.binomtest(count, total).proportion_ci(1 - ALPHA)
    return float(low), float(high)


def interquartile_mean(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean of the middle half, with a seeded percentile bootstrap interval."""
    from scipy import stats

    def middle(sample: np.ndarray, axis: int = 0) -> np.ndarray:
        return stats.trim_mean(sample, 0.25, axis=axis)

    result = stats.bootstrap(
        (values,), middle, n_resamples=BOOTSTRAP_RESAMPLES, batch=100, method="percentile", rng=np.random.default_rng(0)
    )
    return float(middle(np.asarray(values))), *map(float, result.confidence_interval)  # type: ignore[return-value]


def _independent_means(control: Sequence[float], treated: Sequence[float]) -> PairedTest:
    mean_control, mean_treated = float(np.mean(control)), float(np.mean(treated))
    return PairedTest(min(len(control), len(treated)), mean_control, mean_treated, mean_treated - mean_control)


def _rounding(control: Sequence[float], treated: Sequence[float]) -> float:
    return NO_SPREAD * max(np.abs(control).max(), np.abs(treated).max())
