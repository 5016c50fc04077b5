import json
import shutil

import pytest

from lab import Lab
from replab.launchers.evidence.formats import FORMAT
from replab.launchers.evidence.writer import BatchWriter


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("finished"))
    lab.sweep("seed=0,1")
    return lab.outputs


@pytest.fixture
def runs(lab, finished):
    shutil.copytree(finished, lab.outputs)
    return lab.outputs / "faults/runs"


@pytest.mark.parametrize("damage", ["changed", "removed"])
@pytest.mark.parametrize(
    "pattern",
    ["raw/*/attempts/*/rows.csv", "raw/*/records.jsonl", "raw/*/plan.json", "raw/*/manifest.json", "tables/*.csv"],
)
def test_damage_is_named(lab, runs, pattern, damage):
    path = next(runs.glob(pattern))
    path.write_bytes(path.read_bytes().replace(b"0", b"7", 1) + b" ") if damage == "changed" else path.unlink()
    assert f"{damage}: {path.relative_to(lab.path)}" in lab.run("replab", "verify", code=1)


def test_additions_and_a_removed_batch_are_named(lab, runs):
    [batch] = (runs / "raw").iterdir()
    added = [batch / "extra.txt", runs / "tables/extra.csv", runs / "raw/extra"]
    for path in added:
        path.touch()
    output = lab.run("replab", "verify", code=1)
    assert all(f"added: {path.relative_to(lab.path)}" in output for path in added)
    shutil.rmtree(batch)
    assert f"removed: {batch.relative_to(lab.path)}" in lab.run("replab", "verify", code=1)


def test_a_sweep_does_not_build_on_edited_records(lab, runs):
    records = next(runs.glob("raw/*/records.jsonl"))
    records.write_text(records.read_text().replace('"score": 1.0', '"score": 9.0'))
    assert "was changed" in lab.sweep(code=1)


@pytest.mark.parametrize("command", ["status", "verify", "report"])
def test_a_newer_format_is_refused(lab, runs, command):
    plan = next(runs.glob("raw/*/plan.json"))
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"format": FORMAT + 1}))
    [line] = lab.run("replab", command, code=1).splitlines()
    assert f"format {FORMAT + 1}" in line and "upgrade" in line


@pytest.mark.parametrize("sealed_again", [False, True])
def test_edited_records_cannot_be_sealed_again(lab, runs, sealed_again):
    [batch] = (runs / "raw").iterdir()
    lab.edit(batch / "records.jsonl", '"score": 1.0', '"score": 9.0')
    (batch / "manifest.json").unlink()
    if sealed_again:
        with BatchWriter.adopt(batch) as writer:
            writer.seal()
    shutil.rmtree(runs / "tables")
    assert batch.name in lab.sweep(code=1)
    assert batch.name in lab.run("replab", "verify", code=1)
    assert not lab.evidence().attempts


def test_the_records_of_a_launch_that_died_are_held_against_its_results(lab, runs):
    [batch] = (runs / "raw").iterdir()
    shutil.rmtree(runs / "tables")
    for path in (batch / "manifest.json", runs / "batches.jsonl"):
        path.unlink()
    lab.edit(batch / "records.jsonl", '"score": 1.0', '"score": 9.0')
    assert "differ from the result" in lab.sweep(code=1)


def test_the_report_and_the_list_of_batches_are_verified(lab, runs):
    lab.run("replab", "report")
    lab.edit(runs.parent / "report.html", "<body>", "<body>all is well")
    (runs / "batches.jsonl").unlink()
    output = lab.run("replab", "verify", code=1)
    assert "changed: outputs/faults/report.html" in output and "removed: outputs/faults/runs/batches.jsonl" in output


def test_litter_and_other_programs_folders_are_passed_over(lab, runs):
    for folder in (runs / "raw", runs / "tables", *runs.glob("raw/*"), *runs.glob("raw/*/attempts/*")):
        for name in (".DS_Store", "._plan.json", "Thumbs.db", ".~lock.rows.csv#"):
            (folder / name).touch()
    for name in ("2026-12-26/10-00-00/train.log", "tensorboard/runs/first/events", "faults/runs/raw/__MACOSX/x"):
        lab.write(f"outputs/{name}", "")
    assert lab.run("replab", "verify") == "faults: 1 batches checked, 0 problems\n"
