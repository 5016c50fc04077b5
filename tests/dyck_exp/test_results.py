"""The protocol's statistics, on constructed evidence."""

import zipfile

import numpy as np
import pytest
from scipy import stats

from browsing import figures_of
from constructed import plan, record, write_rows
from dyck_exp import outputs
from dyck_exp.results.endpoints import paired_tests
from dyck_exp.results.pairs import comparisons
from dyck_exp.schema import BUCKETS, CHECKPOINTS
from lab import REPOSITORY
from replab.analysis.statistics import paired_power
from replab.analysis.verdicts.judging import claims
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence

NOISE = stats.zscore(np.random.default_rng(0).normal(size=15), ddof=1) * 0.05
CRITICAL_T = 2.1447867
CPU = {"device": "cpu", "precision": "float32"}


def with_t(t):
    return NOISE + t * 0.05 / np.sqrt(15)


def add(folder, differences, *overrides, missing=(), failing=(), facts=CPU):
    def outcome(attempt):
        arm, seed = attempt.unit.cell.labels["method"], attempt.unit.seed
        if (arm, seed) in failing:
            return {"cause": "the gradient is not finite"}
        score = 0.5 + seed % 15 / 100 + (differences[seed % 15] if arm == "p05" else 0)
        rows = [(checkpoint, 50, bucket, 2048, score, score) for checkpoint in CHECKPOINTS for bucket in BUCKETS]
        write_rows(attempt.folder / outputs.SCORES, outputs.SCORE_COLUMNS[:6], rows)
        return {"facts": facts, "metrics": {"far_exact_match": score}}

    units = [unit for unit in plan("dyck", *overrides) if (unit.cell.labels["method"], unit.seed) not in missing]
    record(folder, "dyck", units, outcome)
    evidence = Evidence(StudyFolder(folder, "dyck"))
    [claim] = claims(evidence)
    return claim, paired_tests(comparisons(evidence)).rows


@pytest.mark.parametrize(("t", "verdict"), [(2.1448, "reproduced"), (2.1447, "not_reproduced"), (-5, "not_reproduced")])
def test_the_decision_rule(tmp_path, t, verdict):
    claim, rows = add(tmp_path, with_t(t))
    assert (claim.verdict, claim.measured, claim.grade) == (verdict, pytest.approx(t), "local")
    [row] = (row for row in rows if row["role"] == "confirmatory")
    assert (row["cohort"], row["bucket"], row["metric"], row["n"]) == ("replication", "far", "exact_match", 15)
    assert row["ci_high"] - row["mean_difference"] == pytest.approx(CRITICAL_T * 0.05 / np.sqrt(15))
    assert sum(row["role"] == "secondary" for row in rows) == 4
    assert any("reconstruction" in assumption for assumption in claim.assumptions)


def test_zero_variance_has_no_t_and_is_no_success(tmp_path):
    claim, _ = add(tmp_path, [0.1] * 15)
    assert (claim.verdict, claim.measured) == ("not_reproduced", None) and "undefined" in claim.reason


def test_a_missing_pair_gives_no_test_at_all(tmp_path):
    claim, rows = add(tmp_path, with_t(9), missing=[("p0", 20)])
    assert (claim.verdict, claim.measured) == ("incomplete", None) and "1 of 15 seeds missing (20)" in claim.reason
    assert rows and not any(row.get("t") for row in rows)


def test_after_a_technical_failure_the_other_pairs_are_exploratory(tmp_path):
    claim, rows = add(tmp_path, with_t(9), failing=[("p05", 20)])
    assert claim.verdict == "incomplete" and "failed (20)" in claim.reason
    assert {(row["role"], row["n"]) for row in rows if row.get("t")} == {("exploratory", 14)}


def test_the_pool_gets_estimates_and_no_test_and_cannot_rescue_the_verdict(tmp_path):
    add(tmp_path, with_t(9), "cohort=discovery")
    claim, rows = add(tmp_path, with_t(1))
    assert claim.verdict == "not_reproduced"
    pooled = [row for row in rows if row["cohort"] == "pooled"]
    assert {(row["n"], row["t"], row["p_value"]) for row in pooled} == {(30, None, None)}
    assert pooled[0]["mean_difference"] == pytest.approx(np.mean([with_t(9), with_t(1)]))
    assert {row["role"] for row in rows if row["cohort"] != "replication"} == {"descriptive", "exploratory"}


def test_changed_settings_are_exploratory(tmp_path):
    claim, rows = add(tmp_path, with_t(9), "model.loops=4")
    assert claim.verdict == "incomplete" and {row["role"] for row in rows} == {"exploratory"}


@pytest.mark.parametrize(("facts", "grade"), [({"device": "mps", "precision": "bfloat16"}, "full"), (CPU, "local")])
def test_the_grade_follows_the_detected_device(tmp_path, facts, grade):
    assert add(tmp_path, with_t(3), "hardware=mps", facts=facts)[0].grade == grade


def test_power_matches_a_simulation():
    samples = np.random.default_rng(0).normal(0.05, 0.1, (20_000, 15))
    share = (stats.ttest_1samp(samples, 0, axis=1).statistic > CRITICAL_T).mean()
    assert paired_power(0.05, 0.1, 15) == pytest.approx(share, abs=0.01)


def test_the_rounding_runs_of_the_stored_study_share_one_figure(lab):
    zipfile.ZipFile(REPOSITORY / "docs/results/dyck/dyck.zip").extractall(lab.outputs)
    lab.run("replab", "report")
    figures = figures_of(lab.outputs / "dyck/report.html")
    [rounding] = [figure for figure in figures.values() if "perturbation" in str(figure)]
    rows = dict(zip(rounding["layout"]["yaxis"]["ticktext"], rounding["data"], strict=True))
    runs = [row for row in lab.table("training_runs", "dyck") if "perturbation" in row["cell"]]
    mine = [row for row in runs if (row["method"], row["seed"], row["status"]) == ("p0", "15", "succeeded")]
    assert rows["p=0, seed 15"]["x"] == [float(row["far_exact_match"]) for row in mine] and len(mine) == 4
