"""Each group's summary, and the tests between groups."""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare.interval import mean_interval
from replab.analysis.compare.samples import Samples, require_among
from replab.analysis.compare.wording import caveats, conclusion, leader
from replab.launchers.errors import require

#: With more groups, only the best mean is tested against the others.
MAX_GROUPS_FOR_ALL_PAIRS = 50
MAX_GROUPS_SHOWN = 20
SUMMARY = ("mean", "ci_low", "ci_high", "median", "iqm", "iqm_ci_low", "iqm_ci_high", "sd")
TEST = ("mean_difference", "ci_low", "ci_high", "t", "p", "p_holm", "probability_of_improvement", "sd_difference")


@dataclass
class Comparison:
    samples: Samples
    baseline: str | None
    lower_is_better: bool
    groups: pd.DataFrame
    pairs: pd.DataFrame
    sentence: str
    notes: list[str]

    def leading(self, count: int = MAX_GROUPS_SHOWN) -> pd.DataFrame:
        """The groups with the best means, and the baseline, in the order of `groups`."""
        best = self.groups["mean"].rank(method="first", ascending=self.lower_is_better, na_option="bottom")
        return self.groups[best.mask(self.groups["group"] == self.baseline, 0).rank() <= count]


def compare(samples: Samples, baseline: str | None = None, lower_is_better: bool = False) -> Comparison:
    """Test every pair of groups, or every group against the baseline."""
    lower_is_better = lower_is_better or samples.lower_is_better
    sign = -1 if lower_is_better else 1
    units = dict(list(samples.units.groupby("group", sort=False)))
    results = {name: rows[np.isfinite(rows["value"])].set_index("seed")["value"] for name, rows in units.items()}
    names = [name for name in units if len(results[name])]
    notes = list(samples.notes)
    if baseline is not None:
        short = [name for name in units if name.partition("=")[2] == baseline]
        baseline = short[0] if baseline not in units and len(short) == 1 else baseline
        require_among(baseline, units, "group")
        require(baseline in names, f"the baseline {baseline} has no result")
    groups = pd.DataFrame([_summary(name, rows, results[name]) for name, rows in units.items()])
    groups = groups.astype(dict.fromkeys(SUMMARY, float))

    untested = 0
    if baseline is not None:
        chosen = [(name, baseline) for name in names if name != baseline]
    elif len(names) <= MAX_GROUPS_FOR_ALL_PAIRS:
        chosen = list(combinations(names, 2))
    else:
        best = leader(groups, sign)
        chosen = [(best, name) for name in names if name != best]
        # The results picked this group, so the adjustment must count the pairs that they could have picked.
        untested = comb(len(names) - 1, 2)
        notes.append(
            f"Of so many groups only the best mean is tested, with p adjusted for all {comb(len(names), 2):,} pairs."
        )
    rows = [{"a": a, "b": b, **_test(results[a], results[b], sign)} for a, b in chosen]
    pairs = pd.DataFrame(rows, columns=["a", "b", "paired", *TEST, "n_a", "n_b", "shared_seeds"])
    pairs = pairs.astype(dict.fromkeys(TEST, float) | {"paired": bool})
    tested = pairs["p"].dropna()
    pairs.loc[tested.index, "p_holm"] = statistics.holm(tested.to_numpy(), len(tested) + untested)
    sentence = conclusion(samples.metric, groups, pairs, baseline, sign)
    return Comparison(samples, baseline, lower_is_better, groups, pairs, sentence, notes + caveats(groups, pairs))


def _summary(name: str, units: pd.DataFrame, results: pd.Series) -> dict[str, Any]:
    # Sorted, so that the bootstrap does not depend on the order of the rows.
    values = sorted(results)
    row: dict[str, Any] = {"group": name, "n": len(values), **dict.fromkeys(SUMMARY)}
    row["mean"], row["ci_low"], row["ci_high"] = mean_interval(values)
    row["median"] = row["iqm"] = np.median(values) if values else None
    if len(values) > 1:
        row["iqm"], row["iqm_ci_low"], row["iqm_ci_high"] = statistics.interquartile_mean(values)
        row["sd"] = np.std(values, ddof=1) if values[0] < values[-1] else 0
    succeeded, failed = (int((units["status"] == status).sum()) for status in ("succeeded", "failed"))
    return row | {"failed": failed, "missing": len(units) - succeeded - failed, "not_finite": succeeded - len(values)}


def _test(a: pd.Series, b: pd.Series, sign: int) -> dict[str, Any]:
    shared = a.index.dropna().intersection(b.index.dropna())
    # Pairing leaves out the seeds that have no partner, so it must keep most of each group.
    paired = len(shared) > max(len(a) / 2, len(b) / 2, 1)
    first, second = (group.to_numpy() for group in ((a.loc[shared], b.loc[shared]) if paired else (a, b)))
    test = (statistics.paired_test if paired else statistics.welch_test)(second, first)
    improvement = statistics.probability_above(sign * a.to_numpy(), sign * b.to_numpy())
    counts = {"n_a": len(first), "n_b": len(second), "shared_seeds": len(shared)}
    return vars(test) | counts | {"paired": paired, "p": test.p_value, "probability_of_improvement": improvement}
