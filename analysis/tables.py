"""The canonical CSV files and their manifest. The same evidence gives the same bytes."""

import csv
import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from replab.launchers.environment import describe_hardware
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.files import flush_to_disk, move_into_place, write_json
from replab.launchers.evidence.plan import FORMAT
from replab.launchers.evidence.store import TABLES_MANIFEST, Evidence
from replab.launchers.evidence.writer import staging_for
from replab.launchers.units import Unit, fingerprint

Row = dict[str, Any]

UNIT_COLUMNS = ("seed", "cohort", "exploratory", "unit_id", "batch_id", "attempt_id")
ATTEMPT_COLUMNS = (
    *("status", "counted", "cause", "differs", "job", "started", "wall_seconds", "peak_memory_mb"),
    *("hardware_detected", "git_commit", "protocol_hash"),
)


@dataclass
class Table:
    columns: Sequence[str]
    rows: list[Row]

    def chunks(self) -> Iterator[bytes]:
        yield _encode([self.columns, *([row.get(column) for column in self.columns] for row in self.rows)])


@dataclass
class RawRows:
    """One CSV file from each of many attempts, joined without parsing, and never all in memory at once."""

    labels: Sequence[str]
    columns: Sequence[str]
    #: The file's name, or a function that gives an attempt's rows without a header.
    file: str | Callable[[Attempt], bytes]
    attempts: Sequence[Attempt]

    def chunks(self) -> Iterator[bytes]:
        leading = [*self.labels, *UNIT_COLUMNS]
        yield _encode([[*leading, *self.columns]])
        for attempt in self.attempts:
            source = provenance(attempt)
            prefix = _encode([[source.get(column) for column in leading]])[:-1] + b","
            rows = self.file(attempt) if callable(self.file) else attempt.read(self.file).partition(b"\n")[2]
            yield b"".join(prefix + line for line in rows.splitlines(keepends=True))


def provenance(attempt: Attempt) -> Row:
    unit = attempt.unit
    values = (unit.seed, unit.cohort, unit.exploratory, unit.id, attempt.batch.id, attempt.id)
    return {**unit.cell.labels, **dict(zip(UNIT_COLUMNS, values, strict=True))}


def unit_order(unit: Unit) -> tuple[object, ...]:
    return (unit.exploratory, unit.cell.name, unit.cell.id, unit.seed)


def successes(evidence: Evidence) -> list[Attempt]:
    """The attempt that counts for each unit that succeeded."""
    counted = (evidence.counted(unit) for unit in sorted(evidence.units(), key=unit_order))
    return [attempt for attempt in counted if attempt and attempt.status is Status.SUCCEEDED]


def training_runs(evidence: Evidence, labels: Sequence[str] = ("method",), metrics: Sequence[str] = ()) -> Table:
    """One row for each attempt that has ended. `metrics` are columns even while no attempt has them."""
    ended = [attempt for attempt in evidence.attempts if attempt.status is not Status.RUNNING]
    rows = []
    for attempt in sorted(ended, key=lambda attempt: unit_order(attempt.unit)):
        values = (
            attempt.status,
            attempt.status is Status.SUCCEEDED and evidence.counted(attempt.unit) is attempt,
            attempt.cause,
            " ".join(attempt.unit.differs),
            attempt.unit.job,
            datetime.fromtimestamp(attempt.started, UTC).isoformat(timespec="seconds"),
            attempt.wall_seconds,
            attempt.peak_memory_mb,
            describe_hardware(attempt.batch.environment),
            attempt.batch.environment["git_commit"],
            attempt.unit.cell.standing.protocol_hash,
        )
        rows.append(
            attempt.facts | attempt.metrics | provenance(attempt) | dict(zip(ATTEMPT_COLUMNS, values, strict=True))
        )
    measured = sorted({name for attempt in ended for name in attempt.metrics})
    facts = sorted({name for attempt in ended for name in attempt.facts})
    return Table(list(dict.fromkeys([*labels, *UNIT_COLUMNS, *ATTEMPT_COLUMNS, *metrics, *measured, *facts])), rows)


def write_tables(evidence: Evidence, tables: Mapping[str, Table | RawRows]) -> None:
    """Finish every file before replacing any, so that an error leaves the earlier tables whole."""
    drafts = {name: staging_for(evidence.folder.raw) / name for name in [*tables, TABLES_MANIFEST]}
    entries = {}
    try:
        for name, table in tables.items():
            digest, lines = hashlib.sha256(), 0
            with drafts[name].open("wb") as file:
                for chunk in table.chunks():
                    file.write(chunk)
                    digest.update(chunk)
                    lines += chunk.count(b"\n")
            flush_to_disk(drafts[name])
            entries[name] = {"sha256": digest.hexdigest(), "rows": lines - 1}
        sources = [
            {"batch_id": batch.id, "seal": batch.manifest and batch.manifest["sha256"], "command": batch.plan.command}
            for batch in evidence.batches
        ]
        manifest = {"format": FORMAT, "study": evidence.folder.study, "tables": entries, "source_batches": sources}
        write_json(drafts[TABLES_MANIFEST], manifest | {"sha256": fingerprint(manifest)})
        evidence.folder.tables.mkdir(exist_ok=True)
        for name, draft in drafts.items():
            move_into_place(draft, evidence.folder.tables / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _encode(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        text = " ".join(value.split())
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return value
