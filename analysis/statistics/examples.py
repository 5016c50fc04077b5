"""How uncertain a mean score is, where both the seeds and the examples are samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from replab.analysis.statistics.means import Uncertainty, degrees_of

NONE = Uncertainty(0.0, 1)


@dataclass(frozen=True, eq=False)
class ExampleScores:
    """One run's scores. Examples and clusters are numbered from 0, alike in all runs, and `examples` rises."""

    examples: np.ndarray
    #: Without clusters, each example is one.
    clusters: np.ndarray
    values: np.ndarray

    def has_examples_of(self, other: "ExampleScores") -> bool:
        return np.array_equal(self.examples, other.examples)

    def minus(self, other: "ExampleScores") -> "ExampleScores":
        return replace(self, values=self.values - other.values)


@dataclass(frozen=True)
class VarianceParts:
    """The terms of a mean's variance. The seeds' and the examples' term each include the residuals' term."""

    #: These two have an item for each sample of seeds.
    seeds: tuple[Uncertainty, ...]
    residuals: tuple[Uncertainty, ...]
    examples: Uncertainty

    @property
    def total(self) -> Uncertainty:
        """With Satterthwaite's degrees of freedom. The variance is NaN where all examples are one cluster."""
        seeds, residuals = (sum(term.variance for term in terms) for terms in (self.seeds, self.residuals))
        if math.isnan(examples := self.examples.variance):
            return self.examples
        variance = max(seeds + examples - residuals, seeds, examples)
        if not variance:
            return NONE
        return Uncertainty(variance, degrees_of(variance, (*self.seeds, *self.residuals, self.examples)))

    def expected(self, seeds: int, more_seeds: int, times_examples: float) -> "VarianceParts":
        """What to expect of `more_seeds` in place of `seeds`, and of so many times as many examples."""
        times_seeds, degrees = more_seeds / seeds, max(more_seeds - 1, 1)
        seed_terms, residual_terms = [], []
        for seed, residual in zip(self.seeds, self.residuals, strict=True):
            noise = residual.variance / times_seeds / times_examples
            seed_terms.append(Uncertainty(max(seed.variance - residual.variance, 0) / times_seeds + noise, degrees))
            residual_terms.append(Uncertainty(noise, residual.degrees * times_seeds * times_examples))
        own = max(self.examples.variance - sum(term.variance for term in self.residuals), 0)
        variance = own / times_examples + sum(term.variance for term in residual_terms)
        examples = Uncertainty(variance, max((self.examples.degrees + 1) * times_examples - 1, 1))
        return VarianceParts(tuple(seed_terms), tuple(residual_terms), examples)


def variance_parts(runs: Sequence[ExampleScores], others: Sequence[ExampleScores] = ()) -> VarianceParts:
    """Of the mean of the runs' means or, given `others` with seeds of their own, of the difference of the two means.

    Where S seeds share E examples, the terms are var(seed means) / S, var(residuals) / (S E) and var(example means)
    / E. They are computed from sums over the scores, which also serves seeds that share only some examples.
    """
    samples, every = [sample for sample in (runs, others) if sample], [*runs, *others]
    seeds = tuple(_seeds_term(sample) for sample in samples)
    clusters = np.concatenate([run.clusters for run in every])
    count = _distinct(clusters)
    if min(map(len, samples)) > 1 and count == sum(_distinct(run.clusters) for run in every):
        # Each seed has examples of its own, so the seeds' spread has theirs in it.
        return VarianceParts(seeds, (NONE,) * len(samples), NONE)
    shares = [_shares(sample) for sample in samples]
    totals = np.bincount(clusters, np.concatenate([shares[0], *(-share for share in shares[1:])]))
    variance = float(np.square(totals).sum()) * count / (count - 1) if count > 1 else math.nan
    return VarianceParts(seeds, tuple(map(_residuals_term, samples, shares)), Uncertainty(variance, count - 1))


def mean_of_runs(runs: Sequence[ExampleScores]) -> ExampleScores:
    """Each example's mean score. The runs must have the same examples."""
    return replace(runs[0], values=np.mean([run.values for run in runs], axis=0))


def _seeds_term(runs: Sequence[ExampleScores]) -> Uncertainty:
    if len(runs) < 2:
        return NONE
    return Uncertainty(float(np.var([run.values.mean() for run in runs], ddof=1)) / len(runs), len(runs) - 1)


def _shares(runs: Sequence[ExampleScores]) -> np.ndarray:
    """Each score's deviation from its run's mean, times its weight in the mean of all."""
    return np.concatenate([(run.values - run.values.mean()) / (len(run.values) * len(runs)) for run in runs])


def _residuals_term(runs: Sequence[ExampleScores], shares: np.ndarray) -> Uncertainty:
    examples = np.concatenate([run.examples for run in runs])
    seeds, count = len(runs), _distinct(examples)
    if min(seeds, count) < 2:
        return NONE
    by_example = np.square(np.bincount(examples, shares)).sum()
    between_seeds = (by_example - np.square(shares).sum()) * seeds / (seeds - 1)
    return Uncertainty(max(float(by_example - between_seeds), 0) * count / (count - 1), (seeds - 1) * (count - 1))


def _distinct(numbers: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(numbers - numbers.min())))
