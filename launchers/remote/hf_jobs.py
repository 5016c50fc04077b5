"""Hugging Face Jobs. Code goes in and evidence comes out through a mounted bucket, so a job needs no token."""

import contextlib
import json
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from huggingface_hub import HfApi, JobInfo, JobStage, Volume, get_token
from huggingface_hub.errors import HTTPError
from huggingface_hub.utils import disable_progress_bars

from replab.launchers.environment import package_versions
from replab.launchers.errors import EvidenceError, ReplabError, require
from replab.launchers.evidence.batch import RECORDS
from replab.launchers.evidence.files import files_under, flush_to_disk, move_into_place, write_json
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.verify import batch_problems
from replab.launchers.remote.backend import Backend
from replab.launchers.remote.wheel import build_wheel, wheel_name
from replab.launchers.study import ENTRY_POINT_GROUP
from replab.launchers.units import Config, Unit

MOUNT = "/replab"
LONGEST_HOURS = 24
ENDED = (JobStage.COMPLETED, JobStage.CANCELED, JobStage.ERROR, JobStage.DELETED)


@dataclass
class HfJobs(Backend):
    flavor: str
    timeout_hours: float
    image: str
    namespace: str | None
    bucket: str
    poll_seconds = 5.0

    def __post_init__(self) -> None:
        hours = self.timeout_hours
        require(1 / 60 <= hours <= LONGEST_HOURS, f"hydra.launcher.timeout_hours={hours:g}: from a minute to 24 hours")
        self.api = HfApi()
        disable_progress_bars()

    @cached_property
    def owner(self) -> str:
        with _service("identify the token's user"):
            return self.namespace or self.api.whoami()["name"]

    def check(self) -> None:
        require(get_token(), "hydra/launcher=hf_jobs needs a token: run `hf auth login`, or set HF_TOKEN")
        with _service("open the bucket"):
            self.api.create_bucket(f"{self.owner}/{self.bucket}", private=True, exist_ok=True)

    def describe(self, jobs: Sequence[Plan]) -> str:
        requests = [self._request(job, self.namespace or "<the token's user>") for job in jobs]
        return json.dumps(requests, indent=1, default=Volume.to_dict)

    def submit(self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path) -> list[str]:
        requests = [self._request(job, self.owner) for job in jobs]
        inputs = scratch / "in"
        inputs.mkdir()
        build_wheel(inputs)
        pins = [f"{name}=={version.partition('+')[0]}\n" for name, version in package_versions().items()]
        (inputs / "constraints.txt").write_text("".join(pins))
        for job in jobs:
            write_json(inputs / f"{job.batch_id}.json", _without_local_paths(job).to_json())
        with _service("submit the jobs"):
            self.api.sync_bucket(str(inputs), f"{self._remote(jobs[0].sweep_id)}/in", quiet=True)
            return [self.api.run_job(**request).id for request in requests]

    def active(self, sweep_id: str) -> int:
        return sum(job.status.stage not in ENDED for job in self._jobs(sweep_id))

    def cancel(self, sweep_id: str) -> None:
        for job in self._jobs(sweep_id):
            if job.status.stage not in ENDED:
                with _service("cancel a job"):
                    self.api.cancel_job(job_id=job.id, namespace=self.owner)

    def fetch(self, sweep_id: str, folder: StudyFolder, scratch: Path) -> None:
        arrived = scratch / "out"
        shutil.rmtree(arrived, ignore_errors=True)
        token = get_token()
        with _service("fetch the results"):
            for job in self._jobs(sweep_id):
                lines = [*self.api.fetch_job_logs(job_id=job.id, namespace=self.owner)]
                log = "\n".join([*lines, f"job {job.id} ended as {job.status.stage}: {job.status.message or ''}\n"])
                (scratch / f"{job.id}.out").write_text(log.replace(token, "***") if token else log, encoding="utf-8")
            self.api.sync_bucket(f"{self._remote(sweep_id)}/out", str(arrived), quiet=True)
        for batch in sorted(arrived.glob(f"{sweep_id}-j*")):
            # The records are copied after the plan: without them, no unit had started.
            if (batch / RECORDS).exists() and not (folder.raw / batch.name).exists():
                if problems := batch_problems(batch):
                    raise EvidenceError(
                        f"a job's evidence arrived damaged ({problems[0]}); `replab collect` tries again"
                    )
                for name in files_under(batch):
                    flush_to_disk(batch / name)
                move_into_place(batch, folder.raw / batch.name)

    def _request(self, job: Plan, owner: str) -> Config:
        shipped = metadata.distribution("replab").entry_points.select(group=ENTRY_POINT_GROUP).names
        require(job.study in shipped, f"hydra/launcher=hf_jobs ships replab's own studies alone, not {job.study}")
        inputs, outputs = f"{MOUNT}/{job.sweep_id}/in", f"{MOUNT}/{job.sweep_id}/out"
        install = [
            "python",
            "-m",
            "pip",
            "install",
            "-q",
            "-c",
            f"{inputs}/constraints.txt",
            f"{inputs}/{wheel_name()}",
        ]
        run = ["python", "-P", "-m", "replab.launchers.remote.job", f"{inputs}/{job.batch_id}.json", "outputs", outputs]
        return {
            "image": self.image,
            "command": ["sh", "-c", f"{shlex.join(install)} && exec {shlex.join(run)}"],
            "flavor": self.flavor,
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


def _without_local_paths(job: Plan) -> Plan:
    cells = {cell: replace(cell, resources={}) for cell in job.cells}
    return replace(job, units=[Unit(cells[unit.cell], unit.seed) for unit in job.units])


@contextlib.contextmanager
def _service(action: str) -> Iterator[None]:
    try:
        yield
    except (HTTPError, OSError) as error:
        cause = str(error).replace(get_token() or "\0", "***")
        raise ReplabError(
            f"Hugging Face: could not {action} ({cause}). `replab collect` picks up any job that was started"
        ) from None
