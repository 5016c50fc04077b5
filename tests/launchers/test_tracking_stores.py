"""Which store replab writes to, how, and what it leaves alone."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from mlflow import MlflowClient

from lab import Lab
from mirrored import Store
from replab.launchers.evidence.plan import Plan, Rulings
from replab.launchers.execution.repeat import put_on_record
from replab.launchers.tracking import embedded, location
from replab.pipeline import mirroring

SECRET = "made-up-4711-secret"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("swept"))
    lab.study("return {'score': run.seed}")
    lab.run("mine.py", "-m")
    yield lab
    lab.close()


def change(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def test_a_users_own_store_and_artifacts_stay_as_they_were(swept, lab):
    lab.outputs = lab.path
    theirs = shutil.copy(swept.outputs / "mlflow.db", lab.path)  # This spares the seconds of making one.
    emptied = "".join(f"DELETE FROM {table};" for table in ("tags", "runs", "experiment_tags"))
    change(theirs, f"PRAGMA application_id = 0; {emptied}")
    client = MlflowClient(location.sqlite_uri(theirs))
    run = client.create_run(client.create_experiment("theirs", (lab.path / "mlflow-artifacts").as_uri()))
    client.log_text(run.info.run_id, "their model", "model.txt")
    before = lab.files("mlflow.db*") | lab.files("mlflow-artifacts/**/*")
    lab.study("return {'score': run.seed}")
    output = lab.run("mine.py", "-m", "output_dir=.")
    assert len(before) == 2 and lab.files("mlflow.db*") | lab.files("mlflow-artifacts/**/*") == before
    ours = Store(lab.path / "replab-mlflow.db")
    runs, _ = ours.view(output)
    assert len(runs) == 2 and "resolved_config.json" in ours.files(runs[0])


def test_a_store_without_our_marks_as_releases_made_it_goes_on_after_a_move(swept, lab):
    shutil.copytree(swept.outputs, lab.outputs)
    change(lab.outputs / "mlflow.db", "PRAGMA application_id = 0")
    (lab.outputs / "mlflow-artifacts" / location.FOLDER_MARK).unlink()
    mirroring.update(lab.evidence("mine"))
    store = Store(lab.outputs / "mlflow.db")
    assert not list(lab.outputs.glob("replab-*")) and len(store.runs()) == 3
    for run in store.runs():
        assert run.info.artifact_uri.startswith(lab.outputs.as_uri()) and store.files(run)


def test_our_store_at_an_untested_schema_is_written_by_mlflows_client(swept, lab, monkeypatch):
    shutil.copytree(swept.outputs / "mine", lab.outputs / "mine")
    monkeypatch.setattr("os.environ", lab.env)
    monkeypatch.setattr(embedded, "TESTED_REVISIONS", set())
    monkeypatch.delattr(embedded.EmbeddedStore, "write")
    mirroring.update(lab.evidence("mine"))
    assert Store(lab.outputs / "mlflow.db").everything() == Store(swept.outputs / "mlflow.db").everything()


def test_a_failure_and_its_retry_link_to_each_other(lab):
    lab.arm("raise-0")
    lab.run("fault_study", "-m", "seed=0", code=1)
    lab.disarm("raise-0")
    lab.run("fault_study", "-m", "seed=0", "retry=true")
    failure, retry = Store(lab.outputs / "mlflow.db", "faults").runs("tags.kind = 'attempt'")
    assert f"/runs/{retry.info.run_id}" in failure.data.tags["mlflow.note.content"]
    assert f"/runs/{failure.info.run_id}" in retry.data.tags["mlflow.note.content"]


def test_a_secret_from_the_environment_stays_out_even_of_a_rebuild_that_does_not_know_it(lab):
    lab.env["MLFLOW_TEST_PASSWORD"] = SECRET
    body = (
        "print(config.login)\n(run.folder / 'note.txt').write_text(config.login)\nreturn {'x': 1, 'as': config.login}"
    )
    lab.study(body, "login: str = '${oc.env:MLFLOW_TEST_PASSWORD}'", "seeds=[0]")
    lab.run("mine.py", "-m")
    assert lab.files("mlflow-artifacts/**/note.txt")
    for _ in range(2):
        stored = lab.files("mlflow.db") | lab.files("mlflow-artifacts/**/*")
        assert lab.mirrored() and SECRET.encode() not in b"".join(stored.values())
        lab.env.pop("MLFLOW_TEST_PASSWORD", None)
        (lab.outputs / "mlflow.db").unlink()
        lab.run("replab", "sync")


@pytest.mark.parametrize("through_client", [False, True])
def test_discarded_units_leave_the_views_and_come_back(swept, lab, monkeypatch, through_client):
    shutil.copytree(swept.outputs, lab.outputs)
    mirroring.update(lab.evidence("mine"))
    monkeypatch.setattr("os.environ", lab.env)
    if through_client:
        monkeypatch.setattr(embedded, "TESTED_REVISIONS", set())
    store, units = Store(lab.outputs / "mlflow.db"), [unit.id for unit in lab.evidence("mine").units()]

    def shown_after(**mark):
        put_on_record(lab.evidence("mine").folder, Plan("mine", "replab discard", [], rulings=Rulings(**mark)))
        mirroring.update(lab.evidence("mine"))
        return sorted(run.data.metrics.get("score/mean", run.data.metrics.get("score")) for run in store.runs())

    assert shown_after(discarded=units[:1]) == [1, 1]
    assert shown_after(discarded=units[1:]) == []
    assert shown_after(restored=units) == [0, 0.5, 1]


def test_a_store_is_made_where_no_cache_can_be_written(lab):
    lab.write("file", "")
    lab.env["XDG_CACHE_HOME"] = str(lab.path / "file/cache")
    lab.study("return {'score': run.seed}")
    assert "warning" not in lab.run("mine.py", "seed=0") and len(lab.mirrored()) == 1
