"""Compares groups on one task: each group's summary, and t-tests between groups."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare import wording
from replab.analysis.compare.ablation import effects_of
from replab.analysis.compare.columns import find_name, listed
from replab.analysis.compare.interval import estimate_text
from replab.analysis.compare.observations import Results, mean_with_interval, results_by, t_test
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.samples import Samples
from replab.analysis.tables.caveats import differing_inputs
from replab.analysis.tables.measures import examples_text
from replab.launchers.model.errors import require

#: With more groups, only the leader is tested against the others.
MAX_GROUPS_FOR_ALL_PAIRS = 50
FEW_SEEDS = 5
SUMMARY = ("mean", "ci_low", "ci_high", "median", "iqm", "iqm_ci_low", "iqm_ci_high", "sd")
TEST = ("mean_difference", "ci_low", "ci_high", "t", "p", "p_holm", "probability_of_improvement", "sd_difference")

Pair = tuple[str, str]


def compare_groups(samples: Samples, baseline: str | None) -> Comparison:
    """Test every pair of groups, or every group against the baseline."""
    sign, notes = -1 if samples.lower_is_better else 1, list(samples.notes)
    results = results_by(samples.units, "group")
    names = [name for name in results if len(results[name].values)]
    baseline = find_baseline(baseline, samples, names)
    groups = pd.DataFrame([_summary(name, results[name], samples.folds) for name in results])
    groups = groups.astype(dict.fromkeys(SUMMARY, float)).join(counts_of(samples.units), on="group")
    # A lone result, such as a fixed policy's, does not lead groups that can be tested.
    testable = groups["n"] > (0 if samples.has_examples else 1)
    means = (sign * groups["mean"])[testable | (testable.sum() < 2)].dropna()
    leader = groups["group"][means.idxmax()] if len(means) else ""

    chosen, untested = pairs_to_test(names, baseline, leader, notes)
    rows = [{"a": a, "b": b, **t_test(results[a], results[b], samples.folds, f"{a} and {b}")} for a, b in chosen]
    pairs = pd.DataFrame(rows, columns=["a", "b", "paired", *TEST, "n_a", "n_b", "shared_seeds"])
    pairs = pairs.astype(dict.fromkeys(TEST, float) | {"paired": bool})
    pairs["probability_of_improvement"] = [
        statistics.probability_above(sign * results[a].values, sign * results[b].values) for a, b in chosen
    ]
    tested = pairs["p"].dropna()
    pairs.loc[tested.index, "p_holm"] = statistics.holm(tested.to_numpy(), len(tested) + untested)

    outdated = on_other_inputs(samples, chosen)
    contrasts = [
        _contrast(row, flipped, sign, outdated.get((row.a, row.b), ""), samples.has_examples)
        for row in pairs.itertuples()
        for flipped in (False, True)
    ]
    scores = sign * groups["mean"]
    lead = wording.lead_of(scores, groups["group"] == leader, f"the {'lowest' if sign < 0 else 'highest'} mean")
    scope, evidence = _scope(samples, results)
    sentence = wording.conclusion(samples, groups, contrasts, baseline, leader, lead, scope, evidence)
    effects, which_keys = effects_of(samples, results, tested=not outdated)
    return Comparison(
        samples=samples,
        baseline=baseline,
        lower_is_better=samples.lower_is_better,
        groups=with_standing(groups, samples, scores, contrasts),
        pairs=pairs,
        sentence=sentence,
        notes=notes + _caveats(samples, groups, pairs),
        advice=samples.advice + wording.advice(groups, contrasts),
        effects=effects,
        which_keys=which_keys,
    )


def find_baseline(name: str | None, samples: Samples, measured: Sequence[str]) -> str | None:
    """The group of that name, with or without its labels. Its value alone will do: `3` for `size=3` or `size=3.0`."""
    if name is None:
        return None
    groups = {group: group for group in samples.settings.index}
    groups = {old: new for old, new in samples.labels.items() if new in groups} | groups
    values = {known: known.partition("=")[2] for known in groups}
    short = {groups[known] for known, value in values.items() if name in (value, value.removesuffix(".0"))}
    name = short.pop() if name not in groups and len(short) == 1 else groups[find_name(name, groups, "group")]
    require(name in measured, f"the baseline {name} has no result")
    return name


def pairs_to_test(names: Sequence[str], baseline: str | None, leader: str, notes: list[str]) -> tuple[list[Pair], int]:
    """Also the number of further pairs that p must be adjusted for."""
    if baseline is not None:
        return [(name, baseline) for name in names if name != baseline], 0
    if len(names) <= MAX_GROUPS_FOR_ALL_PAIRS:
        return list(combinations(names, 2)), 0
    every = math.comb(len(names), 2)
    notes.append(f"Of so many groups only the leader is tested, with p adjusted for all {every:,} pairs.")
    # The results picked this group, so the adjustment must count the pairs that they could have picked.
    return [(leader, name) for name in names if name != leader], every - (len(names) - 1)


def on_other_inputs(samples: Samples, pairs: Sequence[Pair], task: str | None = None) -> dict[Pair, str]:
    """The pairs that ran on different versions of some inputs, which nobody has said to keep, and those inputs."""
    if not samples.unsettled or "attempt_id" not in samples.runs:
        return {}
    runs = samples.runs[samples.runs["value"].notna()]
    tasks = runs["task"].unique() if task is None else [task]
    attempts = runs.groupby(["group", "task"])["attempt_id"].agg(list).to_dict()
    found = {}
    for a, b in pairs:
        sides = [(attempts.get((a, each), []), attempts.get((b, each), [])) for each in tasks]
        if inputs := {name: None for side in sides for name in differing_inputs(samples.unsettled, *side)}:
            found[a, b] = listed(inputs)
    return found


def counts_of(units: pd.DataFrame) -> pd.DataFrame:
    """For each group, how many runs have no result, by cause, and for `steps_to` how many got there."""
    succeeded, failed = units["status"] == "succeeded", units["status"] == "failed"
    counts = {"failed": failed, "missing": ~succeeded & ~failed, "not_finite": succeeded & ~np.isfinite(units["value"])}
    if "reached" in units:
        counts["reached"] = (units["reached"] == 1) & np.isfinite(units["value"])
    return pd.DataFrame(counts).groupby(units["group"], sort=False).sum()


def with_standing(
    groups: pd.DataFrame, samples: Samples, scores: pd.Series, contrasts: Sequence[wording.Contrast]
) -> pd.DataFrame:
    """Adds each group's `rank` by these scores, whether the tests find it `best`, and its value of each key."""
    beaten = pd.Series([each.group for each in contrasts if each.significant and each.advantage > 0]).value_counts()
    groups = groups.assign(
        rank=scores.rank(method="min", ascending=False).astype("Int64"),
        best=groups["group"].map(beaten) == len(groups) - 1,
    )
    settings = samples.settings.drop(columns="cell", errors="ignore").reindex(groups["group"]).set_axis(groups.index)
    return groups.assign(**{f"config.{key}" if key in groups else key: _typed(settings[key]) for key in settings})


def _typed(column: pd.Series) -> pd.Series:
    """Numbers, where each is written as Python writes it."""
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.astype(str).tolist() == column.tolist() else column


def _summary(name: str, results: Results, folds: int | None) -> dict[str, Any]:
    # Sorted, so that the bootstrap does not depend on the order of the rows.
    values = np.sort(results.values)
    row: dict[str, Any] = {"group": name, "n": len(values), **dict.fromkeys(SUMMARY)}
    row["mean"], row["ci_low"], row["ci_high"] = mean_with_interval(results, folds)
    if len(values):
        row["median"] = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
        row["iqm"], *interval = statistics.interquartile_mean(values)
        if not (results.scores or folds):  # The bootstrap takes the runs as independent.
            row["iqm_ci_low"], row["iqm_ci_high"] = interval
    if len(values) > 1:
        row["sd"] = np.std(values, ddof=1) if values[0] < values[-1] else 0
    return row


def _scope(samples: Samples, results: Mapping[str, Results]) -> tuple[str, str]:
    """What the tests count, as the start of a sentence and as a noun."""
    if not (scores := [run for each in results.values() for run in each.scores]):
        return "", "folds" if samples.folds else "seeds"
    if max(len(each.values) for each in results.values()) == 1:
        return f"and counting the {examples_text(scores)} of one run each, ", "examples"
    return f"and counting both the seeds and the {examples_text(scores)}, ", "seeds and examples"


def _contrast(pair: Any, flipped: bool, sign: int, other_inputs: str, has_examples: bool) -> wording.Contrast:
    one, other, estimate = pair.a, pair.b, (pair.mean_difference, pair.ci_low, pair.ci_high)
    if flipped:
        one, other, estimate = other, one, (-pair.mean_difference, -pair.ci_high, -pair.ci_low)
    difference, interval = estimate_text(*estimate)
    figures, lacks = f"difference {difference}", ""
    if math.isnan(pair.p):
        lacks = "seeds" if min(pair.n_a, pair.n_b) < 2 and not has_examples else "any spread"
    else:
        test = "paired t-test" if pair.paired else "Welch's test"
        figures += f", 95% interval {interval}, {test}, Holm p = {wording.p_text(pair.p_holm)}"
    significant = pair.p_holm < statistics.ALPHA and not other_inputs
    return wording.Contrast(one, other, sign * estimate[0], significant, figures, lacks, other_inputs)


def _some(names: pd.Series, groups: pd.DataFrame) -> str:
    return "every group" if len(names) == len(groups) > 2 else listed(names)


def _caveats(samples: Samples, groups: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    notes = wording.left_out_notes(groups)
    if samples.has_examples:
        if len(single := groups["group"][groups["n"] == 1]):
            notes.append(
                f"With one run, the interval and the tests say nothing of other seeds: {_some(single, groups)}."
            )
    elif len(small := groups["group"][groups["n"].between(1, FEW_SEEDS - 1)]):
        notes.append(f"Too small to trust an interval, with under {FEW_SEEDS} results: {_some(small, groups)}.")
    if not samples.has_examples and (groups["sd"] == 0).any() and not (groups["sd"] > 0).any():
        notes.append("Each group has one value on all its seeds, so they are one observation. Is the seed used?")
    sizes = groups.set_index("group")["n"]
    unmatched = pairs["n_a"].lt(pairs["a"].map(sizes)) | pairs["n_b"].lt(pairs["b"].map(sizes))
    few_shared = ~pairs["paired"] & pairs["p"].notna() & (pairs["shared_seeds"] > 0)
    for text, rows in {
        "Paired on the seeds that both have, without the others": pairs[unmatched],
        "Tested as independent, since too few seeds are shared": pairs[few_shared],
    }.items():
        if len(rows):
            notes.append(f"{text}: {listed(f'{row.a} with {row.b}' for row in rows.itertuples())}.")
    return notes
