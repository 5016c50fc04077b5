"""Slurm job arrays, configured by hydra-submitit-launcher's `hydra.launcher` keys and submitted by submitit."""

import contextlib
import getpass
import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import submitit
import yaml
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf, SlurmQueueConf
from submitit.core.utils import FailedJobError, FailedSubmissionError

from replab.launchers.evidence.files import write_json
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.execution.remote.backend import JOB_MODULE, Backend, NoRoomError
from replab.launchers.execution.remote.shipment import Shipment
from replab.launchers.model.config import Json
from replab.launchers.model.errors import ReplabError, require

JOB_PREFIX = "replab-"
GENERIC_KEYS = {field.name for field in fields(BaseQueueConf)}
ENDED = re.compile("BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT")
#: What sbatch says under MaxSubmitJobs and its relatives, MaxArraySize and MaxJobCount.
NO_ROOM = re.compile("SubmitJob|job submit limit|Invalid job array specification|unable to accept job")


class Slurm(Backend):
    poll_seconds = 2.0
    shares_files = True

    def __init__(self, options: Json) -> None:
        self.options = {key: value for key, value in options.items() if value is not None}
        self.resubmissions = self.options.pop("max_num_timeout")
        require(self.resubmissions >= 0, f"hydra.launcher.max_num_timeout={self.resubmissions}: must not be negative")
        self.max_jobs = self.options.pop("max_jobs", sys.maxsize)
        for key, value in {"max_jobs": self.max_jobs, "array_parallelism": options["array_parallelism"]}.items():
            require(type(value) is int and value > 0, f"hydra.launcher.{key}={value}: must be a positive whole number")
        single = options["nodes"] == options["tasks_per_node"] == 1
        require(single, "hydra.launcher.nodes and tasks_per_node must be 1. For more, set workers, threads or gpus")
        self.options["additional_parameters"] = {**options["additional_parameters"], "no-requeue": True}
        #: What every array of the sweep asks for. `prepare` sets it.
        self.parameters: Json = {}

    def check(self) -> None:
        found = shutil.which("sbatch") and shutil.which("srun")
        require(found, "there is no Slurm (sbatch and srun) on this machine: run the command on a login node")

    def describe(self, jobs: Sequence[Plan]) -> str:
        sizes = ", ".join(str(len(job.units)) for job in jobs)
        form = f"One Slurm array of {len(jobs)} jobs"
        if len(jobs) > self.max_jobs:
            form = f"{len(jobs)} Slurm jobs, {self.max_jobs} at a time"
        return f"{form}, with {sizes} units:\n{yaml.safe_dump(self._parameters(jobs))}"

    def prepare(self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path) -> None:
        Shipment(jobs).pack(scratch)
        self.parameters = self._parameters(jobs)

    def room(self, active: int) -> int:
        if not active:
            return self.max_jobs
        # Slurm holds each array to `array_parallelism`, but not several together.
        return min(self.max_jobs, self.options["array_parallelism"]) - active

    def submit(
        self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path, environment: Mapping[str, str]
    ) -> list[str]:
        python = f"{shlex.quote(sys.executable)} -P"
        executor = submitit.AutoExecutor(scratch.resolve(), cluster="slurm", slurm_python=python)
        executor.update_parameters(name=JOB_PREFIX + jobs[0].sweep_id, **self.parameters)
        commands = []
        for job in jobs:
            plan_file = scratch.resolve() / f"{job.batch_id}.json"
            if not plan_file.exists():  # It is there if a larger array was refused.
                write_json(plan_file, job.to_json())
            commands.append([sys.executable, "-P", "-m", JOB_MODULE, str(plan_file), str(folder.output_dir.resolve())])
        # This variable would win over the name by which the jobs are found.
        inherited = {name: value for name, value in environment.items() if name != "SBATCH_JOB_NAME"}
        try:
            # submitit prints each refusal, also one that a smaller array gets round.
            with _environment(inherited), contextlib.redirect_stderr(io.StringIO()):
                # exec drops submitit's signal handlers, which ignore SIGTERM and requeue on preemption.
                return [job.job_id for job in executor.map_array(os.execv, [sys.executable] * len(jobs), commands)]
        except (FailedJobError, FailedSubmissionError) as error:
            kind = NoRoomError if NO_ROOM.search(str(error)) else ReplabError
            raise kind(f"Slurm refused the jobs: {error}") from error

    def active(self, sweep_id: str) -> int | None:
        # squeue needs no accounting database, without which submitit waits for ever on a killed job.
        states = _slurm("squeue", sweep_id, "--all", "--states=all", "--noheader", "--array", "--format=<%T>")
        return states.count("<") - len(ENDED.findall(states)) if "<" in states else None

    def cancel(self, sweep_id: str) -> None:
        _slurm("scancel", sweep_id)

    def _parameters(self, jobs: Sequence[Plan]) -> Json:
        """For submitit."""
        options = dict(self.options)
        extra = {key.replace("_", "-"): value for key, value in options["additional_parameters"].items()}
        hiding = ", ".join(extra.keys() & {"job-name", "array", "clusters"})
        require(not hiding, f"hydra.launcher.additional_parameters: remove {hiding}, or replab cannot find the jobs")
        options |= _resources(jobs, {key.replace("_", "-"): value for key, value in options.items()} | extra)
        if cores := options.get("cpus_per_task"):
            threads = jobs[0].execution.threads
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


def _resources(jobs: Sequence[Plan], asked: Json) -> Json:
    """The GPUs and cores that a job's units need, unless the user has `asked` for them in sbatch's own words."""
    execution, resources = jobs[0].execution, {}
    each = execution.gpus or int(any(cell.device == "cuda" for job in jobs for cell in job.cells))
    sharing, gpus = execution.units_per_gpu or 1, _gpus_in(asked)
    if gpus is not None:
        require(gpus >= each, f"each unit needs {each} GPUs, and Slurm is asked for {gpus} a job: ask for more")
    elif each and "gres" not in asked:  # Clusters have their own names for a share of a GPU.
        sets = math.ceil(execution.workers / sharing) if execution.gpus and execution.workers else 1
        gpus = resources["gpus_per_node"] = each * sets
    if not {"cpus-per-gpu", "cpus-per-task"} & asked.keys():
        # A unit with several GPUs runs a process on each.
        processes = execution.workers * (each or 1) if execution.workers else sharing * (gpus or 1)
        resources["cpus_per_task"] = max(processes, gpus or 1) * execution.threads
    return resources


def _gpus_in(asked: Json) -> int | None:
    """How many GPUs these options of sbatch ask for, as `2`, `a100:2` or `gpu:a100:2`. None if they name none."""
    requests = [str(asked[key]) for key in ("gpus", "gpus-per-node", "gpus-per-task") if key in asked]
    requests += [part for part in str(asked.get("gres", "")).split(",") if re.match("(gres[:/])?gpu", part)]
    counts = (part.rpartition(":")[2] for request in requests for part in request.split(","))
    return sum(int(count) if count.isdigit() else 1 for count in counts) if requests else None


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """submitit can only run sbatch with the variables of this process. They are put back afterwards."""

    def change_to(wanted: Mapping[str, str]) -> None:
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    before = dict(os.environ)
    change_to(variables)
    try:
        yield
    finally:
        change_to(before)


def _slurm(program: str, sweep_id: str, *arguments: str) -> str:
    command = [program, f"--user={getpass.getuser()}", f"--name={JOB_PREFIX}{sweep_id}", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    result = subprocess.run(command, capture_output=True, text=True, check=False, start_new_session=True, env=env)
    if result.returncode:
        raise ReplabError(f"{program} failed ({result.stderr.strip()})")
    return result.stdout
