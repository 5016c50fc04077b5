"""Reading one raw folder."""

import csv
import fcntl
import hashlib
import io
import json
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from replab.launchers.code.tree import Code
from replab.launchers.errors import EvidenceError
from replab.launchers.evidence.files import CURVE_FILE, flock
from replab.launchers.evidence.plan import Plan
from replab.launchers.units import Config, Unit

PLAN = "plan.json"
ENVIRONMENT = "environment.json"
RECORDS = "records.jsonl"
MANIFEST = "manifest.json"


class Status(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    RUNNING = "running"
    #: Of a unit only: it has no attempt yet.
    MISSING = "missing"


@dataclass(eq=False)
class Attempt:
    batch: "Batch"
    id: str
    unit: Unit
    started: float
    status: Status = Status.RUNNING
    ended: float | None = None
    cause: str = ""
    exit_code: int | None = None
    wall_seconds: float | None = None
    peak_memory_mb: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    #: The SHA-256 of each file in the attempt's folder, as it was when the attempt ended.
    files: dict[str, str] = field(default_factory=dict)
    #: These name the batch's records of the code that was loaded and of the kind of machine. Format 1 has neither.
    code_id: str = ""
    machine_id: str = ""
    #: The attempt whose checkpoint this one went on from.
    resumed_from: str = ""
    #: Some points of the curve, by their number, with the time at which each was logged.
    time_marks: list[list[float]] = field(default_factory=list)

    @property
    def code(self) -> Code:
        return self.batch.described.get(self.code_id, {})

    @property
    def machine(self) -> dict[str, str]:
        return self.batch.described.get(self.machine_id, {})

    @property
    def version(self) -> int:
        return self.batch.plan.versions.get(self.unit.cell.id, 0)

    @property
    def folder(self) -> Path:
        return self.batch.folder / "attempts" / self.id

    def read(self, name: str) -> bytes:
        """One of the attempt's files, checked against its recorded hash."""
        return _read_checked(self.folder / name, self.files[name])

    def rows(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.read(name).decode(), newline="")))

    def curve(self) -> list[Config]:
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
        self.job_events: list[Config] = []
        #: The code and the kinds of machine that attempts name, by their ids.
        self.described: dict[str, Any] = {}
        #: Whether the records end in a half-written line.
        self.torn = False
        self._offset = 0
        try:
            stored = (folder / MANIFEST).exists()
            self.manifest: Config | None = json.loads((folder / MANIFEST).read_bytes()) if stored else None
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
    def environment(self) -> Config:
        return json.loads(self._read(ENVIRONMENT))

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

    def apply(self, record: Config) -> None:
        fields: dict[str, Any] = dict(record)
        event, time = fields.pop("event"), fields.pop("time")
        if event == "started":
            self.attempts[record["attempt_id"]] = Attempt(
                self,
                record["attempt_id"],
                self._units[record["unit_id"]],
                time,
                resumed_from=fields.get("resumed_from", ""),
            )
        elif event == "ended":
            attempt = self.attempts[fields.pop("attempt_id")]
            vars(attempt).update(fields, ended=time, status=Status(record["status"]))
        elif event in ("code", "machine"):
            self.described[record["id"]] = record[event]
        else:
            self.job_events.append(record)

    def interrupt_open_attempts(self) -> None:
        for attempt in self.attempts.values():
            if attempt.status is Status.RUNNING:
                attempt.status, attempt.cause = Status.INTERRUPTED, "its launch died before it ended"

    def _read(self, name: str) -> bytes:
        return _read_checked(self.folder / name, self.manifest["files"][name] if self.manifest else None)


def _read_checked(path: Path, sha256: str | None) -> bytes:
    if not path.exists():
        raise EvidenceError(f"{path} was removed; `replab verify` lists all damage")
    content = path.read_bytes()
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise EvidenceError(f"{path} was changed after it was recorded; `replab verify` lists all damage")
    return content
