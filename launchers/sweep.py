"""One launch, from a checked plan to the tables and an exit code."""

import contextlib
import tempfile
import time
from collections import Counter, defaultdict

from replab.launchers.errors import InputError, UnavailableError, warn
from replab.launchers.evidence.batch import Batch, Status
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.hardware import require_devices
from replab.launchers.local.pool import Pool
from replab.launchers.planning.planner import Sweep
from replab.launchers.progress import Progress
from replab.launchers.remote import submission
from replab.launchers.study import Study
from replab.launchers.terminal import print_table, say
from replab.launchers.tracking.follower import Follower
from replab.launchers.units import Cell, Unit

WAIT_SECONDS = 0.5


class Launch:
    def __init__(self, study: Study, sweep: Sweep, command: str) -> None:
        self.study = study
        self.sweep = sweep
        self.command = command
        self.folder = StudyFolder(sweep.output_dir, study.name)
        self.mirror = Follower(self.folder)

    def run(self) -> int:
        sweep = self.sweep
        backend = None if sweep.backend["name"] == "local" else submission.backend_for(sweep.backend)
        if not backend:
            require_devices(self._plan(sweep.units).cells)
        evidence = Evidence(self.folder)
        evidence.require_intact()
        due = evidence.to_run(sweep.units, sweep.retry)
        if sweep.dry_run:
            self._show_plan(evidence, due)
            if backend and due:
                say(backend.describe(submission.split(self._plan(due))))
            return 0
        if backend and due:
            backend.check()
        self._require_writable()
        say(f"{len(sweep.units)} units planned, {len(sweep.units) - len(due)} skipped, {len(due)} to run")
        with self.mirror if sweep.mlflow else contextlib.nullcontext():
            self._work_off(self._available(due), {attempt.id for attempt in evidence.attempts if attempt.ended})
            self.mirror.finish_soon()
            with self.folder.lock("tables"):
                evidence = Evidence(self.folder)
                self.study.analyse(evidence, sweep.report or self.folder.report.exists())
        return self._conclude(evidence)

    def _plan(self, units: list[Unit]) -> Plan:
        sweep = self.sweep
        return Plan(
            self.study.name,
            self.command,
            units,
            backend=sweep.backend,
            workers=sweep.workers,
            time_limit=sweep.time_limit,
        )

    def _require_writable(self) -> None:
        try:
            self.folder.runs.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder.runs).close()
        except OSError as error:
            raise InputError(f"output_dir={self.sweep.output_dir} cannot be written: {error.strerror}") from error

    def _available(self, units: list[Unit]) -> list[Unit]:
        lacking: dict[Cell, str] = {}
        for cell in self._plan(units).cells:
            try:
                self.study.prepare(cell)
            except UnavailableError as error:
                lacking[cell] = str(error)
                warn(f"{cell.name} cannot run: {error}")
        return [unit for unit in units if unit.cell not in lacking]

    def _work_off(self, units: list[Unit], earlier_attempts: set[str]) -> None:
        """Run the units that no other launch holds. Wait for the others, and take over what their launch leaves."""
        while True:
            with self.folder.lock("claim"):
                evidence = Evidence.recovered(self.folder)
                units = [unit for unit in units if _still_due(evidence, unit, earlier_attempts)]
                wanted = {unit.id for unit in units}
                holders = [batch for batch in evidence.live if any(unit.id in wanted for unit in batch.plan.units)]
                held = {unit.id for batch in holders for unit in batch.plan.units}
                free = [unit for unit in units if unit.id not in held]
                writer = BatchWriter.create(self.folder.raw, self._plan(free)) if free else None
            if writer:
                self._run_batch(writer)
            units = [unit for unit in units if unit.id in held]
            if not units:
                return
            for batch in holders:
                self._wait_for(batch)

    def _run_batch(self, writer: BatchWriter) -> None:
        with writer:
            plan = writer.batch.plan
            say(f"batch {writer.batch.folder}")
            self.mirror.follow(plan.batch_id)
            if plan.is_submission:
                submission.submit(self.folder, writer)
            else:
                with Progress(plan.units) as progress:
                    Pool(writer, progress).run()

    def _wait_for(self, batch: Batch) -> None:
        if batch.plan.submitted_by:
            return  # Its submission is among the holders too.
        say(f"waiting for batch {batch.id}, which holds some of these units")
        while batch.is_held():
            time.sleep(WAIT_SECONDS)
        if batch.plan.is_submission:
            submission.collect(self.folder, batch)

    def _show_plan(self, evidence: Evidence, due: list[Unit]) -> None:
        to_run = set(due)
        seeds: dict[tuple[Cell, str, str], list[int]] = defaultdict(list)
        for unit in self.sweep.units:
            status = evidence.status(unit)
            skipped = "skip (done)" if status is Status.SUCCEEDED else "skip (failed; needs retry=true)"
            standing = f"exploratory: {', '.join(unit.differs)}" if unit.differs else "protocol"
            seeds[unit.cell, standing, "run" if unit in to_run else skipped].append(unit.seed)
        rows = [
            (cell.name, standing, action, len(numbers), _abridge(numbers))
            for (cell, standing, action), numbers in seeds.items()
        ]
        print_table("Dry run: nothing is written", ["cell", "standing", "action", "units", "seeds"], rows)
        say(f"{len(self.sweep.units)} units planned, {len(self.sweep.units) - len(due)} skipped, {len(due)} to run")

    def _conclude(self, evidence: Evidence) -> int:
        counts = Counter(evidence.status(unit) for unit in self.sweep.units)
        summary = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
        complete = counts[Status.SUCCEEDED] == len(self.sweep.units)
        advice = "; failed units run again with retry=true" if counts[Status.FAILED] else ""
        say(f"{summary}{advice}. Tables: {self.folder.tables}", style="green" if complete else "red")
        return 0 if complete else 1


def _still_due(evidence: Evidence, unit: Unit, earlier_attempts: set[str]) -> bool:
    """False once another launch has settled the unit. A failure from before this launch is one to retry."""
    attempt = evidence.counted(unit)
    if attempt is None:
        return True
    settled = attempt.status is Status.SUCCEEDED or (
        attempt.status is Status.FAILED and attempt.id not in earlier_attempts
    )
    return not settled


def _abridge(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds if len(seeds) <= 6 else [*seeds[:3], "…", seeds[-1]]))
