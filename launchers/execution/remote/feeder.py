"""Splits a sweep into jobs, and hands them to a cluster as it has room. An interrupted job's rest is a new job."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import Batch
from replab.launchers.evidence.plan import Plan
from replab.launchers.execution.remote.backend import Backend, NoRoomError
from replab.launchers.model.attempt import Status
from replab.launchers.model.protocol import TUNING
from replab.launchers.model.units import EXPLORATORY, Unit
from replab.launchers.provenance import meetings
from replab.launchers.terminal import say, warn

#: Short units share a job, up to this much work for each worker.
JOB_SECONDS = 600.0
MOST_JOBS = 500
#: Up to this many settings, the units of one seed stay in one job.
MOST_PAIRED_CELLS = 8


def split(plan: Plan) -> list[Plan]:
    """One plan for each job: the protocol's own jobs where it names them, and otherwise by expected duration."""
    workers = plan.execution.workers or plan.execution.units_per_gpu or 1
    limit = max(JOB_SECONDS * workers, sum(unit.cell.seconds for unit in plan.units) / MOST_JOBS)
    # The units of one seed are compared as a pair, so they share a job, and with it a kind of machine.
    has_pairs = len({unit.seed for unit in plan.units}) > 1 and len(plan.cells) <= MOST_PAIRED_CELLS
    groups: dict[object, list[Unit]] = defaultdict(list)
    job_of_seed: dict[int, float] = {}
    elapsed = 0.0
    for unit in sorted(plan.units, key=lambda unit: 0 if unit.job else unit.seed):
        if unit.job:
            groups[unit.cell, unit.job].append(unit)
            continue
        job = elapsed // limit
        if has_pairs or unit.cohort not in (EXPLORATORY, TUNING):
            job = job_of_seed.setdefault(unit.seed, job)
        groups[job].append(unit)
        elapsed += unit.cell.seconds
    each = replace(plan.on_this_machine(), submitted_by=plan.batch_id)
    return [replace(each, units=units, batch_id=_job_id(plan, n)) for n, units in enumerate(groups.values())]


def unsettled(plan: Plan, batches: Sequence[Batch]) -> list[Unit]:
    """The plan's units that have neither succeeded nor failed in these batches."""
    attempts = (attempt for batch in batches for attempt in batch.attempts.values())
    settled = {attempt.unit.id for attempt in attempts if attempt.status in (Status.SUCCEEDED, Status.FAILED)}
    return [unit for unit in plan.units if unit.id not in settled]


class Feeder:
    def __init__(self, backend: Backend, jobs: Sequence[Plan], submit: Callable[[Sequence[Plan]], None]) -> None:
        """`submit` starts some jobs, or raises NoRoomError and starts none."""
        self.backend, self.submit = backend, submit
        self.waiting = list(jobs)
        #: The jobs that were submitted and are not known to be over, by their batches' ids.
        self.sent: dict[str, Plan] = {}
        self.over: dict[str, Plan] = {}
        #: For every job so far, how many came before it for the same units.
        self.earlier_tries = {job.batch_id: 0 for job in jobs}
        #: How many jobs were active when the cluster last refused a single further one.
        self.full_at: int | None = None
        #: The ids of the units that have met another, and whether one of them has done so twice.
        self.repeated: set[str] = set()
        self.takes_turns = False

    def feed(self, active: int) -> None:
        """Submits as many of the waiting jobs as fit beside the `active` ones. Raises NoRoomError if none ever will."""
        size = len(self.waiting) if self.full_at is None else self.full_at - active
        while (size := min(size, len(self.waiting), self._room(active))) > 0:
            jobs = self.waiting[:size]
            try:
                self.submit(jobs)
            except NoRoomError:
                if size == 1 and not active:
                    raise
                # Slurm's refusal does not say what the limit is, nor how much of it other jobs take.
                self.full_at = active if size == 1 else self.full_at
                size //= 2
            else:
                self.sent |= {job.batch_id: job for job in jobs}
                del self.waiting[:size]
                active += size

    def _room(self, active: int) -> int:
        return 1 - active if self.takes_turns else self.backend.room(active)

    def take_back(self, job_id: str, batch: Batch | None) -> None:
        """Is told of a job that is over, with its sealed batch if it began one. What it left undone may wait again."""
        job = self.over[job_id] = self.sent.pop(job_id)
        units, tries = unsettled(job, [batch] if batch else []), self.earlier_tries[job_id] + 1
        if not units or tries > self.backend.resubmissions:
            return
        saved = job.checkpoints | (_checkpoints_in(batch) if batch else {})
        self._wait_again(replace(job, units=units, checkpoints=saved), tries)
        say(
            f"a job ended with {len(units)} of its units not done: resubmission {tries} of {self.backend.resubmissions}"
        )

    def repeat(self, met: Mapping[Attempt, str]) -> None:
        """Lets the units of attempts that have met another wait again. `met` has the file in which each did."""
        for attempt, path in met.items():
            if attempt.unit.id in self.repeated and not self.takes_turns:
                self.takes_turns = True
                warn(meetings.advice_for(path))
        self.repeated |= {attempt.unit.id for attempt in met}
        for batch in dict.fromkeys(attempt.batch for attempt in met):
            job, ids = self.over[batch.id], {attempt.unit.id for attempt in met if attempt.batch is batch}
            self._wait_again(replace(job, units=[unit for unit in job.units if unit.id in ids]), tries=0)

    def _wait_again(self, job: Plan, tries: int) -> None:
        again = replace(job, batch_id=_job_id(job, len(self.earlier_tries)))
        self.earlier_tries[again.batch_id] = tries
        self.waiting.append(again)


def _job_id(plan: Plan, number: int) -> str:
    return f"{plan.sweep_id}-j{number:03}"


def _checkpoints_in(batch: Batch) -> dict[str, str]:
    """All jobs of a submission run the same copy of the code, so each may go on from the checkpoints of another."""
    saved = (attempt for attempt in batch.attempts.values() if (attempt.folder / checkpoints.FILE).exists())
    return {attempt.unit.id: str(attempt.folder.relative_to(batch.folder.parent)) for attempt in saved}
