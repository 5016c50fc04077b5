"""One launch, from a checked plan to the tables and an exit code."""

import contextlib
import fcntl
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from replab.launchers import machine
from replab.launchers.code import guard
from replab.launchers.code.tree import Tree, digests
from replab.launchers.errors import InputError, UnavailableError, warn
from replab.launchers.evidence.batch import Batch, Status
from replab.launchers.evidence.files import flock
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.hardware import require_devices
from replab.launchers.local.pool import Pool
from replab.launchers.locking import require_locked
from replab.launchers.planning.identity import with_stored_identities
from replab.launchers.planning.planner import Sweep
from replab.launchers.progress import Progress
from replab.launchers.published import show_results
from replab.launchers.remote import submission
from replab.launchers.study import Study, analysis
from replab.launchers.terminal import print_table, say
from replab.launchers.tracking.follower import Follower
from replab.launchers.units import Cell, Unit, name_cells

WAIT_SECONDS = 0.5


class Launch:
    def __init__(self, study: Study, sweep: Sweep, command: str) -> None:
        self.study = study
        self.sweep = sweep
        self.command = command
        self.folder = StudyFolder(sweep.output_dir, study.name)
        self.mirror = Follower(self.folder, sweep.mlflow)
        self.decision = guard.Decision()

    def run(self) -> int:
        self.evidence = self._snapshot(Evidence(self.folder))
        self.sweep = sweep = with_stored_identities(self.study, self.sweep, self.evidence, self.command)
        name_cells([*self.evidence.cells.values(), *(unit.cell for unit in sweep.units)])
        require_locked(self.study, self.evidence, sweep.units)
        backend = None if sweep.backend["name"] == "local" else submission.backend_for(sweep.backend)
        if not backend:
            require_devices({unit.cell for unit in sweep.units})
        self.decision = guard.decide(self.study, sweep, self.evidence, self._plan)
        due = self._snapshot(self.evidence).to_run(sweep.units, sweep.retry)
        request = backend.describe(submission.split(self._plan(due))) if backend and due else ""
        if sweep.dry_run:
            self._show_plan(self.evidence, due)
            if request:
                say(request)
            return 0
        if backend and due:
            backend.check()
        self._require_writable()
        say(f"{len(sweep.units)} units planned, {len(sweep.units) - len(due)} skipped, {len(due)} to run")
        if not backend:
            self._warn_of_split_pairs(due)
        with self.mirror:
            self._work_off(self._available(due), {attempt.id for attempt in self.evidence.attempts if attempt.ended})
            self.evidence = show_results(self.folder, self.study, sweep, None if due else self.evidence)
            self.mirror.finish(self.evidence, sweep.units, self.command)
        return self._conclude(self.evidence)

    def _snapshot(self, evidence: Evidence) -> Evidence:
        """As this launch sees the evidence: a cell that starts anew has no results yet."""
        evidence.require_intact()
        evidence.versions |= self.decision.versions
        return evidence

    def _plan(self, units: list[Unit]) -> Plan:
        sweep, study, cells = self.sweep, self.study, {unit.cell.id for unit in units}
        return Plan(
            study.name,
            self.command,
            units,
            backend=sweep.backend,
            workers=sweep.workers,
            time_limit=sweep.time_limit,
            units_per_gpu=sweep.units_per_gpu,
            source=study.source() | {"by_name": list(study.loaded_by_name)},
            about={"metric": study.metric, "lower_is_better": list(study.lower_is_better)},
            variables=sweep.variables,
            verbose=sweep.verbose,
            lock=study.registration.entries if study.registration else [],
            versions={cell: version for cell, version in self.evidence.versions.items() if cell in cells},
            kept=self.decision.kept,
        )

    def _require_writable(self) -> None:
        try:
            self.folder.runs.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder.runs) as probe:
                flock(probe.fileno(), fcntl.LOCK_EX, self.folder.runs)
        except OSError as error:
            raise InputError(f"output_dir={self.sweep.output_dir} cannot be written: {error.strerror}") from error

    def _warn_of_split_pairs(self, due: list[Unit]) -> None:
        seeds, here = {unit.seed for unit in due}, machine.before_loading()
        partners = (self.evidence.counted(unit) for unit in self.sweep.units if unit.seed in seeds)
        for attempt in (attempt for attempt in partners if attempt and attempt.status is Status.SUCCEEDED):
            if differences := machine.differences(attempt.machine, here):
                warn(f"{attempt.unit.name} ran on another kind of machine than its pair will ({differences[0]})")
                return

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
                evidence = self.evidence = self._snapshot(Evidence.recovered(self.folder))
                units = [unit for unit in units if _still_due(evidence, unit, earlier_attempts)]
                wanted = {unit.id for unit in units}
                holders = [batch for batch in evidence.live if any(unit.id in wanted for unit in batch.plan.units)]
                held = {unit.id for batch in holders for unit in batch.plan.units}
                free = [unit for unit in units if unit.id not in held]
                writer = self._open_batch(free)
            if writer:
                self._run_batch(writer)
            units = [unit for unit in units if unit.id in held]
            if not units:
                return
            for batch in holders:
                self._wait_for(batch)

    def _open_batch(self, units: list[Unit]) -> BatchWriter | None:
        ids = {unit.id for unit in units}
        plan = replace(
            self._plan(units),
            skipped=[unit.id for unit in self.sweep.units if unit.id not in ids],
            checkpoints=guard.usable_checkpoints(self.study, self.evidence, units),
        )
        if units:
            return BatchWriter.create(self.folder.raw, plan)
        if self.evidence.lock and plan.lock != self.evidence.lock.entries:
            # Verdicts come from the evidence alone, so an amendment enters it even where nothing is left to run.
            with BatchWriter.create(self.folder.raw, replace(plan, backend={"name": "local"})) as writer:
                writer.seal()
        return None

    def _run_batch(self, writer: BatchWriter) -> None:
        with writer:
            plan = writer.batch.plan
            say(f"batch {writer.batch.folder}")
            self.mirror.follow(plan.batch_id)
            if plan.is_submission:
                submission.submit(self.folder, writer)
            else:
                with Progress(plan.units) as progress:
                    Pool(writer, progress, self._errands()).run()

    def _errands(self) -> Iterator[object]:
        """What the launch will need later, and has time for while the workers start."""
        with contextlib.suppress(Exception):  # It fails again where it is needed.
            if lock := self.study.registration:
                files = map(Tree.of(self.study.source()).find, lock.last["code"])
                yield [digests(path.read_bytes()) for path in files if path]
            yield analysis()
            several_cells = len({unit.cell.id for unit in self.sweep.units}) > 1
            yield from map(import_module, analysis().slow_imports(compares=self.sweep.mlflow and several_cells))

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
            skipped = (
                "skip (done)" if status is Status.SUCCEEDED else f"skip (failed; needs {self.sweep.prefix}retry=true)"
            )
            standing = f"exploratory: {', '.join(unit.differs)}".rstrip(": ") if unit.exploratory else "protocol"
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
        advice = f"; failed units run again with {self.sweep.prefix}retry=true" if counts[Status.FAILED] else ""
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
