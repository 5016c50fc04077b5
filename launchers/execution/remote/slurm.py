"""Slurm job arrays, configured by hydra-submitit-launcher's `hydra.launcher` keys and submitted by submitit."""

import getpass
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import submitit
import yaml
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf, SlurmQueueConf
from submitit.core.utils import FailedJobError, FailedSubmissionError

from replab.launchers.evidence.files import write_json
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.execution.remote.backend import JOB_MODULE, Backend
from replab.launchers.execution.remote.shipment import Shipment
from replab.launchers.model.config import Json
from replab.launchers.model.errors import ReplabError, require

JOB_PREFIX = "replab-"
GENERIC_KEYS = {field.name for field in fields(BaseQueueConf)}
ENDED = re.compile("BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT")


class Slurm(Backend):
    poll_seconds = 2.0

    def __init__(self, options: Json) -> None:
        requeues = options["max_num_timeout"]
        require(not requeues, "hydra.launcher.max_num_timeout must be 0: after a timeout, run the same command again")
        single = options["nodes"] == options["tasks_per_node"] == 1
        require(single, "hydra.launcher.nodes and tasks_per_node must be 1. For more cores, set workers or threads")
        self.options = {key: value for key, value in options.items() if value is not None and key != "max_num_timeout"}
        self.options["additional_parameters"] = {**options["additional_parameters"], "no-requeue": True}

    def check(self) -> None:
        found = shutil.which("sbatch") and shutil.which("srun")
        require(found, "there is no Slurm (sbatch and srun) on this machine: run the command on a login node")

    def describe(self, jobs: Sequence[Plan]) -> str:
        sizes = ", ".join(str(len(job.units)) for job in jobs)
        return f"One Slurm array of {len(jobs)} jobs, with {sizes} units:\n{yaml.safe_dump(self._parameters(jobs))}"

    def submit(self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path) -> list[str]:
        os.environ.pop("SBATCH_JOB_NAME", None)  # It would win over the name by which the jobs are found.
        Shipment(jobs).pack(scratch)
        python = f"{shlex.quote(sys.executable)} -P"
        executor = submitit.AutoExecutor(scratch.resolve(), cluster="slurm", slurm_python=python)
        executor.update_parameters(name=JOB_PREFIX + jobs[0].sweep_id, **self._parameters(jobs))
        program, commands = [sys.executable, "-P", "-m", JOB_MODULE], []
        for job in jobs:
            write_json(plan_file := scratch.resolve() / f"{job.batch_id}.json", job.to_json())
            commands.append([*program, str(plan_file), str(folder.output_dir.resolve())])
        try:
            # exec drops submitit's signal handlers, which ignore SIGTERM and requeue on preemption.
            return [job.job_id for job in executor.map_array(os.execv, [sys.executable] * len(jobs), commands)]
        except (FailedJobError, FailedSubmissionError) as error:
            raise ReplabError(f"Slurm refused the jobs: {error}") from error

    def active(self, sweep_id: str) -> int | None:
        # squeue needs no accounting database, without which submitit waits for ever on a killed job.
        states = _slurm("squeue", sweep_id, "--all", "--states=all", "--noheader", "--array", "--format=<%T>")
        return states.count("<") - len(ENDED.findall(states)) if "<" in states else None

    def cancel(self, sweep_id: str) -> None:
        _slurm("scancel", sweep_id)

    def _parameters(self, jobs: Sequence[Plan]) -> Json:
        options, extra = dict(self.options), {key.replace("_", "-") for key in self.options["additional_parameters"]}
        hiding = ", ".join(extra & {"job-name", "array", "clusters"})
        require(not hiding, f"hydra.launcher.additional_parameters: remove {hiding}, or replab cannot find the jobs")
        gpu = any(cell.device == "cuda" for job in jobs for cell in job.cells)
        asked = {key.replace("_", "-") for key in options} | extra
        if gpu and not {"gres", "gpus", "gpus-per-node", "gpus-per-task"} & asked:
            options["gpus_per_node"] = 1
        workers, threads = jobs[0].execution.workers, jobs[0].execution.threads
        if not {"cpus-per-gpu", "cpus-per-task"} & asked:
            gpus = options.get("gpus_per_node") or options.get("gpus_per_task") or 1
            options["cpus_per_task"] = (workers or (jobs[0].execution.units_per_gpu or 1) * gpus) * threads
        if cores := options.get("cpus_per_task"):
            require(
                cores >= threads, f"hydra.launcher.cpus_per_task={cores} is too few for threads={threads}: raise it"
            )
            options["srun_args"] = [f"--cpus-per-task={cores}"]  # In Slurm 22.05 and 23.02, srun does not inherit it.
        # A job stops at Slurm's warning, which may come a minute early. A short job waits for the SIGTERM at its limit.
        minutes, delay = options["timeout_min"], options["signal_delay_s"]
        if delay == SlurmQueueConf.signal_delay_s and (minutes <= 10 or "time" in extra):
            options["signal_delay_s"] = delay = 0
        require(
            delay < max(1, 60 * minutes - 60), f"hydra.launcher.signal_delay_s={delay} stops jobs at once: lower it"
        )
        return {key if key in GENERIC_KEYS else f"slurm_{key}": value for key, value in options.items()}


def _slurm(program: str, sweep_id: str, *arguments: str) -> str:
    command = [program, f"--user={getpass.getuser()}", f"--name={JOB_PREFIX}{sweep_id}", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    result = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True, env=env)
    if result.returncode:
        raise ReplabError(f"{program} failed ({result.stderr.strip()})")
    return result.stdout
