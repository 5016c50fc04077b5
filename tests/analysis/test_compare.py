"""Comparisons of frames that are built by hand."""

import sys
from math import nan
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from replab.analysis.compare.conditions import where
from replab.analysis.compare.display import as_text
from replab.analysis.compare.figure import figures_of
from replab.analysis.compare.functions import compare
from replab.commands.compare import add_commands
from replab.launchers.model.errors import InputError
from replab.launchers.terminal.exits import OneLineParser

pytestmark = pytest.mark.filterwarnings("error")

LOW, CLOSE, HIGH = [1, 2, 3, 4, 5], [1.5, 1.7, 3.4, 3.9, 5.2], [3, 5, 6, 6, 9]
TUNED = [(1, "a", "x", LOW), (2, "a", "y", LOW), (2, "b", "x", HIGH), (1, "b", "y", HIGH)]


def frame_of(*cells):
    """A cell is its config and its scores, by seed or in a list. None is a failure, and text a status."""
    rows = []
    for number, (config, scores) in enumerate(cells):
        for seed, score in scores.items() if isinstance(scores, dict) else enumerate(scores):
            status = "failed" if score is None else score if isinstance(score, str) else "succeeded"
            ids = {"seed": seed, "cell": f"cell {number}", "cell_id": str(number), "unit_id": f"{number}-{seed}"}
            rows.append(config | ids | {"status": status, "score": float(score) if status == "succeeded" else nan})
    frame = pd.DataFrame(rows).assign(cohort="", exploratory=False, mixed_code=False, code_version="", machine_kind="")
    config = list(dict.fromkeys(key for config, _ in cells for key in config))
    frame.attrs = {"config": config, "metrics": ["score"], "labels": [], "lower_is_better": []}
    return frame


def sweep(*scores):
    return frame_of(*(({"degree": degree}, values) for degree, values in enumerate(scores, 2)))


def compared(*scores, **options):
    return compare(sweep(*scores), **options)


def samples_of(frame, by=None):
    return compare(frame, by=by).samples


def names(frame, by=None):
    return list(samples_of(frame, by).units["group"].unique())


def test_groups_are_named_by_the_keys_that_differ_and_sorted_by_value():
    assert names(frame_of(*(({"lr": 0.1, "degree": degree}, LOW) for degree in (10, 9)))) == ["degree=9", "degree=10"]
    assert names(sweep(LOW)) == ["cell 0"]
    ars, ppo = {"algo.lr": 0.1, "algo.name": "ars"}, {"algo.lr": 0.2, "algo.clip": 1, "algo.name": "ppo"}
    assert names(frame_of((ars, LOW), (ppo, LOW))) == ["algo.name=ars", "algo.name=ppo"]
    assert samples_of(frame_of((ars, LOW), (ppo, LOW))).notes == []
    assert names(frame_of((ars, LOW), (ppo, LOW), (ppo | {"algo.clip": 2}, LOW))) == [
        *("algo.name=ars", "algo.name=ppo algo.clip=1", "algo.name=ppo algo.clip=2")
    ]
    assert names(frame_of(*(({"on": on}, LOW) for on in (True, None, False)))) == ["on=false", "on=true", "on=null"]


def test_a_key_that_changes_along_with_the_named_one_is_told():
    frame = frame_of(({"degree": 2, "lr": 0.1}, LOW), ({"degree": 3, "lr": 0.2}, HIGH))
    assert samples_of(frame).notes == ["The units also differ in lr."]


def test_pooled_cells_need_seeds_of_their_own_or_a_full_grid():
    cells = [({"degree": degree, "algo.lr": lr}, LOW) for degree in (2, 3) for lr in (1, 2)]
    with pytest.raises(InputError, match=r"algo.lr also differs.*the grid lacks degree=3 algo.lr=2.*--where"):
        samples_of(frame_of(*cells[:3]), by=["degree"])
    apart = frame_of(cells[0], (cells[1][0], {7: 1, 8: 2}), cells[2])
    assert "Several cells are pooled in degree=2." in samples_of(apart, by=["degree"]).notes


@pytest.mark.parametrize(
    ("condition", "cells"),
    [
        ("algo.steps > 1e2", "1"),
        ("lambda == 3 and engine == 'algo.steps'", "0"),
        ("engine in ['fast', \"x\"] or not `algo.on`", "1"),
        ("algo.on == true", "0"),
        ("algo.steps * 2 > 2**8 & lambda > 10**-3", "1"),
    ],
)
def test_where_takes_dotted_names(condition, cells):
    keys = ("algo.steps", "lambda", "engine", "algo.on")
    frame = frame_of(
        *((dict(zip(keys, row, strict=True)), LOW) for row in [(100, 3, "algo.steps", True), (200, 3, "fast", False)])
    )
    assert set(frame["cell_id"][where(frame, condition)]) == set(cells)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("degre == 2", "no column 'degre'.*closest are degree"),
        ("status == failed", "needs quotes"),
        ("degree = 2", "not a condition"),
        ("degree", "not a condition"),
        ("degree >", "cannot be evaluated"),
        ("degree > 'a'", "a number with text"),
        ("degree != '2'", "a number with text"),
        ("degree in [2, '3']", "a number with text"),
        ("degree == 2 & cell != -1", "a number with text"),
        ("degree < 9**9**9", "too large"),
        ("degree < (9**999)**999", "too large"),
        ("degree < 9**(999*999*999)", "too large"),
        ("cell == 'a' * 10**11", "only numbers"),
        ("degree in [1] * 99999999999", "only numbers"),
        ("degree == 9", "nothing meets"),
    ],
)
def test_a_bad_condition_is_named(condition, cause):
    with pytest.raises(InputError, match=cause):
        where(sweep(LOW), condition)


def test_shared_seeds_are_paired_by_seed():
    result = compared(LOW, dict(reversed(list(enumerate(HIGH)))))
    pair, error = result.pairs.iloc[0], (0.7 / 5) ** 0.5  # The differences are -2, -3, -3, -2 and -4.
    assert (pair.a, pair.b, pair.paired) == ("degree=2", "degree=3", True)
    assert list(pair[["mean_difference", "t", "ci_high"]]) == approx([-2.8, -2.8 / error, -2.8 + 2.776445 * error])
    assert pair.p == pair.p_holm == approx(stats.ttest_rel(LOW, HIGH).pvalue)
    assert pair.probability_of_improvement == approx(3 / 25)
    group = result.groups.iloc[1]
    assert list(group[["n", "mean", "median", "iqm"]]) == approx([5, 5.8, 6, 17 / 3])
    assert (group.ci_low, group.ci_high) == approx(stats.ttest_1samp(HIGH, 0).confidence_interval())
    assert np.isnan([group.iqm_ci_low, group.iqm_ci_high]).all()
    assert result.notes == []
    assert result.sentence == (
        "Taking higher score as better, degree=3 is better than degree=2 "
        "(difference 2.80, 95% interval [1.76, 3.84], paired t-test, Holm p = 0.0017)."
    )


@pytest.mark.parametrize(("first_seed", "noted"), [(5, False), (3, True)])
def test_other_seeds_get_welchs_test(first_seed, noted):
    result = compared(LOW, dict(enumerate(HIGH, first_seed)))
    assert not result.pairs["paired"][0]
    assert result.pairs["p"][0] == approx(stats.ttest_ind(LOW, HIGH, equal_var=False).pvalue)
    assert any("too few seeds are shared" in note for note in result.notes) == noted


@pytest.mark.parametrize("diverged", [nan, np.inf, -1.797e308])
def test_units_without_a_result_are_counted_and_told(diverged):
    result = compared([*LOW, None, "missing", 8], [*HIGH, 7, "interrupted", diverged])
    assert result.groups[["n", "failed", "missing", "not_finite"]].to_numpy().tolist() == [[6, 1, 1, 0], [6, 0, 1, 1]]
    assert result.pairs["p"][0] == approx(stats.ttest_rel(LOW, HIGH).pvalue)
    assert "Failed, and left out: 1 of degree=2." in result.notes
    assert any(note.startswith("Paired on the seeds that both have") for note in result.notes)
    assert result.sentence.endswith("not counting 4 of 16 runs with no result.")


@pytest.mark.parametrize(
    ("scores", "options", "said"),
    [
        ((LOW, CLOSE), {}, "degree=3 cannot be told by these seeds from degree=2"),
        ((LOW, CLOSE, HIGH), {}, "degree=4 is best: it is better than degree=3 (difference 2.66"),
        ((LOW, CLOSE, HIGH), {"lower_is_better": True}, "degree=2 has the lowest mean, and is better than degree=4"),
        ((LOW, CLOSE, HIGH), {"lower_is_better": True}, "; and cannot be told by these seeds from degree=3"),
        ((LOW, CLOSE, HIGH), {"baseline": "2"}, "the baseline degree=2 is worse than degree=4 (difference -2.80"),
        ((LOW, [99]), {}, "degree=3 cannot be tested, for lack of seeds, against degree=2 (difference 96)"),
        ((LOW, HIGH, [99]), {}, "degree=3 is better than degree=2"),
        ((LOW, HIGH, [99]), {}, "for lack of seeds, against degree=4 (difference -93.2)"),
        ((LOW, LOW), {}, "degree=2 cannot be tested, for lack of any spread, against degree=3 (difference 0)"),
        ((LOW, HIGH, [None, None]), {}, "degree=3 is better than degree=2"),
        ((LOW, [None]), {}, "Only degree=2 has results"),
        (([None], ["running"]), {}, "No group has results"),
    ],
)
def test_the_sentence_says_no_more_than_the_tests(scores, options, said):
    result = compared(*scores, **options)
    assert said in result.sentence
    assert ("best" in result.sentence) == ("best" in said)
    assert as_text(result).endswith(result.sentence)


def test_a_difference_that_holm_rejects_is_not_claimed():
    result = compared(LOW, CLOSE, np.add(LOW, [0.1, 0.4, 1, 1.5, 1.5]))
    assert result.pairs["p"].min() < 0.05 < result.pairs["p_holm"].min()
    assert "better than" not in result.sentence


def test_a_whole_number_names_a_baseline_whose_key_is_a_float():
    runs = pd.DataFrame({"momentum": [0.0, 0.0, 0.5, 0.5], "loss": [1.0, 2.0, 3.0, 5.0]})
    assert compare(runs, "loss", "momentum", baseline=0).baseline == "momentum=0.0"


def test_a_baseline_and_a_direction():
    frame = sweep(LOW, CLOSE, HIGH, [None])
    frame.attrs["lower_is_better"] = ["score"]
    pairs = compare(frame, baseline="degree=4").pairs
    assert pairs[["a", "b"]].to_numpy().tolist() == [["degree=2", "degree=4"], ["degree=3", "degree=4"]]
    assert pairs["probability_of_improvement"][0] == approx(22 / 25)
    for baseline, cause in {"degree=7": "no group 'degree=7'", "degree=5": "has no result"}.items():
        with pytest.raises(InputError, match=cause):
            compare(frame, baseline=baseline)


def test_what_weakens_a_comparison_is_noted():
    frame = sweep(LOW, HIGH[:4])
    second = frame["degree"] == 3
    frame = frame.assign(exploratory=second, mixed_code=~second, code_version=frame["cell"], machine_kind="x")
    frame.loc[0, "machine_kind"] = ""
    notes = "\n".join(compare(frame).notes)
    for text in ("of degree=3 lie outside", "mixed within degree=2.", "2 versions of the code", "5 results: degree=3."):
        assert text in notes
    assert "CPU" not in notes
    frame.loc[0, "machine_kind"] = "y"
    assert "2 kinds of CPU" in "\n".join(samples_of(frame).notes)


def test_many_groups_stay_short_and_pay_for_picking_the_best():
    noise = np.random.default_rng(0).normal(size=(51, 5))
    noise[7] += 30
    result = compared(*noise)
    assert set(result.pairs["a"]) == {"degree=9"}
    first = result.pairs.loc[result.pairs["p"].idxmin()]
    assert first.p_holm == approx(first.p * 51 * 50 / 2)
    assert len(as_text(result).splitlines()) < 30
    assert "31 more groups" in as_text(result)


def test_files_repeat_and_names_stay_text(tmp_path):
    frame = frame_of(({"=k": r"$\x_1$ 5%&"}, LOW), ({"=k": "--"}, [4]), ({"=k": "none"}, [None]))
    curves = pd.concat(
        frame[["unit_id", "seed"]].assign(step=step, loss=frame["score"] / step, phase="a") for step in (1, 2)
    )
    written = [compare(frame).save(tmp_path / name, curves) for name in "ab"]
    assert [path.read_bytes() for path in written[0]] == [path.read_bytes() for path in written[1]]
    groups, pairs, table, figure = (
        tmp_path / "a" / name for name in ("groups.csv", "pairs.csv", "table.tex", "figure.pdf")
    )
    assert list(pd.read_csv(groups)["group"]) == [r"'=k=$\x_1$ 5%&", "'=k=--", "'=k=none"]
    assert pd.read_csv(pairs)["p"].isna().all()
    assert r"{\$\textbackslash{}x\_1\$ 5\%\&} & $5$ & $3.00$ & $[1.04, 4.96]$" in table.read_text()
    assert b"/Type3" not in figure.read_bytes() and b"/Subtype /Image" not in figure.read_bytes()
    assert (tmp_path / "a/curves.pdf").exists()


def test_the_command_reads_evidence(monkeypatch, capsys, tmp_path):
    frames = SimpleNamespace(
        open_evidence=lambda output_dir, study: {("here", "toy"): sweep(LOW, CLOSE, HIGH)}[str(output_dir), study],
        unit_frame=lambda evidence: evidence,
        with_caveats=lambda frame, _: frame,
        curve_frame=lambda *_: pd.DataFrame(),
    )
    monkeypatch.setitem(sys.modules, "replab.analysis.tables.frames", frames)
    monkeypatch.setattr("replab.analysis.tables.caveats.Caveats", lambda evidence: None)
    parser = OneLineParser()
    add_commands(parser.add_subparsers())

    def run(*more):
        args = parser.parse_args(["compare", "--output-dir", "here", "--study", "toy", *more])
        assert args.run(args) == 0
        return capsys.readouterr()

    shown = run("--where", "degree != 3", "--lower-is-better", "--out", str(tmp_path))
    assert "degree=2 is better than degree=4" in shown.out.splitlines()[-1]
    assert list(pd.read_csv(tmp_path / "groups.csv")["mean"]) == approx([3, 5.8])
    assert "biases" in run("--where", "score > 1").err
    for flags, cause in {
        ("--metric", "scor"): "no metric 'scor'",
        ("--by", "x"): "no key 'x'",
        ("--decimal", ","): "need --csv",
        ("--normalise", "none"): "needs --across",
    }.items():
        with pytest.raises(InputError, match=cause):
            run(*flags)


def test_a_group_that_lost_more_seeds_is_never_called_better_in_silence():
    scores = (LOW * 2, [*HIGH, None, None, nan, "missing", "missing"])
    assert "But degree=3 lost more seeds than degree=2 (5 of 10 against 0 of 10)" in compared(*scores).sentence
    assert "But" not in compared(*scores, lower_is_better=True).sentence
    scored = compared(*scores, worst=0)
    assert scored.groups[["n", "mean", "failed", "missing"]].to_numpy()[1] == approx([8, sum(HIGH) / 8, 0, 2])
    assert scored.pairs["p"][0] == approx(stats.ttest_rel((LOW * 2)[:8], [*HIGH, 0, 0, 0]).pvalue)
    assert "Runs without a result are scored as 0: 3 of degree=3." in scored.notes
    assert "have a worse result than 4" in str(compared(*scores, worst=4))


def test_the_rows_that_load_runs_leaves_out_still_count_as_lost():
    frame = sweep([*LOW, 6], [*HIGH, None])
    runs = frame[frame["status"] == "succeeded"]
    runs.attrs |= {"seeds": list(range(6)), "without_result": [("1", "", 5, "failed")]}
    assert str(compare(runs)) == str(compare(frame))
    assert not compare(runs[runs["seed"] < 5]).groups["failed"].any()


@pytest.mark.parametrize(
    "changed",
    [
        lambda runs: pd.DataFrame(runs.to_dict("records")),
        lambda runs: runs[["degree", "seed", "score"]],
        lambda runs: runs.set_index(["degree", "seed"]),
        lambda runs: pd.concat([runs[5:], runs[:5]]).set_axis([0] * 10),
        lambda runs: runs.convert_dtypes(),
        lambda runs: runs.astype({"degree": "category", "score": object}),
        lambda runs: runs.assign(layers=[[64, 64]] * 10).rename(columns={"cohort": 0}),
    ],
)
def test_any_data_frame_will_do(changed):
    runs = changed(sweep(LOW, HIGH))
    before = runs.copy()
    found, expected = compare(runs, metric="score", by="degree"), compared(LOW, HIGH)
    pd.testing.assert_frame_equal(found.groups, expected.groups)
    pd.testing.assert_frame_equal(found.pairs, expected.pairs)
    pd.testing.assert_frame_equal(runs, before)


def test_a_column_of_ones_own_can_be_the_metric():
    runs = sweep(LOW, HIGH)
    assert list(compare(runs.assign(double=2 * runs["score"]), "double").groups["mean"]) == approx([6, 11.6])


@pytest.mark.parametrize(
    ("runs", "options", "cause"),
    [
        ([1, 2], {}, "must be a pandas DataFrame"),
        (pd.DataFrame(), {}, "no unit has a result"),
        (pd.DataFrame({"a": [1]}), {}, "name the column of results"),
        (sweep(LOW), {"metric": "cell"}, "no metric 'cell' with numbers"),
        (sweep(LOW), {"by": "degree", "across": "degree"}, "both in --by and --across"),
        (sweep(LOW), {"worst": "low"}, "finite number"),
    ],
)
def test_bad_input_raises(runs, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(runs, **options)


def test_a_notebook_shows_names_as_text():
    shown = compare(frame_of(({"k": "<b>"}, LOW), ({"k": "&"}, HIGH)))._repr_html_()
    assert "<td>k=&lt;b&gt;</td>" in shown and "k=&amp; is better" in shown and "<b>" not in shown


def test_a_protocols_tasks_are_kept_apart_and_its_trials_left_out():
    cells = [({"rate": rate, "model": model, "data": data}, scores) for rate, model, data, scores in TUNED]
    runs = frame_of(*cells, ({"rate": 9, "model": "a", "data": "x"}, {7: 99}))
    runs.loc[runs["rate"] == 9, "cohort"] = "tuning"
    runs.attrs |= {"task": "data", "tuned": ["rate"]}
    found = compare(runs)
    assert found.tasks[["group", "task", "n"]].to_numpy().tolist() == [[f"model={m}", d, 5] for _, m, d, _ in TUNED]
    assert "units of tuning are left out" in found.notes[0]


@pytest.mark.parametrize(
    ("values", "axis"), [([1e-3, 1e-2, 0.1], "log"), ([16, 32, 64, 128], "log"), ([1, 5, 9], "linear")]
)
def test_a_numeric_key_is_drawn_as_a_curve(values, axis):
    cells = [({"size": x, "opt": name}, np.add(LOW, up + x)) for x in values for name, up in {"a": 0, "b": 2}.items()]
    curve = figures_of(compare(frame_of(*cells)))["trend.pdf"][0]
    assert (curve.x, curve.layout["xaxis"]["type"]) == ("size", axis)
    lines = {trace["name"]: (trace["x"], trace["y"]) for trace in curve.traces if trace["name"]}
    assert lines == {"a": (values, approx(np.add(values, 3))), "b": (values, approx(np.add(values, 5)))}
    assert len(figures_of(compared(LOW, HIGH))) == 1


def test_saving_replaces_only_replabs_own_files(tmp_path, monkeypatch):
    monkeypatch.setattr("replab.analysis.figures.pdf.as_pdf", lambda *_: b"pdf")

    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    (tmp_path / "table.tex").write_text("mine")
    with pytest.raises(InputError, match=r"nothing was written.*table.tex"):
        compared(LOW, HIGH).save(tmp_path)
    assert contents() == {"table.tex": b"mine"}

    (tmp_path / "table.tex").unlink()
    compare(frame_of(*(({"k": k, "t": t}, LOW) for k in "ab" for t in "xy")), across="t").save(tmp_path)
    assert "tasks.csv" in contents()
    compared(LOW, HIGH).save(tmp_path)
    assert "tasks.csv" not in contents()
    (tmp_path / "tasks.csv").write_text("mine")
    compared(LOW, CLOSE).save(tmp_path)
    assert contents()["tasks.csv"] == b"mine"

    (tmp_path / "table.tex").write_bytes(contents()["table.tex"] + b"% edited")
    before = contents()
    with pytest.raises(InputError, match="edited since"):
        compared(LOW, HIGH).save(tmp_path)
    assert contents() == before


def test_caveats_about_the_inputs_survive_filtering():
    runs = sweep(LOW, HIGH).assign(carried_over="carried over; 1 of 10 repeated")
    runs.attrs |= {"caveats": ["Results were carried over."], "results": 10}
    assert "Results were carried over." in compare(runs).notes
    assert "Before the runs were filtered: Results were carried over." in compare(runs[1:]).notes
    runs.attrs = {}
    assert "carried over; 1 of 10 repeated" in str(compare(runs, "score"))
