"""Every stored sample keeps its unit ids, tables and verdicts. A pin is written once, with its sample."""

import csv
import json
import shutil

import pytest

from lab import REPOSITORY
from replab.analysis.report.publish import publish
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.model.config import fingerprint
from replab.launchers.planning.study import installed_for

SAMPLES = REPOSITORY / "tests/samples"
PINS = json.loads((SAMPLES / "pins.json").read_text())


def derived(sample, scratch):
    """The sample's unit ids, and the rows of each table that today's code derives from its raw files."""
    folder = StudyFolder(
        scratch, json.loads(next((SAMPLES / sample).glob("runs/raw/*/plan.json")).read_text())["study"]
    )
    shutil.copytree(SAMPLES / sample, folder.runs.parent)
    evidence = publish(folder, installed_for(Evidence(folder)), report=False)
    tables = {path.name: list(csv.DictReader(path.read_text().splitlines())) for path in folder.tables.glob("*.csv")}
    return sorted(unit.id for unit in evidence.units()), tables


def digest(rows, columns):
    return fingerprint([[row[column] for column in columns] for row in rows])[:16]


def verdicts(tables):
    return {row["claim"]: f"{row['verdict']} {row['grade']} {row['measured']}" for row in tables.get("claims.csv", [])}


@pytest.mark.parametrize("sample", PINS)
def test_a_sample_gives_what_is_pinned(sample, tmp_path):
    pin = PINS[sample]
    units, tables = derived(sample, tmp_path)
    assert units == pin["units"].split()
    assert verdicts(tables) == pin["verdicts"]
    for name, table in pin["tables"].items():
        assert digest(tables[name], table["columns"].split(",")) == table["digest"], name


def test_every_sample_has_a_pin():
    assert {str(runs.parent.relative_to(SAMPLES)) for runs in SAMPLES.glob("**/runs")} == set(PINS)
