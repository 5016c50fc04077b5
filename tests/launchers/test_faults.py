import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import replab
from lab import alive, wait_until
from replab.launchers.evidence.run import Run
from replab.launchers.execution.local import outcome as judge

CAUSES = {
    "raise": "ValueError: <b>broken</b>",
    "nan": "score=nan",
    "inf": "score=inf",
    "exit": "exit code 0 without a result",
    "kill": "killed by signal 9",
    "hang": "time limit of 3 s",
    "short": "rows.csv has 0 rows",
}


def test_each_kind_of_failure_is_recorded_and_the_other_units_finish(lab):
    lab.arm(*(f"{fault}-{seed}" for seed, fault in enumerate(CAUSES)))
    output = lab.run("fault_study", "-m", "seed=range(0,9)", "time_limit=3", code=1)
    attempts = {attempt.unit.seed: attempt for attempt in lab.evidence().attempts}
    for seed, cause in enumerate(CAUSES.values()):
        assert attempts[seed].status == "failed"
        assert cause in attempts[seed].cause and cause in output
        assert attempts[seed].read("stdout.txt") == f"hello from {seed}\n".encode()
    assert attempts[7].status == attempts[8].status == "succeeded"
    assert sorted(status for _, status in lab.mirrored()) == ["FAILED"] * 7 + ["FINISHED"] * 2


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_stopping_the_parent_leaves_no_process_and_loses_nothing(lab, number, code):
    lab.arm("hang-1", "deep-1")
    process = lab.start("fault_study", "-m", "workers=1")
    lab.hanging(1)
    database = lab.outputs / "mlflow.db"
    wait_until(lambda: database.exists() and lab.mlflow("SELECT * FROM metrics WHERE key = 'loss'")[1:])
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(number)
    lab.finish(process, code)
    wait_until(lambda: not any(map(alive, family)))

    lab.disarm("hang-1")
    assert "1 skipped, 3 to run" in lab.run("fault_study", "-m")
    assert lab.outcomes() == [(0, "succeeded"), (1, "interrupted"), *((seed, "succeeded") for seed in (1, 2, 3))]
    assert sorted(status for _, status in lab.mirrored()) == ["FINISHED"] * 4 + ["KILLED"]
    assert "not sealed" not in lab.run("replab", "verify")


def test_a_half_written_last_record_costs_only_its_own_attempt(lab):
    lab.sweep("workers=1")
    [batch] = lab.evidence().batches
    (batch.folder / "manifest.json").unlink()
    shutil.rmtree(lab.outputs / "faults/runs/tables")
    ledger = lab.outputs / "faults/runs/batches.jsonl"
    ledger.write_text(ledger.read_text().splitlines(keepends=True)[0])
    records = batch.folder / "records.jsonl"
    records.write_bytes(torn := records.read_bytes()[:-30])
    assert "half-written" in lab.run("replab", "status")
    assert "3 skipped, 1 to run" in lab.sweep()
    assert lab.outcomes()[-2:] == [(3, "interrupted"), (3, "succeeded")]
    assert records.read_bytes() == torn
    lab.run("replab", "verify")


def test_a_full_disk_is_a_clear_error_and_no_fault_of_the_unit(lab):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace, for a small disk of its own")
    lab.arm("fill-2")
    script = """mkdir small && mount -t tmpfs -o size=1m none small
        "$0" -m fault_study -m mlflow=false workers=1 output_dir=small; echo "exit $?"; cp -r small outputs"""
    done = subprocess.run(
        [*unshare, "sh", "-c", script, sys.executable], cwd=lab.path, env=lab.env, capture_output=True
    )
    assert b"exit 1" in done.stdout and b"Traceback" not in done.stderr
    assert b"no space left" in done.stderr.lower()
    lab.disarm("fill-2")
    assert "2 skipped, 2 to run" in lab.sweep()
    assert (2, "interrupted") in lab.outcomes()
    lab.run("replab", "verify")


def test_a_units_exit_code_prints_and_odd_values_are_its_own_affair(lab):
    sweep = lab.study(
        r"""
        logging.getLogger().info("FOO is %s", os.environ["FOO"])
        logging.getLogger("quiet").debug("hidden"), logging.getLogger("loud").debug("shown")
        if run.seed < 2:
            print("\x1bcwiped", file=sys.stderr)
            os._exit(74) if run.seed else sys.exit(74)
        run.log(1, phase="warm", self=[1, 2], z=1j)
        __import__("atexit").register((run.folder / "result.json").write_text, "mine")
        (run.folder / "latest").symlink_to("nowhere")
        return {"seed": 5, "status": 6, "gain": 7, "note": "a\nb", "nested": {"x": 1}, "array": [1, 2], 3: None}
        """
    )
    output = sweep("seed=0,1,2", "+hydra.job.env_set.FOO=1", "hydra.verbose=loud", code=1)
    assert "\x1b" not in output and "\\x1bcwiped" in output and output.count("exit code 74") == 2
    last = next(attempt for attempt in lab.evidence("mine").attempts if attempt.unit.seed == 2)
    log = last.read("stdout.txt").decode()
    assert "FOO is 1" in log and "shown" in log and "hidden" not in log
    assert last.curve() == [{"step": 1, "phase": "warm", "self": [1, 2], "z": "1j"}]
    assert last.read("own-result.json") == b"mine"
    assert last.facts == {"note": "a\nb", "array": "[1, 2]", "3": "null"}
    wanted = {"seed": "2", "metric.seed": "5.0", "metric.status": "6.0", "gain": "7.0", "config.gain": "1.0"}
    assert wanted.items() <= lab.table(study="mine")[2].items()
    [row] = replab.load_runs(lab.outputs).to_dict("records")
    assert {"seed": 2, "metric.seed": 5, "gain": 1, "metric.gain": 7, "nested.x": 1}.items() <= row.items()
    assert list(replab.load_curves(lab.outputs)["phase"]) == ["warm"]


def test_a_newline_in_a_field_is_no_further_row(tmp_path):
    Run({}, 0, tmp_path).write_csv("rows.csv", ["text"], [["a\nb" * 100_000], [""]])
    assert judge._data_rows(tmp_path / "rows.csv") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the launcher")
@pytest.mark.linux
def test_a_units_daemons_end_with_it_and_no_sooner(lab):
    sweep = lab.study(
        """
        subprocess.run(["sh", "-c", f"sleep 600 & echo $! > daemon-{run.seed}"], start_new_session=True)
        while run.seed == 2 and not pathlib.Path("done").exists():
            time.sleep(0.05)
        os.kill(int(pathlib.Path(f"daemon-{run.seed}").read_text()), 0)
        if run.seed == 3:
            pathlib.Path("done").touch()
        return os._exit(3) if run.seed == 1 else 1
        """
    )
    sweep("seed=2,0,1,3", "workers=2", code=1)
    assert [row["status"] for row in lab.table(study="mine")] == ["succeeded", "failed", "succeeded", "succeeded"]
    assert not any(alive(int((lab.path / f"daemon-{seed}").read_text())) for seed in range(4))


def test_a_sweep_outlives_the_reader_of_its_output(lab):
    lab.arm("hang-0")
    process = lab.start("fault_study", "-m", "mlflow=false", "workers=1")
    lab.hanging(0)
    process.stdout.close()
    lab.disarm("hang-0")
    assert process.wait(120) == 0 and len(lab.table()) == 4


def test_renaming_the_output_folder_is_a_clear_error_and_loses_nothing(lab):
    lab.arm("hang-2")
    process = lab.start("fault_study", "-m", "mlflow=false", "workers=1")
    lab.hanging(2)
    lab.outputs.rename(lab.path / "moved")
    assert "was moved" in lab.finish(process, code=1)
    assert not lab.outputs.exists()
    lab.disarm("hang-2")
    assert "2 skipped, 2 to run" in lab.sweep("output_dir=moved")
    lab.run("replab", "verify", "--output-dir", "moved")


@pytest.mark.linux
def test_a_file_system_without_flock_is_named(lab):
    lab.write("sitecustomize.py", "import fcntl\ndef flock(*_): raise OSError(37, 'No locks')\nfcntl.flock = flock")
    lab.env["PYTHONPATH"] += f":{lab.path}"
    assert "no working flock" in lab.sweep(code=2)


def test_the_kernel_watches_and_units_are_forked_except_on_a_mac(lab):
    lab.study("return int(any('local.worker' in word for word in sys.orig_argv))")("seed=0")
    [attempt] = lab.evidence("mine").attempts
    on_a_mac = sys.platform == "darwin" or "REPLAB_LIKE_A_MAC" in lab.env
    assert (attempt.watcher, attempt.metrics["value"]) == (("python", 1) if on_a_mac else ("kernel", 0))
