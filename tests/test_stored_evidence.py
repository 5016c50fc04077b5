"""Evidence from earlier releases has to open, whole. Never regenerate a sample: add one for each new format."""

import csv
import json
import shutil
from collections import Counter

import pytest

from chebyshev_exp import load_policy
from lab import REPOSITORY
from replab.launchers.evidence.files import sha256_of

#: A later release may word these columns differently, or say more in them. `code` names a rule's module.
PROSE = ("reason", "notes", "amendments", "code")


@pytest.fixture
def sample(lab):
    shutil.copytree(REPOSITORY / "tests/samples/format-1", lab.outputs)
    return lab


def test_format_1_opens_and_gives_its_tables_again(sample):
    sample.run("replab", "verify")
    names = {"chebyshev": ("episodes", "theorem_audit"), "dyck": ("evaluations", "accuracy_by_length")}
    before = {(name, study): sample.table(name, study) for study in names for name in names[study]}
    sample.run("replab", "report")
    for key, rows in before.items():
        assert rows and all(old.items() <= new.items() for old, new in zip(rows, sample.table(*key), strict=True))
    statuses = Counter(row["status"] for row in sample.table(study="chebyshev"))
    assert statuses == {"succeeded": 6, "failed": 1, "interrupted": 1}
    assert load_policy(sample.outputs, seed=1107).degree == 3
    sample.run("replab", "sync")
    assert len(sample.mirrored()) == 12


def test_format_1_units_keep_their_identity(sample):
    dyck = "model.width=16 model.heads=1 model.feed_forward=16 model.blocks=1"
    for command in ("chebyshev_exp seed=1107", f"dyck_exp profile=toy {dyck}"):
        assert ", 0 to run" in sample.run(*command.split(), "dry_run=true")


def test_format_1_resumes_with_one_warning_and_its_attempts_go_on_counting(sample):
    output = sample.run("chebyshev_exp", "-m", "algo=analytic,ch_ars", "seed=range", "mlflow=false")
    assert output.count("format 1, which did not record") == 1
    rows = [row for row in sample.table(study="chebyshev") if row["seed"] == "1107" and row["counted"] == "true"]
    [claim] = (row for row in sample.table("claims", "chebyshev") if row["claim"] == "ch_ars_regret")
    assert claim["verdict"] == "reproduced" and rows[0]["batch_id"] in claim["batch_ids"]
    assert (REPOSITORY / "tests/samples/format-1/chebyshev/runs/raw" / rows[0]["batch_id"]).exists()
    sample.run("replab", "verify")


@pytest.mark.parametrize(("cohort", "seeds"), [("discovery", range(15)), ("replication", range(15, 30))])
def test_the_published_dyck_tables_match_their_manifest_and_the_lock(cohort, seeds):
    folder = REPOSITORY / "docs/results/dyck" / cohort
    for name, entry in json.loads((folder / "MANIFEST.json").read_text())["tables"].items():
        assert sha256_of(folder / name) == entry["sha256"]
    runs = list(csv.DictReader((folder / "training_runs.csv").read_text().splitlines()))
    lock = json.loads((REPOSITORY / "conf/dyck/dyck.lock.json").read_text())["entries"][0]["sha256"]
    assert {row["protocol_hash"] for row in runs} == {lock}
    counted = sorted((row["method"], int(row["seed"])) for row in runs if row["counted"] == "true")
    assert counted == [(arm, seed) for arm in ("p0", "p05") for seed in seeds]


def test_format_2_opens_gives_its_tables_again_and_resumes(lab):
    sample = REPOSITORY / "tests/samples/format-2"
    shutil.copytree(sample, lab.outputs, ignore=shutil.ignore_patterns("walk.*"))
    for path in sample.glob("walk.*"):
        shutil.copy(path, lab.path)
    lab.run("replab", "verify")
    names = [("claims", "walk"), ("training_runs", "walk"), ("episodes", "chebyshev"), ("training_runs", "chebyshev")]
    before = [lab.table(*name) for name in names]
    lab.run("replab", "report")
    for name, rows in zip(names, before, strict=True):
        facts = [{key: value for key, value in row.items() if key not in PROSE} for row in rows]
        assert rows and all(old.items() <= new.items() for old, new in zip(facts, lab.table(*name), strict=True))
    assert [row["verdict"] for row in before[0]] == ["supported", "not_supported"]
    assert Counter((row["status"], bool(row["resumed_from"])) for row in before[1]) == {
        ("succeeded", False): 4,
        ("failed", False): 2,
        ("succeeded", True): 2,
    }
    assert [len(batch.attempts) for batch in lab.evidence("walk").repeats] == [2]
    assert all("their data is unknown" in row["notes"] for row in lab.table("claims", "walk"))
    output = lab.run("walk.py", "-m", "experiment=protocol", "mlflow=false")
    assert ", 0 to run" in output and "force=true" in output


@pytest.mark.slow
def test_the_published_dyck_bundle_verifies_and_holds_the_published_rows(lab):
    folder = REPOSITORY / "docs/results/dyck"
    assert "far_ood_exact_match: not_reproduced" in lab.run("replab", "verify", "--bundle", folder / "dyck.zip")
    shutil.unpack_archive(folder / "dyck.zip", lab.outputs)
    for name, published, count in (
        ("evaluations", "*/evaluations.csv", 720),
        ("training_runs", "rounding/far_exact_match.csv", 24),
    ):
        rows = [row for path in folder.glob(published) for row in csv.DictReader(path.read_text().splitlines())]
        keys = [key for key in rows[0] if key not in ("batch_id", "attempt_id", "perturbation", "selected_step")]
        bundled = {tuple(row[key] for key in keys) for row in lab.table(name, "dyck")}
        assert len(rows) == count and {tuple(row[key] for key in keys) for row in rows} <= bundled


def test_format_3_opens_gives_its_tables_again_and_knows_its_data(lab):
    shutil.copytree(REPOSITORY / "tests/samples/format-3", lab.path, dirs_exist_ok=True)
    before = {name: lab.table(name, "hike") for name in ("claims", "training_runs")}
    lab.run("replab", "verify")
    lab.run("replab", "report")
    for name, rows in before.items():
        facts = [{key: value for key, value in row.items() if key not in PROSE} for row in rows]
        assert rows and all(old.items() <= new.items() for old, new in zip(facts, lab.table(name, "hike"), strict=True))
    [claim] = lab.table("claims", "hike")
    assert (claim["verdict"], claim["grade"]) == ("supported", "full")
    assert "carried over; 2 of 6 repeated" in claim["notes"] and "1 failed attempt" in claim["notes"]
    evidence = lab.evidence("hike")
    assert [attempt.unit.config["stride"] for attempt in evidence.discarded] == [50]
    assert [attempt.version for attempt in evidence.attempts if attempt.unit.config["stride"] == 5] == [0, 1]
    assert ", 0 to run" in lab.run("hike.py", "-m", "experiment=protocol", "mlflow=false")
    lab.write("hills/north.txt", "4")
    assert "hills/north.txt changed" in lab.run("hike.py", "-m", "experiment=protocol", "mlflow=false", code=2)


def test_format_4_opens_resumes_and_knows_its_inputs(lab):
    shutil.copytree(REPOSITORY / "tests/samples/format-4", lab.path, dirs_exist_ok=True)
    lab.run("replab", "verify")
    lab.run("replab", "report")
    further, wins = lab.table("claims", "sail")
    assert (further["verdict"], wins["verdict"]) == ("supported", "supported")
    assert float(wins["p"]) == pytest.approx(0.0457, abs=1e-4)
    assert "docstrings in sail.py changed" in wins["notes"]
    launch = "sail.py", "-m", "experiment=protocol", "mlflow=false"
    assert ", 0 to run" in lab.run(*launch)

    lab.write("winds/west.txt", "6")
    lab.write("anchor.txt", "")
    lab.env["SAIL_DRAG"] = "1"
    changes = lab.run(*launch, "dry_run=true")
    for name in ("winds/west.txt", "anchor.txt", "SAIL_DRAG"):
        assert name in changes
