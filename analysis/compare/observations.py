"""One group's results on one task, their interval, and the t-test that suits two such groups."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare.interval import mean_interval
from replab.analysis.statistics.examples import ExampleScores, VarianceParts, variance_parts
from replab.analysis.statistics.means import Uncertainty, half_width, over_folds, sum_of
from replab.analysis.tables.measures import require_same_examples


class Results(NamedTuple):
    """The finite results, their seeds, which may be None, and their scores if the metric has examples."""

    values: np.ndarray
    seeds: Sequence[str | None]
    scores: Sequence[ExampleScores] = ()

    def at(self, places: Sequence[int]) -> "Results":
        scores = [self.scores[place] for place in places] if self.scores else []
        return Results(self.values[list(places)], [self.seeds[place] for place in places], scores)

    @property
    def places(self) -> dict[str, int]:
        """By seed."""
        return {seed: place for place, seed in enumerate(self.seeds) if seed is not None}


class Matched(NamedTuple):
    """The results that a test of two groups uses. If they are `paired`, they are in the order of their pairs."""

    a: Results
    b: Results
    paired: bool
    shared_seeds: int

    @property
    def variance_parts(self) -> VarianceParts:
        """Of the difference of the means, for a metric with examples."""
        if self.paired:
            return variance_parts(list(map(ExampleScores.minus, self.a.scores, self.b.scores)))
        return variance_parts(self.a.scores, self.b.scores)


def results_by(units: pd.DataFrame, columns: str | list[str]) -> dict[Any, Results]:
    """By the value of these columns, in the order of the rows."""
    seeds = units["seed"].astype(object).where(units["seed"].notna(), None).tolist()
    every = Results(units["value"].to_numpy(float), seeds, units["scores"].tolist() if "scores" in units else [])
    rows = sorted(units.groupby(columns, sort=False).indices.items(), key=lambda item: item[1][0])
    return {key: every.at(places[np.isfinite(every.values[places])].tolist()) for key, places in rows}


def mean_with_interval(results: Results, folds: int | None) -> tuple[float, float | None, float | None]:
    mean, low, high = mean_interval(results.values.tolist())
    if not (results.scores or folds):
        return mean, low, high
    half = half_width(over_folds(results.values, folds) if folds else variance_parts(results.scores).total)
    return (mean, None, None) if math.isnan(half) else (mean, mean - half, mean + half)


def matched(a: Results, b: Results, names: str) -> Matched:
    """Pairs the results by seed where that keeps most of each group. `names` says whose they are, for a refusal."""
    shared = statistics.pair_by_seed(a.places, b.places)
    if a.scores:
        if len(a.values) == len(b.values) == 1:
            require_same_examples(a.scores[0], b.scores[0], names)
            return Matched(a, b, True, len(shared))
        for seed, (first, second) in shared.items():
            require_same_examples(a.scores[first], b.scores[second], f"on seed {seed}, {names}")
    if len(shared) <= max(len(a.values) / 2, len(b.values) / 2, 1):
        return Matched(a, b, False, len(shared))
    places_a, places_b = zip(*shared.values(), strict=True)
    return Matched(a.at(places_a), b.at(places_b), True, len(shared))


def t_test(a: Results, b: Results, folds: int | None, names: str) -> dict[str, Any]:
    """The columns of pairs.csv that a t-test of a - b gives."""
    pair = matched(a, b, names)
    first, second = pair.a.values, pair.b.values
    test = (statistics.paired_test if pair.paired else statistics.welch_test)(second, first, _uncertainty(pair, folds))
    counts = {"n_a": len(first), "n_b": len(second), "shared_seeds": pair.shared_seeds}
    return vars(test) | counts | {"paired": pair.paired, "p": test.p_value}


def _uncertainty(pair: Matched, folds: int | None) -> Uncertainty | None:
    """None where the results are independent."""
    if pair.a.scores:
        return pair.variance_parts.total
    if not folds:
        return None
    if pair.paired:
        return over_folds(pair.a.values - pair.b.values, folds)
    return sum_of([over_folds(pair.a.values, folds), over_folds(pair.b.values, folds)])
