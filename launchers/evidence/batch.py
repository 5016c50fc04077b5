"""Reading one raw folder."""

import copy
import fcntl
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypedDict

from replab.launchers.evidence import pulse
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import flock, read_checked, scratch_of
from replab.launchers.evidence.formats import upgraded_environment
from replab.launchers.evidence.plan import Plan
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Json
from replab.launchers.model.environment import Environment
from replab.launchers.model.errors import EvidenceError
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
            stored = has_manifest(folder)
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

    def with_interrupted(self, causes: Mapping[str, str]) -> "Batch":
        """The batch as it is read once some attempts, given by their ids, have been found not to count."""
        if causes.keys().isdisjoint(self.attempts):
            return self
        other = copy.copy(self)
        other.attempts = {name: replace(attempt, batch=other) for name, attempt in self.attempts.items()}
        for name in causes.keys() & self.attempts.keys():
            voided = replace(other.attempts[name], status=Status.INTERRUPTED, cause=causes[name], metrics={})
            other.attempts[name] = voided
        return other

    @property
    def meetings(self) -> dict[str, str]:
        """Of a submission: its jobs' attempts that got in each other's way, each with the cause."""
        return {name: cause for event in self.job_events for name, cause in event.get("met", {}).items()}

    def is_held(self) -> bool:
        """Whether a process seems to write this batch, on any node. `BatchWriter.take_over` makes sure."""
        return self.is_locked() or pulse.seems_alive(pulse_of(self.folder))

    def is_locked(self) -> bool:
        """Whether a process within reach of a flock writes this batch. The system drops its lock however it dies."""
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
        elif "id" in record and event in record:  # As `BatchWriter.describe` writes it.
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
        return read_checked(self.folder / name, self.manifest["files"][name] if self.manifest else None)


def has_manifest(folder: Path) -> bool:
    """It lists the folder, because NFS remembers for a minute that it has not found a name."""
    return MANIFEST in os.listdir(folder)  # noqa: PTH208


def pulse_of(folder: Path) -> Path:
    return scratch_of(folder) / "pulse"


def read_batch(folder: Path) -> Batch:
    """A launch looks at every batch three times, and a loop of small sweeps would spend most of its time on that."""
    try:
        files = [os.stat(f"{folder}/{name}") for name in (MANIFEST, PLAN, RECORDS, ENVIRONMENT)]  # noqa: PTH116
    except OSError:
        return Batch(folder)  # It is not sealed yet, or is damaged.
    return _sealed(folder, tuple((file.st_dev, file.st_ino, file.st_size, file.st_ctime_ns) for file in files))


@lru_cache(maxsize=4096)
def _sealed(folder: Path, stamps: object) -> Batch:
    """`stamps` cover all the files that a `Batch` keeps, and any write to one of them changes its stamp."""
    return Batch(folder)
