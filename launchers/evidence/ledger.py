"""The append-only list of a study's batches, which tells when one was removed, or changed and sealed again."""

from dataclasses import dataclass
from pathlib import Path

from replab.launchers.evidence.batch import RECORDS, Batch
from replab.launchers.evidence.files import append_lines, read_lines, read_manifest, sha256_of
from replab.launchers.evidence.folders import StudyFolder

LEDGER = "batches.jsonl"
TABLES_MANIFEST = "MANIFEST.json"


@dataclass(frozen=True)
class Line:
    batch_id: str
    #: The SHA-256 of the batch's manifest, once it is sealed, and that of its records.
    seal: str | None = None
    records: str | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Line":
        manifest = batch.manifest
        return cls(batch.id, manifest["sha256"], manifest["files"][RECORDS]) if manifest else cls(batch.id)


class Ledger:
    def __init__(self, runs: Path) -> None:
        self.path = runs / LEDGER
        self.written = read_lines(self.path, Line)
        #: For each batch, the first seal that was seen, if any. The tables' manifest is a witness too.
        self.seals: dict[str, Line] = {}
        for line in [*self.written, *_sources_of_tables(runs)]:
            if not self.was_sealed(line.batch_id):
                self.seals[line.batch_id] = line

    def was_sealed(self, batch_id: str) -> bool:
        return batch_id in self.seals and bool(self.seals[batch_id].seal)

    def objection(self, batch: Batch) -> str:
        if not self.was_sealed(batch.id):
            return ""
        first = self.seals[batch.id]
        if batch.manifest:
            return "" if batch.manifest["sha256"] == first.seal else f"{batch.folder} was changed and sealed again"
        # Without its manifest, a batch with the very same records may be sealed again.
        same = first.records == sha256_of(batch.folder / RECORDS)
        return "" if same else f"{batch.folder} was sealed, and has lost its manifest or been changed since"

    def removed(self, present: set[str]) -> list[str]:
        return sorted(self.seals.keys() - present)

    def enrol(self, batches: list[Batch]) -> None:
        """Append whatever is news: these batches, and what only the tables knew."""
        known = {(line.batch_id, line.seal) for line in self.written}
        lines = {(line.batch_id, line.seal): line for line in (*self.seals.values(), *map(Line.of, batches))}
        news = [line for key, line in lines.items() if key not in known]
        append_lines(self.path, news)
        self.written += news


def note(*batches: Batch) -> None:
    """Enters some batches of one study."""
    if batches:
        append_lines(StudyFolder.holding(batches[0].folder).runs / LEDGER, list(map(Line.of, batches)))


def _sources_of_tables(runs: Path) -> list[Line]:
    manifest = read_manifest(runs / "tables" / TABLES_MANIFEST) or {}
    return [Line(source["batch_id"], source["seal"]) for source in manifest.get("source_batches", [])]
