"""Writing one raw folder: created whole, appended to, and sealed once."""

import fcntl
import json
import os
import shutil
import time
import uuid
from pathlib import Path
from typing import Any, Self

from replab.launchers.evidence import ledger
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import (
    ENVIRONMENT,
    MANIFEST,
    PLAN,
    RECORDS,
    Batch,
    Manifest,
    has_manifest,
    pulse_of,
)
from replab.launchers.evidence.files import (
    files_under,
    flock,
    flush_to_disk,
    move_into_place,
    replacing,
    scratch_of,
    sha256_of,
    write_json,
)
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.pulse import Pulse, is_alive, last_beat
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Json, fingerprint, without
from replab.launchers.model.environment import Environment
from replab.launchers.model.errors import EvidenceError
from replab.launchers.model.units import Unit
from replab.launchers.terminal import warn


def staging_for(raw: Path) -> Path:
    """A folder on the same disk as `raw`, where files are finished before they appear."""
    folder = raw.parent / ".staging"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class BatchWriter:
    """Holds a batch's lock and keeps its pulse, which tell other processes that the batch is alive."""

    def __init__(self, folder: Path, descriptor: int, pulse: Pulse | None) -> None:
        self.descriptor, self.pulse = descriptor, pulse
        self.batch = Batch(folder)

    @classmethod
    def create(cls, raw: Path, plan: Plan, environment: Environment) -> Self:
        draft, folder = staging_for(raw) / plan.batch_id, raw / plan.batch_id
        draft.mkdir()
        write_json(draft / PLAN, plan.to_json())
        write_json(draft / ENVIRONMENT, environment)
        descriptor = _lock(draft / RECORDS)
        flush_to_disk(draft)
        raw.mkdir(exist_ok=True)
        pulse = _start_pulse(folder)
        # A rename fails if the target has content, so no batch is ever replaced.
        move_into_place(draft, folder)
        writer = cls(folder, descriptor, pulse)
        writer._enter_in_ledger()
        return writer

    @classmethod
    def take_over(cls, batch: Batch) -> Self | None:
        """Adopts a batch, unless its writer lives. If that was on another node, it takes a while to tell."""
        if batch.is_locked():
            return None
        with StudyFolder.holding(batch.folder).lock("adoption"):
            if batch.is_locked() or is_alive(pulse_of(batch.folder)):
                return None
            return cls.adopt(batch.folder)

    @classmethod
    def adopt(cls, folder: Path) -> Self:
        """Becomes the writer of a batch that is known to have none."""
        descriptor = _lock(folder / RECORDS)
        if has_manifest(folder):
            return cls(folder, descriptor, None)
        if (beat := last_beat(pulse_of(folder))) and beat.is_foreign:
            # Its writer may only be suspended or cut off. If it wakes, it writes to a file that no longer has a name.
            with replacing(folder / RECORDS, scratch_of(folder)) as copy:
                shutil.copyfile(folder / RECORDS, copy)
            os.close(descriptor)
            descriptor = _lock(folder / RECORDS)
        return cls(folder, descriptor, _start_pulse(folder))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.pulse:
            self.pulse.stop()
        os.close(self.descriptor)

    def require_own(self) -> None:
        """Raises EvidenceError if another launch has sealed the batch."""
        if (self.batch.folder / MANIFEST).exists():
            raise EvidenceError(
                f"this launch was silent for so long that another one has closed its batch {self.batch.id}. "
                "What had finished by then is kept: run the same command again"
            )

    def record(self, event: str, **fields: Any) -> None:
        if self.batch.torn:
            return  # Anything appended to half a line would be unreadable.
        self.require_own()
        record = {"event": event, "time": time.time(), **fields}
        line = (json.dumps(record, allow_nan=False) + "\n").encode()
        self.batch.torn = True
        try:
            while line:
                line = line[os.write(self.descriptor, line) :]
            os.fsync(self.descriptor)
        except OSError as error:
            raise EvidenceError(
                f"cannot write {self.batch.folder / RECORDS}: {error.strerror}. "
                "Earlier evidence is intact; make room and run the same command again"
            ) from error
        self.batch.torn = False
        self.batch.apply(record)

    def describe(self, event: str, described: Json) -> str:
        """Put some inputs or a kind of machine on record, once, and return the id by which attempts name it."""
        name = fingerprint(described)[:16]
        if name not in self.batch.described:
            self.record(event, id=name, **{event: described})
        return name

    def start(self, unit: Unit, **fields: str) -> Attempt:
        attempt_id = uuid.uuid4().hex[:16]
        self.record("started", attempt_id=attempt_id, unit_id=unit.id, name=unit.name, **fields)
        attempt = self.batch.attempts[attempt_id]
        attempt.folder.parent.mkdir(exist_ok=True)
        attempt.folder.mkdir()
        return attempt

    def end(self, attempt: Attempt, status: Status, **fields: Any) -> Attempt:
        files = {name: sha256_of(attempt.folder / name) for name in files_under(attempt.folder)}
        self.record("ended", attempt_id=attempt.id, status=status, **fields, files=files)
        return self.batch.attempts[attempt.id]

    def seal(self) -> None:
        batch = self.batch
        if batch.sealed:
            return
        if batch.torn:
            warn(f"{batch.folder / RECORDS} ends in a half-written record, which is kept and ignored")
        batch.interrupt_open_attempts()
        # Hashes recorded earlier stand, so that sealing cannot bless a file that was changed since.
        files = {
            f"attempts/{attempt.id}/{name}": digest
            for attempt in batch.attempts.values()
            for name, digest in attempt.files.items()
        }
        for name in files_under(batch.folder):
            if name not in files:
                flush_to_disk(batch.folder / name)
                files[name] = sha256_of(batch.folder / name)
        interrupted = [attempt.id for attempt in batch.attempts.values() if attempt.status is Status.INTERRUPTED]
        manifest = Manifest(
            format=batch.plan.format,
            batch_id=batch.id,
            interrupted=interrupted,
            files=dict(sorted(files.items())),
            sha256="",
        )
        manifest["sha256"] = fingerprint(without(manifest, ["sha256"]))
        self.require_own()
        (scratch := scratch_of(batch.folder)).mkdir(parents=True, exist_ok=True)
        with replacing(batch.folder / MANIFEST, scratch) as draft:
            write_json(draft, manifest)
        batch.manifest = manifest
        if self.pulse:
            self.pulse.stop()
        shutil.rmtree(scratch, ignore_errors=True)
        self._enter_in_ledger()

    def _enter_in_ledger(self) -> None:
        # Appends from several nodes may overwrite each other. The next launch mends that, but hundreds of jobs
        # would make it the rule, so a cluster job's batch is entered by whoever collects it.
        if not self.batch.plan.submitted_by:
            ledger.note(self.batch)


def _start_pulse(folder: Path) -> Pulse:
    scratch_of(folder).mkdir(parents=True, exist_ok=True)
    pulse_of(folder).unlink(missing_ok=True)
    return Pulse(pulse_of(folder))


def _lock(path: Path) -> int:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    flock(descriptor, fcntl.LOCK_EX, path.parent)
    return descriptor
