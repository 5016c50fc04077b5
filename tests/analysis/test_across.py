"""Comparisons over several tasks, against plain NumPy and SciPy."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from replab.analysis.compare.figure import figures_of
from replab.analysis.compare.functions import compare
from replab.analysis.statistics.tasks import AGGREGATES, Scores
from replab.commands.compare import add_commands
from replab.launchers.model.errors import InputError
from replab.launchers.terminal.exits import OneLineParser

pytestmark = pytest.mark.filterwarnings("error")

TASKS = [f"task {number}" for number in range(8)]
REFERENCE = pd.DataFrame({"game": TASKS, "low": np.arange(8.0), "high": np.arange(8) + 10.0 ** (np.arange(8) % 4)})


def runs_of(sizes=(12, 5, 7), shifts=(0.9, 0.5, 0.45)):
    """`scaled` has ties, and `score` is the same on each task's own scale."""
    rng = np.random.default_rng(0)
    rows = [
        (method, task, seed, round(rng.normal(shift, 0.3), 1))
        for method, size, shift in zip("ABC", sizes, shifts, strict=False)
        for task in TASKS
        for seed in range(size)
    ]
    runs = pd.DataFrame(rows, columns=["method", "game", "seed", "scaled"]).merge(REFERENCE)
    return runs.assign(score=runs["low"] + runs["scaled"] * (runs["high"] - runs["low"]))


def across(runs, metric="score", **options):
    return compare(runs, metric, "method", across="game", **options)


def matrix(runs, method, column="scaled"):
    return runs[runs["method"] == method].pivot(index="game", columns="seed", values=column).to_numpy()


def aggregates(scores):
    means, every = scores.mean(axis=-1), scores.reshape(*scores.shape[:-2], -1)
    return [means.mean(-1), np.median(means, -1), stats.trim_mean(every, 0.25, -1), 1 - np.minimum(every, 1).mean(-1)]


def improvement(first, second):
    return np.mean((np.sign(first[..., :, None] - second[..., None, :]) + 1) / 2, axis=(-1, -2, -3))


def resampled(scores, rng):
    return np.take_along_axis(scores[None], rng.integers(scores.shape[1], size=(5000, *scores.shape)), axis=2)


def test_the_estimates_and_their_intervals():
    runs, rng = runs_of(), np.random.default_rng(1)
    found = across(runs, normalise=REFERENCE)
    groups, scores = found.groups.set_index("group"), {name: matrix(runs, name) for name in "ABC"}
    for name, own in scores.items():
        for key, value, again in zip(AGGREGATES, aggregates(own), aggregates(resampled(own, rng)), strict=True):
            row = groups.loc[f"method={name}", [key, f"{key}_ci_low", f"{key}_ci_high"]].tolist()
            assert row[0] == approx(value)
            interval = [np.nan, np.nan] if key == "median" else np.quantile(again, [0.025, 0.975])
            assert row[1:] == approx(interval, abs=0.25 * again.std(), nan_ok=True)
        profile = found.profiles[found.profiles["group"] == f"method={name}"]
        profile = profile[abs(profile["threshold"] - profile["threshold"].round(1)) > 1e-9]  # Clear of the ties.
        assert list(profile["share"]) == approx([np.mean(own > at) for at in profile["threshold"]])
    means = np.array([own.mean(axis=1) for own in scores.values()]).round(9)
    assert list(groups["mean_rank"]) == approx(stats.rankdata(-means, axis=0).mean(axis=1))
    assert f"gives {stats.friedmanchisquare(*means).statistic:.3f}, p = " in str(found)
    for row, (a, b) in zip(found.pairs.itertuples(), combinations("ABC", 2), strict=True):
        again = improvement(resampled(scores[a], rng), resampled(scores[b], rng))
        assert row.probability_of_improvement == approx(improvement(scores[a], scores[b]))
        assert [row.ci_low, row.ci_high] == approx(np.quantile(again, [0.025, 0.975]), abs=0.25 * again.std())
        ahead = np.sign(means["ABC".index(a)] - means["ABC".index(b)]).tolist()
        assert (row.tasks_won, row.tasks_tied, row.tasks_lost) == tuple(map(ahead.count, (1, 0, -1)))
    assert "over these 8 tasks method=A has the best mean rank, and is better than" in found.sentence
    assert "too narrow, at under ten runs on a task: method=B and method=C." in str(found)


def test_counts_give_what_the_resampled_runs_would():
    rng = np.random.default_rng(0)
    first, second = (Scores([rng.integers(5, size=size) / 3 for size in sizes]) for sizes in ([3, 9, 2], [4, 1, 6]))
    counts = first.resample(rng, 1), second.resample(rng, 1)
    ours, theirs = (
        np.split(scores.values.repeat(drawn[0]), scores.starts[1:])
        for scores, drawn in zip((first, second), counts, strict=True)
    )
    every, means = np.concatenate(ours), [task.mean() for task in ours]
    expected = [np.mean(means), np.median(means), stats.trim_mean(every, 0.25), 1 - np.minimum(every, 1).mean()]
    assert first.aggregates(counts[0], np.array([1.0]))[0] == approx([*expected, np.mean(every > 1)])
    chances = [stats.mannwhitneyu(a, b).statistic / len(a) / len(b) for a, b in zip(ours, theirs, strict=True)]
    assert first.improvement_over(second)(*counts) == approx([np.mean(chances)])


def test_without_a_scale_nothing_depends_on_the_tasks_scales_or_the_order_of_rows():
    runs = runs_of()
    raw, scaled = across(runs.sample(frac=1, random_state=0)), across(runs, "scaled", normalise="none")
    assert list(raw.groups) == ["group", "n", "mean_rank", "failed", "missing", "not_finite", "rank", "best", "method"]
    pd.testing.assert_frame_equal(raw.groups, scaled.groups[list(raw.groups)])
    pd.testing.assert_frame_equal(raw.pairs, scaled.pairs)


def test_a_task_marks_its_best_only_where_its_own_comparison_does():
    runs = runs_of()
    tasks = across(runs).tasks
    for task, rows in tasks.groupby("task"):
        alone = compare(runs[runs["game"] == task], "score", "method")
        assert rows[["n", "mean", "ci_low", "ci_high"]].to_numpy() == approx(alone.groups.iloc[:, 1:5].to_numpy())
        assert list(rows["best"]) == [f"{name} is best" in alone.sentence for name in rows["group"]]
    assert 0 < tasks["best"].sum() < len(TASKS)


def test_lower_is_better_mirrors_higher():
    runs = runs_of()
    higher, errors = across(runs, "scaled", normalise="none"), runs.assign(error=1 - runs["scaled"])
    lower = across(errors, "error", normalise="none", lower_is_better=True)
    assert list(lower.groups["iqm_ci_low"]) == approx(list(1 - higher.groups["iqm_ci_high"]))
    for key in ("mean_rank", "optimality_gap"):
        assert list(lower.groups[key]) == approx(list(higher.groups[key]))
    pd.testing.assert_frame_equal(lower.pairs, higher.pairs)
    turned = across(errors, "error", normalise=REFERENCE.assign(low=1, high=0), lower_is_better=True)
    pd.testing.assert_frame_equal(turned.groups, higher.groups)


def test_no_pair_differs_unless_friedmans_test_finds_a_difference():
    # A is just ahead of B on every task, and four others are by turns far ahead of both and far behind.
    rows = [("A", task, 0.1 + task / 100) for task in range(10)] + [("B", task, 0) for task in range(10)]
    rows += [
        (name, task, (-1) ** task * (1 + (task // 2 + at) % 4)) for at, name in enumerate("CDEF") for task in range(10)
    ]
    found = across(pd.DataFrame(rows, columns=["method", "game", "score"]), baseline="B")
    assert found.pairs["p_holm"].min() < 0.05 and "no pair counts as different" in str(found)
    assert "worse than" not in found.sentence


def test_with_one_result_each_the_tests_are_over_tasks():
    runs = runs_of((1, 1, 1), (3, 0.5, 0.45))
    runs["scaled"] += np.random.default_rng(0).normal(0, 0.01, len(runs))
    found, scores = across(runs, "scaled", normalise="none"), [matrix(runs, name)[:, 0] for name in "ABC"]
    assert list(found.pairs["p"]) == approx([stats.wilcoxon(a, b).pvalue for a, b in combinations(scores, 2)])
    assert found.pairs["p_holm"].min() == approx(min(3 * found.pairs["p"].min(), 1))
    assert f"p = {stats.friedmanchisquare(*scores).pvalue:.3g}" in str(found)
    assert "method=A has the best mean rank, and is better than" in found.sentence
    for frame in (found.groups, found.pairs, found.tasks):
        assert frame.filter(like="ci_").isna().all(axis=None)


def test_a_task_that_a_group_lacks_is_left_out_for_all_and_lost_seeds_are_told():
    runs = runs_of()
    runs.loc[(runs["method"] == "A") & (runs["game"] == "task 3"), "score"] = np.nan
    found, without = across(runs), across(runs[runs["game"] != "task 3"])
    pd.testing.assert_frame_equal(found.pairs, without.pairs)
    assert "Left out for every group: task 3 (no result of method=A)." in found.notes
    assert "But method=A lost more seeds than" in found.sentence
    assert across(runs, worst=-9).tasks["task"].nunique() == 8


def test_pooling_tasks_gets_a_warning_that_offers_across(capsys):
    runs = runs_of()[["method", "game", "seed", "score"]]
    assert "pooled" in str(compare(runs.drop(columns="seed"), "score", "method"))
    assert "give --across game" in capsys.readouterr().err
    assert "give --across game" in str(compare(runs, "score", "method"))


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (REFERENCE[1:], "no row for task 0"),
        (pd.concat([REFERENCE, REFERENCE[:1]]), "more than one row for task 0"),
        (REFERENCE.assign(high=3), "no usable range for task 3"),
        (REFERENCE.assign(high=np.nan), "no usable range"),
        (REFERENCE.rename(columns={"low": "random"}), "no column 'low'"),
        ("no such file.csv", "is not a file"),
    ],
)
def test_a_bad_reference_is_refused(reference, cause):
    with pytest.raises(InputError, match=cause):
        across(runs_of(), normalise=reference)


def test_the_command_writes_the_files_of_the_function(tmp_path, capsys):
    runs = runs_of().replace("task 0", "50%_&")
    runs.to_csv(tmp_path / "runs.csv", index=False)
    reference = REFERENCE.replace("task 0", "50%_&")
    reference.rename(columns=str.title).to_csv(tmp_path / "my scale.csv", sep=";", decimal=",", index=False)
    parser = OneLineParser()
    add_commands(parser.add_subparsers())
    files = {"--csv": "runs.csv", "--normalise": "my scale.csv", "--out": "command"}
    flags = [f"{flag}={tmp_path / name}" for flag, name in files.items()]
    args = parser.parse_args(["compare", "--metric", "score", "--by", "method", "--across", "game", *flags])
    assert args.run(args) == 0
    found = across(runs, normalise=reference)
    assert capsys.readouterr().out.endswith(f"{found}\n")
    for path in found.save(tmp_path / "function"):
        assert path.suffix == ".pdf" or path.read_bytes() == (tmp_path / "command" / path.name).read_bytes()
    table = (tmp_path / "command/table.tex").read_text()
    assert r"{score} & {A} & {B} & {C} \\" in table and r"{50\%\_\&} & $" in table
    assert table.count(r"\mathbf") == found.tasks["best"].sum() and table.isascii()
    figures = [panel for panels in figures_of(found).values() for panel in panels]
    assert len(figures) == 6 and json.dumps([figure.to_json() for figure in figures], allow_nan=False)


def test_a_wide_file_may_have_a_row_for_each_task(tmp_path, capsys):
    (tmp_path / "table.csv").write_text("Dataset,ours,theirs\n" + "".join(f"d{n},{2 * n + 1},{n}\n" for n in range(7)))
    parser = OneLineParser()
    add_commands(parser.add_subparsers())
    args = parser.parse_args(["compare", "--csv", str(tmp_path / "table.csv"), "--across", "dataset"])
    assert args.run(args) == 0
    assert f"ahead on 7 tasks and behind on 0, Wilcoxon's test, Holm p = {2 / 2**7:.2g}" in capsys.readouterr().out


def test_a_group_that_wins_more_tasks_but_by_less_is_not_called_better():
    differences = [*np.linspace(0.01, 0.02, 52), *np.linspace(-2, -1, 48)]
    rows = [row for task, gain in enumerate(differences) for row in [("A", task, gain), ("B", task, 0)]]
    found = across(pd.DataFrame(rows, columns=["method", "game", "score"]), normalise="none")
    assert found.pairs["p_holm"][0] < 0.05 and "better than" not in found.sentence


def test_groups_without_any_result_or_rival():
    runs = runs_of()
    runs.loc[runs["method"] == "B", "score"] = np.nan
    found = across(runs, normalise=REFERENCE)
    assert found.groups[["n", "missing"]].to_numpy().tolist() == [[96, 0], [0, 40], [56, 0]]
    assert "Missing, and left out: 40 of method=B." in str(found) and len(figures_of(found)) == 3
    alone = compare(runs[runs["method"] == "A"], "score", across="game", normalise=REFERENCE)
    assert alone.groups["iqm"][0] == found.groups["iqm"][0] and "nothing to compare" in str(alone)
    assert "<td>task 7</td>" in alone._repr_html_()


def test_equal_medians_are_no_lead():
    rows = [("A", task, score) for task, score in enumerate([0, 0, 5, 6, 6])]
    rows += [("B", task, score) for task, score in enumerate([1, 1, 5, 7, 7])]
    assert "disagree" not in str(across(pd.DataFrame(rows, columns=["method", "game", "score"]), normalise="none"))


def test_seeds_that_change_nothing_are_one_run():
    once = runs_of((1, 1))
    repeated = pd.concat(once.assign(seed=seed) for seed in range(10))
    assert across(repeated).pairs["p"][0] == across(once).pairs["p"][0]
