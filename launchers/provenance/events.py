"""What the processes of one attempt did with paths, as either watcher noted it. Nothing here judges an event."""

import os
from collections.abc import Collection
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from replab.launchers.evidence.files import scratch_of


class Use(StrEnum):
    #: Opened only to be read. The first time is noted, and every time once the attempt has written the file.
    READ = "read"
    #: Asked about, or not found. The first time is noted, and every time that a file which it wrote is gone.
    LOOKED = "looked"
    #: `detail` has the folder's names, joined by slashes.
    LISTED = "listed"
    #: A link that was read, or a folder that was entered.
    FOLLOWED = "followed"
    #: Mapped into memory, so that it may be read at any later time.
    MAPPED = "mapped"
    #: Started as a program.
    RAN = "ran"
    #: A Python file that an interpreter imported from its place, by way of its compiled form.
    IMPORTED = "imported"
    #: A folder in which Python searched for modules.
    SEARCHED = "searched"
    #: `path` is the name of a module that Python did not find.
    MISSED = "missed"
    #: `path` is the name of an environment variable, and `detail` the Python file that asked for it.
    VARIABLE = "variable"
    #: Under the audit hook: `path` names a program or a library that reads files where the hook cannot see it.
    UNSEEN = "unseen"
    #: Named by `run.input`.
    DECLARED = "declared"
    #: The kernel delivered a SIGTERM from outside the attempt. `path` is `main`, or `child` for one of its children.
    TERMINATED = "terminated"
    #: A watcher began to watch a process. `path` is `kernel` or `python`.
    BEGAN = "began"

    # The rest are writes. Each is noted every time, just before it happens, also if it then fails.
    #: Truncated, created as new, or the target of a rename or of a new link. It may be a whole folder.
    #: After a rename, `detail` is the old path.
    REPLACED = "replaced"
    #: Opened to add to its end.
    APPENDED = "appended"
    #: Opened for writing with its content kept, as a database is. It may have been only read.
    UPDATED = "updated"
    #: A new, empty folder.
    MADE = "made"
    #: Deleted, or renamed to something else.
    REMOVED = "removed"


WRITES = frozenset({Use.REPLACED, Use.APPENDED, Use.UPDATED, Use.MADE, Use.REMOVED})


class Event(NamedTuple):
    use: Use
    #: Absolute and normalised. Links in it are not resolved.
    path: str
    #: As `time.time()` gives it.
    time: float
    #: What was there just before, as `watcher.stamp_of` gives it. It is empty if nothing was.
    stamp: str = ""
    #: The name of the program. It is empty for the unit's own process and its forks.
    program: str = ""
    detail: str = ""

    @property
    def size(self) -> int:
        """Of the file just before the event, or 0 if there was none."""
        return int(self.stamp.split()[1]) if self.stamp else 0

    @property
    def changed(self) -> float:
        """When the file had last been modified just before the event, or 0 if there was none."""
        return modified_at(self.stamp)


def modified_at(stamp: str) -> float:
    return int(stamp.split()[2]) / 1e9 if stamp else 0


class Events:
    def __init__(self, events: list[Event]) -> None:
        #: In the order of their times. Those of the fork server's imports come first.
        self.all = events

    @cached_property
    def by_use(self) -> dict[Use, list[Event]]:
        found: dict[Use, list[Event]] = {use: [] for use in Use}
        for event in self.all:
            found[event.use].append(event)
        return found

    @cached_property
    def watcher(self) -> str:
        """`kernel` or `python`, or empty if the attempt ended before it was watched."""
        return next((event.path for event in self.by_use[Use.BEGAN]), "")

    @cached_property
    def writes(self) -> dict[str, list[Event]]:
        """For each path that the attempt wrote to, in its own folder too, its writes in order."""
        found: dict[str, list[Event]] = {}
        for event in self.all:
            if event.use in WRITES:
                found.setdefault(event.path, []).append(event)
        return found


def journal_of(folder: Path) -> Path:
    """Where the events of the attempt with this folder are noted, until its batch is sealed."""
    return scratch_of(folder.absolute().parents[1]) / f"{folder.name}.journal"


def events_of(folder: Path) -> Events:
    """Of the attempt with this folder, so far. They are complete once its processes have ended, also by a kill."""
    return read_journal(journal_of(folder))


def writes_of(folder: Path) -> dict[str, list[Event]]:
    """The same as `events_of(folder).writes`, and quicker where the attempt has read many files."""
    return read_journal(journal_of(folder), WRITES).writes


def read_journal(journal: Path, wanted: Collection[Use] = tuple(Use)) -> Events:
    try:
        return parsed(journal.read_bytes(), wanted)
    except FileNotFoundError:
        return Events([])


def parsed(content: bytes, wanted: Collection[Use] = tuple(Use)) -> Events:
    uses = {use.value: use for use in wanted}
    fields = iter(os.fsdecode(content).split("\0")[:-1])
    records = zip(*[fields] * len(Event._fields), strict=False)  # The last may be half written.
    return Events(
        [
            Event(uses[use], path, float(time), stamp, program, detail)
            for use, path, time, stamp, program, detail in records
            if use in uses
        ]
    )


def kept_bytes(writes: list[Event]) -> int:
    """How much of a file that an attempt has written is from before the attempt."""
    return writes[0].size if all(event.use in (Use.APPENDED, Use.UPDATED) for event in writes) else 0
