"""Splits a sweep into cluster jobs, submits them, and waits for them.

The launch's own batch holds the plan and the jobs' logs. Each job writes its attempts into a batch of its own.
"""

import shutil
import time
from dataclasses import replace
from pathlib import Path

from replab.launchers.evidence import ledger
from replab.launchers.evidence.batch import Batch, Status
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.progress import OnEnded, Progress
from replab.launchers.execution.remote.backend import Backend
from replab.launchers.execution.remote.polling import Poller
from replab.launchers.model.config import Json
from replab.launchers.model.errors import InputError, ReplabError
from replab.launchers.model.protocol import TUNING
from replab.launchers.model.units import EXPLORATORY, Unit
from replab.launchers.provenance.installation import require_library
from replab.launchers.terminal import say, warn

#: Short units share a job, up to this much work for each worker.
JOB_SECONDS = 600.0
MOST_JOBS = 500
#: Up to this many settings, the units of one seed stay in one job.
MOST_PAIRED_CELLS = 8
#: How many failed questions in a row make a launch give up (in about 15 minutes), and how many a shorter command.
LAUNCH_PATIENCE, SHORT_PATIENCE = 15, 4


def backend_for(settings: Json) -> Backend:
    options = {key: value for key, value in settings.items() if key != "name"}
    if settings["name"] == "slurm":
        from replab.launchers.execution.remote.slurm import Slurm

        return Slurm(options)
    for library in ("huggingface_hub", "wheel"):
        require_library(library, "hydra/launcher=hf_jobs")
    from replab.launchers.execution.remote.hf_jobs import HfJobs

    return HfJobs(**options)


def split(plan: Plan) -> list[Plan]:
    """One plan for each job: the protocol's own jobs where it names them, and otherwise by expected duration."""
    workers = plan.execution.workers or plan.execution.units_per_gpu or 1
    limit = max(JOB_SECONDS * workers, sum(unit.cell.seconds for unit in plan.units) / MOST_JOBS)
    # The units of one seed are compared as a pair, so they share a job, and with it a kind of machine.
    has_pairs = len({unit.seed for unit in plan.units}) > 1 and len(plan.cells) <= MOST_PAIRED_CELLS
    groups: dict[object, list[Unit]] = {}
    job_of_seed: dict[int, float] = {}
    elapsed = 0.0
    for unit in sorted(plan.units, key=lambda unit: 0 if unit.job else unit.seed):
        job: object = elapsed // limit
        if unit.job:
            job = (unit.cell, unit.job)
        elif has_pairs or unit.cohort not in (EXPLORATORY, TUNING):
            job = job_of_seed.setdefault(unit.seed, elapsed // limit)
        groups.setdefault(job, []).append(unit)
        elapsed += 0 if unit.job else unit.cell.seconds
    each = replace(plan.on_this_machine(), submitted_by=plan.batch_id)
    return [replace(each, units=units, batch_id=f"{plan.batch_id}-j{n:03}") for n, units in enumerate(groups.values())]


def submit(folder: StudyFolder, writer: BatchWriter, on_ended: OnEnded | None = None) -> None:
    plan = writer.batch.plan
    backend = backend_for(plan.execution.backend)
    try:
        ids = backend.submit(split(plan), folder, _scratch(folder, plan))
        writer.record("submitted", jobs=ids)
        say(f"submitted {', '.join(ids)}. Ctrl-C cancels them. If this terminal dies, run `replab collect`")
        _wait_and_fetch(backend, folder, plan, LAUNCH_PATIENCE, on_ended)
    except (KeyboardInterrupt, InputError):
        say("cancelling the jobs")
        backend.cancel(plan.batch_id)
        _wait_and_fetch(backend, folder, plan)
        _close(folder, writer)
        raise
    _close(folder, writer)


def collect(folder: StudyFolder, batch: Batch, abandon: bool = False) -> None:
    """Finish a submission whose launch has died. Stopping this leaves its jobs running."""
    with BatchWriter.adopt(batch.folder) as writer:
        if not writer.batch.sealed:
            backend = backend_for(batch.plan.execution.backend)
            try:
                if abandon:
                    backend.cancel(batch.id)
                _wait_and_fetch(backend, folder, batch.plan)
            except (ReplabError, OSError) as error:
                if not abandon:
                    raise ReplabError(f"{error}; `replab collect --abandon` gives up batch {batch.id}") from error
                warn(f"batch {batch.id} is given up, though its jobs may still run: {error}")
            _close(folder, writer)


def _scratch(folder: StudyFolder, plan: Plan) -> Path:
    path = folder.runs / ".jobs" / plan.batch_id
    path.mkdir(parents=True, exist_ok=True)
    return path


def _job_folders(folder: StudyFolder, plan: Plan) -> list[Path]:
    return sorted(folder.raw.glob(f"{plan.batch_id}-j*"))


def _wait_and_fetch(
    backend: Backend, folder: StudyFolder, plan: Plan, patience: int = SHORT_PATIENCE, on_ended: OnEnded | None = None
) -> None:
    """Progress is read from the jobs' own batches, so the scheduler is needed only to learn that all have ended."""
    poller, job_count = Poller(backend, plan.batch_id, patience), len(split(plan))
    batches: dict[Path, Batch] = {}
    shown: set[str] = set()
    ended = hurried = False
    with Progress(plan.units, on_ended) as progress:
        while True:
            ended = ended or poller.jobs_have_ended()
            batches |= {path: Batch(path) for path in _job_folders(folder, plan) if path not in batches}
            writing = any(batch.is_held() for batch in batches.values())
            _show(progress, list(batches.values()), shown)
            if ended and not writing:
                return backend.fetch(plan.batch_id, folder, _scratch(folder, plan))
            if len(batches) == job_count and not writing and not hurried:
                poller.hurry()
                hurried = True
            time.sleep(backend.poll_seconds)


def _show(progress: Progress, batches: list[Batch], shown: set[str]) -> None:
    for batch in batches:
        batch.refresh()
    attempts = [attempt for batch in batches for attempt in batch.attempts.values()]
    for attempt in attempts:
        if attempt.ended and attempt.id not in shown:
            shown.add(attempt.id)
            progress.show_ended(attempt)
    progress.show_running([attempt for attempt in attempts if attempt.status is Status.RUNNING])


def _close(folder: StudyFolder, writer: BatchWriter) -> None:
    plan, logs = writer.batch.plan, writer.batch.folder / "logs"
    scratch, left = _scratch(folder, plan), len(plan.units)
    logs.mkdir(exist_ok=True)
    for path in [*scratch.glob("*.out"), *scratch.glob("*.err"), *scratch.glob("*.damaged.tar")]:
        shutil.copyfile(path, logs / path.name)
    for path in _job_folders(folder, plan):
        with BatchWriter.adopt(path) as job:
            job.seal()
        ledger.note(job.batch)
        left -= sum(attempt.status is not Status.INTERRUPTED for attempt in job.batch.attempts.values())
    if left:
        writer.record("job_ended_early", units_left=left)
        warn(f"the jobs ended with {left} of their units not done. The same command runs those. Logs: {logs}")
    writer.seal()
    shutil.rmtree(scratch)
