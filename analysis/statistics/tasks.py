"""Statistics over several tasks, as functions of arrays. Higher scores are better.

The aggregates, the performance profile and their stratified bootstrap follow Agarwal et al. (2021).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from replab.analysis.statistics.means import ALPHA, NO_SPREAD
from replab.analysis.statistics.permutations import ranks, sign_flip_p

RESAMPLES, RESAMPLES_AT_ONCE = 5000, 50
AGGREGATES = ("mean", "median", "iqm", "optimality_gap")


class Scores:
    """One method's runs on every task.

    The statistics take `counts`, which has a row for each resample and says how often it drew each run. So a
    resample needs no sorting, and a row of ones gives the estimate itself.
    """

    def __init__(self, by_task: Sequence[np.ndarray]) -> None:
        self.by_task = [np.sort(scores) for scores in by_task]
        self.values, self.sizes = np.concatenate(self.by_task), np.array(list(map(len, by_task)))
        self.starts, self.order = np.cumsum(self.sizes) - self.sizes, np.argsort(self.values)

    def resample(self, rng: np.random.Generator, resamples: int) -> np.ndarray:
        """Draw as many runs of each task as it has, with replacement."""
        n = len(self.values)
        drawn = (rng.random((resamples, n)) * self.sizes.repeat(self.sizes)).astype(int)
        drawn += self.starts.repeat(self.sizes)
        return np.array([np.bincount(row, minlength=n) for row in drawn], np.int32)

    def aggregates(self, counts: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """The AGGREGATES, and then the share of runs above each threshold."""
        n, ordered = len(self.values), self.values[self.order]
        means = np.add.reduceat(counts * self.values, self.starts, axis=1) / self.sizes
        below = _running_total(counts.take(self.order, axis=1))
        in_middle = np.diff(below.clip(n // 4, n - n // 4))
        iqm = np.einsum("ij,j", in_middle, ordered) / (n - n // 4 * 2)
        gap = np.einsum("ij,j", counts, np.maximum(1 - self.values, 0)) / n
        above = 1 - below[:, np.searchsorted(ordered, thresholds, "right")] / n
        return np.column_stack([means.mean(axis=1), np.median(means, axis=1), iqm, gap, above])

    def improvement_over(self, other: "Scores") -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """From both methods' counts to the chance that a run beats one of the other's, averaged over tasks."""
        if len(self.values) > len(other.values):  # Looking up the fewer runs is quicker.
            reverse = other.improvement_over(self)
            return lambda counts, other_counts: 1 - reverse(other_counts, counts)
        starts, pairs = other.starts.repeat(self.sizes), list(zip(self.by_task, other.by_task, strict=True))
        left, right = (
            starts + np.concatenate([np.searchsorted(theirs, ours, side) for ours, theirs in pairs])
            for side in ("left", "right")
        )
        weights = 1 / (2 * self.sizes * other.sizes * len(pairs)).repeat(self.sizes)

        def probability(counts: np.ndarray, other_counts: np.ndarray) -> np.ndarray:
            below = _running_total(other_counts)
            # Two points for each run of the same task that is beaten, and one for each tie.
            points = below.take(left, axis=1) + below.take(right, axis=1) - 2 * starts
            return np.einsum("ij,j", counts * points, weights)

        return probability


def stratified_bootstrap(
    methods: Mapping[str, Scores],
    pairs: Sequence[tuple[str, str]],
    thresholds: np.ndarray | None,
    resample: bool = True,
) -> dict[str | tuple[str, str], np.ndarray]:
    """Each pair's probability of improvement and, given `thresholds`, each method's `Scores.aggregates`.

    Each has three rows: the estimate and the ends of its interval. Those ends are NaN without `resample`, where a task
    has one run, and for the median, whose percentile interval misses too often on skewed scores.
    """
    rng, improvements = np.random.default_rng(0), {(a, b): methods[a].improvement_over(methods[b]) for a, b in pairs}

    def statistics(counts: Mapping[str, np.ndarray]) -> dict[Any, np.ndarray]:
        own = (
            {} if thresholds is None else {name: methods[name].aggregates(counts[name], thresholds) for name in counts}
        )
        return {**own, **{(a, b): improvement(counts[a], counts[b]) for (a, b), improvement in improvements.items()}}

    estimates = statistics({name: np.ones((1, len(scores.values)), int) for name, scores in methods.items()})
    single = {name for name, scores in methods.items() if scores.sizes.min() == 1 or not resample}
    # Once it has freed a large block, glibc reuses the memory of each batch. That saves a quarter of the time.
    np.empty(2**21)
    batches = [
        statistics({name: scores.resample(rng, RESAMPLES_AT_ONCE) for name, scores in methods.items()})
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE if len(single) < len(methods) else 1)
    ]
    found = {}
    for key, estimate in estimates.items():
        ends = np.quantile(np.concatenate([batch[key] for batch in batches]), [ALPHA / 2, 1 - ALPHA / 2], axis=0)
        has_interval = single.isdisjoint([key] if isinstance(key, str) else key)
        found[key] = np.concatenate([estimate, ends if has_interval else ends * math.nan])
        if isinstance(key, str):
            found[key][1:, AGGREGATES.index("median")] = math.nan
    return found


def stratified_rank_test(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> tuple[float, np.ndarray]:
    """The two-sided p that the probability of improvement is one half, if all runs are independent.

    It ranks the runs within each task, and uses the normal approximation. Also returns what each run adds to that
    probability, task by task, with the runs of `first` before those of `second`.
    """
    variance, shares = 0.0, []
    for ours, theirs in zip(first, second, strict=True):
        centred = ranks([*ours, *theirs]) / (n := len(ours) + len(theirs)) - (n + 1) / (2 * n)
        variance += centred.var(ddof=1) * (1 / len(ours) + 1 / len(theirs))
        shares += [centred[: len(ours)] / len(ours), -centred[len(ours) :] / len(theirs)]
    added = np.concatenate(shares)
    return math.erfc(abs(added.sum()) / math.sqrt(2 * variance)) if variance > NO_SPREAD else 1.0, added / len(first)


def friedman_test(task_ranks: np.ndarray) -> tuple[float, float]:
    """The statistic and p, from the methods' ranks on each task (a row each). It allows for ties."""
    from scipy.special import chdtrc

    centred, degrees = task_ranks - task_ranks.mean(), task_ranks.shape[1] - 1
    statistic = degrees * np.square(centred.sum(axis=0)).sum() / np.square(centred).sum() if centred.any() else 0
    return float(statistic), float(chdtrc(degrees, statistic))


def wilcoxon_test(differences: np.ndarray, tolerance: float) -> tuple[float, float]:
    """The sum of the signed ranks and its two-sided p. Differences within `tolerance` tie, and zeros are dropped."""
    kept = differences[np.abs(differences) > tolerance]
    signed = np.sign(kept) * ranks(np.abs(kept), tolerance)
    return float(signed.sum()), sign_flip_p(signed)


def _running_total(counts: np.ndarray) -> np.ndarray:
    """Column i has the sum of the first i columns."""
    totals = np.zeros((len(counts), counts.shape[1] + 1), counts.dtype)
    np.cumsum(counts, axis=1, out=totals[:, 1:])
    return totals
