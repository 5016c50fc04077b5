"""Tests that rearrange the results or their ranks, and Holm's adjustment."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replab.analysis.statistics.means import PairedTest, Values, independent_means

#: A permutation test is exact where there are no more arrangements: up to 14 pairs, or 8 values against 8.
PERMUTATIONS = 20_000
#: Tests on ranks are exact up to this many pairs. Past it, they use the normal approximation.
MAX_EXACT_RANKS = 200


def permutation_test(control: Values, treated: Values, paired: bool) -> PairedTest:
    """A two-sided test of the difference in means. It gives a p, but no t or interval.

    An arrangement whose difference equals the observed one, but for rounding, counts as a tie.
    """
    from scipy import stats

    means = independent_means(control, treated)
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


def _tie_tolerance(values: np.ndarray) -> float:
    """How far rounding can move a difference of these values, or of their means."""
    # Results such as torch's accuracies were rounded to single precision before they were stored.
    with np.errstate(over="ignore"):
        single = np.array_equal(values, values.astype(np.float32)) and np.any(values % 1)
    return float(np.abs(values).max()) * (2.0**-22 if single else 2.0**-46)
