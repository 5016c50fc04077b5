import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf

from constructed import HERE, plan
from lab import SUPPORT
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Execution, Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.remote.feeder import split
from replab.launchers.execution.remote.submission import backend_for, collect_orphans
from replab.launchers.model.errors import InputError, ReplabError
from replab.launchers.model.units import Cell, Standing, Unit

SLURM = {key: value for key, value in asdict(SlurmQueueConf()).items() if key not in ("_target_", "submitit_folder")}
SLURM["name"] = "slurm"


def jobs(study, *overrides):
    return [job.units for job in split(Plan(study, "", plan(study, *overrides)))]


def test_a_dyck_cohort_is_six_jobs_of_five_seeds():
    found = [(units[0].cell.labels["method"], [unit.seed for unit in units]) for units in jobs("dyck")]
    assert found == [(arm, list(range(first, first + 5))) for arm in ("p0", "p05") for first in (15, 20, 25)]


def test_short_units_share_a_job_and_long_ones_do_not():
    assert len(jobs("chebyshev", "experiment=paper")) == 1
    assert len(jobs("chebyshev", "env=pendulum", "engine=sb3")) == 30


def sizes(settings, seeds, seconds=600, cohorts=None, **options):
    standing = Standing(cohorts=cohorts or {})
    cells = [Cell({"method": "m"}, {"rate": rate}, standing, seconds=seconds) for rate in range(settings)]
    units = [Unit(cell, seed) for cell in cells for seed in range(seeds)]
    found = split(Plan("any", "", units, execution=Execution(**options)))
    assert sorted(unit.id for job in found for unit in job.units) == sorted(unit.id for unit in units)
    return [len(job.units) for job in found]


def test_a_sweep_without_seeds_is_spread_over_jobs():
    assert sizes(settings=3, seeds=1) == [1, 1, 1]
    assert sizes(settings=25, seeds=1, seconds=60) == [10, 10, 5]
    assert sizes(settings=5, seeds=1, workers=2) == [2, 2, 1]


def test_a_seeds_units_share_a_job_unless_they_explore_many_settings():
    assert sizes(settings=2, seeds=3) == [2, 2, 2]
    assert sizes(settings=10, seeds=2) == [1] * 20
    assert sizes(settings=10, seeds=2, cohorts={"protocol": [0, 1]}) == [10, 10]
    assert sizes(settings=10, seeds=2, cohorts={"tuning": [0, 1]}) == [1] * 20


def test_each_worker_is_given_a_core_for_each_of_its_threads():
    def cores(workers, **options):
        job = Plan("any", "", [Unit(Cell({"method": "m"}, {}), 0)], execution=Execution(workers=workers, threads=4))
        return yaml.safe_load(backend_for(SLURM | options).describe([job]).partition("\n")[2])["cpus_per_task"]

    assert (cores(None), cores(3), cores(None, cpus_per_task=16)) == (4, 12, 16)
    with pytest.raises(InputError, match="too few for threads=4"):
        cores(None, cpus_per_task=2)


def test_what_slurm_is_asked_for():
    units = plan("dyck", "hardware=cuda", "seed=15")

    def request(**options):
        text = backend_for(SLURM | options).describe([Plan("dyck", "", units, execution=Execution(units_per_gpu=3))])
        return yaml.safe_load(text.partition("\n")[2])

    assert request().items() >= {"gpus_per_node": 1, "cpus_per_task": 3, "slurm_signal_delay_s": 120}.items()
    assert request(gpus_per_node=2)["cpus_per_task"] == 6
    assert not {"gpus_per_node", "cpus_per_task"} & set(request(cpus_per_gpu=4, additional_parameters={"gpus": 1}))
    assert request(timeout_min=3)["slurm_signal_delay_s"] == 0
    assert request(additional_parameters={"time": "2:00"})["slurm_signal_delay_s"] == 0
    assert request(timeout_min=3, signal_delay_s=30)["slurm_signal_delay_s"] == 30
    with pytest.raises(InputError, match="signal_delay_s=150"):
        request(timeout_min=3, signal_delay_s=150)
    with pytest.raises(InputError, match="remove job-name"):
        request(additional_parameters={"job_name": "mine"})


def test_a_submission_that_cannot_be_reached_can_be_given_up(tmp_path, monkeypatch):
    folder, units = StudyFolder(tmp_path, "dyck"), plan("dyck", "seed=15")
    with BatchWriter.create(folder.raw, Plan("dyck", "", units, execution=Execution(SLURM)), HERE):
        monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ReplabError, match="--abandon"):
        collect_orphans(folder)
    assert Evidence(folder).live
    collect_orphans(folder, abandon=True)
    assert not Evidence(folder).live and Evidence(folder).to_run(units, retry=False) == units


@pytest.mark.slow
def test_on_a_real_slurm(tmp_path):
    programs = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare", "nsenter")
    missing = [name for name in programs if not shutil.which(name)] + (["root"] if os.geteuid() else [])
    if missing and "REPLAB_REQUIRE_ALL" not in os.environ:
        pytest.skip(f"a Slurm of two nodes needs {', '.join(missing)}")
    scenarios = Path(__file__).with_name("slurm_scenarios.py")
    command = ["sh", SUPPORT / "slurm.sh", sys.executable, "-m", "pytest", scenarios, f"--basetemp={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
