"""How many seeds an experiment needs, from the spread of a pilot."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from replab.analysis.compare.observations import Matched, matched, results_by
from replab.analysis.compare.result import Comparison
from replab.analysis.statistics import ALPHA, equivalence_power, t_power
from replab.analysis.statistics.examples import VarianceParts, variance_parts
from replab.analysis.statistics.means import Uncertainty, fold_factor
from replab.analysis.statistics.power import power_at
from replab.analysis.tables.measures import examples_text
from replab.launchers.model.errors import require

MAX_SEEDS, MAX_EXAMPLES = 1_000_000, 100_000_000


@dataclass(frozen=True, repr=False)
class SeedsNeeded:
    """The result of `replab.power`. Each count is for one group, and is None if no number up to a million will do."""

    seeds: int | None
    #: The counts at the ends of the 95% interval of the pilot's spread. A metric with examples has none.
    low: int | None
    high: int | None
    #: What the command prints.
    text: str
    #: For a metric with examples: how many of them would do with the pilot's seeds.
    examples: int | None = None

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Aim:
    """The fields are the arguments of `replab.power`."""

    effect: float
    power: float
    margin: float | None

    def is_met(self, uncertainty: Uncertainty, alpha: float = ALPHA) -> bool:
        # SciPy gives NaN for an effect of thousands of standard errors, where the power is 1.
        return not power_at(self.effect, uncertainty, alpha, self.margin) < self.power

    def text(self, test: str, metric: str) -> str:
        """What follows "so many seeds give"."""
        if self.margin:
            test = f"two one-sided paired t-tests (alpha {ALPHA} each)"
            aim = f"show that {metric} differs by less than {self.margin:g}, if it truly differs by {self.effect:g}"
        else:
            test, aim = f"{test} (two-sided, alpha {ALPHA})", f"find a difference of {self.effect:g} in {metric}"
        return f"{test} a power of {self.power * 100:g}% to {aim}"


def seeds_needed(
    effect: float,
    sds: Sequence[float],
    power: float = 0.8,
    alpha: float = ALPHA,
    margin: float | None = None,
    folds: int | None = None,
) -> int | None:
    """The fewest for each group, or None past MAX_SEEDS. `sds` is as for `t_power`; a `margin` is for equivalence."""

    def is_enough(n: int) -> bool:
        spreads = [sd * math.sqrt(n * fold_factor(n, folds)) for sd in sds] if folds else sds
        if margin:
            return equivalence_power(effect, margin, math.hypot(*spreads), n, alpha) >= power
        # SciPy gives NaN for an effect of thousands of standard errors, where the power is 1.
        return not t_power(abs(effect), spreads, n, alpha) < power

    return _fewest(is_enough, MAX_SEEDS)


def plan_seeds(pilot: Comparison, aim: Aim) -> SeedsNeeded:
    """For the pilot's noisiest pair. A lone group stands for two independent ones with its spread."""
    from scipy.special import chdtri

    groups, folds = pilot.groups.set_index("group"), pilot.samples.folds
    sd_of = groups["sd"].to_dict()
    spreads = [
        (
            f"{row.a} and {row.b}",
            [row.sd_difference] if row.paired else [sd_of[row.a], sd_of[row.b]],
            min(row.n_a, row.n_b),
        )
        for row in pilot.pairs.dropna(subset="p").itertuples()
    ]
    if (groups["n"] > 1).sum() == 1:
        spreads = [(f"two groups like {name}", [sd, sd], groups["n"][name]) for name, sd in sd_of.items() if sd > 0]
    require(spreads, f"the pilot shows no spread in {pilot.samples.metric}: it needs two seeds whose results differ")
    names, sds, n = max(spreads, key=lambda spread: math.hypot(*spread[1]))

    def needed(scale: float = 1, alpha: float = ALPHA) -> int | None:
        return seeds_needed(aim.effect, [sd * scale for sd in sds], aim.power, alpha, aim.margin, folds)

    test, of = ("a paired t-test", "paired differences") if len(sds) == 1 else ("Welch's test", "results")
    low, high = (needed(math.sqrt((n - 1) / chdtri(n - 1, tail))) for tail in (ALPHA / 2, 1 - ALPHA / 2))
    unit = "folds" if folds else "seeds"
    lines = [
        f"Pilot: {names}{', the noisiest pair' if len(spreads) > 1 else ''}, with {n} {unit}. "
        f"Standard deviation of the {of}: {' and '.join(f'{sd:.4g}' for sd in sds)}.",
        f"Over the 95% interval of that spread, the answer runs from {_count(low)} to {_count(high)} {unit}.",
    ]
    if len(spreads) > 1 and not aim.margin:
        tests = len(spreads) if pilot.baseline else math.comb((groups["n"] > 1).sum(), 2)
        adjusted = _count(needed(1, ALPHA / tests))
        lines.append(f"With p adjusted for {tests:,} pairs, as `compare` does, it is at most {adjusted}.")
    seeds, gives = needed(), aim.text(test, pilot.samples.metric)
    if folds and not seeds:
        lines.append(f"No repetition of the cross-validation gives {gives}: that needs more data.")
    else:
        lines.append(f"{_count(seeds)} {unit} for each group give {gives}.")
    return SeedsNeeded(seeds, low, high, "\n".join([*pilot.notes, *lines]))


def plan_seeds_and_examples(pilot: Comparison, aim: Aim) -> SeedsNeeded:
    """Whether more seeds or more examples would help, for the pilot's noisiest pair."""
    names, pair, parts = _noisiest_pair(pilot)
    if not parts.examples.variance:  # Each seed has examples of its own.
        return plan_seeds(pilot, aim)
    seeds, scores = min(len(pair.a.values), len(pair.b.values)), pair.a.scores
    examples = len(np.unique(np.concatenate([run.examples for run in scores])))

    def is_enough(more_seeds: int, more_examples: int) -> bool:
        return aim.is_met(parts.expected(seeds, more_seeds, more_examples / examples).total)

    by_seeds = _fewest(lambda n: is_enough(n, examples), MAX_SEEDS) if seeds > 1 else None
    by_examples = _fewest(lambda n: is_enough(seeds, n), MAX_EXAMPLES)
    gives = aim.text("a paired t-test" if pair.paired else "Welch's test", pilot.samples.metric)
    lines = [
        f"Pilot: {names}, with {seeds} seed{'s' * (seeds > 1)} and {examples_text(scores)}. "
        f"Standard error of the difference: {math.sqrt(parts.total.variance):.4g}.",
        f"The aim is to give {gives}.",
    ]
    if seeds == 1:
        lines.append("One seed cannot tell whether more seeds would help.")
    elif by_seeds:
        lines.append(f"With these examples, {by_seeds:,} seeds for each group would do.")
    else:
        lines.append("More seeds alone will not do, since too much of the error comes from the examples.")
    if by_examples:
        alike = ", in clusters as large as these" * (len(np.unique(scores[0].clusters)) < len(scores[0].values))
        lines.append(f"With {seeds} seed{'s' * (seeds > 1)}, {by_examples:,} examples would do{alike}.")
    else:
        lines.append("More examples alone will not do, since too much of the error comes from the seeds.")
    if not (by_seeds or by_examples) and (times := _fewest(lambda k: is_enough(seeds * k, examples * k), MAX_SEEDS)):
        lines.append(f"{seeds * times:,} seeds and {examples * times:,} examples together would do.")
    return SeedsNeeded(by_seeds, None, None, "\n".join([*pilot.notes, *lines]), by_examples)


def _noisiest_pair(pilot: Comparison) -> tuple[str, Matched, VarianceParts]:
    results, tested = results_by(pilot.samples.units, "group"), pilot.pairs.dropna(subset="p")
    if len(tested):
        row = tested.loc[(tested["ci_high"] - tested["ci_low"]).idxmax()]
        names = f"{row['a']} and {row['b']}"
        pair = matched(results[row["a"]], results[row["b"]], names)
        return names + ", the noisiest pair" * (len(tested) > 1), pair, pair.variance_parts
    measured = pilot.groups[pilot.groups["n"] > 0]
    spread = len(measured) == 1 and (measured["ci_high"] > measured["ci_low"]).all()
    require(spread, f"the pilot shows no spread in {pilot.samples.metric}, over seeds or over examples")
    own = results[name := measured["group"].iloc[0]]
    parts = variance_parts(own.scores)
    examples = parts.examples._replace(variance=2 * parts.examples.variance)
    twice = replace(parts, seeds=parts.seeds * 2, residuals=parts.residuals * 2, examples=examples)
    return f"two independent groups like {name}", Matched(own, own, False, 0), twice


def _fewest(is_enough: Callable[[int], bool], most: int) -> int | None:
    n = bisect_left(range(most + 1), True, lo=2, key=is_enough)
    return n if n <= most else None


def _count(seeds: int | None) -> str:
    return f"{seeds:,}" if seeds else f"over {MAX_SEEDS:,}"
