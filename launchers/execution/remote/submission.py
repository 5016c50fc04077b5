"""Runs a batch on a cluster: submits its jobs, waits for them, and takes in what they leave.

The launch's own batch holds the plan and the jobs' logs. Each job writes its attempts into a batch of its own.
"""

import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from replab.launchers.evidence import ledger
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import Batch
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.progress import OnEnded, Progress
from replab.launchers.execution.remote.backend import Backend, NoRoomError
from replab.launchers.execution.remote.feeder import Feeder, split, unsettled
from replab.launchers.execution.remote.polling import Poller
from replab.launchers.execution.remote.watch import Watch, job_folders, sealed
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Json
from replab.launchers.model.errors import InputError, ReplabError
from replab.launchers.provenance import meetings
from replab.launchers.provenance.installation import require_library
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.lists import abridged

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


def submit(
    folder: StudyFolder,
    writer: BatchWriter,
    environment: Mapping[str, str],
    on_ended: OnEnded | None = None,
) -> None:
    """Runs the batch's units, and seals it. `environment` is what jobs inherit, on a cluster that passes one on."""
    plan = writer.batch.plan
    backend, jobs, scratch = backend_for(plan.execution.backend), split(plan), _scratch(folder, plan)

    def start(some: Sequence[Plan]) -> None:
        writer.require_own()
        ids = backend.submit(some, folder, scratch, environment)
        writer.record("submitted", jobs=ids)
        say(f"submitted {abridged(ids)}")

    try:
        backend.prepare(jobs, folder, scratch)
        feeder = Feeder(backend, jobs, start)
        feeder.feed(active=0)
        if feeder.waiting:
            say(f"{len(feeder.waiting)} more jobs follow as there is room, for as long as this command runs")
        say("Ctrl-C cancels the jobs. If this terminal dies, run `replab collect`")
        with Progress(plan.units, on_ended) as progress:
            watch = Watch(folder, Poller(backend, plan.batch_id, LAUNCH_PATIENCE), progress)
            _follow(watch, feeder)
            while met := _note_meetings(writer, watch.batches.values()):
                for attempt, path in met.items():
                    say(f"{attempt.unit.name} runs again: {meetings.cause_for(path)}", style="red")
                    progress.expect(attempt.unit)
                feeder.repeat(met)
                feeder.feed(active=0)
                watch.poller.hurry()
                _follow(watch, feeder)
    except NoRoomError:  # No job is active.
        _close(folder, writer)
        raise
    except (KeyboardInterrupt, InputError):
        say("cancelling the jobs")
        backend.cancel(plan.batch_id)
        _wait_and_fetch(backend, folder, plan)
        _close(folder, writer)
        raise
    backend.fetch(plan.batch_id, folder, scratch)
    _close(folder, writer)


def collect_orphans(folder: StudyFolder, abandon: bool = False) -> list[Plan]:
    """Finishes every submission whose launch has died, and returns their plans."""
    collected = []
    for batch in Evidence(folder).live:
        if batch.plan.is_submission and (writer := BatchWriter.take_over(batch)):
            with writer:
                finish(folder, writer, abandon)
            collected.append(batch.plan)
    return collected


def finish(folder: StudyFolder, writer: BatchWriter, abandon: bool = False) -> None:
    """Finishes a submission that was taken over. It starts no job, and stopping it leaves the jobs running."""
    batch = writer.batch
    if batch.sealed:
        return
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


def _follow(watch: Watch, feeder: Feeder) -> None:
    """Keeps the cluster fed, until no job is active and none is waiting."""
    last_signs = None
    while True:
        active = watch.look()
        for job_id in list(feeder.sent):
            batch = watch.batches.get(job_id)
            if active == 0 or (batch and batch.sealed):
                feeder.take_back(job_id, batch)
        if active is not None:
            feeder.feed(active)
        if active == 0 and not feeder.sent:
            return
        # The cluster is asked again soon if a job has made room for a waiting one, or if none seems to be left.
        signs = (len(feeder.sent), len(watch.quiet))
        if signs != last_signs and (feeder.waiting or feeder.sent.keys() <= watch.quiet):
            watch.poller.hurry()
        last_signs = signs
        time.sleep(feeder.backend.poll_seconds)


def _note_meetings(writer: BatchWriter, batches: Iterable[Batch]) -> dict[Attempt, str]:
    """Puts on record the attempts that have met another job's, and returns the new ones, each with the file."""
    if not backend_for(writer.batch.plan.execution.backend).shares_files:
        return {}
    attempts = {attempt.id: attempt for batch in batches for attempt in batch.attempts.values()}
    known = writer.batch.meetings
    met = {
        attempts[name]: path[path.index(os.sep) :].removeprefix(f"{Path.cwd()}{os.sep}")
        for name, path in meetings.meetings(attempts.values()).items()
        if name not in known and attempts[name].status is not Status.INTERRUPTED
    }
    if met:
        writer.record("meetings", met={attempt.id: meetings.cause_for(path) for attempt, path in met.items()})
    return met


def _wait_and_fetch(backend: Backend, folder: StudyFolder, plan: Plan) -> None:
    with Progress(plan.units) as progress:
        watch = Watch(folder, Poller(backend, plan.batch_id, SHORT_PATIENCE), progress)
        hurried = False
        while watch.look() != 0:
            if not hurried and not unsettled(plan, list(watch.batches.values())):
                watch.poller.hurry()
                hurried = True
            time.sleep(backend.poll_seconds)
    backend.fetch(plan.batch_id, folder, _scratch(folder, plan))


def _close(folder: StudyFolder, writer: BatchWriter) -> None:
    writer.require_own()
    plan, logs = writer.batch.plan, writer.batch.folder / "logs"
    scratch = _scratch(folder, plan)
    logs.mkdir(exist_ok=True)
    for path in [*scratch.glob("*.out"), *scratch.glob("*.err"), *scratch.glob("*.damaged.tar")]:
        shutil.copyfile(path, logs / path.name)
    batches = [sealed(path) for path in job_folders(folder, plan.batch_id)]
    ledger.note(*batches)
    _note_meetings(writer, batches)
    if left := len(unsettled(plan, [batch.with_interrupted(writer.batch.meetings) for batch in batches])):
        writer.record("job_ended_early", units_left=left)
        warn(f"the jobs ended with {left} of their units not done. The same command runs those. Logs: {logs}")
    writer.seal()
    shutil.rmtree(scratch)
