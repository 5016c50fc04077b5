"""Ablations, folds, labels and the tables and figures of many groups."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import replab
from replab.analysis.compare.display import files_of
from replab.analysis.compare.figure import figures_of
from replab.launchers.model.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def grid(seeds=4, **keys):
    keys = keys or {"lr": [0.1, 0.2, 0.3], "opt": ["adam", "sgd"], "idle": [0, 1]}
    frame = pd.DataFrame(itertools.product(*keys.values(), range(seeds)), columns=[*keys, "seed"])
    effect = 30 * frame["lr"] + (2 * (frame["opt"] == "adam") if "opt" in keys else 0)
    return frame.assign(score=effect + frame["seed"] + np.random.default_rng(0).normal(0, 0.3, len(frame)))


def left_over(frame, *terms):
    """The squares that least squares on these terms leaves, and their degrees of freedom."""
    design = np.hstack([pd.get_dummies(frame.groupby(list(term)).ngroup()).to_numpy(float) for term in terms])
    fit, _, rank, _ = np.linalg.lstsq(design, frame["score"].to_numpy(), rcond=None)
    return np.square(frame["score"] - design @ fit).sum(), len(frame) - rank


@pytest.mark.parametrize("shared", [True, False])
def test_effects_are_those_of_least_squares(shared):
    frame, keys = grid().assign(all=0), ("lr", "opt", "idle")
    found = replab.compare(frame.sample(frac=1, random_state=0), "score", keys, seed="seed" if shared else "none")
    error, error_degrees = left_over(frame, keys, *[["seed"]] * shared)
    assert len(found.effects) == 6
    for row in found.effects.itertuples():
        term = row.term.split(" × ")
        fewer = [[key] for key in term] if len(term) > 1 else [["all"]]
        squares, degrees = np.subtract(left_over(frame, *fewer), left_over(frame, term))
        f = squares / degrees / (error / error_degrees)
        expected = squares / left_over(frame, ["all"])[0], f, stats.f.sf(f, degrees, error_degrees)
        assert (row.share, row.F, row.p) == approx(expected)


def test_one_sentence_says_which_keys_matter():
    found = replab.compare(grid(), "score", ["lr", "opt", "idle"])
    assert found.which_keys.startswith("What matters for score, with its share of the variance: lr (")
    assert found.which_keys.endswith("no effect of idle is shown.")
    assert "cannot be tested" in replab.compare(grid(seeds=1), "score", ["lr", "opt", "idle"]).which_keys
    assert replab.compare(grid()[4:], "score", ["lr", "opt", "idle"]).effects.empty


def test_one_key_of_a_grid_is_averaged_over_the_others_within_each_seed():
    frame = grid().assign(seconds=np.random.default_rng(1).random(48))
    found = replab.compare(frame, "score", "opt")
    by_seed = frame.pivot_table("score", "seed", "opt")
    assert found.pairs["p"][0] == approx(stats.ttest_rel(by_seed["adam"], by_seed["sgd"]).pvalue)
    effects = replab.compare(frame, "score", ["lr", "opt", "idle"]).effects.set_index("term")
    assert effects["p_by_seed"]["opt"] == approx(found.pairs["p"][0])
    lost = replab.compare(frame.assign(score=frame["score"].mask(frame.index == 0)), "score", "opt")
    assert lost.groups[["n", "missing"]].to_numpy().tolist() == [[3, 1], [4, 0]]


def corrected_p(differences, folds):
    error = math.sqrt(differences.var(ddof=1) * (1 / len(differences) + 1 / (folds - 1)))
    return 2 * stats.t.sf(abs(differences.mean()) / error, len(differences) - 1)


def test_folds_get_nadeau_and_bengios_correction():
    frame = grid(seeds=2, lr=[0.1, 0.11], fold=range(5))
    first, second = frame["score"].to_numpy().reshape(2, -1)
    assert replab.compare(frame, "score", "lr", folds=5).pairs["p"][0] == approx(corrected_p(first - second, 5))
    assert "give --folds" in str(replab.compare(frame, "score", "lr"))
    assert "No repetition of the cross-validation" in str(replab.power(frame, "score", "lr", folds=5, effect=0.1))


def test_scikit_learns_results_are_folds():
    splits = np.random.default_rng(0).random((2, 4))
    frame = pd.DataFrame(splits, columns=[f"split{fold}_test_f1" for fold in range(4)])
    frame = frame.assign(param_depth=[3, 6], params=[{"depth": 3}, {"depth": 6}], mean_test_f1=splits.mean(axis=1))
    pair = replab.compare(frame, "mean_test_f1").pairs.iloc[0]
    assert (pair.a, pair.p) == ("param_depth=3", approx(corrected_p(splits[0] - splits[1], 4)))


def latex_rows(found):
    return [line.split(" & ") for line in files_of(found)["table.tex"].decode().splitlines() if " & " in line]


def test_a_table_is_ranked_has_a_column_for_each_key_and_marks_only_a_tested_best():
    header, best, *others = latex_rows(replab.compare(grid(lr=[0.1, 0.3], opt=["adam", "sgd"]), "score", ["lr", "opt"]))
    assert [row[:2] for row in (header, best, others[-1])] == [
        ["{lr}", "{opt}"],
        ["{0.3}", "{adam}"],
        ["{0.1}", "{sgd}"],
    ]
    assert [r"\mathbf" in row[3] for row in (best, *others)] == [True, False, False, False]
    assert "mathbf" not in str(latex_rows(replab.compare(grid(), "score", ["lr", "opt", "idle"])))


@pytest.mark.parametrize(
    ("label", "names"),
    [
        ({"opt": "β", "adam": "Adam"}, ["β=Adam", "β=sgd"]),
        (["opt=adam=Ours (k=2)", "score=Score"], ["Ours (k=2)", "opt=sgd"]),
    ],
)
def test_labels_rename_and_change_no_number(label, names):
    plain, found = (replab.compare(grid(), "score", "opt", baseline="adam", label=each) for each in (None, label))
    assert list(found.groups["group"]) == names
    assert list(found.pairs["p"]) == list(plain.pairs["p"])
    assert files_of(found)["table.tex"].decode().split(r"\toprule")[1].isascii()


@pytest.mark.parametrize(
    ("label", "cause"), [({"adm": "A"}, "no group, key.*'adm'"), ({"adam": "sgd"}, "one name"), (["adam"], "OLD=NEW")]
)
def test_a_label_that_cannot_be_honoured_is_refused(label, cause):
    with pytest.raises(InputError, match=cause):
        replab.compare(grid(), "score", "opt", label=label)


def test_a_large_grid_is_compared_briefly_and_drawn_small():
    frame = grid(seeds=2, lr=np.geomspace(1e-5, 1, 30), a_key_with_a_long_name=[f"{'x' * 40}{n}" for n in range(20)])
    found = replab.compare(frame.assign(score=frame["lr"] * (1 + frame["seed"] / 9)), "score", list(frame)[:2])
    assert len(found.pairs) == 599
    assert len(str(found).splitlines()) < 35
    figures = figures_of(found)
    assert max(panels[0].layout["height"] for panels in figures.values()) < 700
    assert figures["trend.pdf"][0].layout["yaxis"]["type"] == "log"
    assert len(set(figures["figure.pdf"][0].layout["yaxis"]["ticktext"])) == 20


def test_groups_that_ran_on_different_versions_of_an_input_get_no_winner():
    frame = grid(lr=[0.1, 0.3]).assign(attempt_id=list("abcdefgh"))
    assert replab.compare(frame, "score", "lr").groups["best"].any()
    frame.attrs["unsettled"] = {"test.txt": dict.fromkeys("abcd", 0) | dict.fromkeys("efgh", 1)}
    found = replab.compare(frame, "score", "lr")
    assert "ran on another version of test.txt" in found.sentence
    assert not found.groups["best"].any()
