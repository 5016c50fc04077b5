"""All the evidence of one study in one output folder."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from replab.launchers.errors import EvidenceError, InputError
from replab.launchers.evidence.batch import Attempt, Batch, Status
from replab.launchers.evidence.plan import NewerFormatError
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.units import Unit

TABLES_MANIFEST = "MANIFEST.json"


@dataclass(frozen=True)
class StudyFolder:
    output_dir: Path
    study: str

    @classmethod
    def all_in(cls, output_dir: Path) -> list["StudyFolder"]:
        folders = [cls(output_dir, runs.parent.name) for runs in sorted(output_dir.glob("*/runs"))]
        if not folders:
            raise InputError(f"{output_dir} holds no evidence: run a sweep, or name its folder with --output-dir")
        return folders

    @property
    def runs(self) -> Path:
        return self.output_dir / self.study / "runs"

    @property
    def raw(self) -> Path:
        return self.runs / "raw"

    @property
    def tables(self) -> Path:
        return self.runs / "tables"

    @property
    def report(self) -> Path:
        return self.output_dir / self.study / "report.html"

    def lock(self, purpose: str) -> FileLock:
        return FileLock(self.runs / ".locks" / purpose)

    def batch_folders(self) -> list[Path]:
        return sorted(path for path in self.raw.glob("*") if path.is_dir())


class Evidence:
    """A snapshot. Reading it changes nothing on disk."""

    def __init__(self, folder: StudyFolder) -> None:
        self.folder = folder
        self.batches: list[Batch] = []
        #: One message for each batch that cannot be trusted. Such a batch counts for nothing.
        self.damage: list[str] = []
        for path in folder.batch_folders():
            try:
                self.batches.append(Batch(path))
            except NewerFormatError:
                raise
            except EvidenceError as error:
                self.damage.append(str(error))
        self.batches.sort(key=lambda batch: (batch.plan.created, batch.id))
        # Locks may not reach across nodes, so a cluster job's batch is alive for as long as its submission is.
        submissions = {batch.id for batch in self.batches if batch.plan.is_submission and not batch.sealed}
        unsealed = [batch for batch in self.batches if not batch.sealed]
        self.live = [batch for batch in unsealed if batch.plan.sweep_id in submissions or batch.is_held()]
        self.dead = [batch for batch in unsealed if batch not in self.live]
        for batch in self.dead:
            batch.refresh()
            batch.interrupt_open_attempts()

        attempts = (attempt for batch in self.batches for attempt in batch.attempts.values())
        self.attempts = sorted(attempts, key=lambda attempt: (attempt.started, attempt.id))
        self._by_unit: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in self.attempts:
            self._by_unit[attempt.unit.id].append(attempt)

    @classmethod
    def recovered(cls, folder: StudyFolder) -> "Evidence":
        """Seal the batches of launches that died, then take the snapshot."""
        evidence = cls(folder)
        for batch in evidence.dead:
            with BatchWriter.adopt(batch.folder) as writer:
                writer.seal()
        return cls(folder) if evidence.dead else evidence

    def require_intact(self) -> None:
        if self.damage:
            raise EvidenceError(f"{self.damage[0]}. Restore that batch, or move it out of {self.folder.raw}")

    def units(self) -> list[Unit]:
        """Every unit that a batch planned."""
        return list({unit.id: unit for batch in self.batches for unit in batch.plan.units}.values())

    def attempts_of(self, unit: Unit) -> list[Attempt]:
        return self._by_unit.get(unit.id, [])

    def counted(self, unit: Unit) -> Attempt | None:
        """The attempt that speaks for a unit: its first success, or else its latest try."""
        attempts = self.attempts_of(unit)
        successes = (attempt for attempt in attempts if attempt.status is Status.SUCCEEDED)
        return next(successes, attempts[-1] if attempts else None)

    def status(self, unit: Unit) -> Status:
        attempt = self.counted(unit)
        return attempt.status if attempt else Status.MISSING

    def to_run(self, units: Iterable[Unit], retry: bool) -> list[Unit]:
        settled = {Status.SUCCEEDED} if retry else {Status.SUCCEEDED, Status.FAILED}
        return [unit for unit in units if self.status(unit) not in settled]
