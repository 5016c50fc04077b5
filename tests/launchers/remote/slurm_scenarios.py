"""Run by test_slurm.py, inside the namespace that holds its Slurm."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import psutil
import pytest
import yaml

import walker
from lab import wait_until

ON_SLURM = ("fault_study", "-m", "mlflow=false", "hydra/launcher=submitit_slurm", "seeds_per_job=2")
APPLICATION = """
import os

import hydra


@hydra.main(version_base=None)
def fit(config):
    print(f"GPU {os.getenv('CUDA_VISIBLE_DEVICES')}, cores {os.getenv('SLURM_CPUS_PER_TASK')}")
    return (config.x - 3) ** 2


if __name__ == "__main__":
    fit()
"""


@pytest.fixture(autouse=True)
def only_our_own_slurm():
    assert "REPLAB_IN_NAMESPACE" in os.environ


def queue(*arguments):
    return subprocess.check_output(["squeue", "--all", "--noheader", "--array", *arguments], text=True).split()


def processes_in(lab):
    """Each node numbers its processes by itself, so a worker's own process id says nothing here."""
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(lab.path)]


def with_an_unreliable_squeue(lab):
    """It fails once and says nothing once. It runs as a plain user, since root sees hidden partitions anyway."""
    wrapper = lab.path / "bin/squeue"
    wrapper.parent.mkdir()
    real = f'setpriv --reuid=65534 --regid=65534 --clear-groups {shutil.which("squeue")} "$@" | tee -a listings'
    wrapper.write_text(f"#!/bin/sh\nmkdir failed 2>/dev/null && exit 1\nmkdir empty 2>/dev/null && exit 0\n{real}\n")
    wrapper.chmod(0o755)
    lab.env |= {"PATH": f"{wrapper.parent}:{lab.env['PATH']}"}
    lab.env |= {
        "SQUEUE_PARTITION": "main",
        "SQUEUE_ACCOUNT": "other",
        "SCANCEL_PARTITION": "main",
        "SBATCH_JOB_NAME": "mine",
    }


def _mirrored_as_running(lab):
    with contextlib.suppress(sqlite3.OperationalError):
        return (lab.outputs / "mlflow.db").exists() and len(lab.mlflow("SELECT 1 FROM runs WHERE status = 'RUNNING'"))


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
    process = lab.start(*(word for word in ON_SLURM if word != "mlflow=false"))
    lab.hanging(1), lab.hanging(3)
    wait_until(lambda: _mirrored_as_running(lab) == 3)
    assert queue("--Format=Requeue") == ["0", "0"]
    cancelled, killed = queue("--format=%i")
    subprocess.run(["scancel", cancelled], check=True)
    subprocess.run(["scancel", "--signal=KILL", "--full", killed], check=True)
    assert "2 of their units not done" in lab.finish(process, code=1)
    assert lab.outcomes() == [(0, "succeeded"), (1, "interrupted"), (2, "succeeded"), (3, "interrupted")]
    assert _mirrored_as_running(lab) == 0
    lab.disarm("hang-1", "hang-3")
    assert "2 skipped, 2 to run" in lab.sweep()


def test_ctrl_c_cancels_the_array_whatever_hides_it(lab):
    with_an_unreliable_squeue(lab)
    lab.arm("hang-0", "hang-2")
    process = lab.start(*ON_SLURM, "seed=range(0,8)", "hydra.launcher.partition=quiet")
    lab.hanging(0), lab.hanging(2)
    assert len(processes_in(lab)) > 2
    wait_until(lambda: (lab.path / "listings").exists() and "RUNNING" in (lab.path / "listings").read_text(), 30)
    process.send_signal(signal.SIGINT)
    lab.finish(process, code=130)
    assert not queue()
    wait_until(lambda: not processes_in(lab))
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


def test_a_waiting_job_runs_the_submitted_code_and_its_checkpoint_outlasts_scancel(lab):
    walker.write(lab.path)
    sweep = ("walk", "-m", "seed=0,1", "mlflow=false", "hydra/launcher=submitit_slurm", "hydra.launcher.timeout_min=1")
    lab.arm("hang-1")
    process = lab.start(*sweep, "+hydra.launcher.additional_parameters.hold=true")
    [job] = wait_until(lambda: queue("--format=%i"))
    (lab.path / "legs.py").write_text("LENGTH = 5.0")
    subprocess.run(["scontrol", "release", job], check=True)
    lab.hanging(1)
    subprocess.run(["scancel", job], check=True)
    lab.finish(process, code=1)
    assert b"legs.py changed while the job waited" in b"".join(lab.files("walk/runs/raw/*/logs/*").values())

    walker.write(lab.path)
    lab.disarm("hang-1")
    assert "other code" not in lab.run(*sweep)
    first, stopped, resumed = lab.evidence("walk").attempts
    assert first.metrics == {"distance": 70.0, "resumed": 0} and first.code == resumed.code
    assert resumed.resumed_from == stopped.id and resumed.metrics == {"distance": 71.0, "resumed": 1}


def test_optuna_drives_an_unchanged_application_batch_after_batch_on_gpus(lab):
    (lab.path / "fit.py").write_text(APPLICATION)
    search = ("fit", "-m", "+x=interval(-5,5)", "hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=1")
    search += ("hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=2")
    on_gpus = ("hydra.launcher.device=cuda", "hydra.launcher.units_per_gpu=2", "hydra.launcher.mlflow=false")
    lab.run(*search, "hydra/launcher=replab_slurm", *on_gpus)
    [results] = lab.path.glob("multirun/*/*/optimization_results.yaml")
    attempts = lab.evidence("fit").attempts
    best = min((attempt.unit.config["x"] for attempt in attempts), key=lambda x: abs(x - 3))
    assert yaml.safe_load(results.read_text())["best_value"] == (best - 3) ** 2
    assert len(attempts) == 4 and len({attempt.batch.environment["slurm_job"] for attempt in attempts}) == 2
    assert {attempt.read("stdout.txt") for attempt in attempts} == {b"GPU 0, cores 2\n"}


def test_a_node_dies_during_a_sweep_and_the_other_one_finishes_it(lab):
    """This comes last, because the node stays down."""
    lab.arm("hang-1", "hang-3")
    process = lab.start(*ON_SLURM)
    lab.hanging(1), lab.hanging(3)
    nodes = dict(line.split(",") for line in queue("--format=%K,%N"))
    assert sorted(nodes.values()) == ["node1", "node2"]
    os.kill(int(Path(os.environ["SLURM_HOME"], f"{nodes['1']}.pid").read_text()), signal.SIGKILL)
    lab.disarm("hang-1")
    assert "1 of their units not done" in lab.finish(process, code=1)
    assert lab.outcomes() == [(0, "succeeded"), (1, "succeeded"), (2, "succeeded"), (3, "interrupted")]
    assert "NODE_FAIL" in queue("--states=all", "--format=%T")

    lab.disarm("hang-3")
    assert "3 skipped, 1 to run" in lab.run(*ON_SLURM)
    counted = {row["seed"]: float(row["score"]) for row in lab.table() if row["counted"] == "true"}
    assert counted == {"0": 0, "1": 1, "2": 2, "3": 3}
    assert "not sealed" not in lab.run("replab", "verify")
