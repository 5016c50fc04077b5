"""Run by test_slurm.py, inside the namespace that holds its Slurm."""

import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

import ranks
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
# What it returns depends on everything that a plain run sets up for itself.
AS_WRITTEN = """
import json, os, random, sys
import hydra, numpy
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

LINES = open(os.path.join(os.path.dirname(__file__), "lines.txt"))
random.seed(7)


@hydra.main(version_base="1.3", config_path=".", config_name="fit")
def fit(config):
    job = HydraConfig.get().job
    saw = [len(LINES.readlines()), random.random(), repr(OmegaConf.to_container(config, resolve=True))]
    saw += [os.environ["FLAVOUR"], os.getcwd(), job.num, job.override_dirname, "as submitted"]
    with open(os.path.join(HydraConfig.get().runtime.output_dir, "saw.json"), "w") as file:
        json.dump(saw, file)
    return {"unseeded": numpy.random.rand(), "threads": int(os.environ["OMP_NUM_THREADS"])}


if __name__ == "__main__":
    fit()
"""
AS_WRITTEN_CONFIG = """
rate: 1
schedule: {10: late, 5: "${rate}"}
hydra:
  job:
    env_set: {FLAVOUR: plain}
"""
TUNED = """
seeds: range(10,14)
looks: [3, 4]
arms: {old: {bonus: 0}, new: {bonus: 50}}
tuning:
  seeds: [0]
  trials: 2
  metric: score
  better: higher
  spaces: {old: {rate: "interval(0, 1)"}, new: {rate: "interval(0, 1)"}}
claims:
  - {name: gains, test: paired_t, metric: score, treated: new, control: old, better: higher, alpha: 0.05}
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


def test_an_application_runs_as_under_stock_hydra_even_if_it_is_edited_while_its_jobs_wait(lab):
    for name, text in {"fit.py": AS_WRITTEN, "fit.yaml": AS_WRITTEN_CONFIG, "lines.txt": "1\n2\n3\n"}.items():
        lab.write(name, text)
    sweep = ("fit.py", "-m", "rate=1,2,3")
    subprocess.run([sys.executable, *sweep, "hydra.sweep.dir=stock"], cwd=lab.path, env=lab.env, check=True)
    keys = ("mlflow=false", "threads=2")
    held = ("hydra/launcher=replab_slurm", "+hydra.launcher.additional_parameters.hold=true")
    process = lab.start(*sweep, "hydra.sweep.dir=ours", *held, *(f"hydra.launcher.{key}" for key in keys))
    jobs = wait_until(lambda: queue("--format=%i") or process.poll())
    assert queue("--format=%c") == ["2"] * 3
    lab.edit("fit.py", "as submitted", "edited")
    lab.edit("fit.yaml", "late", "edited")
    subprocess.run(["scontrol", "release", ",".join(jobs)], check=True)
    lab.finish(process)
    for number in "012":
        ours, stock = (json.loads((lab.path / side / number / "saw.json").read_text()) for side in ("ours", "stock"))
        # Stock Hydra runs a sweep in one process, so only its first job finds the file and the generator fresh.
        assert ours == [3, random.Random(7).random(), *stock[2:]]
    lab.edit("fit.py", "edited", "as submitted")
    lab.edit("fit.yaml", "edited", "late")
    assert "0 to run" in lab.run(*sweep, "hydra/launcher=replab", *(f"hydra.launcher.{key}" for key in keys))
    results = [attempt.metrics for attempt in lab.evidence("fit").attempts]
    assert len({result["unseeded"] for result in results}) == 3 and {result["threads"] for result in results} == {2}


def test_the_units_of_one_job_share_nothing_of_the_scripts_and_get_their_variables(lab):
    body = "return {'lines': len(LINES.readlines()), 'draw': numpy.random.rand(), 'token': len(os.environ['MY_TOKEN'])}"
    sweep = lab.study(body, options="seconds=1")
    lab.edit("mine.py", "import replab", "import numpy, replab\nLINES = open('lines.txt')")
    lab.write("lines.txt", "1\n2\n3\n")
    sweep("seed=0,1,2", "+hydra.job.env_set.MY_TOKEN=made-up-secret", "hydra/launcher=submitit_slurm")
    attempts = lab.evidence("mine").attempts
    assert len({attempt.batch.id for attempt in attempts}) == 1
    assert [(attempt.metrics["lines"], attempt.metrics["token"]) for attempt in attempts] == [(3, 14)] * 3
    assert len({attempt.metrics["draw"] for attempt in attempts}) == 3
    assert not any(b"made-up-secret" in content for content in lab.files("**/*").values())


@pytest.mark.parametrize("way", ["script", "prompt"])
def test_a_study_builds_on_another_from_a_script_or_from_a_prompt(lab, way):
    sweep = "second.sweep(gain=2, seed=[0, 1], mlflow=False, **{'hydra/launcher': 'submitit_slurm'})"
    lab.write("chain.py", f"{walker.CHAIN}\n{sweep}\n" if way == "script" else "")
    program = ["chain.py"] if way == "script" else ["-c", f"{walker.CHAIN}\n{sweep}"]
    subprocess.run([sys.executable, *program], cwd=lab.path, env=lab.env, check=True)
    first, second = (lab.evidence(study).attempts for study in ("first", "second"))
    assert {attempt.unit.seed: attempt.metrics["score"] for attempt in second} == {0: 200, 1: 202.5}
    assert len(first) == 2 and all(attempt.batch.environment["slurm_job"] for attempt in [*first, *second])


def test_a_protocol_tunes_and_stops_early_as_it_does_on_one_machine(lab):
    body = "return {'score': config.bonus + config.rate + (run.seed * (config.bonus + 1)) % 7 / 10}"
    sweep = lab.study(body, "bonus: int = 0\nrate: float = 0.5", options="seconds=1")
    lab.write("mine.protocol.yaml", TUNED)
    lab.run("replab", "lock", "mine.py")
    found = []
    for place, launcher in {"here": [], "there": ["hydra/launcher=submitit_slurm"]}.items():
        lab.outputs = lab.path / place
        sweep("experiment=protocol", f"output_dir={place}", *launcher)
        claims = [(row["verdict"], row["grade"], row["n"], row["p"]) for row in lab.table("claims", "mine")]
        found.append((claims, [(row["rate"], row["mean"], row["chosen"]) for row in lab.table("trials", "mine")]))
    assert found[0] == found[1] and claims[0][:3] == ("supported", "full", "3")
    assert all(attempt.batch.environment["slurm_job"] for attempt in lab.evidence("mine").attempts)


def test_each_unit_of_an_application_gets_a_gpu_of_the_job(lab):
    lab.write("fit.py", APPLICATION.replace("    return (", "    __import__('time').sleep(1)\n    return ("))
    asked = ("hydra.launcher.gpus_per_node=2", "hydra.launcher.gpus=1", "hydra.launcher.mlflow=false")
    lab.run("fit", "-m", "+x=1", "+seed=0", "+y=0,1", "hydra/launcher=replab_slurm", "hydra.launcher.workers=2", *asked)
    assert {a.read("stdout.txt").split(b",")[0] for a in lab.evidence("fit").attempts} == {b"GPU 0", b"GPU 1"}


def test_lightning_runs_with_two_ranks(lab):
    lab.write("ranks.py", ranks.SCRIPT)
    lab.run("ranks.py", "-m", "+rate=0.05", "hydra/launcher=replab_slurm", "hydra.launcher.mlflow=false")
    [attempt] = lab.evidence("ranks").attempts
    assert attempt.watcher == "kernel"
    assert attempt.read("slope-0.txt") == attempt.read("slope-1.txt")


def test_a_preempted_sweep_finishes_by_itself_from_its_checkpoints(lab):
    walker.write(lab.path)
    lab.arm("hang-1")
    on_slurm = ("hydra/launcher=submitit_slurm", "hydra.launcher.max_num_timeout=1")
    process = lab.start("walk", "-m", "seed=0,1,2", "mlflow=false", *on_slurm)
    lab.hanging(1)
    urgent = ["--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=rm hang-1"]
    subprocess.run(["sbatch", *urgent], cwd=lab.path, check=True)
    assert "resubmission 1 of 1" in lab.finish(process)
    assert "PREEMPTED" in queue("--states=all", "--format=%T")
    results = [(a.metrics["distance"], a.metrics["resumed"]) for a in lab.evidence("walk").all_results]
    assert results == [(70, 0), (71, 1), (72, 0)]


def test_a_cluster_that_takes_one_job_at_a_time_gets_them_so(lab):
    refusal = "sbatch: error: QOSMaxSubmitJobPerUserLimit"
    lab.write(
        "bin/sbatch",
        f"""
        #!/bin/sh
        if grep -q array= "$1" || [ -n "$(squeue --noheader)" ]; then echo "{refusal}" >&2; exit 1; fi
        exec {shutil.which("sbatch")} "$@"
        """,
    )
    (lab.path / "bin/sbatch").chmod(0o755)
    lab.env["PATH"] = f"{lab.path / 'bin'}:{lab.env['PATH']}"
    assert "1 more jobs follow" in lab.run(*ON_SLURM)
    assert lab.outcomes() == [(seed, "succeeded") for seed in range(4)]


def test_units_of_two_jobs_that_overwrite_one_file_run_again(lab):
    sweep = lab.study(
        """
        attempts = lambda pattern: len(list(run.folder.parents[2].glob(f"*/attempts/{pattern}")))
        number = attempts("*")
        pathlib.Path("best.txt").write_text(str(run.seed))
        (run.folder / "saved").touch()
        while number <= 4 and attempts("*/saved") < number + number % 2:
            time.sleep(0.02)
        return int(pathlib.Path("best.txt").read_text())
        """,
        options="seeds=range(2), seconds=600",
    )
    assert "one unit at a time" in sweep("hydra/launcher=submitit_slurm")
    evidence = lab.evidence("mine")
    assert [attempt.status for attempt in evidence.attempts] == ["interrupted"] * 4 + ["succeeded"] * 2
    assert all(attempt.metrics["value"] == attempt.unit.seed for attempt in evidence.all_results)
    assert "0 to run" in sweep("hydra/launcher=submitit_slurm")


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
