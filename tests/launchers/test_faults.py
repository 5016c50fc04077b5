import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from lab import alive, wait_until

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
