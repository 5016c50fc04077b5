import contextlib
import math
import re
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from lab import Lab, alive, wait_until
from mirrored import Store
from replab.launchers.model.errors import InputError
from replab.launchers.tracking import location
from replab.pipeline import mirroring

ODD_VALUES = """
run.log(1, phase="warm", pair=[1, 2], nothing=None, plain=1.5, nested={"inner": 2})
run.log(2.5, plain=2.5, vast=10**400, wild=float("inf"), unknown=float("nan"), flag=True)
run.log(10**30, plain=3.5)
run.log("late", plain=4.5)
run.log(3, **{"a=b": 1, "a?b": 2, "a_b": 3, "../up": 4, "": 5, "x" * 300: 6, "x" * 301: 7, "\\x1b": 8})
(run.folder / "odd\\n%41 name.txt").write_text("kept")
theirs = {"kind": "own", "attempt_id": "own", "sweep": "own", "mlflow.runName": "own", "long": "\\0\\udc80" * 9000}
return {"score@1": config.gain + run.seed, "step": 9, "list": [1], "none": None, **theirs}
"""
WATCHED = """
run.log(2, own=3 - config.gain / 2)
(run.folder / "metrics.csv").write_text(f"step,loss\\n2,{config.gain / 2}\\n")
while os.path.exists("hold"):
    time.sleep(0.05)
return {"score": config.gain}
"""
FAILING = """
if run.seed == 1:
    run.log(1, score=99)
    print("chatter\\n" * 50_000, file=sys.stderr)
    raise SystemError("its last words")
return {"score": 1 - run.seed, "loss": float("nan") if run.seed else 0} | {f"class_{n}": n for n in range(1000)}
"""
MANY_PARAMS = "many: dict[str, int] = dataclasses.field(default_factory=lambda: {f'k={n}': n for n in range(300)})"


def statuses(lab):
    return sorted(status for (status,) in lab.mlflow("SELECT status FROM runs"))


def hide_mlflow(lab):
    lab.write("hidden/mlflow.py", "raise ImportError('MLflow was imported')")
    lab.env["PYTHONPATH"] += f":{lab.path / 'hidden'}"


def hanging_launch(lab):
    lab.arm("hang-0")
    process = lab.start("fault_study", "seed=0")
    wait_until(lambda: (lab.outputs / "mlflow.db").exists() and lab.mlflow("SELECT * FROM metrics"))
    return process


def test_the_science_goes_on_while_the_tracker_is_unreachable(lab):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # Bound and not listening, so that it refuses and nobody else can take the port.
        lab.env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{ours.getsockname()[1]}"
        assert "replab sync" in lab.run("fault_study", "-m")
        assert "MLFLOW_TRACKING_URI" in lab.run("replab", "sync", code=1)
    del lab.env["MLFLOW_TRACKING_URI"]
    lab.run("replab", "sync")
    assert len(lab.mirrored()) == 4


def test_a_running_sweep_can_be_watched_by_its_link_and_ends_as_a_rebuilt_one(lab):
    lab.study(WATCHED, "gain: float = 1.0\nsteps: int = 8", "seeds=[0], not_inputs=['hold']")
    lab.arm("hold")
    process = lab.start("mine.py", "-m", "gain=1,2", "workers=2")
    link = next(line for line in process.stdout if "MLflow" in line)
    assert Store(lab.outputs / "mlflow.db").view(link)[1][-1] == "params.`gain`"
    wait_until(lambda: len(lab.mlflow("SELECT * FROM metrics WHERE key = 'loss'")) == 2)
    runs, columns = Store(lab.outputs / "mlflow.db").view(link)
    assert [(run.info.status, run.data.metrics["loss"]) for run in runs] == [("RUNNING", 0.5), ("RUNNING", 1)]
    assert columns[0] == "metrics.`loss`"
    assert re.search(
        r"running mine gain=2.0 seed=0: step 2, loss=1, own=2, 0:\d\d:\d\d left", lab.run("replab", "status")
    )
    lab.disarm("hold")
    assert "warning" not in lab.finish(process)
    store = Store(lab.outputs / "mlflow.db")
    assert lab.mlflow("SELECT step, value FROM metrics WHERE key = 'loss' ORDER BY value") == [(2, 0.5), (2, 1)]
    rebuilt = Lab(lab.path / "rebuilt")
    shutil.copytree(lab.outputs, rebuilt.outputs, ignore=shutil.ignore_patterns("mlflow*"))
    mirroring.update(rebuilt.evidence("mine"))
    assert Store(rebuilt.outputs / "mlflow.db").everything() == store.everything()


def test_a_failure_shows_the_end_of_a_long_stderr_and_ranks_last(lab):
    lab.study(FAILING, options="seeds=range(3), metric='score'")
    output = lab.run("mine.py", "-m", "seed=range", code=1)
    store = Store(lab.outputs / "mlflow.db")
    runs, _ = store.view(output)
    assert [run.info.status for run in runs] == ["FINISHED", "FAILED", "FAILED"]
    assert store.runs("tags.kind = 'attempt'", "metrics.score ASC")[0].info.status == "FINISHED"
    [crashed] = store.runs("params.seed = '1' and tags.kind = 'attempt'")
    assert store.history(crashed, "score")[0][2] == 99
    assert store.files(crashed)["stderr.txt"].endswith(b"its last words\n")
    assert "    SystemError: its last words" in crashed.data.tags["mlflow.note.content"]
    assert len(runs[0].data.metrics) < 110
    assert runs[0].data.tags["more_metrics"].startswith("900 more")


def test_odd_values_reach_the_embedded_store_just_as_mlflows_client_writes_them(lab):
    lab.study(ODD_VALUES, f"gain: float = 1.0\n{MANY_PARAMS}")
    output = lab.run("mine.py", "-m", "gain=1,2")
    assert "warning" not in output
    store = Store(lab.outputs / "mlflow.db")
    (best, *others), _ = store.view(output)
    metrics = best.data.metrics
    assert len(others) == 3 and metrics["score_1"] == 3
    assert sorted((step, value) for step, _, value in store.history(best, "plain")) == [
        (1, 1.5),
        *((2, value) for value in (2.5, 3.5, 4.5)),
    ]
    assert (metrics["a_b"], metrics["nested.inner"], metrics["flag"], metrics["step"]) == (3, 2, 1, 9)
    assert set(range(1, 9)) <= {
        store.history(best, key)[0][2] for key in metrics if store.history(best, key)[0][0] == 3
    }
    assert all(math.isnan(metrics[name]) for name in ("vast", "wild", "unknown"))
    assert best.data.params["many.k_299"] == "299" and best.data.tags["fact.kind"] == "own"
    mirroring.draw_figures(lab.outputs)
    [sweep] = store.runs("tags.kind = 'sweep'")
    assert b"kept" in store.files(best).values()
    assert "figure.pdf" in store.files(sweep), sweep.data.tags["mlflow.note.content"]

    # A migrated database spares the seconds that MLflow takes to make one.
    external = shutil.copy(lab.outputs / "mlflow.db", lab.path / "external.db")
    lab.env |= {"MLFLOW_TRACKING_URI": location.sqlite_uri(external), "MLFLOW_EXPERIMENT_NAME": "theirs"}
    assert "warning" not in lab.run("mine.py", "-m", "gain=1,2")
    assert Store(external, "theirs").everything() == store.everything()

    hide_mlflow(lab)
    output = lab.run("mine.py", "-m", "gain=1,2")
    assert "imported" not in output and len(Store(external, "theirs").view(output)[0]) == 4


def test_the_named_experiment_is_used_without_mlflow_beside_foreign_and_deleted_runs(lab):
    lab.env["MLFLOW_EXPERIMENT_NAME"] = "mine"
    lab.run("fault_study", "-m", "seed=0,1")
    store = Store(lab.outputs / "mlflow.db")
    store.client.delete_run(store.runs("params.seed = '0'")[0].info.run_id)
    for tags in ({}, {"kind": "sweep"}, {"kind": "attempt", "sweep_id": lab.evidence().batches[0].id}):
        store.client.create_run(store.experiment.experiment_id, tags=tags)
    hide_mlflow(lab)
    runs, _ = store.view(lab.run("fault_study", "-m", "gain=1"))
    assert [run.data.params["seed"] for run in runs] == ["3", "2", "1"]
    parent = store.client.get_run(runs[0].data.tags["mlflow.parentRunId"])
    assert parent.data.params == {"gain": "1.0"}
    assert lab.mlflow("SELECT name FROM experiments WHERE experiment_id > 0") == [("mine",)]


@pytest.mark.parametrize(
    "setting",
    [
        *("EXPERIMENT_ID=1", "RUN_ID=abc", "RUN_CONTEXT={}", "WORKSPACE=team", "ENABLE_ASYNC_LOGGING=True"),
        *("TRACKING_URI=databricks", "TRACKING_URI=databricks://profile", "TRACKING_URI=./mlruns"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused_by_name(monkeypatch, setting):
    name, _, value = f"MLFLOW_{setting}".partition("=")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delitem(sys.modules, "mlflow")  # As in a script that does not use MLflow itself.
    location.require_supported_settings()
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        location.require_supported_settings()


def test_a_refusal_comes_before_any_work(lab):
    lab.env["MLFLOW_RUN_ID"] = "abc"
    assert "MLFLOW_RUN_ID" in lab.run("fault_study", "-m", code=2) and not lab.outputs.exists()


def test_a_sweep_has_failed_if_a_unit_that_it_reused_has(lab):
    lab.arm("raise-0")
    lab.sweep("seed=0", code=1)
    lab.run("fault_study", "-m", "seed=0,1", code=1)
    assert statuses(lab) == ["FAILED"] * 3 + ["FINISHED"]


@pytest.mark.parametrize("whole_job", [False, True])
def test_nothing_stays_running_after_a_kill_or_a_schedulers_signal(lab, whole_job):
    process = hanging_launch(lab)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM if whole_job else signal.SIGKILL)
    for child in family if whole_job else []:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.terminate()
    lab.finish(process, 130 if whole_job else -9)
    wait_until(lambda: not any(alive(child.pid) for child in family))
    assert statuses(lab) == ["KILLED"] * 2


def test_a_renamed_output_folder_is_followed_and_not_made_anew(lab):
    process = hanging_launch(lab)
    old, lab.outputs = lab.outputs, lab.outputs.rename(lab.path / "moved")
    lab.disarm("hang-0")
    assert "moved" in lab.finish(process, code=1)
    assert not old.exists() and statuses(lab) == ["KILLED"] * 2


def test_the_mirror_is_completed_when_nobody_reads_the_output(lab):
    process = lab.start("fault_study", "-m")
    process.stdout.close()
    assert process.wait() == 0 and statuses(lab) == ["FINISHED"] * 5
    closed = ["sh", "-c", '"$0" -m fault_study seed=4 >&-', sys.executable]
    done = subprocess.run(closed, cwd=lab.path, env=lab.env, capture_output=True, check=True)
    assert not done.stderr and statuses(lab) == ["FINISHED"] * 7
