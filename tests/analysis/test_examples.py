"""Metrics with a score for each example: how they are stored, compared, planned for and judged."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import replab
from replab.analysis.statistics.examples import ExampleScores, variance_parts
from replab.analysis.verdicts import rules
from replab.launchers.evidence import examples
from replab.launchers.model.errors import InputError, ReplabError
from replab.pipeline.checks.examples import columns_logged_by

pytestmark = pytest.mark.filterwarnings("error")


def scores(seeds=4, count=30, seed=0):
    """Seeds and examples both have effects of their own."""
    rng = np.random.default_rng(seed)
    return rng.normal(0, 0.3, (seeds, 1)) + rng.normal(size=count) + rng.normal(size=(seeds, count))


def runs_of(matrix, clusters=None):
    ids = np.arange(matrix.shape[1])
    return [ExampleScores(ids, ids if clusters is None else clusters, row) for row in matrix]


def by_hand(matrix, clusters=None):
    """The variance of the mean, and its degrees of freedom."""
    (seeds, count), deviations = matrix.shape, matrix.mean(axis=0) - matrix.mean()
    residuals = matrix - matrix.mean(axis=1, keepdims=True) - deviations
    a, b, degrees = matrix.mean(axis=1).var(ddof=1) / seeds, deviations.var(ddof=1) / count, count - 1
    if clusters is not None:
        sums = pd.Series(deviations).groupby(clusters).sum()
        b, degrees = len(sums) / (len(sums) - 1) * (sums**2).sum() / count**2, len(sums) - 1
    c = (residuals**2).sum() / (seeds - 1) / (count - 1) / (seeds * count)
    variance = max(a + b - c, a, b)
    return variance, variance**2 / (a**2 / (seeds - 1) + b**2 / degrees + c**2 / (seeds - 1) / (count - 1))


def table(**arms):
    rows = [
        (arm, seed, f"q{example}", example // 5, value)
        for arm, matrix in arms.items()
        for (seed, example), value in np.ndenumerate(matrix)
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "id", "topic", "score"])


def compared(frame, **options):
    return replab.compare(frame, "score", "arm", example="id", **options)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("clusters", [None, np.arange(30) % 7])
def test_the_variance_counts_seeds_and_examples(seed, clusters):
    matrix = scores(seed=seed)
    assert variance_parts(runs_of(matrix, clusters)).total == approx(by_hand(matrix, clusters))


@pytest.mark.parametrize("cluster", [None, "topic"])
def test_a_table_in_any_order_gets_that_test(cluster):
    a, b = scores(), scores(seed=1)
    found = compared(table(a=a, b=b).sample(frac=1, random_state=0), cluster=cluster)
    clusters = cluster and np.arange(30) // 5
    variance, degrees = by_hand(a - b, clusters)
    assert found.pairs["p"][0] == approx(2 * stats.t.sf(abs((a - b).mean()) / math.sqrt(variance), degrees))
    variance, degrees = by_hand(a, clusters)
    assert found.groups["ci_low"][0] == approx(stats.t.ppf(0.025, degrees, a.mean(), math.sqrt(variance)))
    assert "counting both the seeds and the 30 examples" in found.sentence


@pytest.mark.parametrize("copies", [1, 5])
def test_one_seed_or_an_unused_one_leaves_the_paired_test_over_examples(copies):
    a, b = scores(1), scores(1, seed=1)
    found = compared(table(a=a.repeat(copies, axis=0), b=b.repeat(copies, axis=0)))
    assert found.pairs["p"][0] == approx(stats.ttest_rel(a[0], b[0]).pvalue)


def test_seeds_with_examples_of_their_own_get_the_test_over_seeds():
    a, b = scores(), scores(seed=1)
    frame = table(a=a, b=b)
    found = compared(frame.assign(id=frame["id"] + " of " + frame["seed"].astype(str)))
    assert found.pairs["p"][0] == approx(stats.ttest_rel(a.mean(axis=1), b.mean(axis=1)).pvalue)


def test_runs_without_seeds_are_told_apart_by_another_column_and_still_share_their_examples():
    a, b = scores() + 10 * np.arange(30), scores(seed=1) + 10 * np.arange(30)
    pair = compared(table(a=a, b=b).rename(columns={"seed": "run"})).pairs.iloc[0]
    assert (pair.paired, pair.n_a) == (False, 4)
    assert pair.ci_high - pair.ci_low < 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame[1:], r"on seed 0, arm=a and arm=b have different examples \(29 and 30"),
        (lambda frame: pd.concat([frame, frame[:1]]), "arm=a seed=0 has the id q0 more than once"),
        (lambda frame: frame.assign(topic=frame["topic"].mask(frame.index == 30, 9)), "q0 in another cluster"),
        (lambda frame: frame.assign(id=frame["id"].mask(frame.index == 3)), "some rows have no id"),
    ],
)
def test_examples_that_cannot_be_compared_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        compared(change(table(a=scores(), b=scores())), cluster="topic")


def test_one_cluster_gives_no_test():
    found = compared(table(a=scores(), b=scores(seed=1)).assign(topic=0), cluster="topic")
    assert found.pairs["p"].isna().all()
    assert found.groups["ci_low"].isna().all()


def test_a_lost_run_gets_the_worst_score_on_every_example():
    a, b = scores(), scores(seed=1)
    lost, scored = a.copy(), a.copy()
    lost[0], scored[0] = np.nan, -9
    pd.testing.assert_frame_equal(compared(table(a=lost, b=b), worst=-9).pairs, compared(table(a=scored, b=b)).pairs)


def test_the_effect_of_a_key_with_two_values_is_its_test_over_seeds_and_examples():
    cells = {(a, b): scores(seed=2 * a + b) for a in (0, 1) for b in (0, 1)}
    frame = pd.concat(table(x=matrix).assign(a=a, b=b) for (a, b), matrix in cells.items())
    effects = replab.compare(frame, "score", ["a", "b"], example="id").effects.set_index("term")
    pair = replab.compare(frame, "score", "a", example="id").pairs.iloc[0]
    assert effects.loc["a", ["F", "p"]].tolist() == approx([pair.t**2, pair.p])


def test_over_tasks_the_seeds_alone_make_no_winner():
    """One arm is ahead on three tasks by the luck of their examples, and every seed agrees."""
    noise = np.random.default_rng(0).normal(0, 0.001, (2, 8, 30))
    frame = pd.concat(
        table(a=scores(1, seed=task) + noise[0] + 0.1, b=scores(1, seed=task)[:, ::-1] + noise[1]).assign(task=task)
        for task in range(3)
    )
    found = compared(frame, across="task")
    assert "better than" not in found.sentence
    assert not found.tasks["best"].any()


@pytest.mark.parametrize(("by_seed", "by_example", "helps"), [(0, 1, "examples"), (1, 0, "seeds")])
def test_power_says_whether_seeds_or_examples_would_help(by_seed, by_example, helps):
    rng = np.random.default_rng(0)
    gains = by_seed * rng.normal(size=(5, 1)) + by_example * rng.normal(size=100) + rng.normal(0, 0.01, (5, 100))
    plan = replab.power(table(a=gains, b=np.zeros((5, 100))), "score", "arm", example="id", effect=0.1)
    sd = gains.mean(axis=int(helps == "seeds")).std(ddof=1)
    assert getattr(plan, helps) == approx((2.8016 * sd / 0.1) ** 2, rel=0.02)
    assert getattr(plan, "seeds" if helps == "examples" else "examples") is None


@pytest.mark.parametrize("test", ["paired_t", "not_worse", "equivalent"])
def test_a_claim_counts_the_examples(test):
    gains = scores()
    rule = {"test": test, "metric": "m", "treated": "a", "control": "b", "better": "higher", "alpha": 0.05, "margin": 1}
    finding = rules.ON_ARMS[test](rule, [0] * 4, gains.mean(axis=1), None, runs_of(gains))
    variance, degrees = by_hand(gains)
    room = {"paired_t": abs(gains.mean()), "not_worse": 1 + gains.mean(), "equivalent": 1 - abs(gains.mean())}[test]
    sides = 2 if test == "paired_t" else 1
    assert finding.test.p_value == approx(sides * stats.t.sf(room / math.sqrt(variance), degrees))
    assert finding.reason.startswith("Over 4 seeds and 30 examples")


def test_examples_may_be_logged_in_pieces_and_from_arrays(tmp_path):
    examples.append_examples(tmp_path, {"example": range(2), "cluster": None, "correct": np.array([[True], [False]])})
    examples.append_examples(tmp_path, {"example": "x,\ny", "correct": np.float32(0.5), "answer": 'a "b"\n'})
    examples.append_examples(tmp_path, {"example": iter([0, 1]), "f1": (0.25, None)})
    assert examples.example_means(tmp_path) == {"correct": 0.5, "f1": 0.25}
    assert list(pd.read_csv(tmp_path / "examples.csv", dtype=str)["example"]) == ["0", "1", "x,\ny", "0", "1"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"example": [1, 2], "correct": [1]}, "2 examples, but 1 values of correct"),
        ({"example": [1, 1], "correct": [1, 0]}, "correct twice for the example 1"),
        ({"example": [1, None], "correct": [1, 0]}, "without an id"),
        ({"example": [1]}, "needs a column of scores"),
    ],
)
def test_examples_that_are_logged_wrongly_are_refused(tmp_path, given, cause):
    with pytest.raises(ReplabError, match=cause):
        examples.append_examples(tmp_path, given)


@pytest.mark.parametrize(
    ("content", "means"),
    [
        ("\ufeff,example,cluster,right,text\r\n0,7,1,True,a\r\n1,8,1,False,2\r\n\r\n", {"right": 0.5}),
        ("prompt,length\nhello,5\n", {}),
    ],
)
def test_a_units_own_file_of_examples(tmp_path, content, means):
    (tmp_path / "examples.csv").write_text(content)
    assert examples.example_means(tmp_path) == means


BODY = """
import random
knows = [random.Random(f"{config.gain} {example}").random() < 0.7 for example in range(40)]
run.log_examples(example=range(40), correct=knows)
for step in range(1, 5):
    run.log(step, loss=(1 + run.seed / 100) / (config.gain * step))
return {"accuracy": sum(knows) / 40}
"""
PROTOCOL = """
seeds: [10, 11, 12]
arms: {old: {gain: 1.0}, new: {gain: 2.0}}
claims:
  - {name: knows, test: TEST, metric: accuracy, treated: new, control: old, better: higher, alpha: 0.05}
  - {name: closer, test: paired_t, metric: mean(loss), treated: new, control: old, better: lower, alpha: 0.05}
  - {name: sooner, test: within, metric: "steps_to(loss, 0.3)", arm: new, value: 2, tolerance: 0}
"""


@pytest.mark.parametrize(
    ("values", "are_means"),
    [
        *((values, True) for values in ([1 / 3, 0.875], [0.333, 0.875], [0.33, 0.88], [33.3, 87.5], [33, 88])),
        *((values, True) for values in ([2 / 3, 0.125], [66.67, 12.5], [float(np.float32(1 / 3)), 0.875])),
        *((values, False) for values in ([0.3, 0.9], [0, 1], [0.334, 0.875], [33.3, 0.875], [1 / 3, 0.8751])),
    ],
)
def test_which_metrics_are_a_columns_means(values, are_means):
    assert examples.are_means(values, [1 / 3, 0.875]) == are_means


def test_a_mean_in_per_cent_or_rounded_is_tested_over_the_examples_too(lab):
    returned = '{"correct": 100 * sum(knows) / 40, "error": round(1 - sum(knows) / 40, 3), "other": run.seed}'
    lab.study(BODY.replace('{"accuracy": sum(knows) / 40}', returned))("gain=1,2")
    arms = {attempt.unit.config["gain"]: attempt for attempt in lab.evidence("mine").all_results}
    p = stats.ttest_rel(*([int(row["correct"]) for row in a.rows("examples.csv")] for a in arms.values())).pvalue
    runs = replab.load_runs(lab.outputs)
    assert [replab.compare(runs, metric).pairs["p"][0] for metric in ("correct", "error")] == approx([p, p])
    assert "only the seeds count" in str(replab.compare(runs, "other"))


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        (b"def f(run):\n    run.log_examples(example=ids, cluster=topics, correct=a, f1=b)", ["correct", "f1"]),
        (b"replab.current_run().log_examples(ids, right=a, **more)", ["right"]),
        (b"# run.log_examples(example=ids, correct=a)\nrun.log(1, loss=2)", []),
        (b"#!/bin/sh\nexec ./log_examples --all $@", []),
    ],
)
def test_the_scores_that_code_logs(source, columns):
    assert list(columns_logged_by(source)) == columns


def test_a_lock_refuses_a_test_that_would_count_only_the_seeds(lab):
    sweep, unfit = lab.study(BODY), PROTOCOL.replace("TEST", "permutation")
    lab.write("mine.protocol.yaml", unfit.replace("accuracy", "correct"))
    assert "correct has examples" in lab.run("replab", "lock", "mine.py", code=2)
    # Only a result can show that the returned metric is the mean of that column.
    sweep("seed=0")
    lab.write("mine.protocol.yaml", unfit)
    assert "accuracy has examples" in lab.run("replab", "lock", "mine.py", code=2)
    assert not list(lab.path.glob("*.lock.json"))
    lab.study(BODY.replace("run.log_examples", "dict"))
    lab.run("replab", "lock", "mine.py")


def test_a_study_from_its_lock_to_its_verdicts_and_frames(lab):
    lab.study(BODY)
    lab.write("mine.protocol.yaml", PROTOCOL.replace("TEST", "permutation"))
    lab.run("replab", "lock", "mine.py")
    assert "accuracy has examples" in lab.run("replab", "run", "mine.py", "mlflow=false", code=2)
    lab.write("mine.protocol.yaml", PROTOCOL.replace("TEST", "paired_t"))
    lab.run("replab", "lock", "mine.py", "--amend", "A test over examples.")
    lab.run("replab", "run", "mine.py", "mlflow=false")
    claims = {row["claim"]: row for row in lab.table("claims", "mine")}
    arms = {attempt.unit.config["gain"]: attempt for attempt in lab.evidence("mine").all_results}
    p = stats.ttest_rel(*([int(row["correct"]) for row in a.rows("examples.csv")] for a in arms.values())).pvalue
    assert claims["knows"]["verdict"] == "incomplete"
    assert float(claims["knows (amendment 1)"]["p"]) == approx(p)
    area = np.trapezoid(1.11 / np.arange(1, 5)) / 3
    assert [float(row["measured"]) for name, row in claims.items() if "closer" in name][-1] == approx(-area / 2)
    assert [row["verdict"] for name, row in claims.items() if "sooner" in name][-1] == "reproduced"

    runs = replab.load_runs(lab.outputs, metrics=["steps_to(loss, 0.2)"])
    assert runs.groupby("gain")["steps_to(loss, 0.2)"].mean().tolist() == [4, 3]
    assert replab.compare(runs, "steps_to(loss, 0.2)").groups["reached"].tolist() == [0, 3]
    assert replab.compare(pd.DataFrame(runs.to_dict("list")), "correct", "gain").pairs["p"][0] == approx(p)
    with pytest.raises(InputError, match="needs a curve of los, and those that were logged are loss"):
        replab.compare(runs, "max(los)")
