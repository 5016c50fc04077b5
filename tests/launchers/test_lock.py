import json
import shutil

import pytest

from lab import REPOSITORY, Lab
from replab.launchers.evidence.lock import Lock, digest
from replab.launchers.model.errors import InputError
from replab.launchers.planning.arms import entry_of
from replab.launchers.planning.study import load_study
from replab.launchers.registration import locking
from replab.launchers.registration.amendments import described_changes
from replab.launchers.registration.protocol import read_protocol
from replab.studies.finding import planner_for

PROTOCOL = """
seeds: range(10,14)
arms:
  low: {gain: 1}
  high: {gain: 2}
claims:
  - {name: gains, test: paired_t, metric: score, treated: high, control: low, better: higher, alpha: 0.05}
"""
RUN = ("mine.py", "-m", "mlflow=false", "experiment=protocol")


def register(lab):
    lab.write("helper.py", "OFFSET = 0\n")
    lab.study("from helper import OFFSET\nreturn {'score': (config.gain + OFFSET) ** 2 * run.seed}")
    lab.write("mine.protocol.yaml", PROTOCOL)
    return lab


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    lab = register(Lab(tmp_path_factory.mktemp("locked")))
    assert "replab lock" in lab.run(*RUN, code=2)
    lab.run("replab", "lock", "mine.py")
    lab.run(*RUN, "seed=10,11")
    assert lab.table("claims", "mine")[0]["verdict"] == "incomplete"
    lab.run(*RUN)
    return lab.path


@pytest.fixture
def done(lab, prepared):
    shutil.copytree(prepared, lab.path, dirs_exist_ok=True)
    return lab


def verdicts(lab):
    return [(row["claim"], row["verdict"], float(row["measured"] or "nan")) for row in lab.table("claims", "mine")]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("mine.protocol.yaml", "0.05", "0.0000001", "claims.gains.alpha"),
        ("mine.protocol.yaml", "14", "13", "seeds"),
        ("mine.lock.json", "0.05", "0.0000001", "no longer matches"),
        ("helper.py", "0", "-9", "helper.py"),
        ("mine.py", "    gain: float", "    extra: int = 1\n    gain: float", "extra"),
    ],
)
def test_an_edit_is_refused_by_name_and_changes_no_verdict(done, file, old, new, named):
    done.edit(file, old, new)
    assert named in done.run(*RUN, code=2)
    done.run("replab", "report")
    assert verdicts(done) == [("gains", "supported", 34.5)]


def test_a_new_lock_cannot_replace_the_one_that_results_ran_under(done):
    (done.path / "mine.lock.json").unlink()
    done.edit("mine.protocol.yaml", "higher", "lower")
    assert "not the lock" in done.run("replab", "lock", "mine.py", code=2)
    done.run("replab", "lock", "mine.py", "--output-dir", "elsewhere")
    assert "not the lock" in done.run(*RUN, code=2)


def test_seen_seeds_cannot_be_locked_and_never_count(lab):
    register(lab).run("mine.py", "mlflow=false", "gain=2", "seed=12")
    assert "unseen seeds" in lab.run("replab", "lock", "mine.py", code=2)
    lab.run("replab", "lock", "mine.py", "--output-dir", "elsewhere")
    assert "ran before the lock planned them (12)" in lab.run(*RUN)
    assert verdicts(lab)[0][1] == "incomplete"


def test_an_amendment_before_any_result_replaces_the_rule(lab):
    register(lab).run("replab", "lock", "mine.py")
    lab.edit("mine.protocol.yaml", "higher", "lower")
    assert "--amend" in lab.run("replab", "lock", "mine.py", code=2)
    assert "unknown" in lab.run("replab", "lock", "mine.py", "--amend", "a slip")
    assert "before any result: a slip" in lab.run(*RUN)
    assert verdicts(lab) == [("gains", "not_supported", 34.5)]


def test_an_order_that_nobody_claimed_before_is_supported_and_shows_its_numbers(done):
    ends = "endpoints: {a: {arm: high, metric: score, over: best}, b: {arm: low, metric: score}}\n"
    done.write("mine.protocol.yaml", ends + PROTOCOL + "  - {name: order, test: ordering, order: [a, b]}\n")
    done.run("replab", "lock", "mine.py", "--amend", "one more")
    done.run(*RUN)
    row = done.table("claims", "mine")[1]
    assert row["verdict"] == "supported" and "a (52), b (11.5)" in row["reason"]


def test_after_results_the_first_verdict_stays_beside_the_amended_one(done):
    done.edit("mine.protocol.yaml", "higher", "lower")
    # Even where the amendment is made out of sight of the results.
    assert "unknown" in done.run("replab", "lock", "mine.py", "--amend", "second thoughts", "--output-dir", "elsewhere")
    said = done.run(*RUN)
    assert "after results existed: second thoughts" in said and "it changed claims.gains.better" in said
    assert verdicts(done) == [("gains", "supported", 34.5), ("gains (amendment 1)", "not_supported", 34.5)]
    first, second = json.loads((done.path / "mine.lock.json").read_text())["entries"]
    assert (second["previous"], second["changes"]) == (first["sha256"], ["claims.gains.better"])


def test_other_code_needs_an_amendment_and_gives_a_second_verdict_only_if_results_change(done):
    done.edit("helper.py", "0", "1 - 1")
    done.run("replab", "lock", "mine.py", "--amend", "tidied")
    assert "Running 8 stored units again" in done.run(*RUN)
    assert verdicts(done) == [("gains", "supported", 34.5)]
    assert "tidied" in done.table("claims", "mine")[0]["amendments"]
    done.edit("helper.py", "1 - 1", "-2")
    assert "--amend" in done.run(*RUN, "code=rerun", code=2)
    done.run("replab", "lock", "mine.py", "--amend", "a bug")
    done.run(*RUN)
    assert verdicts(done) == [("gains", "supported", 34.5), ("gains (amendment 2)", "not_supported", -11.5)]


def test_an_amended_verdict_is_incomplete_until_its_results_are_there_or_kept(done):
    (done.path / "helper.py").unlink()
    done.edit("mine.py", "from helper import OFFSET", "OFFSET = 0")
    done.run("replab", "lock", "mine.py", "--amend", "one file")
    assert "code=keep" in done.run(*RUN, code=2)
    assert [verdict for _, verdict, _ in verdicts(done)] == ["supported", "incomplete"]
    done.run(*RUN, "code=keep")
    assert verdicts(done) == [("gains", "supported", 34.5)]


def entry(seeds=(1, 2), alpha=0.05, extra=None, arms=("low", "high"), claims=("gains",)):
    rules = [{"name": name, "test": "paired_t", "alpha": alpha} for name in claims]
    settings = {"extra": extra} if extra else {}
    cells = {arm: {"settings": {"name": arm, **settings}, "cohorts": {"protocol": list(seeds)}} for arm in arms}
    protocol = {"seeds": list(seeds), "arms": {arm: {"name": arm} for arm in arms}, "claims": rules}
    return {"protocol": protocol, "cells": cells, "code": {}, "data": {}}


@pytest.mark.parametrize(
    ("amended", "described"),
    [
        (entry(alpha=0.01), ["claims.gains.alpha (from 0.05 to 0.01)"]),
        (entry(seeds=[1, 2, 3]), ["seeds (from [1, 2] to [1, 2, 3])"]),
        (entry(extra=4), ["every arm's extra (new: 4)"]),
        (entry(arms=["low", "high", "top"]), ["arms.top (new)"]),
        (entry(claims=["other"]), ["claims.other (new)", "claims.gains (removed)"]),
    ],
)
def test_an_amendment_gives_the_old_and_new_value_of_what_changed(amended, described):
    lock = Lock([entry(), amended | {"changes": locking.changes(entry(), amended)}])
    assert described_changes(lock, 1) == described


def test_a_removed_batch_and_mixed_code_are_named_beside_the_verdict(done):
    last = done.evidence("mine").batches[-1]
    shutil.rmtree(last.folder)
    done.edit("helper.py", "0", "1")
    done.run("replab", "lock", "mine.py", "--amend", "a bug")
    done.run(*RUN, "code=keep")
    shutil.rmtree(done.outputs / "mine/runs/tables")
    done.run("replab", "report")
    for text in (done.table("claims", "mine")[0]["notes"], (done.outputs / "mine/report.html").read_text()):
        assert f"batch {last.id} was removed" in text and "mixes versions of the code (helper.py)" in text
    assert last.id in done.run("replab", "verify", code=1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("alpha", "alfa", "alfa is not one of"),
        (", better: higher", "", "lacks better"),
        ("higher", "hihger", "higher, lower"),
        ("0.05", "5", "between 0 and 1"),
        ("0.05", "5%", "a number"),
        ("paired_t", "t_test", "welch_t"),
        ("treated: high", "treated: hgih", "low, high"),
        ("treated: high", "treated: low", "same arm"),
        ("high: {", "low: {", "duplicate key"),
        ("seeds", "seed", "seed is not"),
        ("arms:", "arms: [", "mine.protocol.yaml"),
    ],
)
def test_a_mistake_in_a_protocol_is_named(lab, old, new, cause):
    lab.write("mine.protocol.yaml", PROTOCOL.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_protocol(lab.path / "mine.protocol.yaml")


def test_a_protocol_means_the_same_however_it_is_saved(tmp_path):
    (tmp_path / "saved").write_text(f"# Où\n{PROTOCOL}".replace("0.05", "5e-2"), "utf-8-sig", newline="\r\n")
    (tmp_path / "clean").write_text(PROTOCOL)
    assert read_protocol(tmp_path / "saved") == read_protocol(tmp_path / "clean")


@pytest.mark.parametrize("name", ["chebyshev", "dyck", "fair", "tuned"])
def test_our_studies_match_their_locks_which_begin_with_the_released_ones(name):
    """After an edit to a study's code, run `make relock`."""
    study = load_study(name)
    lock, plans = study.registration, [*REPOSITORY.glob(f"tests/samples/format-1/{name}/runs/raw/*/plan.json")]
    assert not locking.changes(lock.last, entry_of(planner_for(name)))
    assert all(lock.hashes[0] in plan.read_text() for plan in plans[:1])
    assert not [file for file in lock.last["code"] if "/results/" in file or "/report/" in file]


def test_a_study_in_a_package_is_locked_as_it_is_run(lab):
    register(lab).edit("mine.py", "from helper", "from .helper")
    (lab.path / "pkg").mkdir()
    for path in list(lab.path.glob("*.*")):
        path.rename(lab.path / "pkg" / path.name)
    assert "pkg/helper.py, pkg/mine.py" in lab.run("replab", "lock", "pkg.mine")
    lab.run("pkg.mine", *RUN[1:])
    assert (verdicts(lab), lab.table("claims", "mine")[0]["notes"]) == ([("gains", "supported", 34.5)], "")


def test_a_new_field_with_a_default_does_not_make_a_seen_seed_unseen(lab):
    register(lab).run("mine.py", "mlflow=false", "gain=2", "seed=12")
    lab.edit("mine.py", "    gain: float", "    extra: int = 1\n    gain: float")
    assert "unseen seeds" in lab.run("replab", "lock", "mine.py", code=2)
    lab.run("replab", "lock", "mine.py", "--output-dir", "elsewhere")
    assert "ran before the lock planned them (12)" in lab.run(*RUN)


def test_a_claim_on_a_metric_that_is_never_returned_stops_the_launch_at_the_first_result(lab):
    register(lab).edit("mine.protocol.yaml", "metric: score", "metric: scores")
    lab.run("replab", "lock", "mine.py")
    assert "metric scores of low, which returns score" in lab.run(*RUN, "workers=1", code=2)
    assert sum(attempt.status == "succeeded" for attempt in lab.evidence("mine").attempts) == 1


def as_a_release_wrote_it(lab):
    [entry] = json.loads((lab.path / "mine.lock.json").read_text())["entries"]
    del entry["data"]
    lab.write("mine.lock.json", json.dumps({"entries": [entry | {"sha256": digest(entry)}]}))


def test_env_set_is_under_a_new_lock_and_free_under_a_released_one(lab):
    register(lab).run("replab", "lock", "mine.py")
    assert "env_set.MODE would differ" in lab.run(*RUN, "+hydra.job.env_set.MODE=fast", code=2)
    as_a_release_wrote_it(lab)
    lab.run(*RUN, "+hydra.job.env_set.MODE=fast")
    assert verdicts(lab) == [("gains", "supported", 34.5)]


def test_a_new_default_under_an_amendment_keeps_the_one_verdict(done):
    done.edit("mine.py", "    gain: float", "    extra: int = 1\n    gain: float")
    done.run("replab", "lock", "mine.py", "--amend", "a new field")
    assert "0 to run" in done.run(*RUN, "code=keep")
    assert verdicts(done) == [("gains", "supported", 34.5)]


def test_data_that_changes_between_the_arms_needs_an_amendment_and_makes_the_grade_mixed(lab):
    lab.write("data.txt", "3")
    sweep = lab.study("return {'score': int(pathlib.Path('data.txt').read_text()) * run.seed}")
    lab.write("mine.protocol.yaml", PROTOCOL)
    sweep("seed=0")
    assert "data.txt" in lab.run("replab", "lock", "mine.py")
    sweep("gain=1", "seed=range(10,14)")
    lab.write("data.txt", "9")
    assert "data.txt" in lab.run(*RUN, code=2) and "data.txt" in lab.run("replab", "lock", "mine.py", code=2)
    assert "changes data.txt" in lab.run("replab", "lock", "mine.py", "--amend", "new data")
    lab.run(*RUN, "code=keep")
    assert [(row["grade"], "data.txt" in row["notes"]) for row in lab.table("claims", "mine")] == [("mixed", True)]


def test_a_file_with_two_names_is_under_the_lock_and_another_file_of_its_name_is_not():
    locked = {"src/model.py": {"fingerprint": "a"}, "src/data.py": {"fingerprint": "b"}, "s.py": {"fingerprint": "c"}}
    loaded = {"model.py": {"fingerprint": "a"}, "data.py": {"fingerprint": "other"}, "s.py": {"fingerprint": "c"}}
    assert Lock([{"code": locked}]).locked_names(loaded) == {"s.py": "s.py", "model.py": "src/model.py"}
