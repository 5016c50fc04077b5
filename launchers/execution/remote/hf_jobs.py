"""Hugging Face Jobs. Code goes in and evidence comes out through a mounted bucket, so a job needs no token."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from huggingface_hub import HfApi, JobInfo, JobStage, Volume, get_session, get_token
from huggingface_hub.constants import HF_HUB_DOWNLOAD_TIMEOUT
from huggingface_hub.utils import disable_progress_bars, httpx

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.batch import RECORDS
from replab.launchers.evidence.files import CURVE_FILE, files_under, flush_to_disk, move_into_place, write_json
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.verify import batch_problems
from replab.launchers.execution.remote.backend import JOB_MODULE, Backend
from replab.launchers.execution.remote.shipment import STORED, Shipment, own_requirements
from replab.launchers.execution.remote.wheel import build_wheel, wheel_name
from replab.launchers.model.config import Config, Json
from replab.launchers.model.errors import ReplabError, require
from replab.launchers.model.secrets import Secrecy, in_environment, secrecy_of_file
from replab.launchers.model.units import Cell
from replab.launchers.planning.study import ENTRY_POINT_GROUP
from replab.launchers.provenance.installation import require_library
from replab.launchers.terminal import warn

MOUNT = "/replab"
LONGEST_HOURS = 24
LARGEST_DATA_FILE = 2**20
FAULTS = (httpx.HTTPError, OSError, RuntimeError, ValueError)  # The last two: from Xet, or broken JSON.
#: The files of an earlier attempt that a unit resumes from.
CARRIED = {checkpoints.FILE, CURVE_FILE}
ENDED = (JobStage.COMPLETED, JobStage.CANCELED, JobStage.ERROR, JobStage.DELETED)
#: An absolute path, at the start of a word or a value, and outside the bucket.
LOCAL_PATH = re.compile(rf"""(^|[=,"'\[])(?!{MOUNT}/)~?/""")


@dataclass
class HfJobs(Backend):
    flavor: str | None
    timeout_hours: float
    image: str | None
    namespace: str | None
    bucket: str
    packages: list[str] = field(default_factory=list)
    poll_seconds = 5.0

    def __post_init__(self) -> None:
        hours = self.timeout_hours
        require(1 / 60 <= hours <= LONGEST_HOURS, f"hydra.launcher.timeout_hours={hours:g} is not 1 minute to 24 hours")
        self.api = HfApi()

    @cached_property
    def owner(self) -> str:
        with _service("identify the token's user"):
            return self.namespace or self.api.whoami()["name"]

    def check(self) -> None:
        require(get_token(), "hydra/launcher=hf_jobs needs a token: run `hf auth login`, or set HF_TOKEN")
        bucket = f"{self.owner}/{self.bucket}"
        with _service("open the bucket"):
            self.api.create_bucket(bucket, private=True, exist_ok=True)
            private = self.api.bucket_info(bucket).private
        require(private, f"the bucket {bucket} is public: make it private, or name another with hydra.launcher.bucket")

    def describe(self, jobs: Sequence[Plan]) -> str:
        is_command = jobs[0].about.is_command
        require(not is_command, "a job has neither a command's program nor its folder: run here or on Slurm")
        pickled = jobs[0].source and jobs[0].source.pickled
        require(not pickled, f"a job cannot import the study {jobs[0].study}: move it into a module, and import that")
        needed = ", ".join(sorted({name for job in jobs for cell in job.cells for name in cell.delivery.secrets}))
        require(not needed, f"the config reads the secret {needed}, and replab uploads none: run here or on Slurm")
        shipment = Shipment(jobs, LARGEST_DATA_FILE)
        requests = [self._request(job, self.namespace or "<the token's user>", shipment.libraries) for job in jobs]
        for key in {key for job in jobs for cell in job.cells for key in cell.resources.keys() - _portable(cell)}:
            warn(f"the setting `{key}` is a path on this machine and is not sent: the jobs use its default")
        for name in sorted(shipment.withheld):
            warn(f"{name} may hold a secret, and is not sent")
        return f"{json.dumps(requests, indent=1, default=Volume.to_dict)}\nFiles: {', '.join(sorted(shipment.files))}"

    def prepare(self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path) -> None:
        inputs, shipment = scratch / "in", Shipment(jobs, LARGEST_DATA_FILE)
        inputs.mkdir()
        build_wheel(inputs)
        shipment.pack(inputs)
        (inputs / "constraints.txt").write_text("\n".join(map(_pin, [*own_requirements(), *shipment.libraries])))
        for job in jobs:
            write_json(inputs / f"{job.batch_id}.json", _without_local_paths(job).to_json())
        raw = inputs / STORED / folder.raw.relative_to(folder.output_dir)
        for name in jobs[0].checkpoints.values():
            shutil.copytree(folder.raw / name, raw / name, ignore=lambda _, has: {*has} - CARRIED)
        for name in {result["folder"] for job in jobs for unit in job.units for result in unit.upstream.values()}:
            shutil.copytree(folder.output_dir / name, inputs / STORED / name, dirs_exist_ok=True)
        _require_no_secret_in(inputs)
        with _service("upload the code"):
            self.api.sync_bucket(str(inputs), f"{self._remote(jobs[0].sweep_id)}/in", quiet=True)

    def submit(
        self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path, environment: Mapping[str, str]
    ) -> list[str]:
        libraries = Shipment(jobs, LARGEST_DATA_FILE).libraries
        with _service("submit the jobs", "; `replab collect` picks up any that was started"):
            return [self.api.run_job(**self._request(job, self.owner, libraries)).id for job in jobs]

    def active(self, sweep_id: str) -> int | None:
        return sum(job.status.stage not in ENDED for job in jobs) if (jobs := self._jobs(sweep_id)) else None

    def cancel(self, sweep_id: str) -> None:
        for job in self._jobs(sweep_id):
            if job.status.stage not in ENDED:
                with _service("cancel a job"):
                    self.api.cancel_job(job_id=job.id, namespace=self.owner)

    def fetch(self, sweep_id: str, folder: StudyFolder, scratch: Path) -> None:
        arrived = scratch / "out"
        shutil.rmtree(arrived, ignore_errors=True)
        for job in self._jobs(sweep_id):
            lines = ["its log could not be fetched"]
            with contextlib.suppress(ReplabError), _service("fetch a log"):
                lines = [*self.api.fetch_job_logs(job_id=job.id, namespace=self.owner)]
            log = "\n".join([*lines, f"job {job.id} ended as {job.status.stage}: {job.status.message or ''}\n"])
            (scratch / f"{job.id}.out").write_text(log.replace(get_token() or "\0", "***"), encoding="utf-8")
        with _service("fetch the results", "; `replab collect` tries again"):
            self.api.sync_bucket(f"{self._remote(sweep_id)}/out", str(arrived), quiet=True)
        for batch in sorted(arrived.glob(f"{sweep_id}-j*")):
            # The records are copied after the plan: without them, no unit had started.
            if (batch / RECORDS).exists() and not (folder.raw / batch.name).exists():
                if problems := batch_problems(batch):
                    warn(f"job {batch.name} arrived damaged ({problems[0]}): it is kept with the logs, and not counted")
                    shutil.make_archive(str(scratch / f"{batch.name}.damaged"), "tar", batch)
                    continue
                for name in files_under(batch):
                    flush_to_disk(batch / name)
                move_into_place(batch, folder.raw / batch.name)

    def _request(self, job: Plan, owner: str, libraries: list[str]) -> Json:
        gpus = {cell.config["hardware"]["name"] for cell in job.cells if cell.device != "cpu"}
        count = job.execution.gpus or 0
        flavor = self.flavor or ("t4-medium" if gpus or count else "cpu-basic")
        require(count <= _gpus_of(flavor), f"gpus={count} is more than hydra.launcher.flavor={flavor} has")
        for name in gpus:
            fits = not flavor.startswith("cpu") if name == "cuda" else flavor.startswith(name)
            require(fits, f"hardware={name} is not what hydra.launcher.flavor={flavor} has: use hardware=cpu or cuda")
        inputs, outputs = f"{MOUNT}/{job.sweep_id}/in", f"{MOUNT}/{job.sweep_id}/out"
        wanted = ["-c", f"{inputs}/constraints.txt", f"{inputs}/{wheel_name()}", *libraries, *self.packages]
        run = ["python", "-P", "-m", JOB_MODULE, f"{inputs}/{job.batch_id}.json", "outputs", outputs]
        return {
            "image": self.image or _default_image(flavor, bool(gpus or count)),
            "command": ["sh", "-c", f"python -m pip install -q {shlex.join(wanted)} && exec {shlex.join(run)}"],
            "env": {"PIP_BREAK_SYSTEM_PACKAGES": "1"},
            "flavor": flavor,
            "timeout": round(self.timeout_hours * 3600),
            "attempts": 1,
            "name": f"replab-{job.batch_id}",
            "labels": {"replab-sweep": job.sweep_id},
            "volumes": [Volume(type="bucket", source=f"{owner}/{self.bucket}", mount_path=MOUNT)],
            "namespace": owner,
        }

    def _jobs(self, sweep_id: str) -> list[JobInfo]:
        with _service("list the jobs"):
            return list(self.api.list_jobs(labels={"replab-sweep": sweep_id}, namespace=self.owner))

    def _remote(self, sweep_id: str) -> str:
        return f"hf://buckets/{self.owner}/{self.bucket}/{sweep_id}"


def _gpus_of(flavor: str) -> int:
    """A flavour with several GPUs ends in their number, as `a10g-largex2` does."""
    several = re.search(r"x(\d+)$", flavor)
    return int(several[1]) if several else int(not flavor.startswith("cpu"))


def _default_image(flavor: str, needs_gpu: bool) -> str:
    if not needs_gpu:
        return f"python:{sys.version_info.major}.{sys.version_info.minor}"
    require_library("torch", "a job with a GPU")
    # torch's default wheel needs a driver for CUDA 13, and Blackwell is the one GPU that CUDA 12.6 cannot drive.
    torch, cuda = metadata.version("torch").partition("+")[0], "13.0" if flavor.startswith("rtx-pro") else "12.6"
    return f"pytorch/pytorch:{torch}-cuda{cuda}-cudnn9-runtime"


def _pin(name: str) -> str:
    """The version that is installed here, for each Python that it supports."""
    limits = re.findall(r"([<>=!~]+)\s*([\w.*]+)", metadata.metadata(name)["Requires-Python"] or ">=3")
    marker = " and ".join(f'python_full_version {operator} "{version}"' for operator, version in limits)
    return f"{name}=={metadata.version(name).partition('+')[0]}; {marker}"


def _portable(cell: Cell) -> Config:
    """The cell's resources, without those that name a path on this machine."""
    return {key: value for key, value in cell.resources.items() if not LOCAL_PATH.search(json.dumps(value))}


def _without_local_paths(job: Plan) -> Plan:
    cells = {cell: replace(cell, resources=_portable(cell)) for cell in job.cells}
    assert job.source
    source = replace(job.source, path=[], behind=[], script=job.source.script and job.source.file)
    if source.loader.endswith(":load_study"):  # The study's package is not installed there.
        source = replace(source, loader=metadata.entry_points(group=ENTRY_POINT_GROUP)[job.study].value, arguments=[])
    units = [replace(unit, cell=cells[unit.cell], overrides=_without_paths(unit.overrides)) for unit in job.units]
    return replace(job, units=units, source=source, command=shlex.join(_without_paths(shlex.split(job.command))))


def _without_paths(words: Sequence[str]) -> list[str]:
    return [word for word in words if not LOCAL_PATH.search(word)]


def _require_no_secret_in(folder: Path) -> None:
    """A secret's value may also have got into the code, a data file or a checkpoint."""
    secrets = in_environment()
    for file in files_under(folder):
        plain = secrecy_of_file(folder / file) is Secrecy.PLAIN
        require(plain, f"nothing was uploaded, because {file} may hold a secret: run here or on Slurm")
        content = (folder / file).read_bytes()
        found = ", ".join(name for name, value in secrets.items() if os.fsencode(value) in content)
        require(not found, f"nothing was uploaded, because {file} holds the value of the secret {found}: remove it")


def _limit_waiting(request: httpx.Request) -> None:
    """The library's client waits for ever, and its listings ask for that whatever the client's default."""
    request.extensions["timeout"] = httpx.Timeout(HF_HUB_DOWNLOAD_TIMEOUT).as_dict()


@contextlib.contextmanager
def _service(action: str, advice: str = "") -> Iterator[None]:
    """Wraps calls to the Hub. The client is shared with the user's own calls, so it is left as it was found."""
    hooks = get_session().event_hooks["request"]
    hooks.append(_limit_waiting)
    try:
        with disable_progress_bars():
            yield
    except FAULTS as error:
        cause = str(error).replace(get_token() or "\0", "***")
        raise ReplabError(f"Hugging Face: could not {action} ({cause}){advice}") from None
    finally:
        hooks.remove(_limit_waiting)
