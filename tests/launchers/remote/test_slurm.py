import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from constructed import plan
from lab import SUPPORT
from replab.launchers.evidence.plan import Plan
from replab.launchers.remote.submission import split


def jobs(study, *overrides):
    return [job.units for job in split(Plan(study, "", plan(study, *overrides)))]


def test_a_dyck_cohort_is_six_jobs_of_five_seeds():
    found = [(units[0].cell.labels["method"], [unit.seed for unit in units]) for units in jobs("dyck")]
    assert found == [(arm, list(range(first, first + 5))) for arm in ("p0", "p05") for first in (15, 20, 25)]


def test_short_units_share_a_job_and_long_ones_do_not():
    assert len(jobs("chebyshev", "experiment=paper")) == 1
    assert len(jobs("chebyshev", "env=pendulum", "engine=sb3")) == 30


def test_on_a_real_slurm(tmp_path):
    programs = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare")
    missing = [name for name in programs if not shutil.which(name)] + (["root"] if os.geteuid() else [])
    if missing and "REPLAB_REQUIRE_ALL" not in os.environ:
        pytest.skip(f"a one-node Slurm needs {', '.join(missing)}")
    scenarios = Path(__file__).with_name("slurm_scenarios.py")
    command = ["sh", SUPPORT / "slurm.sh", sys.executable, "-m", "pytest", scenarios, f"--basetemp={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
