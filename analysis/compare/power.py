"""How many seeds an experiment needs, from the spread of a pilot."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from scipy import stats

from replab.analysis.compare.comparison import Comparison
from replab.analysis.statistics import ALPHA, t_power
from replab.launchers.errors import require

MAX_SEEDS = 1_000_000


def seeds_needed(effect: float, sds: Sequence[float], power: float = 0.8, alpha: float = ALPHA) -> int | None:
    """The fewest for each group, or None past MAX_SEEDS. `sds` is as for `t_power`."""
    # SciPy gives NaN for an effect of thousands of standard errors, where the power is 1.
    n = bisect_left(range(MAX_SEEDS + 1), True, lo=2, key=lambda n: not t_power(abs(effect), sds, n, alpha) < power)
    return n if n <= MAX_SEEDS else None


def advice(pilot: Comparison, effect: float, power: float) -> str:
    """For the pilot's noisiest pair. A lone group stands for two independent ones with its spread."""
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

    def needed(scale: float = 1, alpha: float = ALPHA) -> str:
        seeds = seeds_needed(effect, [sd * scale for sd in sds], power, alpha)
        return f"{seeds:,}" if seeds else f"over {MAX_SEEDS:,}"

    test, of = ("a paired t-test", "paired differences") if len(sds) == 1 else ("Welch's test", "results")
    low, high = (math.sqrt((n - 1) / stats.chi2.ppf(tail, n - 1)) for tail in (1 - ALPHA / 2, ALPHA / 2))
    lines = [
        f"Pilot: {names}{', the noisiest pair' if len(spreads) > 1 else ''}, with {n} seeds. "
        f"Standard deviation of the {of}: {' and '.join(f'{sd:.4g}' for sd in sds)}.",
        f"Over the 95% interval of that spread, the answer runs from {needed(low)} to {needed(high)} seeds.",
    ]
    if len(spreads) > 1:
        tests = len(spreads) if pilot.baseline else math.comb((groups["n"] > 1).sum(), 2)
        lines.append(
            f"With p adjusted for {tests:,} pairs, as `compare` does, it is at most {needed(1, ALPHA / tests)}."
        )
    answer = (
        f"{needed()} seeds for each group give {test} (two-sided, alpha {ALPHA}) a power of {power * 100:g}% "
        f"to find a difference of {effect:g} in {pilot.samples.metric}."
    )
    return "\n".join([*pilot.notes, *lines, answer])
