"""A study's CSV tables, and the manifest that lists their hashes. The same evidence gives the same bytes."""

import csv
import hashlib
import io
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from replab.analysis.tables import caveats
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import flush_to_disk, move_into_place, read_manifest, sha256_of
from replab.launchers.evidence.formats import FORMAT
from replab.launchers.evidence.ledger import TABLES_MANIFEST
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import staging_for
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import fingerprint, flatten
from replab.launchers.model.environment import describe_hardware
from replab.launchers.model.units import Unit
from replab.launchers.provenance import machine
from replab.launchers.terminal import warn

if TYPE_CHECKING:  # Importing pandas is slow, and most tables do not need it.
    import pandas as pd

Row = dict[str, Any]

UNIT_COLUMNS = ("seed", "cohort", "exploratory", "unit_id", "batch_id", "attempt_id")
ATTEMPT_COLUMNS = (
    *("status", "counted", "cause", "differs", "job", "started", "wall_seconds", "peak_memory_mb"),
    *("hardware_detected", "git_commit", "protocol_hash"),
)
#: Newer columns come after the results, so that the earlier ones keep their places.
ORIGIN_COLUMNS = ("cell", "code_id", "code_version", "mixed_code", "machine_kind", "resumed_from")
#: A study's own key or metric of such a name keeps it.
LAST_COLUMNS = ("project_commit", "data_versions")
#: A loop of sweeps writes the same rows again and again.
_rows_on_record = WeakKeyDictionary[Attempt, Row]()


@dataclass
class Table:
    """A row may lack columns, which are then empty, and have further keys, which are not written."""

    columns: Sequence[str]
    rows: list[Row]

    def chunks(self) -> Iterator[bytes]:
        yield _encode([self.columns, *(map(row.get, self.columns) for row in self.rows)])

    @classmethod
    def of(cls, frame: "pd.DataFrame") -> "Table":
        return cls(list(frame), frame.astype(object).where(frame.notna(), None).to_dict("records"))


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
            prefix = _encode([list(map(provenance(attempt).get, leading))]).removesuffix(b"\n") + b","
            rows = self.file(attempt) if callable(self.file) else attempt.read(self.file).partition(b"\n")[2]
            yield prefix.join([b"", *rows.splitlines(keepends=True)])


def provenance(attempt: Attempt) -> Row:
    unit = attempt.unit
    values = (unit.seed, unit.cohort, unit.exploratory, unit.id, attempt.batch.id, attempt.id)
    return {**unit.cell.labels, **dict(zip(UNIT_COLUMNS, values, strict=True))}


def unit_order(unit: Unit) -> tuple[object, ...]:
    return (unit.exploratory, unit.cell.name, unit.cell.id, unit.seed)


def successes(evidence: Evidence) -> list[Attempt]:
    """The attempt that counts for each unit that succeeded."""
    return list(filter(None, map(evidence.result_of, sorted(evidence.units(), key=unit_order))))


def joined_rows(attempts: Sequence[Attempt], file: str, **options: Any) -> "pd.DataFrame":
    """One CSV file of each attempt, with where each row came from. The options are those of `pandas.read_csv`."""
    import pandas as pd

    if not attempts:
        return pd.DataFrame()
    parts = [pd.read_csv(io.BytesIO(a.read(file)), **options) for a in attempts]
    rows = pd.concat(parts, keys=[attempt.id for attempt in attempts], names=["attempt_id"]).reset_index(level=0)
    return rows.merge(pd.DataFrame(map(provenance, attempts)), on="attempt_id")


def training_runs(
    evidence: Evidence,
    labels: Sequence[str] = ("method",),
    metrics: Sequence[str] = (),
    with_config: bool = False,
    only: Collection[Attempt] | None = None,
) -> Table:
    """One row for each attempt that has ended, or `only` for some. `metrics` are columns even while no row has them."""
    ended = [a for a in (evidence.attempts if only is None else only) if a.status is not Status.RUNNING]
    cells = evidence.cells
    if only is not None:
        cells = {attempt.unit.cell.id: cells[attempt.unit.cell.id] for attempt in ended}
    settings = {key: flatten(cell.settings) if with_config else {} for key, cell in cells.items()}
    own = {*labels, *UNIT_COLUMNS, *ATTEMPT_COLUMNS, *ORIGIN_COLUMNS, *caveats.COLUMNS}
    measured = _columns_for((attempt.metrics for attempt in ended), own, "metric.")
    facts = _columns_for((attempt.facts for attempt in ended), {*own, *measured}, "fact.")
    keys = _columns_for(settings.values(), {*own, *measured, *facts}, "config.")
    groups = _columns_for((cell.choices for cell in cells.values()), {*own, *measured, *facts, *keys}, "choice.")

    doubts = caveats.Caveats(evidence)
    data = caveats.data_in_several_versions(ended)
    of_cells = {
        key: {"mixed_code": bool(doubts.versions.mixed(evidence.results.get(key, [])))}
        | {keys[name]: value for name, value in settings[key].items()}
        | {groups[name]: option for name, option in cell.choices.items()}
        for key, cell in cells.items()
    }
    results = [*metrics, *sorted(measured.values()), *sorted(facts.values()), *keys.values()]
    columns = [*labels, *UNIT_COLUMNS, *ATTEMPT_COLUMNS, *results, *ORIGIN_COLUMNS, *caveats.COLUMNS, *groups.values()]
    free, rows = [name for name in LAST_COLUMNS if name not in columns], []
    for attempt in sorted(ended, key=lambda attempt: unit_order(attempt.unit)):
        values = attempt.batch.environment["project_commit"], caveats.versions_read(attempt, data)
        row: Row = {name: value for name, value in zip(LAST_COLUMNS, values, strict=True) if name in free}
        row |= _on_record(attempt)
        row["counted"] = evidence.result_of(attempt.unit) is attempt
        row |= {measured[name]: value for name, value in attempt.metrics.items()}
        row |= {facts[name]: value for name, value in attempt.facts.items()}
        rows.append(row | of_cells[attempt.unit.cell.id] | doubts.columns(attempt))
    return Table(list(dict.fromkeys([*columns, *free])), rows)


def _columns_for(records: Iterable[Iterable[str]], taken: Collection[str], prefix: str) -> dict[str, str]:
    """The column of each name in those records, in the order of their appearance."""
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    return {name: prefix + name if name in taken else name for name in names}


def _on_record(attempt: Attempt) -> Row:
    """The columns that no later launch can change."""
    if attempt not in _rows_on_record:
        unit, environment = attempt.unit, attempt.batch.environment
        _rows_on_record[attempt] = provenance(attempt) | {
            "status": attempt.status,
            "cause": attempt.cause,
            "differs": " ".join(unit.differs),
            "job": unit.job,
            "started": datetime.fromtimestamp(attempt.started, UTC).isoformat(timespec="seconds"),
            "wall_seconds": attempt.wall_seconds,
            "peak_memory_mb": attempt.peak_memory_mb,
            "hardware_detected": describe_hardware(environment),
            "git_commit": environment["git_commit"],
            "protocol_hash": unit.cell.standing.protocol_hash,
            "cell": unit.cell.name,
            "code_id": attempt.code_id,
            "code_version": attempt.version,
            "machine_kind": machine.describe(attempt.machine),
            "resumed_from": attempt.resumed_from,
        }
    return _rows_on_record[attempt]


def write_tables(evidence: Evidence, tables: Mapping[str, Table | RawRows]) -> None:
    """Writes each table to `runs/tables/<name>`. All are finished first, so an error leaves the earlier ones whole."""
    folder, staging = evidence.folder.tables, staging_for(evidence.folder.raw)
    earlier = (read_manifest(folder / TABLES_MANIFEST) or {}).get("tables", {})
    # Tables that only the study's own code can make stay as they are while it is not at hand.
    kept = {name: entry for name, entry in earlier.items() if name not in tables and (folder / name).exists()}
    try:
        entries = {name: _write(table, staging / name) for name, table in tables.items()} | kept
        sources = [
            {"batch_id": batch.id, "seal": batch.manifest and batch.manifest["sha256"], "command": batch.plan.command}
            for batch in evidence.batches
        ]
        manifest = {"format": FORMAT, "study": evidence.folder.study, "tables": entries, "source_batches": sources}
        # With `indent`, json is many times slower, and this grows with every batch.
        text = json.dumps(manifest | {"sha256": fingerprint(manifest)}, separators=(",\n", ": "))
        (staging / TABLES_MANIFEST).write_text(f"{text}\n", encoding="utf-8")
        flush_to_disk(staging / TABLES_MANIFEST)
        evidence.enrol()  # The old manifest may be the only record that a batch existed.
        folder.mkdir(exist_ok=True)
        for name in tables:
            present = sha256_of(folder / name) if (folder / name).exists() else None
            if present == entries[name]["sha256"]:
                continue
            if present and present != earlier.get(name, {}).get("sha256"):
                _set_aside(folder / name, evidence.folder.runs.parent / "edited-tables" / f"{present[:8]}-{name}")
            flush_to_disk(staging / name)
            move_into_place(staging / name, folder / name)
        move_into_place(staging / TABLES_MANIFEST, folder / TABLES_MANIFEST)
    finally:
        for name in tables:
            (staging / name).unlink(missing_ok=True)


def _write(table: Table | RawRows, path: Path) -> dict[str, object]:
    """Returns the table's entry in the manifest."""
    digest, lines = hashlib.sha256(), 0
    with path.open("wb") as file:
        for chunk in table.chunks():
            file.write(chunk)
            digest.update(chunk)
            lines += chunk.count(b"\n")
    return {"sha256": digest.hexdigest(), "rows": lines - 1}


def _set_aside(table: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    move_into_place(table, target)
    warn(f"{table} was not as replab had written it. That file is now {target}, and the table is written anew")


def _encode(rows: Iterable[Iterable[Any]]) -> bytes:
    cells = ([_text(value) if type(value) is str else _cell(value) for value in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bool):
        return "true" if value else "false"
    return value


@lru_cache(maxsize=16384)
def _text(value: str) -> str:
    text = " ".join(value.split())
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
