"""Intervals of a share, and of the interquartile mean."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from replab.analysis.statistics.means import ALPHA, TAIL, Values

BOOTSTRAP_RESAMPLES, RESAMPLES_AT_ONCE = 2000, 100
#: With fewer runs, a percentile bootstrap interval is much too narrow. With more, it would take minutes.
MIN_RUNS_FOR_BOOTSTRAP, MAX_RUNS_FOR_BOOTSTRAP = 10, 100_000
#: The draws for samples up to this size are kept, since a sweep has many groups of one size.
SMALL_SAMPLE = 100


def share_interval(count: int, total: int) -> tuple[float, float]:
    """The exact Clopper-Pearson interval."""
    from scipy import stats

    low, high = stats.binomtest(count, total).proportion_ci(1 - ALPHA)
    return float(low), float(high)


def interquartile_mean(values: Values) -> tuple[float, float, float]:
    """The mean of the middle half, and a seeded percentile bootstrap interval, which is NaN outside the limits."""
    sample = np.asarray(values, float)
    n, cut = len(sample), len(sample) // 4

    def middle(samples: np.ndarray) -> np.ndarray:
        return np.partition(samples, (cut, n - cut - 1))[..., cut : n - cut].mean(axis=-1)

    if not MIN_RUNS_FOR_BOOTSTRAP <= n <= MAX_RUNS_FOR_BOOTSTRAP:
        return float(middle(sample)), math.nan, math.nan
    resampled = [middle(sample[drawn]) for drawn in ([_all_draws(n)] if n <= SMALL_SAMPLE else _draws(n))]
    # The quantiles, with SciPy's arithmetic.
    ordered, levels = np.sort(resampled, axis=None), np.array([TAIL, 1 - TAIL])
    above, weight = np.divmod(levels * len(ordered) + (1 - levels), 1)
    low, high = (1 - weight) * ordered[above.astype(int) - 1] + weight * ordered[above.astype(int)]
    return float(middle(sample)), float(low), float(high)


def _draws(n: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for _ in range(BOOTSTRAP_RESAMPLES // RESAMPLES_AT_ONCE):
        yield rng.integers(n, size=(RESAMPLES_AT_ONCE, n))


@cache
def _all_draws(n: int) -> np.ndarray:
    return np.concatenate(list(_draws(n)))
