"""A spot check says no more than it has shown, and no way around it is silent."""

import os
import shutil

from replab.analysis.tables.caveats import Caveats

PROTOCOL = """
question: Is the higher gain better?
seeds: range(10,13)
arms: {low: {gain: 1}, high: {gain: 2}}
claims: [{name: better, test: paired_t, metric: score, treated: high, control: low, better: higher, alpha: 0.05}]
"""


def results(lab):
    return [attempt for found in lab.evidence("mine").results.values() for attempt in found]


def notes(lab):
    evidence = lab.evidence("mine")
    return " ".join(Caveats(evidence).notes([attempt for found in evidence.results.values() for attempt in found]))


def install(lab, version):
    shutil.rmtree(lab.path / "site-packages", ignore_errors=True)
    lab.write("site-packages/fitter/__init__.py", "")
    lab.write(f"site-packages/fit_tools-{version}.dist-info/METADATA", f"Name: Fit_Tools\nVersion: {version}\n")
    lab.write(f"site-packages/fit_tools-{version}.dist-info/RECORD", "fitter/__init__.py,,\n")
    lab.env["PYTHONPATH"] = f"{lab.first_env['PYTHONPATH']}{os.pathsep}{lab.path / 'site-packages'}"


def test_results_are_marked_as_carried_over_until_they_are_run_again(lab):
    sweep = lab.study("return {'score': run.seed, 'seconds': time.time()}", options="varying=['sec*']")
    sweep("seed=0,1,2")
    lab.edit("mine.py", "'score': run.seed", "'new': 1, 'score': run.seed + 0")
    assert "stored results lack new" in sweep("seed=0,1,2")
    assert "carried over; 1 of 3 repeated" in notes(lab)
    assert "3 to run" in sweep("seed=0,1,2", "code=rerun")
    assert not notes(lab) and all("new" in attempt.metrics for attempt in results(lab))
    assert "1 to run" in sweep("seed=1", "force=true")
    assert {attempt.unit.seed: attempt.version for attempt in results(lab)} == {0: 1, 1: 2, 2: 1}


def test_the_unit_of_a_check_is_drawn_at_random_and_a_failed_one_is_drawn_again(lab, monkeypatch):
    from replab.launchers.provenance.versions import Versions
    from replab.pipeline.checks import spot_check

    sweep = lab.study("return -1 if run.seed == 3 else run.seed")
    sweep("seed=range(0,4)")
    stored, study = results(lab), type("Study", (), {"about": results(lab)[0].batch.plan.about, "prepare": id})
    present = type(
        "Present", (), {"study": study, "evidence": None, "cells": {stored[0].unit.cell.id: stored[0].unit.cell}}
    )
    versions = Versions(lab.evidence("mine"))
    assert {spot_check.draw(stored, present, versions, 60).unit.seed for _ in range(200)} == {0, 1, 2, 3}

    lab.edit("mine.py", "-1 if run.seed == 3 else run.seed", "run.seed + 1")
    first = sweep("seed=range(0,4)", code=2).splitlines()[-1]
    evidence = lab.evidence("mine")
    [stored] = evidence.results.values()
    [seed] = {spot_check.draw(stored, present, Versions(evidence), 60).unit.seed for _ in range(50)}
    assert f"seed={seed} is different" in first


def test_a_check_vouches_only_for_what_it_compared_and_loaded(lab):
    lab.write("rare.py", "VALUE = 1")
    lab.write("common.py", "VALUE = 1")
    sweep = lab.study("import common\nreturn {'score': __import__('rare').VALUE if run.seed else 0, 'seconds': 1}")
    sweep("seed=0,1")
    lab.write("rare.py", "VALUE = 2")
    lab.write("common.py", "VALUE = 2")
    for _ in range(2):
        assert "seed=1 is different" in sweep("seed=0,1", code=2)
    lab.edit("mine.py", "seeds=range(2)", "varying=['score', 'seconds']")
    assert "no metric that a repetition could compare" in sweep("seed=0,1", code=2)


def test_a_new_key_at_its_default_is_checked_and_never_counted_twice(lab):
    sweep = lab.study("return run.seed * config.gain")
    sweep("seed=1,2")
    lab.edit("mine.py", "gain: float = 1.0", "gain: float = 1.0\n    power: int = 1")
    lab.edit("mine.py", "* config.gain", "** config.power * config.gain")
    assert "new, with a default: power" in sweep("seed=1,2")
    assert len(results(lab)) == 2 and "carried over; 1 of 2 repeated" in notes(lab)
    assert [row["power"] for row in lab.table(study="mine")] == ["1", "1"]
    output = sweep("seed=1,2,3", "power=1,2")
    assert "2 skipped, 4 to run" in output and "changed" not in output
    assert sorted(attempt.metrics["value"] for attempt in results(lab)) == [1, 1, 2, 3, 4, 9]


def test_another_version_of_a_library_is_checked_or_else_noted(lab):
    install(lab, "1.0")
    sweep = lab.study("import fitter\nreturn run.seed")
    sweep("seed=0,1")
    assert results(lab)[0].libraries == {"fit-tools": "1.0"}
    install(lab, "1.1")
    assert "fit-tools (1.0, now 1.1) changed. Repeating 1" in sweep("seed=0,1,2")
    assert "same version of fit-tools 1.0 and 1.1" in notes(lab) and "carried over; 1 of 2" in notes(lab)
    install(lab, "2.0")
    lab.write("site-packages/sitecustomize.py", "import replab.pipeline.checks.guard as g\ng.LONGEST_CHECK_SECONDS = 0")
    assert "no check is possible" in sweep("seed=0,1,2")
    assert "kept without a check, although fit-tools changed" in notes(lab)


def test_a_lock_fixes_the_data_that_its_first_arm_read(lab):
    lab.write("data.txt", "1")
    lab.write("mine.protocol.yaml", PROTOCOL)
    sweep = lab.study("return {'score': int(open('data.txt').read()) + hash((run.seed, config.gain)) % 7 / 100}")
    lab.run("replab", "lock", "mine.py")
    sweep("gain=1", "seed=range(10,13)")
    assert "needs an amendment" in sweep("gain=1", "seed=10", "force=true", code=2)
    lab.write("data.txt", "9")
    for arguments in (["gain=2", "seed=range(10,13)"], ["experiment=protocol", "code=keep"]):
        assert "data.txt changed" in sweep(*arguments, code=2)
    lab.run("replab", "lock", "mine.py", "--amend", "the data was corrected")
    sweep("experiment=protocol", "code=keep")
    claim = lab.table("claims", "mine")[-1]
    assert claim["grade"] == "mixed" and "data.txt" in claim["notes"]
    sweep("experiment=protocol", "code=rerun")
    assert [(row["verdict"], row["grade"]) for row in lab.table("claims", "mine")][-1] == ("not_supported", "full")
    assert "cannot be discarded" in lab.run("replab", "discard", "--where", "seed == 10", "--why", "bad", code=2)


def test_a_colleagues_other_result_is_named(lab):
    sweep = lab.study(
        "return {'score': run.seed and os.getpid(), 'seconds': time.time()}", options="varying=['seconds']"
    )
    sweep("seed=0,1")
    sweep("seed=0,1", "output_dir=theirs")
    shutil.copytree(lab.path / "theirs/mine/runs/raw", lab.outputs / "mine/runs/raw", dirs_exist_ok=True)
    [conflict] = (line for line in lab.run("replab", "verify", code=1).splitlines() if "conflict" in line)
    assert "seed=1" in conflict and "conflicting results for mine seed=1;" in notes(lab)
    sweep("seed=1", "force=true")
    lab.run("replab", "verify")
