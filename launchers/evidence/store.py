"""All the evidence of one study in one output folder."""

import copy
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import Batch, read_batch
from replab.launchers.evidence.files import RESULT_FILE
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.formats import LOCK_COPY, NewerFormatError
from replab.launchers.evidence.ledger import Ledger
from replab.launchers.evidence.lock import Lock
from replab.launchers.evidence.plan import version_of
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.options import About
from replab.launchers.model.units import Cell, Unit, name_cells


class Evidence:
    """A snapshot, which never changes. `until`, `under` and the `with_` methods return other views of it."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder = folder
        self.batches: list[Batch] = []
        #: One message for each batch that cannot be trusted. Such a batch counts for nothing.
        self.damage: list[str] = []
        # The list is read first, so that it cannot know of a seal or a batch that appeared after the folders were read.
        self.ledger = Ledger(folder.runs)
        paths = folder.batch_folders()
        self.removed = self.ledger.removed({path.name for path in paths})
        for path in paths:
            try:
                batch = read_batch(path)
                if objection := self.ledger.objection(batch) or _contradiction(batch):
                    raise EvidenceError(objection)
                self.batches.append(batch)
            except NewerFormatError:
                raise
            except EvidenceError as error:
                self.damage.append(str(error))
        self.batches.sort(key=lambda batch: (batch.plan.created, batch.id))
        if met := {name: cause for batch in self.batches for name, cause in batch.meetings.items()}:
            self.batches = [batch.with_interrupted(met) for batch in self.batches]
        # Locks may not reach across nodes, so a cluster job's batch is alive for as long as its submission is.
        submissions = {batch.id for batch in self.batches if batch.plan.is_submission and not batch.sealed}
        unsealed = [batch for batch in self.batches if not batch.sealed]
        self.live = [batch for batch in unsealed if batch.plan.sweep_id in submissions or batch.is_held()]
        self.dead = [batch for batch in unsealed if batch not in self.live]
        for batch in self.dead:
            batch.refresh()
            batch.interrupt_open_attempts()
        #: These only repeat stored attempts, and count for nothing.
        self.repeats = [batch for batch in self.batches if batch.plan.repeats]
        self.batches = [batch for batch in self.batches if not batch.plan.repeats]
        self._index()

    @property
    def all_batches(self) -> list[Batch]:
        return [*self.batches, *self.repeats]

    def _name_cells(self) -> None:
        """A cell's name tells it from the other cells, so it depends on which batches are here."""
        batches = tuple(self.all_batches)
        # An open batch is read anew each time, and may still change.
        name = _named if all(batch.sealed for batch in batches) else _named.__wrapped__
        self._named, named = name(batches)
        self.batches, self.repeats, self.live = (
            [named.get(batch, batch) for batch in batches] for batches in (self.batches, self.repeats, self.live)
        )

    def _index(self) -> None:
        self._name_cells()
        #: The lock that verdicts come from: the first that a batch ran under, with its later amendments.
        self.lock: Lock | None = None
        for lock in (Lock(batch.plan.lock) for batch in self.batches if batch.plan.lock):
            self.lock = lock if self.lock is None or lock.extends(self.lock) else self.lock
        if not self.lock and (stored := self.folder.runs.parent / LOCK_COPY).exists():
            self.lock = Lock.load(stored)

        #: The latest version of each unit that was started anew. `version_of` looks one up.
        self.versions = self.versions_under(None)
        #: For each unit that `replab discard` has marked, the batch that holds the mark.
        self.marks: dict[str, Batch] = {}
        for batch in self.batches:
            self.marks |= dict.fromkeys(batch.plan.rulings.discarded, batch)
            for unit_id in batch.plan.rulings.restored:
                self.marks.pop(unit_id, None)

        every = (attempt for batch in self.batches for attempt in batch.attempts.values())
        ordered = sorted(every, key=lambda attempt: (attempt.started, attempt.id))
        self.attempts = [attempt for attempt in ordered if not self.is_discarded(attempt.unit, attempt.batch)]
        #: These are in no table. Whoever asks what a researcher has seen has to count them all the same.
        self.discarded = [attempt for attempt in ordered if self.is_discarded(attempt.unit, attempt.batch)]
        self._by_unit: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in self.attempts:
            self._by_unit[attempt.unit.id].append(attempt)

    def is_discarded(self, unit: Unit, batch: Batch) -> bool:
        """A mark covers the batches before it. A later launch of the unit counts again."""
        return unit.id in self.marks and batch.plan.created < self.marks[unit.id].plan.created

    def _copy(self) -> "Evidence":
        other = copy.copy(self)
        for name, member in vars(Evidence).items():
            if isinstance(member, cached_property):
                vars(other).pop(name, None)
        return other

    def until(self, time: float) -> "Evidence":
        """As if no batch had been started after that time. What was discarded later stays discarded."""
        earlier = self._copy()
        earlier.batches = [
            b for b in self.batches if b.plan.created <= time or b.plan.rulings.discarded or b.plan.rulings.restored
        ]
        earlier.live = [batch for batch in self.live if batch.plan.created <= time]
        earlier.repeats = [batch for batch in self.repeats if batch.plan.created <= time]
        earlier._index()
        return earlier

    def unmarked(self) -> "Evidence":
        """As if nothing had ever been discarded."""
        whole = self._copy()
        whole.batches = [batch for batch in self.batches if not batch.plan.rulings.discarded]
        whole._index()
        return whole

    def under(self, lock_hashes: Collection[str]) -> "Evidence":
        """As if no unit had been started anew, except under those entries of the lock."""
        view = self._copy()
        view.versions = self.versions_under(lock_hashes)
        return view

    def with_versions(self, versions: Mapping[str, int]) -> "Evidence":
        """As if those units had been started anew already."""
        view = self._copy()
        view.versions = self.versions | {key: max(n, self.versions.get(key, 0)) for key, n in versions.items()}
        return view

    def with_lock(self, lock: Lock | None) -> "Evidence":
        """With that lock, if the evidence holds none of its own."""
        view = self._copy()
        view.lock = self.lock or lock
        return view

    def enrol(self) -> None:
        """Enter the batches that are not in the list of batches yet, such as a colleague's."""
        self.ledger.enrol(self.all_batches)

    @property
    def losses(self) -> list[str]:
        """What no verdict may keep quiet about."""
        return [*(f"batch {name} was removed" for name in self.removed), *self.damage]

    def require_intact(self) -> None:
        if self.damage:
            raise EvidenceError(f"{self.damage[0]}. Restore that batch, or move it out of {self.folder.raw}")

    def units(self) -> list[Unit]:
        """Every unit that a batch planned, and that was not discarded since."""
        planned = (unit for batch in self.batches for unit in batch.plan.units if not self.is_discarded(unit, batch))
        return list({unit.id: unit for unit in planned}.values())

    @cached_property
    def cells(self) -> dict[str, Cell]:
        """In the order in which they were first launched, each as it was launched last."""
        cells: dict[str, Cell] = {}
        for batch in self.batches:
            cells |= {unit.cell.id: unit.cell for unit in batch.plan.units if not self.is_discarded(unit, batch)}
            cells |= {cell.id: self._named[cell] for cell in batch.plan.reformed if cell.id in cells}
        # A key that the study gained later shows once a repetition has confirmed a result with it.
        for repeat in (a for batch in self.repeats for a in batch.attempts.values() if a.status is Status.SUCCEEDED):
            old, new, stored = cells.get(repeat.unit.cell.id), repeat.unit.cell, self.counted(repeat.unit)
            if old and stored and set(old.added) < set(new.added) and not self._disagree(stored, repeat):
                cells[old.id] = replace(old, config=new.config, implied=new.implied, added=new.added)
        return cells

    @cached_property
    def about(self) -> About:
        """How to read the results, as the latest launch said it."""
        launches = (b.plan for b in reversed(self.batches) if b.plan.source and not b.plan.submitted_by)
        return next((plan.about for plan in launches), About())

    def versions_under(self, lock_hashes: Collection[str] | None) -> dict[str, int]:
        versions: dict[str, int] = {}
        for plan in (batch.plan for batch in self.batches):
            if lock_hashes is None or (plan.lock and plan.lock[-1]["sha256"] in lock_hashes):
                versions |= {key: max(number, versions.get(key, 0)) for key, number in plan.versions.items()}
        return versions

    def attempts_of(self, unit: Unit) -> list[Attempt]:
        return self._by_unit.get(unit.id, [])

    def counted(self, unit: Unit, version: int | None = None) -> Attempt | None:
        """The attempt that speaks for a unit in its latest version: the first success, or else the last try."""
        version = version_of(unit, self.versions) if version is None else version
        last = None
        for attempt in self.attempts_of(unit):
            if attempt.version == version:
                if attempt.status is Status.SUCCEEDED:
                    return attempt
                last = attempt
        return last

    def result_of(self, unit: Unit) -> Attempt | None:
        """The attempt that counts, if it is a success."""
        attempt = self.counted(unit)
        return attempt if attempt and attempt.status is Status.SUCCEEDED else None

    @cached_property
    def results(self) -> dict[str, list[Attempt]]:
        """For each cell's id, the successes that count."""
        results: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in self.attempts:
            if self.result_of(attempt.unit) is attempt:
                results[attempt.unit.cell.id].append(attempt)
        return results

    @property
    def all_results(self) -> list[Attempt]:
        return [attempt for results in self.results.values() for attempt in results]

    def conflicts_with(self, attempt: Attempt) -> list[Attempt]:
        """The other successes of its unit and version that have other metrics, as a colleague's batch may hold."""
        rivals = (a for a in self.attempts_of(attempt.unit) if a is not attempt and a.version == attempt.version)
        return [a for a in rivals if a.status is attempt.status is Status.SUCCEEDED and self._disagree(attempt, a)]

    def status(self, unit: Unit) -> Status:
        attempt = self.counted(unit)
        return attempt.status if attempt else Status.MISSING

    def to_run(self, units: Iterable[Unit], retry: bool) -> list[Unit]:
        settled = {Status.SUCCEEDED} if retry else {Status.SUCCEEDED, Status.FAILED}
        return [unit for unit in units if self.status(unit) not in settled]

    def _disagree(self, one: Attempt, other: Attempt) -> bool:
        ours, theirs = one.steady_metrics(self.about.varying), other.steady_metrics(self.about.varying)
        return any(theirs.get(name, value) != value for name, value in ours.items())


@lru_cache(maxsize=4)
def _named(batches: tuple[Batch, ...]) -> tuple[dict[Cell, Cell], dict[Batch, Batch]]:
    """Each cell and each batch, as it is with the cells' names. A launch looks at the same batches several times."""
    cells = name_cells(cell for batch in batches for cell in (*batch.plan.cells, *batch.plan.reformed))
    renamed = {cell for cell, named in cells.items() if named is not cell}
    return cells, {batch: batch.with_cells(cells) for batch in batches if not renamed.isdisjoint(batch.plan.cells)}


def _contradiction(batch: Batch) -> str:
    """Until a batch is sealed, each unit's own result is the only witness of its record."""
    for attempt in () if batch.sealed else batch.attempts.values():
        witnessed = attempt.status is Status.SUCCEEDED and RESULT_FILE in attempt.files
        if witnessed and json.loads(attempt.read(RESULT_FILE))["metrics"] != attempt.metrics:
            return f"the records of {batch.folder} were changed: they differ from the result of {attempt.id}"
    return ""
