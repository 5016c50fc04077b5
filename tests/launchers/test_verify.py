import json
import shutil

import pytest

from lab import Lab
from replab.launchers.evidence.plan import FORMAT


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
