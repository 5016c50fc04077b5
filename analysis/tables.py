"""The canonical CSV files and their manifest. The same evidence gives the same bytes."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from replab.analysis.drafts import Block, Draft
from replab.launchers import machine
from replab.launchers.code.versions import Versions
from replab.launchers.environment import describe_hardware
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.files import move_into_place, read_manifest, write_json
from replab.launchers.evidence.plan import FORMAT
from replab.launchers.evidence.store import TABLES_MANIFEST, Evidence
from replab.launchers.evidence.writer import staging_for
from replab.launchers.units import Unit, fingerprint, flatten

if TYPE_CHECKING:  # Studies import this module, and a worker with pandas in it takes longer to fork.
    import pandas as pd

Row = dict[str, Any]

UNIT_COLUMNS = ("seed", "cohort", "exploratory", "unit_id", "batch_id", "attempt_id")
ATTEMPT_COLUMNS = (
    *("status", "counted", "cause", "differs", "job", "started", "wall_seconds", "peak_memory_mb"),
    *("hardware_detected", "git_commit", "protocol_hash"),
)
#: These come last, behind the columns of format 1.
ORIGIN_COLUMNS = ("cell", "code_id", "code_version", "mixed_code", "machine_kind", "resumed_from")


@dataclass
class Table:
    columns: Sequence[str]
    rows: list[Row]

    def chunks(self) -> Iterator[bytes]:
        yield _encode([self.columns, *([row.get(column) for column in self.columns] for row in self.rows)])

    def blocks(self) -> Iterator[Block]:
        yield "", lambda: b"".join(self.chunks())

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
        return (make() for _, make in self.blocks())

    def blocks(self) -> Iterator[Block]:
        leading = [*self.labels, *UNIT_COLUMNS]
        header = _encode([[*leading, *self.columns]])
        yield header.decode(), lambda: header
        sources = [[source.get(column) for column in leading] for source in map(provenance, self.attempts)]
        for attempt, prefix in zip(self.attempts, _encode(sources).splitlines(), strict=True):
            yield fingerprint([prefix.decode(), attempt.files])[:16], partial(self._rows, attempt, prefix + b",")

    def _rows(self, attempt: Attempt, prefix: bytes) -> bytes:
        rows = self.file(attempt) if callable(self.file) else attempt.read(self.file).partition(b"\n")[2]
        return prefix.join([b"", *rows.splitlines(keepends=True)])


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


def joined_rows(attempts: Sequence[Attempt], file: str, **options: Any) -> "pd.DataFrame":
    """One CSV file of each attempt, with where each row came from. The options are those of `pandas.read_csv`."""
    import pandas as pd

    if not attempts:
        return pd.DataFrame()
    parts = [pd.read_csv(io.BytesIO(a.read(file)), **options) for a in attempts]
    rows = pd.concat(parts, keys=[attempt.id for attempt in attempts], names=["attempt_id"]).reset_index(level=0)
    return rows.merge(pd.DataFrame(map(provenance, attempts)), on="attempt_id")


def training_runs(
    evidence: Evidence, labels: Sequence[str] = ("method",), metrics: Sequence[str] = (), with_config: bool = False
) -> Table:
    """One row for each attempt that has ended. `metrics` are columns even while no attempt has them."""
    ended = [attempt for attempt in evidence.attempts if attempt.status is not Status.RUNNING]
    own = {*labels, *UNIT_COLUMNS, *ATTEMPT_COLUMNS, *ORIGIN_COLUMNS}
    measured = {name: f"metric.{name}" if name in own else name for attempt in ended for name in attempt.metrics}
    facts = {name: f"fact.{name}" if name in own | set(measured) else name for a in ended for name in a.facts}
    settings = {key: flatten(cell.settings) if with_config else {} for key, cell in evidence.cells.items()}
    taken = {*own, *measured, *facts}
    keys = {key: f"config.{key}" if key in taken else key for flat in settings.values() for key in flat}
    versions = Versions(evidence)
    mixed = {key: bool(versions.mixed(results)) for key, results in evidence.results.items()}
    rows = []
    for attempt in sorted(ended, key=lambda attempt: unit_order(attempt.unit)):
        cell = attempt.unit.cell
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
            cell.standing.protocol_hash,
            *(cell.name, attempt.code_id, attempt.version, mixed.get(cell.id, False)),
            *(machine.describe(attempt.machine), attempt.resumed_from),
        )
        row = provenance(attempt) | dict(zip((*ATTEMPT_COLUMNS, *ORIGIN_COLUMNS), values, strict=True))
        for names, found in ((measured, attempt.metrics), (facts, attempt.facts), (keys, settings[cell.id])):
            row |= {names[name]: value for name, value in found.items()}
        rows.append(row)
    results = [*metrics, *sorted(measured.values()), *sorted(facts.values()), *keys.values()]
    return Table(list(dict.fromkeys([*labels, *UNIT_COLUMNS, *ATTEMPT_COLUMNS, *results, *ORIGIN_COLUMNS])), rows)


def write_tables(evidence: Evidence, tables: Mapping[str, Table | RawRows]) -> None:
    """Finish every file before replacing any, so that an error leaves the earlier tables whole."""
    folder, staging = evidence.folder.tables, staging_for(evidence.folder.raw)
    drafts = {name: Draft(folder / name, staging) for name in tables}
    # Tables that only the study's own code can make stay as they are while it is not at hand.
    earlier = (read_manifest(folder / TABLES_MANIFEST) or {}).get("tables", {})
    kept = {name: entry for name, entry in earlier.items() if name not in tables and (folder / name).exists()}
    try:
        entries = {name: drafts[name].write(table.blocks()) for name, table in tables.items()} | kept
        sources = [
            {"batch_id": batch.id, "seal": batch.manifest and batch.manifest["sha256"], "command": batch.plan.command}
            for batch in evidence.batches
        ]
        manifest = {"format": FORMAT, "study": evidence.folder.study, "tables": entries, "source_batches": sources}
        write_json(staging / TABLES_MANIFEST, manifest | {"sha256": fingerprint(manifest)})
        evidence.enrol()  # The manifest that is about to be replaced may be the only witness of a batch.
        folder.mkdir(exist_ok=True)
        for draft in drafts.values():
            draft.put_in_place()
        move_into_place(staging / TABLES_MANIFEST, folder / TABLES_MANIFEST)
    finally:
        for draft in drafts.values():
            draft.path.unlink(missing_ok=True)


def _encode(rows: Sequence[Sequence[Any]]) -> bytes:
    import pandas as pd

    # As objects, so that a whole number beside an empty cell stays a whole number.
    frame = pd.DataFrame([list(map(_cell, row)) for row in rows], dtype=object)
    return (
        frame.to_csv(header=False, index=False, lineterminator="\n").encode(errors="backslashreplace") if rows else b""
    )


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        text = " ".join(value.split())
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return value
