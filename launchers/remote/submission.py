"""A launch on a cluster: its batch holds the plan and the jobs' logs, and each job writes a batch of its own."""

import dataclasses
import shutil
import time
from pathlib import Path

from replab.launchers.errors import warn
from replab.launchers.evidence import ledger
from replab.launchers.evidence.batch import Batch, Status
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.progress import Progress
from replab.launchers.remote.backend import Backend
from replab.launchers.terminal import say
from replab.launchers.units import Config, Unit

#: Short units share a job until it is worth a place in a queue.
JOB_SECONDS = 600.0
MOST_JOBS = 500


def backend_for(settings: Config) -> Backend:
    options = {key: value for key, value in settings.items() if key != "name"}
    if settings["name"] == "slurm":
        from replab.launchers.remote.slurm import Slurm

        return Slurm(options)
    from replab.launchers.remote.hf_jobs import HfJobs

    return HfJobs(**options)


def split(plan: Plan) -> list[Plan]:
    """One plan for each job: the protocol's own jobs where it names them, and otherwise by expected duration."""
    limit = max(JOB_SECONDS, sum(unit.cell.seconds for unit in plan.units) / MOST_JOBS)
    groups: dict[object, list[Unit]] = {}
    elapsed = 0.0
    # The units of a seed are compared as a pair, so they share a job, and with it a kind of machine.
    job_of_seed: dict[int, float] = {}
    for unit in sorted(plan.units, key=lambda unit: 0 if unit.job else unit.seed):
        job = (unit.cell, unit.job) if unit.job else job_of_seed.setdefault(unit.seed, elapsed // limit)
        groups.setdefault(job, []).append(unit)
        elapsed += 0 if unit.job else unit.cell.seconds
    return [
        dataclasses.replace(
            plan,
            units=units,
            batch_id=f"{plan.batch_id}-j{index:03}",
            submitted_by=plan.batch_id,
            backend={"name": "local"},
        )
        for index, units in enumerate(groups.values())
    ]


def submit(folder: StudyFolder, writer: BatchWriter) -> None:
    plan = writer.batch.plan
    backend = backend_for(plan.backend)
    try:
        ids = backend.submit(split(plan), folder, _scratch(folder, plan))
        writer.record("submitted", jobs=ids)
        say(f"submitted {', '.join(ids)}. Ctrl-C cancels; if this terminal dies, `replab collect` picks them up")
        _wait(backend, folder, plan)
    except KeyboardInterrupt:
        say("cancelling the jobs")
        backend.cancel(plan.batch_id)
        _wait(backend, folder, plan)
        _close(backend, folder, writer)
        raise
    _close(backend, folder, writer)


def collect(folder: StudyFolder, batch: Batch) -> None:
    """Finish a submission whose launch has died. Stopping this leaves its jobs running."""
    with BatchWriter.adopt(batch.folder) as writer:
        if not writer.batch.sealed:
            backend = backend_for(batch.plan.backend)
            _wait(backend, folder, batch.plan)
            _close(backend, folder, writer)


def _scratch(folder: StudyFolder, plan: Plan) -> Path:
    path = folder.runs / ".jobs" / plan.batch_id
    path.mkdir(parents=True, exist_ok=True)
    return path


def _job_folders(folder: StudyFolder, plan: Plan) -> list[Path]:
    return sorted(folder.raw.glob(f"{plan.batch_id}-j*"))


def _wait(backend: Backend, folder: StudyFolder, plan: Plan) -> None:
    batches: dict[Path, Batch] = {}
    shown: set[str] = set()
    with Progress(plan.units) as progress:
        while True:
            active = backend.active(plan.batch_id)
            for path in _job_folders(folder, plan):
                batches[path] = batches.get(path) or Batch(path)
                batches[path].refresh()
            attempts = [attempt for batch in batches.values() for attempt in batch.attempts.values()]
            for attempt in attempts:
                if attempt.ended and attempt.id not in shown:
                    shown.add(attempt.id)
                    progress.show_ended(attempt)
            progress.show_running([attempt for attempt in attempts if attempt.status is Status.RUNNING])
            if not active:
                return
            time.sleep(backend.poll_seconds)


def _close(backend: Backend, folder: StudyFolder, writer: BatchWriter) -> None:
    plan = writer.batch.plan
    scratch = _scratch(folder, plan)
    backend.fetch(plan.batch_id, folder, scratch)
    logs = writer.batch.folder / "logs"
    logs.mkdir(exist_ok=True)
    for path in [*scratch.rglob("*.out"), *scratch.rglob("*.err")]:
        shutil.copyfile(path, logs / path.name)
    ended = {}
    for path in _job_folders(folder, plan):
        with BatchWriter.adopt(path) as job:
            job.seal()
        ledger.note(job.batch)
        ended[path.name] = sum(attempt.status is not Status.INTERRUPTED for attempt in job.batch.attempts.values())
    for job_plan in split(plan):
        if left := len(job_plan.units) - ended.get(job_plan.batch_id, 0):
            writer.record("job_ended_early", job=job_plan.batch_id, units_left=left)
            warn(f"job {job_plan.batch_id} ended with {left} of its units not done; its log is in {logs}")
    writer.seal()
    shutil.rmtree(scratch)
