"""Compares groups over several tasks. Raw scores of different tasks are never pooled."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare import wording
from replab.analysis.compare.columns import listed
from replab.analysis.compare.comparison import Results, find_baseline, left_out, pairs_to_test, t_test
from replab.analysis.compare.interval import mean_interval
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.samples import Samples
from replab.analysis.compare.scale import Scale, reference_scores
from replab.analysis.statistics import ALPHA, MIN_RUNS_FOR_BOOTSTRAP, NO_SPREAD
from replab.analysis.statistics.tasks import (
    AGGREGATES,
    Scores,
    friedman_test,
    stratified_bootstrap,
    stratified_rank_test,
    wilcoxon_test,
)
from replab.launchers.model.errors import require

MAX_GROUPS = 30
PROFILE_POINTS = 101
PAIRS = ("a", "b", "probability_of_improvement", "ci_low", "ci_high", "tasks_won", "tasks_tied", "tasks_lost", "p")


def compare_across(samples: Samples, baseline: str | None, lower_is_better: bool, scale: Scale | None) -> Comparison:
    notes, sign = list(samples.notes), -1 if lower_is_better else 1
    tasks, results = _shared_tasks(samples, notes)
    names, baseline = list(results), find_baseline(baseline, list(samples.units["group"].unique()), list(results))
    by_task = _task_table(tasks, results, sign)
    means = pd.DataFrame(sign * by_task["mean"].to_numpy().reshape(len(names), -1).T, columns=names)
    ranks = means.apply(
        lambda row: statistics.ranks(-row.to_numpy(), NO_SPREAD * row.abs().max()), axis=1, result_type="broadcast"
    )

    low, high = reference_scores(scale, str(samples.across), tasks, lower_is_better).to_numpy().T
    # The statistics take higher scores as better, and 1 as the aim. Where lower is better, they get 1 - score.
    flipped = lower_is_better and high[0] > low[0]
    zero, one = (high, low) if flipped else (low, high)
    scores = {
        name: Scores([(each.values - zero[at]) / (one[at] - zero[at]) for at, each in enumerate(own)])
        for name, own in results.items()
    }
    quantiles = np.array([np.quantile(own.values, [0.02, 0.9]) for own in scores.values()])
    thresholds = None if scale is None else np.linspace(quantiles.min(), quantiles.max(), PROFILE_POINTS)
    chosen = pairs_to_test(names, baseline)
    estimates = stratified_bootstrap(scores, chosen, thresholds)

    groups = pd.DataFrame({"n": by_task.groupby("group", sort=False)["n"].sum(), "mean_rank": ranks.mean()})
    profiles = pd.DataFrame()
    if thresholds is not None:
        aggregates, profiles = _on_users_scale({name: estimates[name] for name in names}, thresholds, flipped)
        groups = groups.join(aggregates)
    groups = groups.join(left_out(samples.units), how="right").fillna({"n": 0}).astype({"n": int}).reset_index()

    over_tasks, scaled = bool((by_task["n"] == 1).any()), means.div(np.abs(high - low), axis=0)
    rows, undecided = [], set()
    for a, b in chosen:
        won, tied, lost = map(sum, (ranks[a] < ranks[b], ranks[a] == ranks[b], ranks[a] > ranks[b]))
        if over_tasks:
            direction, p = wilcoxon_test((scaled[a] - scaled[b]).to_numpy(), NO_SPREAD * scaled.abs().max(axis=None))
            if direction * (won - lost) <= 0:  # One group wins more tasks, and the other wins by more.
                undecided.add((a, b))
        else:
            p = rank_test(results[a], results[b])
        rows.append((a, b, *estimates[a, b], won, tied, lost, p))
    pairs = pd.DataFrame(rows, columns=PAIRS)
    pairs["p_holm"] = statistics.holm(pairs["p"].tolist(), len(pairs))
    if len(names) > 2:
        statistic, p = friedman_test(ranks.to_numpy())
        undecided, so = (
            (set(chosen), ", so no pair counts as different") if over_tasks and p >= ALPHA else (undecided, "")
        )
        notes.append(f"Friedman's test of the ranks on these tasks gives {statistic:.3f}, p = {p:.3g}{so}.")
    notes += _caveats(groups, by_task, scale is not None, over_tasks, flipped)

    contrasts = [_contrast(row, back, over_tasks, undecided) for row in pairs.itertuples() for back in (False, True)]
    lead = (ranks.mean().idxmin(), "has the best mean rank", f"over these {len(tasks)} tasks ")
    sentence = wording.conclusion(samples.metric, lower_is_better, groups, contrasts, baseline, *lead)
    return Comparison(samples, baseline, lower_is_better, groups, pairs, sentence, notes, by_task, profiles)


def rank_test(a: Sequence[Results], b: Sequence[Results]) -> float:
    """The p that a run of one group is as likely to beat one of the other as to lose, on average over the tasks."""
    p, added = stratified_rank_test([each.values for each in a], [each.values for each in b])
    seeds = [seed for both in zip(a, b, strict=True) for each in both for seed in each.seeds]
    # One seed's runs on different tasks may be alike, and then are not independent. So the seeds must agree too.
    on_each_task = [len({*first.seeds, *second.seeds}) for first, second in zip(a, b, strict=True)]
    if None not in seeds and len(set(seeds)) < sum(on_each_task):
        by_seed = np.bincount(np.unique(np.array(seeds), return_inverse=True)[1], added)
        p = max(p, statistics.paired_test(np.zeros(len(by_seed)), by_seed).p_value or 0)
    return p


def _shared_tasks(samples: Samples, notes: list[str]) -> tuple[list[str], dict[str, list[Results]]]:
    """The tasks on which every group has a result, and each group's results on them."""
    finite = samples.units[np.isfinite(samples.units["value"])]
    found = {key: Results.of(rows) for key, rows in finite.groupby(["group", "task"], sort=False)}
    names, tasks = list(finite["group"].unique()), list(samples.units["task"].unique())
    require(len(names) <= MAX_GROUPS, f"--across takes up to {MAX_GROUPS} groups, not {len(names)}; use --where")
    lacking = {task: absent for task in tasks if (absent := [name for name in names if (name, task) not in found])}
    gaps = [f"{task} (no result of {listed(absent)})" for task, absent in lacking.items()]
    advice = "choose the groups with --by and --where"
    require(names and len(lacking) < len(tasks), f"no task has results of every group: {listed(gaps)}; {advice}")
    notes += [f"Left out for every group: {listed(gaps, 20)}."] if gaps else []
    tasks = [task for task in tasks if task not in lacking]
    return tasks, {name: [found[name, task] for task in tasks] for name in names}


def _task_table(tasks: Sequence[str], results: Mapping[str, Sequence[Results]], sign: int) -> pd.DataFrame:
    """A group is `best` on a task where the comparison on that task alone finds it better than each other group."""
    best = set()
    for place, task in enumerate(tasks):
        tests = {(a, b): t_test(results[a][place], results[b][place]) for a, b in combinations(results, 2)}
        tests = {pair: test for pair, test in tests.items() if test["p"] is not None}
        adjusted = statistics.holm([test["p"] for test in tests.values()], len(tests))
        winners = [
            a if sign * test["mean_difference"] > 0 else b
            for ((a, b), test), p in zip(tests.items(), adjusted, strict=True)
            if p < ALPHA
        ]
        best |= {(name, task) for name in winners if winners.count(name) == len(results) - 1}
    rows = [
        (name, task, len(each.values), *mean_interval(each.values), (name, task) in best)
        for name, own in results.items()
        for task, each in zip(tasks, own, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["group", "task", "n", "mean", "ci_low", "ci_high", "best"])
    return table.astype({"ci_low": float, "ci_high": float})


def _on_users_scale(
    estimates: Mapping[str, np.ndarray], thresholds: np.ndarray, flipped: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The aggregates and the profiles, from each group's bootstrap."""
    aggregates, profiles = {}, []
    for name, found in estimates.items():
        centres, gap, shares = np.split(found.T, [3, 4])
        aggregates[name] = np.append(1 - centres[:, [0, 2, 1]] if flipped else centres, gap)
        profile = pd.DataFrame(shares, columns=["share", "ci_low", "ci_high"])
        profiles.append(profile.assign(group=name, threshold=1 - thresholds if flipped else thresholds))
    columns = [aggregate + end for aggregate in AGGREGATES for end in ("", "_ci_low", "_ci_high")]
    return pd.DataFrame(aggregates, index=columns).T, pd.concat(profiles, ignore_index=True)


def _contrast(pair: Any, back: bool, over_tasks: bool, undecided: set[tuple[str, str]]) -> wording.Contrast:
    one, other, won, lost = pair.a, pair.b, pair.tasks_won, pair.tasks_lost
    estimate = (pair.probability_of_improvement, pair.ci_low, pair.ci_high)
    if back:
        one, other, won, lost, estimate = other, one, lost, won, (1 - estimate[0], 1 - estimate[2], 1 - estimate[1])
    figures = f"probability of improvement {estimate[0]:.2f}, ahead on {won} tasks and behind on {lost}"
    figures += f""", {"Wilcoxon's test" if over_tasks else "rank test"}, Holm p = {wording.p_text(pair.p_holm)}"""
    advantage = won - lost if over_tasks else estimate[0] - 0.5
    return wording.Contrast(one, other, advantage, pair.p_holm < ALPHA and (pair.a, pair.b) not in undecided, figures)


def _caveats(groups: pd.DataFrame, tasks: pd.DataFrame, scaled: bool, over_tasks: bool, flipped: bool) -> Iterator[str]:
    yield from wording.left_out_notes(groups)
    runs = tasks.groupby("group", sort=False)["n"].agg(["min", "max"])
    if len(few := runs.index[runs["min"].between(2, MIN_RUNS_FOR_BOOTSTRAP - 1)]):
        yield f"Intervals with ~ are approximate and too narrow, at under ten runs on a task: {listed(few)}."
    if over_tasks:
        single = listed(runs.index[runs["min"] == 1])
        yield f"With a single run on a task there are no intervals ({single}), and the tests are of the tasks' means."
    if not scaled:
        weighs = " Wilcoxon's test gives more weight to the tasks with larger scores." * over_tasks
        yield f"Without a common scale there are no aggregates: give --normalise FILE, or --normalise none.{weighs}"
        return
    if len(uneven := runs.index[runs["min"] < runs["max"]]):
        yield f"Tasks with more runs weigh more in the IQM, the optimality gap and the profile of {listed(uneven)}."
    signs = {"mean_rank": -1, "optimality_gap": -1} | dict.fromkeys(["mean", "median", "iqm"], -1 if flipped else 1)
    firsts = {name: groups["group"][(sign * groups[name]).idxmax()] for name, sign in signs.items()}
    if others := [f"{first} by the {name}" for name, first in firsts.items() if first != firsts["mean_rank"]]:
        yield f"The measures disagree on who leads: {firsts['mean_rank']} by mean rank, but {listed(others)}."
