"""Slurm job arrays, configured by hydra-submitit-launcher's `hydra.launcher` keys and submitted by submitit."""

import getpass
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import submitit
import yaml
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from submitit.core.utils import FailedJobError, FailedSubmissionError

from replab.launchers.errors import ReplabError, require
from replab.launchers.evidence.files import write_json
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.remote.backend import Backend
from replab.launchers.units import Config

GENERIC_KEYS = {field.name for field in fields(BaseQueueConf)}


class Slurm(Backend):
    poll_seconds = 2.0

    def __init__(self, options: Config) -> None:
        require(not options["max_num_timeout"], "hydra.launcher.max_num_timeout must be 0: no retry is automatic")
        single = options["nodes"] == options["tasks_per_node"] == 1
        require(single, "hydra.launcher.nodes and tasks_per_node must be 1; cpus_per_task gives a job more workers")
        self.options = {key: value for key, value in options.items() if value is not None and key != "max_num_timeout"}
        self.options["additional_parameters"] = {**options["additional_parameters"], "no-requeue": True}

    def check(self) -> None:
        require(shutil.which("sbatch"), "hydra/launcher=submitit_slurm: there is no sbatch on this machine")

    def describe(self, jobs: Sequence[Plan]) -> str:
        sizes = ", ".join(str(len(job.units)) for job in jobs)
        return f"One Slurm array of {len(jobs)} jobs, with {sizes} units:\n{yaml.safe_dump(self._parameters(jobs))}"

    def submit(self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path) -> list[str]:
        executor = submitit.AutoExecutor(scratch.resolve(), cluster="slurm", slurm_python=f"{sys.executable} -P")
        executor.update_parameters(name=_job_name(jobs[0].sweep_id), **self._parameters(jobs))
        commands = []
        for job in jobs:
            plan_file = scratch.resolve() / f"{job.batch_id}.json"
            write_json(plan_file, job.to_json())
            arguments = [str(plan_file), str(folder.output_dir.resolve())]
            commands.append([sys.executable, "-P", "-m", "replab.launchers.remote.job", *arguments])
        try:
            # exec drops submitit's signal handlers, which ignore SIGTERM and requeue on preemption.
            return [job.job_id for job in executor.map_array(os.execv, [sys.executable] * len(jobs), commands)]
        except (FailedJobError, FailedSubmissionError) as error:
            raise ReplabError(f"Slurm refused the jobs: {error}") from error

    def active(self, sweep_id: str) -> int:
        # squeue needs no accounting database, without which submitit waits for ever on a killed job.
        return len(_slurm("squeue", sweep_id, "--noheader", "--array", "--format=%i").split())

    def cancel(self, sweep_id: str) -> None:
        _slurm("scancel", sweep_id)

    def _parameters(self, jobs: Sequence[Plan]) -> Config:
        options = {"cpus_per_task": jobs[0].workers or 1, **self.options}
        needs_gpu = any(cell.device == "cuda" for job in jobs for cell in job.cells)
        if needs_gpu and not {"gres", "gpus_per_node", "gpus_per_task"} & set(options):
            options["gpus_per_node"] = 1
        return {key if key in GENERIC_KEYS else f"slurm_{key}": value for key, value in options.items()}


def _job_name(sweep_id: str) -> str:
    return f"replab-{sweep_id}"


def _slurm(program: str, sweep_id: str, *arguments: str) -> str:
    command = [program, f"--user={getpass.getuser()}", f"--name={_job_name(sweep_id)}", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True)
    if result.returncode:
        raise ReplabError(f"{program} failed ({result.stderr}). The jobs may still run: `replab collect` picks them up")
    return result.stdout
