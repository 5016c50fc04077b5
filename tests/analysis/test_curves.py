"""Summaries of curves, and the figures of curves."""

from math import nan

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import replab
from replab.analysis.compare.figure import figures_of
from replab.analysis.tables.measures import parts_of, summed_up
from replab.launchers.model.errors import InputError
from replab.launchers.model.metric_names import curve_summary, is_better_lower

pytestmark = pytest.mark.filterwarnings("error")

POINTS = [
    {"step": 0, "val": 1, "tokens": 0},
    {"step": 10, "val": 5, "test": {"acc": 2}, "loss": 3},
    {"step": 30, "val": 5, "tokens": 60, "loss": 1},
    {"step": 40, "val": 3, "tokens": 100, "loss": nan},
    {"test": {"acc": 8}},
]


def value_of(metric, points=POINTS):
    summary = curve_summary(metric)
    return summed_up([parts_of(points, summary.names)], summary, {}).values[0]


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("last(val)", 3),
        ("last(val, 2)", 4),
        ("last(val, 5)", nan),
        ("max(val)", 5),
        (" min( val ) ", 1),
        ("mean(val)", (30 + 100 + 40) / 40),
        ("at(val, 5)", 3),
        ("at(val, 41)", nan),
        ("at(test.acc, max(val))", 2),
        ("at(test.acc, min(loss))", 6),
        ("steps_to(val, 4)", 10),
        ("steps_to(loss, 2)", 30),
        ("steps_to(val, 4, over=tokens)", 20),
        ("at(val, 8e1, over=tokens)", 4),
        ("mean(val, over=tokens)", (60 + 200 + 160) / 100),
        ("last(loss)", nan),
        ("min(loss)", 1),
        ("max(other)", nan),
    ],
)
def test_a_summary(metric, value):
    assert value_of(metric) == approx(value, nan_ok=True)


def test_a_runs_own_curve_counts_or_else_the_mean_of_its_parts():
    parts = [
        {"step": step, "m": m, "part": part}
        for part, curve in {"a": [1, 4], "b": [2, 0]}.items()
        for step, m in enumerate(curve)
    ]
    assert value_of("max(m)", parts) == 3
    assert value_of("max(m)", [*parts, {"step": 0, "m": 9}]) == 9


@pytest.mark.parametrize(
    "metric", ["max()", "max(a, b)", "last(a, 0)", "last(a, 1.5)", "at(a)", "at(a, mean(b))", "steps_to(a, nan)"]
)
def test_a_summary_that_is_written_wrongly_is_refused(metric):
    with pytest.raises(InputError, match="is no summary of a curve: write"):
        curve_summary(metric)


def test_which_names_are_better_when_lower():
    lower = ["val_loss", "test/RMSE", "top1Error", "eval.perplexity", "cross_entropy", "min(loss)", "steps_to(acc, 1)"]
    higher = ["accuracy", "glossary", "neg_log_loss", "error_detection_f1", "entropy", "max(reward)", "mine_loss"]
    assert [name for name in lower + higher if is_better_lower(name, {"mine_loss": "higher"})] == lower


def table(**arms):
    rows = [
        (arm, seed, step, value)
        for arm, curves in arms.items()
        for seed, curve in enumerate(curves)
        for step, value in enumerate(curve)
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "epoch", "score"])


def test_runs_that_never_get_there_cut_all_to_their_earliest_end():
    frame = table(a=[[0, 1], [0, 0, 0, 0, 0, 1]], b=[[0, 0, 0, 0], [0, 0, 0, 0, 0]])
    found = replab.compare(frame, "steps_to(score, 1)", "arm", step="epoch")
    assert found.groups[["mean", "reached"]].to_numpy().tolist() == [[2, 2], [3, 0]]
    assert found.lower_is_better
    assert "2 of 4 runs never get to score >= 1, so each run counts as at most 3" in str(found)
    falling = replab.compare(frame.assign(score=-frame["score"]), "steps_to(score, -1)", "arm", lower_is_better=True)
    pd.testing.assert_frame_equal(falling.groups, found.groups)


def test_a_tables_runs_are_told_apart_by_its_settings_and_never_by_its_results():
    rng = np.random.default_rng(0)
    frame = table(a=rng.normal(size=(3, 20)), b=rng.normal(size=(3, 20))).rename(columns={"seed": "run"})
    frame = frame.assign(won=rng.integers(2, size=120), seconds=rng.random(120))
    found = replab.compare(frame.sample(frac=1, random_state=0), "max(score)", "arm", step="epoch")
    assert list(found.groups["mean"]) == approx(
        list(frame.groupby(["arm", "run"])["score"].max().groupby("arm").mean())
    )
    with pytest.raises(InputError, match=r"arm=a has the epoch 0 more than once.*--seed or --by"):
        replab.compare(frame.drop(columns="run"), "max(score)", "arm", step="epoch")


@pytest.mark.parametrize(
    ("metric", "last_step", "is_said"),
    [("last(x)", 4, True), ("mean(x)", 4, True), ("at(x, 2)", 4, False), ("max(x)", 19, False)],
)
def test_a_comparison_says_that_a_curve_ends_early(metric, last_step, is_said):
    rows = [
        {
            "arm": arm,
            "seed": seed,
            "step": step,
            "x": nan if (arm, seed) == (1, 0) and step > last_step else seed + step,
        }
        for arm in range(2)
        for seed in range(3)
        for step in range(21)
    ]
    said = str(replab.compare(pd.DataFrame(rows), metric=metric, by="arm"))
    assert ("1 of 6 curves end early, the first at step 4 of 20" in said) == is_said
    assert ("end early" in said) == is_said


def test_values_may_stand_in_rows_of_their_own():
    frame = pd.DataFrame({"step": [0, 0, 1, 1], "val": [2, nan, 1, nan], "test": [nan, 7, nan, 9]})
    assert replab.compare(frame, "at(test, max(val))").groups["mean"].tolist() == [7]


def test_a_seed_that_stops_early_does_not_cut_its_groups_curve():
    frame = table(slow=[[0, 1], [0, 1, 8, 9], [0, 1, 6, 9]], fast=[[2, 3, 4, 5]] * 2)
    (figure,) = figures_of(replab.compare(frame, "score", "arm", step="epoch"))["curves.pdf"]
    lines = {trace["name"]: (trace["x"], trace["y"]) for trace in figure.traces}
    assert lines["slow"] == ([0, 1, 2, 3], [0, 1, 7, 9])
    assert lines["a run ends"] == ([1], [1])
    assert "1 of the runs ended early" in figure.caption


@pytest.mark.parametrize(
    ("logged", "drawn"),
    [
        (["lr", "train/loss", "other", "score"], ["score", "train/loss"]),
        (["lr-Adam", "epoch", "reward", "loss"], ["loss", "reward"]),
        (["lr"], ["lr"]),
    ],
)
def test_the_metrics_curve_and_the_losses_come_before_the_rate(logged, drawn):
    runs = pd.DataFrame({"unit_id": ["u", "v"], "seed": [0, 1], "score": [1, 2]})
    curves = pd.DataFrame({"unit_id": list("uuvv"), "step": [0, 1] * 2, **dict.fromkeys(logged, (1, 2, 3, 4))})
    figures = figures_of(replab.compare(runs, "score"), curves)
    assert [panels[0].y for name, panels in figures.items() if name.startswith("curves")] == drawn
