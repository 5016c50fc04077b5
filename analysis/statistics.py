"""Tests and intervals, all at the 95% level. SciPy takes a second to import, so each function does that itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

ALPHA = 0.05
#: Differences that agree this closely differ by rounding alone.
NO_SPREAD = 1e-12
BOOTSTRAP_RESAMPLES = 2000


@dataclass(frozen=True)
class PairedTest:
    """Of `treated - control`. With no spread, or one pair, there is no t, p or interval."""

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
    if np.ptp(differences) < NO_SPREAD:
        return PairedTest(*means, sd_difference=0.0 if len(differences) > 1 else None)
    result = stats.ttest_rel(treated, control)
    low, high = result.confidence_interval(1 - ALPHA)
    return PairedTest(*means, *map(float, (differences.std(ddof=1), result.statistic, result.pvalue, low, high)))


def paired_power(effect: float, sd: float, n: int) -> float:
    """The chance that a paired t-test on n pairs passes its upper two-sided critical value."""
    from scipy import stats

    return float(stats.nct.sf(stats.t.isf(ALPHA / 2, n - 1), n - 1, effect / sd * np.sqrt(n)))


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
