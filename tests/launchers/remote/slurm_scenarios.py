"""Run by test_slurm.py, inside the namespace that holds its Slurm."""

import os
import signal
import subprocess

import pytest

from lab import alive, wait_until

ON_SLURM = ("fault_study", "-m", "mlflow=false", "hydra/launcher=submitit_slurm", "seeds_per_job=2")


@pytest.fixture(autouse=True)
def only_our_own_slurm():
    assert "REPLAB_IN_NAMESPACE" in os.environ


def queue(*arguments):
    return subprocess.check_output(["squeue", "--noheader", "--array", *arguments], text=True).split()


def test_an_array_gives_the_same_evidence_and_resumes(lab):
    lab.sweep("seed=0")
    lab.arm("raise-3")
    assert "<b>broken</b>" in lab.run(*ON_SLURM, code=1)
    assert lab.outcomes() == [(0, "succeeded"), (1, "succeeded"), (2, "succeeded"), (3, "failed")]
    jobs = [batch for batch in lab.evidence().batches if batch.plan.submitted_by]
    assert len({batch.environment["slurm_job"] for batch in jobs}) == 2
    assert "0 to run" in lab.run(*ON_SLURM, code=1)
    assert "not sealed" not in lab.run("replab", "verify")


def test_a_cancelled_or_killed_job_is_noticed_and_never_requeued(lab):
    lab.arm("hang-1", "hang-3")
    process = lab.start(*ON_SLURM)
    lab.hanging(1), lab.hanging(3)
    assert queue("--Format=Requeue") == ["0", "0"]
    cancelled, killed = queue("--format=%i")
    subprocess.run(["scancel", cancelled], check=True)
    subprocess.run(["scancel", "--signal=KILL", "--full", killed], check=True)
    assert lab.finish(process, code=1).count("not done") == 2
    assert lab.outcomes() == [(0, "succeeded"), (1, "interrupted"), (2, "succeeded"), (3, "interrupted")]
    lab.disarm("hang-1", "hang-3")
    assert "2 skipped, 2 to run" in lab.sweep()


def test_ctrl_c_cancels_the_array(lab):
    lab.arm("hang-0", "hang-2")
    process = lab.start(*ON_SLURM, "seed=range(0,8)")
    workers = [lab.hanging(0), lab.hanging(2)]
    process.send_signal(signal.SIGINT)
    lab.finish(process, code=130)
    assert not queue()
    wait_until(lambda: not any(map(alive, workers)))
    assert lab.outcomes() == [(0, "interrupted"), (2, "interrupted")]


def test_jobs_that_outlive_the_terminal_are_collected(lab):
    lab.arm("hang-0")
    process = lab.start(*ON_SLURM)
    lab.hanging(0)
    process.kill()
    process.wait()
    assert "replab collect" in lab.run("replab", "status")
    lab.disarm("hang-0")
    lab.run("replab", "collect")
    assert [row["status"] for row in lab.table()] == ["succeeded"] * 4
