"""Compares groups on one task: each group's summary, and t-tests between groups."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare import wording
from replab.analysis.compare.columns import find_name, listed
from replab.analysis.compare.interval import estimate_text, mean_interval
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.samples import Samples
from replab.launchers.model.errors import require

#: With more groups, only the best mean is tested against the others.
MAX_GROUPS_FOR_ALL_PAIRS = 50
FEW_SEEDS = 5
SUMMARY = ("mean", "ci_low", "ci_high", "median", "iqm", "iqm_ci_low", "iqm_ci_high", "sd")
TEST = ("mean_difference", "ci_low", "ci_high", "t", "p", "p_holm", "probability_of_improvement", "sd_difference")


class Results(NamedTuple):
    """The finite results of one group on one task, and their seeds, which may be None."""

    values: np.ndarray
    seeds: list[str | None]

    @classmethod
    def of(cls, units: pd.DataFrame) -> "Results":
        values = units["value"].to_numpy()
        return cls(values[np.isfinite(values)], units["seed"].to_numpy()[np.isfinite(values)].tolist())

    @property
    def by_seed(self) -> dict[str, float]:
        return {seed: value for seed, value in zip(self.seeds, self.values, strict=True) if seed is not None}


def compare_groups(samples: Samples, baseline: str | None, lower_is_better: bool) -> Comparison:
    """Test every pair of groups, or every group against the baseline."""
    sign, notes = -1 if lower_is_better else 1, list(samples.notes)
    results = {name: Results.of(rows) for name, rows in samples.units.groupby("group", sort=False)}
    names = [name for name in results if len(results[name].values)]
    baseline = find_baseline(baseline, list(results), names)
    groups = pd.DataFrame([_summary(name, results[name].values) for name in results])
    groups = groups.astype(dict.fromkeys(SUMMARY, float)).join(left_out(samples.units), on="group")
    # A lone result, such as a fixed policy's, does not lead groups that can be tested.
    several = groups["n"] > 1
    means = (sign * groups["mean"])[several | (several.sum() < 2)].dropna()
    leader = groups["group"][means.idxmax()] if len(means) else ""

    chosen, untested = pairs_to_test(names, baseline), 0
    if baseline is None and len(names) > MAX_GROUPS_FOR_ALL_PAIRS:
        notes.append(f"Of so many groups only the best mean is tested, with p adjusted for all {len(chosen):,} pairs.")
        # The results picked this group, so the adjustment must count the pairs that they could have picked.
        chosen, untested = [(leader, name) for name in names if name != leader], math.comb(len(names) - 1, 2)
    rows = [{"a": a, "b": b, **t_test(results[a], results[b])} for a, b in chosen]
    pairs = pd.DataFrame(rows, columns=["a", "b", "paired", *TEST, "n_a", "n_b", "shared_seeds"])
    pairs = pairs.astype(dict.fromkeys(TEST, float) | {"paired": bool})
    pairs["probability_of_improvement"] = [
        statistics.probability_above(sign * results[a].values, sign * results[b].values) for a, b in chosen
    ]
    tested = pairs["p"].dropna()
    pairs.loc[tested.index, "p_holm"] = statistics.holm(tested.to_numpy(), len(tested) + untested)

    is_first = len(means) and leader == groups["group"][(sign * groups["mean"]).idxmax()]
    lead = f"has the {'lowest' if lower_is_better else 'highest'} mean" if is_first else ""
    contrasts = [_contrast(row, flipped, sign) for row in pairs.itertuples() for flipped in (False, True)]
    sentence = wording.conclusion(samples.metric, lower_is_better, groups, contrasts, baseline, leader, lead)
    return Comparison(samples, baseline, lower_is_better, groups, pairs, sentence, notes + _caveats(groups, pairs))


def find_baseline(name: str | None, groups: Sequence[str], measured: Sequence[str]) -> str | None:
    """The group of that name. Its value alone will do: `3` for `size=3`."""
    if name is None:
        return None
    short = [group for group in groups if group.partition("=")[2] == name]
    name = short[0] if name not in groups and len(short) == 1 else find_name(name, groups, "group")
    require(name in measured, f"the baseline {name} has no result")
    return name


def pairs_to_test(names: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    return list(combinations(names, 2)) if baseline is None else [(a, baseline) for a in names if a != baseline]


def left_out(units: pd.DataFrame) -> pd.DataFrame:
    """For each group, how many runs have no result, by cause."""
    succeeded, failed = units["status"] == "succeeded", units["status"] == "failed"
    causes = {"failed": failed, "missing": ~succeeded & ~failed, "not_finite": succeeded & ~np.isfinite(units["value"])}
    return pd.DataFrame(causes).groupby(units["group"], sort=False).sum()


def t_test(a: Results, b: Results) -> dict[str, Any]:
    """The columns of pairs.csv that a t-test of a - b gives."""
    shared = statistics.pair_by_seed(a.by_seed, b.by_seed)
    # Pairing leaves out the seeds that have no partner, so it must keep most of each group.
    paired = len(shared) > max(len(a.values) / 2, len(b.values) / 2, 1)
    first, second = np.transpose(list(shared.values())) if paired else (a.values, b.values)
    test = (statistics.paired_test if paired else statistics.welch_test)(second, first)
    counts = {"n_a": len(first), "n_b": len(second), "shared_seeds": len(shared)}
    return vars(test) | counts | {"paired": paired, "p": test.p_value}


def _summary(name: str, results: np.ndarray) -> dict[str, Any]:
    # Sorted, so that the bootstrap does not depend on the order of the rows.
    values = sorted(results)
    row: dict[str, Any] = {"group": name, "n": len(values), **dict.fromkeys(SUMMARY)}
    row["mean"], row["ci_low"], row["ci_high"] = mean_interval(values)
    if values:
        row["median"] = np.median(values)
        row["iqm"], row["iqm_ci_low"], row["iqm_ci_high"] = statistics.interquartile_mean(values)
    if len(values) > 1:
        row["sd"] = np.std(values, ddof=1) if values[0] < values[-1] else 0
    return row


def _contrast(pair: Any, flipped: bool, sign: int) -> wording.Contrast:
    one, other, estimate = pair.a, pair.b, (pair.mean_difference, pair.ci_low, pair.ci_high)
    if flipped:
        one, other, estimate = other, one, (-pair.mean_difference, -pair.ci_high, -pair.ci_low)
    difference, interval = estimate_text(*estimate)
    figures, lacks = f"difference {difference}", "seeds" if min(pair.n_a, pair.n_b) < 2 else "any spread"
    if not math.isnan(pair.p):
        test = "paired t-test" if pair.paired else "Welch's test"
        figures, lacks = f"{figures}, 95% interval {interval}, {test}, Holm p = {wording.p_text(pair.p_holm)}", ""
    return wording.Contrast(one, other, sign * estimate[0], pair.p_holm < statistics.ALPHA, figures, lacks)


def _caveats(groups: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    notes = wording.left_out_notes(groups)
    if len(small := groups["group"][groups["n"].between(1, FEW_SEEDS - 1)]):
        notes.append(f"Too small to trust an interval, with under {FEW_SEEDS} results: {listed(small)}.")
    sizes = groups.set_index("group")["n"]
    unmatched = pairs["shared_seeds"].lt(pairs["a"].map(sizes)) | pairs["shared_seeds"].lt(pairs["b"].map(sizes))
    few_shared = ~pairs["paired"] & pairs["p"].notna() & (pairs["shared_seeds"] > 0)
    for text, rows in {
        "Paired on the seeds that both have, without the others": pairs[pairs["paired"] & unmatched],
        "Tested as independent, since too few seeds are shared": pairs[few_shared],
    }.items():
        if len(rows):
            notes.append(f"{text}: {listed(f'{row.a} with {row.b}' for row in rows.itertuples())}.")
    return notes
