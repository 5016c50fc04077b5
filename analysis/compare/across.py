"""Compares groups over several tasks. Raw scores of different tasks are never pooled."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare import wording
from replab.analysis.compare.columns import listed
from replab.analysis.compare.comparison import counts_of, find_baseline, on_other_inputs, pairs_to_test, with_standing
from replab.analysis.compare.observations import Results, mean_with_interval, results_by, t_test
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.samples import Samples
from replab.analysis.compare.scale import Scale, reference_scores
from replab.analysis.statistics import ALPHA, MIN_RUNS_FOR_BOOTSTRAP, NO_SPREAD
from replab.analysis.statistics.means import is_constant
from replab.analysis.statistics.tasks import (
    AGGREGATES,
    Scores,
    friedman_test,
    stratified_bootstrap,
    stratified_rank_test,
    wilcoxon_test,
)
from replab.launchers.model.errors import require

#: With more groups, the bootstrap would take minutes.
MAX_GROUPS_FOR_INTERVALS = 30
PROFILE_POINTS = 101
PAIRS = ("a", "b", "probability_of_improvement", "ci_low", "ci_high", "tasks_won", "tasks_tied", "tasks_lost", "p")

#: Each group's results on each task.
ByGroup = Mapping[str, Sequence[Results]]


def compare_across(samples: Samples, baseline: str | None, scale: Scale | None) -> Comparison:
    notes, sign = list(samples.notes), -1 if samples.lower_is_better else 1
    tasks, results = _shared_tasks(samples, notes)
    names = list(results)
    baseline, by_task = find_baseline(baseline, samples, names), _task_table(samples, tasks, results)
    means = sign * by_task["mean"].to_numpy().reshape(len(names), -1).T
    ranks = pd.DataFrame([statistics.ranks(-row, NO_SPREAD * np.abs(row).max()) for row in means], columns=names)
    leader = ranks.mean().idxmin()
    chosen, untested = pairs_to_test(names, baseline, leader, notes)
    outdated = on_other_inputs(samples, chosen)

    low, high = reference_scores(scale, str(samples.across), tasks, samples.lower_is_better).to_numpy().T
    # The statistics take higher scores as better, and 1 as the aim. Where lower is better, they get 1 - score.
    flipped = samples.lower_is_better and high[0] > low[0]
    zero, one = (high, low) if flipped else (low, high)
    scores = {
        name: Scores([(each.values - zero[at]) / (one[at] - zero[at]) for at, each in enumerate(own)])
        for name, own in results.items()
    }
    quantiles = np.array([np.quantile(own.values, [0.02, 0.9]) for own in scores.values()])
    thresholds = None if scale is None else np.linspace(quantiles.min(), quantiles.max(), PROFILE_POINTS)
    why_means = _why_means_are_tested(samples, results)
    resample = not (samples.has_examples or samples.folds) and len(names) <= MAX_GROUPS_FOR_INTERVALS
    estimates = stratified_bootstrap(scores, chosen, thresholds, resample)

    groups = pd.DataFrame({"n": by_task.groupby("group", sort=False)["n"].sum(), "mean_rank": ranks.mean()})
    profiles = pd.DataFrame()
    if thresholds is not None:
        aggregates, profiles = _on_users_scale({name: estimates[name] for name in names}, thresholds, flipped)
        groups = groups.join(aggregates)
    groups = groups.join(counts_of(samples.units), how="right").fillna({"n": 0}).astype({"n": int}).reset_index()

    scaled = pd.DataFrame(means / np.abs(high - low)[:, None], columns=names)
    rows, undecided, tolerance = [], set(), NO_SPREAD * scaled.abs().max(axis=None)
    for a, b in chosen:
        won, tied, lost = map(sum, (ranks[a] < ranks[b], ranks[a] == ranks[b], ranks[a] > ranks[b]))
        if why_means:
            direction, p = wilcoxon_test((scaled[a] - scaled[b]).to_numpy(), tolerance)
            if direction * (won - lost) <= 0:  # One group wins more tasks, and the other wins by more.
                undecided.add((a, b))
        else:
            p = rank_test(results[a], results[b])
        rows.append((a, b, *estimates[a, b], won, tied, lost, p))
    pairs = pd.DataFrame(rows, columns=PAIRS)
    pairs["p_holm"] = statistics.holm(pairs["p"].tolist(), len(pairs) + untested)
    if len(names) > 2:
        statistic, p = friedman_test(ranks.to_numpy())
        so = ""
        if why_means and p >= ALPHA:
            undecided, so = set(chosen), ", so no pair counts as different"
        notes.append(f"Friedman's test of the ranks on these tasks gives {statistic:.3f}, p = {p:.3g}{so}.")
    notes += _caveats(groups, by_task, scale is not None, why_means, flipped)

    contrasts = [
        _contrast(row, back, bool(why_means), (row.a, row.b) in undecided, outdated.get((row.a, row.b), ""))
        for row in pairs.itertuples()
        for back in (False, True)
    ]
    lead = wording.lead_of(-groups["mean_rank"], groups["group"] == leader, "the best mean rank")
    scope = f"over these {len(tasks)} tasks "
    advice = ["For aggregates, give --normalise FILE, or --normalise none if the tasks share a scale."] * (
        scale is None
    )
    return Comparison(
        samples=samples,
        baseline=baseline,
        lower_is_better=samples.lower_is_better,
        groups=with_standing(groups, samples, -groups["mean_rank"], contrasts),
        pairs=pairs,
        sentence=wording.conclusion(samples, groups, contrasts, baseline, leader, lead, scope, "results"),
        notes=notes,
        advice=samples.advice + advice + wording.advice(groups, contrasts),
        tasks=by_task.assign(task=[samples.labels.get(task, task) for task in by_task["task"]]),
        profiles=profiles,
    )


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
    found = {key: own for key, own in results_by(samples.units, ["group", "task"]).items() if len(own.values)}
    names, tasks = list(dict.fromkeys(name for name, _ in found)), list(samples.units["task"].unique())
    lacking = {task: absent for task in tasks if (absent := [name for name in names if (name, task) not in found])}
    gaps = [f"{task} (no result of {listed(absent)})" for task, absent in lacking.items()]
    advice = "choose the groups with --by and --where"
    require(names and len(lacking) < len(tasks), f"no task has results of every group: {listed(gaps)}; {advice}")
    notes += [f"Left out for every group: {listed(gaps, 20)}."] if gaps else []
    tasks = [task for task in tasks if task not in lacking]
    return tasks, {name: [found[name, task] for task in tasks] for name in names}


def _why_means_are_tested(samples: Samples, results: ByGroup) -> str:
    """Why the runs cannot be ranked as independent observations. It is empty if they can."""
    if single := [name for name, own in results.items() if any(len(each.values) == 1 for each in own)]:
        return f"With a single run on a task there are no intervals ({listed(single)})"
    if samples.has_examples or samples.folds:
        shared = "examples" if samples.has_examples else "training data"
        return f"The runs on a task share their {shared}, so there are no intervals over tasks"
    constant = [name for name, own in results.items() if all(is_constant(each.values) for each in own)]
    return f"{listed(constant)} have one value on all the seeds of a task" if len(constant) > 1 else ""


def _task_table(samples: Samples, tasks: Sequence[str], results: ByGroup) -> pd.DataFrame:
    best = [_best_on(samples, task, {name: own[at] for name, own in results.items()}) for at, task in enumerate(tasks)]
    rows = [
        (name, task, len(each.values), *mean_with_interval(each, samples.folds), name == winner)
        for name, own in results.items()
        for task, each, winner in zip(tasks, own, best, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["group", "task", "n", "mean", "ci_low", "ci_high", "best"])
    return table.astype({"ci_low": float, "ci_high": float})


def _best_on(samples: Samples, task: str, results: Mapping[str, Results]) -> str | None:
    """The group that the comparison on this task alone finds better than each other, if there is one."""
    sign = -1 if samples.lower_is_better else 1
    leader = max(results, key=lambda name: sign * results[name].values.mean())
    chosen, untested = pairs_to_test(list(results), None, leader, [])
    tests = {(a, b): t_test(results[a], results[b], samples.folds, f"{a} and {b} on {task}") for a, b in chosen}
    tests = {pair: test for pair, test in tests.items() if test["p"] is not None}
    adjusted = statistics.holm([test["p"] for test in tests.values()], len(tests) + untested)
    outdated = on_other_inputs(samples, list(tests), task)
    wins = Counter(
        a if sign * test["mean_difference"] > 0 else b
        for ((a, b), test), p in zip(tests.items(), adjusted, strict=True)
        if p < ALPHA and (a, b) not in outdated
    )
    return next((name for name, count in wins.items() if count == len(results) - 1), None)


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


def _contrast(pair: Any, back: bool, of_means: bool, undecided: bool, other_inputs: str) -> wording.Contrast:
    one, other, won, lost, chance = pair.a, pair.b, pair.tasks_won, pair.tasks_lost, pair.probability_of_improvement
    if back:
        one, other, won, lost, chance = other, one, lost, won, 1 - chance
    test = "Wilcoxon's test" if of_means else "rank test"
    figures = f"probability of improvement {chance:.2f}, ahead on {won} tasks and behind on {lost}"
    figures += f", {test}, Holm p = {wording.p_text(pair.p_holm)}"
    significant = pair.p_holm < ALPHA and not (undecided or other_inputs)
    return wording.Contrast(
        one, other, won - lost if of_means else chance - 0.5, significant, figures, "", other_inputs
    )


def _caveats(groups: pd.DataFrame, tasks: pd.DataFrame, scaled: bool, why_means: str, flipped: bool) -> Iterator[str]:
    yield from wording.left_out_notes(groups)
    runs = tasks.groupby("group", sort=False)["n"].agg(["min", "max"])
    if len(runs) > MAX_GROUPS_FOR_INTERVALS:
        yield f"With more than {MAX_GROUPS_FOR_INTERVALS} groups, there are no intervals over tasks."
    elif len(few := runs.index[runs["min"].between(2, MIN_RUNS_FOR_BOOTSTRAP - 1)]):
        yield f"Intervals with ~ are approximate and too narrow, at under ten runs on a task: {listed(few)}."
    if why_means:
        yield f"{why_means}, and the tests are of the tasks' means."
    if not scaled:
        weighs = " Wilcoxon's test gives more weight to the tasks with larger scores." * bool(why_means)
        yield f"Without a common scale there are no aggregates.{weighs}"
        return
    if len(uneven := runs.index[runs["min"] < runs["max"]]):
        yield f"Tasks with more runs weigh more in the IQM, the optimality gap and the profile of {listed(uneven)}."
    signs = {"optimality_gap": -1} | dict.fromkeys(["mean", "median", "iqm"], -1 if flipped else 1)
    by_rank, others = wording.is_first(-groups["mean_rank"]), []
    for name, sign in signs.items():
        first = wording.is_first(sign * groups[name])
        if not (first & by_rank).any():
            others.append(f"{listed(groups['group'][first])} by the {name}")
    if others:
        leaders = listed(groups["group"][by_rank])
        yield f"The measures disagree on who leads: {leaders} by mean rank, but {listed(others)}."
