"""How many seeds an experiment needs, from the spread of a pilot."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from replab.analysis.compare.result import Comparison
from replab.analysis.statistics import ALPHA, equivalence_power, t_power
from replab.launchers.model.errors import require

MAX_SEEDS = 1_000_000


@dataclass(frozen=True, repr=False)
class SeedsNeeded:
    """The result of `replab.power`. Each count is for one group, and is None if it is over a million."""

    seeds: int | None
    #: The counts at the ends of the 95% interval of the pilot's spread.
    low: int | None
    high: int | None
    #: What the command prints.
    text: str

    def __repr__(self) -> str:
        return self.text


def seeds_needed(
    effect: float, sds: Sequence[float], power: float = 0.8, alpha: float = ALPHA, margin: float | None = None
) -> int | None:
    """The fewest for each group, or None past MAX_SEEDS. `sds` is as for `t_power`; a `margin` is for equivalence."""

    def is_enough(n: int) -> bool:
        if margin:
            return equivalence_power(effect, margin, math.hypot(*sds), n, alpha) >= power
        # SciPy gives NaN for an effect of thousands of standard errors, where the power is 1.
        return not t_power(abs(effect), sds, n, alpha) < power

    n = bisect_left(range(MAX_SEEDS + 1), True, lo=2, key=is_enough)
    return n if n <= MAX_SEEDS else None


def plan_seeds(pilot: Comparison, effect: float, power: float, margin: float | None) -> SeedsNeeded:
    """For the pilot's noisiest pair. A lone group stands for two independent ones with its spread."""
    from scipy.special import chdtri

    groups = pilot.groups.set_index("group")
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
        return seeds_needed(effect, [sd * scale for sd in sds], power, alpha, margin)

    test, of = ("a paired t-test", "paired differences") if len(sds) == 1 else ("Welch's test", "results")
    low, high = (needed(math.sqrt((n - 1) / chdtri(n - 1, tail))) for tail in (ALPHA / 2, 1 - ALPHA / 2))
    lines = [
        f"Pilot: {names}{', the noisiest pair' if len(spreads) > 1 else ''}, with {n} seeds. "
        f"Standard deviation of the {of}: {' and '.join(f'{sd:.4g}' for sd in sds)}.",
        f"Over the 95% interval of that spread, the answer runs from {_count(low)} to {_count(high)} seeds.",
    ]
    if len(spreads) > 1 and not margin:
        tests = len(spreads) if pilot.baseline else math.comb((groups["n"] > 1).sum(), 2)
        adjusted = _count(needed(1, ALPHA / tests))
        lines.append(f"With p adjusted for {tests:,} pairs, as `compare` does, it is at most {adjusted}.")
    test, aim = f"{test} (two-sided, alpha {ALPHA})", f"find a difference of {effect:g} in {pilot.samples.metric}"
    if margin:
        test = f"two one-sided paired t-tests (alpha {ALPHA} each)"
        aim = f"show that {pilot.samples.metric} differs by less than {margin:g}, if it truly differs by {effect:g}"
    seeds = needed()
    lines.append(f"{_count(seeds)} seeds for each group give {test} a power of {power * 100:g}% to {aim}.")
    return SeedsNeeded(seeds, low, high, "\n".join([*pilot.notes, *lines]))


def _count(seeds: int | None) -> str:
    return f"{seeds:,}" if seeds else f"over {MAX_SEEDS:,}"
