"""Tests and intervals, all at the 95% level, as functions of arrays.

`scipy.stats` takes a second to import. So a function imports it only when called, and what every
comparison needs is computed without it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

Values = Sequence[float] | np.ndarray
Seed = TypeVar("Seed")
Result = TypeVar("Result")

ALPHA = 0.05
#: Half of ALPHA, rounded as SciPy rounds it. Stored tables are checked byte for byte, so the last digit matters.
TAIL = (1 - (1 - ALPHA)) / 2
#: Numbers that agree this closely, relative to the largest value, differ by rounding alone.
NO_SPREAD = 1e-12
BOOTSTRAP_RESAMPLES = 2000
#: With fewer runs, a percentile bootstrap interval is much too narrow.
MIN_RUNS_FOR_BOOTSTRAP = 10
#: A permutation test is exact where there are no more arrangements: up to 14 pairs, or 8 values against 8.
PERMUTATIONS = 20_000
#: Tests on ranks are exact up to this many pairs. Past it, they use the normal approximation.
MAX_EXACT_RANKS = 200


@dataclass(frozen=True)
class PairedTest:
    """A test of `treated - control`. With no spread, or one pair, there is no t, p or interval.

    For independent samples, `n` is the size of the smaller, and there is no `sd_difference`.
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


def pair_by_seed(control: Mapping[Seed, Result], treated: Mapping[Seed, Result]) -> dict[Seed, tuple[Result, Result]]:
    """The control and the treated result of each seed that has both, in the order of `control`."""
    return {seed: (result, treated[seed]) for seed, result in control.items() if seed in treated}


def paired_test(control: Values, treated: Values) -> PairedTest:
    """The two-sided paired t-test."""
    differences = np.subtract(treated, control)
    n = len(differences)
    means = PairedTest(n, float(np.mean(control)), float(np.mean(treated)), float(differences.mean()))
    if np.ptp(differences) <= _rounding(control, treated):
        return replace(means, sd_difference=0.0 if n > 1 else None)
    means = replace(means, sd_difference=float(differences.std(ddof=1)))
    return _with_t_test(means, _variance_of_mean(differences), n - 1)


def welch_test(control: Values, treated: Values) -> PairedTest:
    """The two-sided t-test of independent samples, whose spreads may differ."""
    means = _independent_means(control, treated)
    if means.n < 2 or max(np.ptp(control), np.ptp(treated)) <= _rounding(control, treated):
        return means
    first, second = _variance_of_mean(treated), _variance_of_mean(control)
    spread = first**2 / (len(treated) - 1) + second**2 / (len(control) - 1)
    return _with_t_test(means, first + second, (first + second) ** 2 / spread if spread else 1)


def permutation_test(control: Values, treated: Values, paired: bool) -> PairedTest:
    """A two-sided test of the difference in means. It gives a p, but no t or interval.

    An arrangement whose difference equals the observed one, but for rounding, counts as a tie.
    """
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
    # SciPy's tolerance for ties scales with the difference, but the rounding error scales with the results.
    gaps, tolerance = result.null_distribution - result.statistic, _tie_tolerance(np.concatenate([control, treated]))
    tail = min(np.sum(gaps <= tolerance), np.sum(gaps >= -tolerance))
    sampled = len(gaps) == PERMUTATIONS  # Then the observed arrangement is counted as one more.
    p = min(2 * (tail + sampled) / (len(gaps) + sampled), 1)
    return replace(means, p_value=float(p), sd_difference=float(samples[0].std(ddof=1)) if paired else None)


def improvement_test(control: Sequence[Values], treated: Sequence[Values]) -> tuple[float, float]:
    """The probability that a treated result exceeds a control one, averaged over tasks, and its two-sided p.

    Each argument has a row for each task and a column for each seed. The test swaps a seed's two arms in all tasks
    together, so it holds its level where a seed's results on different tasks are correlated.
    """
    n = len(control[0])
    # A swap leaves each result's rank within its task as it is, and the probability is a sum of those ranks.
    ranked = np.array([ranks([*first, *second]) for first, second in zip(treated, control, strict=True)])
    gains = (ranked[:, :n] - ranked[:, n:]).sum(axis=0)
    return float(0.5 + gains.sum() / (2 * n * n * len(ranked))), sign_flip_p(gains)


def sign_flip_p(signed_ranks: np.ndarray) -> float:
    """The chance that, with random signs, these whole or half numbers have a sum at least as far from 0."""
    sizes = np.rint(2 * np.abs(signed_ranks)).astype(int)
    if len(sizes) > MAX_EXACT_RANKS and sizes.any():
        return math.erfc(abs(signed_ranks.sum()) / math.sqrt(2 * np.square(signed_ranks).sum()))
    smaller_side = min(sizes[signed_ranks > 0].sum(), sizes[signed_ranks < 0].sum())
    chances = np.zeros(smaller_side + 1)  # The chance that the sizes with a plus sign add up to 0, 1, 2, ...
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[: max(len(chances) - size, 0)]
        chances /= 2
    return min(2 * float(chances.sum()), 1.0)


def ranks(values: Values, tolerance: float = 0) -> np.ndarray:
    """The ranks from 1 for the smallest. Values within `tolerance` of their neighbour share the mean of their ranks."""
    order = np.argsort(values)
    tie = np.cumsum(np.diff(np.take(values, order), prepend=-np.inf) > tolerance) - 1
    sizes = np.bincount(tie)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[tie][np.argsort(order)]


def holm(p_values: Values, family: int) -> np.ndarray:
    """Adjusted for `family` tests, of which those that are not given count as p = 1."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * (family - np.arange(len(order))))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def probability_above(first: Values, second: Values) -> float:
    """The chance that a value of the first sample exceeds one of the second. A tie counts half."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.mean() / (2 * len(ordered)))


def paired_power(effect: float, sd: float, n: int) -> float:
    """The chance that a paired t-test on n pairs passes its upper two-sided critical value."""
    return t_power(effect, [sd], n)


def t_power(effect: float, sds: Values, n: int, alpha: float = ALPHA) -> float:
    """The same for n values a group. `sds` is that of the paired differences, or each group's for Welch's test."""
    from scipy import stats

    spread = math.hypot(*sds)
    degrees = (n - 1) / sum((sd / spread) ** 4 for sd in sds)
    return float(stats.nct.sf(stats.t.isf(alpha / 2, degrees), degrees, effect / spread * np.sqrt(n)))


def equivalence_power(difference: float, margin: float, sd: float, n: int, alpha: float = ALPHA) -> float:
    """The chance that both one-sided paired t-tests on n pairs place a true `difference` within the margin."""
    from scipy import integrate, special

    error, critical = sd / math.sqrt(n), special.stdtrit(n - 1, 1 - alpha)

    def both_reject(quantile: float) -> float:
        """Given that the sample's standard deviation falls at this quantile of its distribution."""
        room = margin - critical * error * math.sqrt(special.chdtri(n - 1, 1 - quantile) / (n - 1))
        return special.ndtr((room - difference) / error) - special.ndtr((-room - difference) / error)

    # Past this quantile, the interval is wider than the margins.
    last = special.chdtr(n - 1, (n - 1) * (margin / critical / error) ** 2)
    return float(integrate.quad(both_reject, 0, last, epsabs=1e-5)[0])


def share_interval(count: int, total: int) -> tuple[float, float]:
    """The exact Clopper-Pearson interval."""
    from scipy import stats

    low, high = stats.binomtest(count, total).proportion_ci(1 - ALPHA)
    return float(low), float(high)


def interquartile_mean(values: Values) -> tuple[float, float, float]:
    """The mean of the middle half, and a seeded percentile bootstrap interval, which is NaN for too few values."""
    sample, rng = np.asarray(values, float), np.random.default_rng(0)
    n, cut = len(sample), len(sample) // 4

    def middle(samples: np.ndarray) -> np.ndarray:
        return np.partition(samples, (cut, n - cut - 1))[..., cut : n - cut].mean(axis=-1)

    if n < MIN_RUNS_FOR_BOOTSTRAP:
        return float(middle(sample)), math.nan, math.nan
    resampled = [middle(sample[rng.integers(n, size=(100, n))]) for _ in range(BOOTSTRAP_RESAMPLES // 100)]
    # The quantiles, with SciPy's arithmetic.
    ordered, levels = np.sort(resampled, axis=None), np.array([TAIL, 1 - TAIL])
    above, weight = np.divmod(levels * len(ordered) + (1 - levels), 1)
    low, high = (1 - weight) * ordered[above.astype(int) - 1] + weight * ordered[above.astype(int)]
    return float(middle(sample)), float(low), float(high)


def _variance_of_mean(values: Values) -> float:
    return float(np.var(values) * (len(values) / (len(values) - 1)) / len(values))


def _with_t_test(means: PairedTest, variance: float, degrees: float) -> PairedTest:
    from scipy.special import stdtr, stdtrit

    error = np.sqrt(variance)
    t = float(means.mean_difference / error)
    low, high = map(float, stdtrit(degrees, [TAIL, 1 - TAIL]) * error + means.mean_difference)
    return replace(means, t=t, p_value=float(2 * stdtr(degrees, -abs(t))), ci_low=low, ci_high=high)


def _independent_means(control: Values, treated: Values) -> PairedTest:
    mean_control, mean_treated = float(np.mean(control)), float(np.mean(treated))
    return PairedTest(min(len(control), len(treated)), mean_control, mean_treated, mean_treated - mean_control)


def _rounding(control: Values, treated: Values) -> float:
    return NO_SPREAD * max(np.abs(control).max(), np.abs(treated).max())


def _tie_tolerance(values: np.ndarray) -> float:
    """How far rounding can move a difference of these values, or of their means."""
    # Results such as torch's accuracies were rounded to single precision before they were stored.
    with np.errstate(over="ignore"):
        single = np.array_equal(values, values.astype(np.float32)) and np.any(values % 1)
    return float(np.abs(values).max()) * (2.0**-22 if single else 2.0**-46)
