"""Tests and intervals, all at the 95% level. SciPy takes a second to import, so each function does that itself."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

Seed = TypeVar("Seed")
Result = TypeVar("Result")

ALPHA = 0.05
#: Numbers that agree this closely, relative to the largest value, differ by rounding alone.
NO_SPREAD = 1e-12
BOOTSTRAP_RESAMPLES = 2000
#: A permutation test is exact where there are no more arrangements: up to 14 pairs, or 8 values against 8.
PERMUTATIONS = 20_000
#: Tests on ranks are exact up to this many pairs. Past it, they use the normal approximation.
MAX_EXACT_RANKS = 200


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


def pair_by_seed(control: Mapping[Seed, Result], treated: Mapping[Seed, Result]) -> dict[Seed, tuple[Result, Result]]:
    """The control and the treated result of each seed that has both, in the order of `control`."""
    return {seed: (result, treated[seed]) for seed, result in control.items() if seed in treated}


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


def permutation_test(
    control: Sequence[float], treated: Sequence[float], paired: bool, split_ties: bool = False
) -> PairedTest:
    """A two-sided test of the difference in means. It gives a p, but no t or interval.

    An arrangement whose difference equals the observed one, but for rounding, counts as a tie. `split_ties` gives the
    p of releases up to 2f69128, which missed some ties. Use it only to tell whether a stored verdict has changed.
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
    p = result.pvalue if split_ties else min(2 * (tail + sampled) / (len(gaps) + sampled), 1)
    return replace(means, p_value=float(p), sd_difference=float(samples[0].std(ddof=1)) if paired else None)


def improvement_test(control: Sequence[Sequence[float]], treated: Sequence[Sequence[float]]) -> tuple[float, float]:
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


def ranks(values: Sequence[float], tolerance: float = 0) -> np.ndarray:
    """The ranks from 1 for the smallest. Values within `tolerance` of their neighbour share the mean of their ranks."""
    order = np.argsort(values)
    tie = np.cumsum(np.diff(np.take(values, order), prepend=-np.inf) > tolerance) - 1
    sizes = np.bincount(tie)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[tie][np.argsort(order)]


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


def _tie_tolerance(values: np.ndarray) -> float:
    """How far rounding can move a difference of these values, or of their means."""
    # Results such as torch's accuracies were rounded to single precision before they were stored.
    with np.errstate(over="ignore"):
        single = np.array_equal(values, values.astype(np.float32)) and np.any(values % 1)
    return float(np.abs(values).max()) * (2.0**-22 if single else 2.0**-46)
