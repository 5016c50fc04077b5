"""Reading one raw folder."""

import copy
import csv
import fcntl
import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypedDict

from replab.launchers.evidence.files import CURVE_FILE, flock
from replab.launchers.evidence.formats import upgraded_environment
from replab.launchers.evidence.plan import Plan, version_of
from replab.launchers.model.attempt import AttemptRecord, Metrics
from replab.launchers.model.attempt import Status as Status
from replab.launchers.model.config import Json
from replab.launchers.model.environment import Environment
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.source import Code, VersionMap
from replab.launchers.model.units import Cell, with_cells

PLAN = "plan.json"
ENVIRONMENT = "environment.json"
RECORDS = "records.jsonl"
MANIFEST = "manifest.json"


class Manifest(TypedDict):
    """A batch's seal."""

    format: int
    batch_id: str
    #: The attempts that had not ended.
    interrupted: list[str]
    #: The SHA-256 of each file in the batch, and that of all the fields above.
    files: dict[str, str]
    sha256: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Attempt(AttemptRecord):
    """An attempt's record, with the batch that holds its files."""

    batch: "Batch"

    @property
    def code(self) -> Code:
        return self.batch.described.get(self.code_id, {})

    @property
    def data(self) -> VersionMap:
        """See `provenance.data` for the names."""
        return self.batch.described.get(self.data_id, {})

    @property
    def libraries(self) -> VersionMap:
        return self.batch.described.get(self.libraries_id, {})

    @property
    def machine(self) -> dict[str, str]:
        return self.batch.described.get(self.machine_id, {})

    @property
    def version(self) -> int:
        return version_of(self.unit, self.batch.plan.versions)

    def steady_metrics(self, varying: Sequence[str]) -> Metrics:
        """The metrics that a repetition has to give again: not timings, nor logged ones beside returned ones."""
        logged = json.loads(self.facts.get("logged_metrics", "[]"))
        return {
            name: value
            for name, value in self.metrics.items()
            if name not in logged and not any(name == pattern or fnmatchcase(name, pattern) for pattern in varying)
        }

    @property
    def folder(self) -> Path:
        return self.batch.folder / "attempts" / self.id

    def read(self, name: str) -> bytes:
        """One of the attempt's files, checked against its recorded hash."""
        return _read_checked(self.folder / name, self.files[name])

    def rows(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.read(name).decode(), newline="")))

    def curve(self) -> list[Json]:
        """The points logged so far. A last line that is still being written is left out."""
        path = self.folder / CURVE_FILE
        if CURVE_FILE not in self.files and not path.exists():
            return []
        lines = _read_checked(path, self.files.get(CURVE_FILE)).split(b"\n")[:-1]
        try:
            points = json.loads(b"[" + b",".join(lines) + b"]")
        except ValueError:
            return []  # The unit wrote a file of its own under that name.
        return [point for point in points if isinstance(point, dict)]


class Batch:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.attempts: dict[str, Attempt] = {}
        #: Records about cluster jobs, in the order written.
        self.job_events: list[Json] = []
        #: The code, data, libraries and kinds of machine that attempts name, by their ids.
        self.described: dict[str, Any] = {}
        #: Whether the records end in a half-written line.
        self.torn = False
        self._offset = 0
        try:
            stored = (folder / MANIFEST).exists()
            self.manifest: Manifest | None = json.loads((folder / MANIFEST).read_bytes()) if stored else None
            # The format comes before the hashes: a newer release may seal in another way.
            self.plan = Plan.from_json(json.loads((folder / PLAN).read_bytes()), folder)
            self._read(PLAN)
            self._units = {unit.id: unit for unit in self.plan.units}
            self.refresh()
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            raise EvidenceError(f"{folder} is not a readable batch ({type(error).__name__}: {error})") from error
        if self.id != folder.name:
            raise EvidenceError(f"{folder} holds batch {self.id} and must keep that name")

    @property
    def id(self) -> str:
        return self.plan.batch_id

    @property
    def sealed(self) -> bool:
        return self.manifest is not None

    @cached_property
    def environment(self) -> Environment:
        return upgraded_environment(json.loads(self._read(ENVIRONMENT)))

    def with_cells(self, cells: Mapping[Cell, Cell]) -> "Batch":
        """The batch as it is read with other cells, such as renamed ones, in place of its own."""
        units = with_cells(self.plan.units, cells)
        if units == self.plan.units:
            return self
        other = copy.copy(self)
        other.plan, other._units = replace(self.plan, units=units), {unit.id: unit for unit in units}
        other.attempts = {
            name: replace(attempt, batch=other, unit=other._units[attempt.unit.id])
            for name, attempt in self.attempts.items()
        }
        return other

    def is_held(self) -> bool:
        """Whether a living process writes this batch. The system drops its lock however it dies."""
        with (self.folder / RECORDS).open("rb") as records:
            try:
                flock(records.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB, self.folder)
            except BlockingIOError:
                return True
        return False

    def refresh(self) -> None:
        """Take in the records written since the last call."""
        fresh = self._read(RECORDS)[self._offset :]
        *lines, tail = fresh.split(b"\n")
        for line in lines:
            self.apply(json.loads(line))
        self._offset += len(fresh) - len(tail)
        self.torn = bool(tail)
        if self.sealed:
            self.interrupt_open_attempts()

    def apply(self, record: Json) -> None:
        fields: dict[str, Any] = dict(record)
        event, time = fields.pop("event"), fields.pop("time")
        if event == "started":
            name, unit, earlier = record["attempt_id"], self._units[record["unit_id"]], fields.get("resumed_from", "")
            self.attempts[name] = Attempt(batch=self, id=name, unit=unit, started=time, resumed_from=earlier)
        elif event == "ended":
            name, status = fields.pop("attempt_id"), Status(fields.pop("status"))
            self.attempts[name] = replace(self.attempts[name], **fields, ended=time, status=status)
        elif event in ("code", "data", "libraries", "machine"):
            self.described[record["id"]] = record[event]
        else:
            self.job_events.append(record)

    def interrupt_open_attempts(self) -> None:
        for name, attempt in self.attempts.items():
            if attempt.status is Status.RUNNING:
                self.attempts[name] = replace(
                    attempt, status=Status.INTERRUPTED, cause="its launch died before it ended"
                )

    def _read(self, name: str) -> bytes:
        return _read_checked(self.folder / name, self.manifest["files"][name] if self.manifest else None)


def read_batch(folder: Path) -> Batch:
    """A launch looks at every batch three times, and a loop of small sweeps would spend most of its time on that."""
    try:
        files = [(folder / name).stat() for name in (MANIFEST, PLAN, RECORDS, ENVIRONMENT)]
    except OSError:
        return Batch(folder)  # It is not sealed yet, or is damaged.
    return _sealed(folder, tuple((file.st_dev, file.st_ino, file.st_size, file.st_ctime_ns) for file in files))


@lru_cache(maxsize=4096)
def _sealed(folder: Path, stamps: object) -> Batch:
    """`stamps` cover all the files that a `Batch` keeps, and any write to one of them changes its stamp."""
    return Batch(folder)


def _read_checked(path: Path, sha256: str | None) -> bytes:
    if not path.exists():
        raise EvidenceError(f"{path} was removed; `replab verify` lists all damage")
    content = path.read_bytes()
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise EvidenceError(f"{path} was changed after it was recorded; `replab verify` lists all damage")
    return content
