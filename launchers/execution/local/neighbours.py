"""Finds, as each attempt of a pool ends, whether it has met another one."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.execution.logs.files import is_log
from replab.launchers.provenance import meetings
from replab.launchers.provenance.events import Events, events_of
from replab.launchers.provenance.meetings import SharedFiles
from replab.launchers.provenance.places import is_never_an_input


class Neighbours:
    def __init__(self, runs: Path) -> None:
        """Each attempt's own folder is below `runs`."""
        self.runs = f"{runs}/"
        self.kinds = meetings.FileKinds(self._may_be_shared, is_log, self._resolved)
        self._real_folders: dict[str, str] = {}
        #: When each attempt ended, and its files, for as long as one that began before that is running.
        self.ended: list[tuple[float, SharedFiles]] = []

    def leave(self, attempt: Attempt, events: Events, running: Collection[Attempt]) -> tuple[SharedFiles, str]:
        """Returns the files that the attempt may share, and the one in which it met another attempt, if any."""
        now = time.time()
        files, met_in = meetings.shared_files(events.all, now, self.kinds), ""
        if meetings.relies_on_any(files):
            others = [theirs for _, theirs in self.ended]
            others += [meetings.shared_files(events_of(other.folder).all, now, self.kinds) for other in running]
            met_in = meetings.met_in(files, others)
        earliest = min((other.started for other in running), default=now)
        self.ended = [(then, theirs) for then, theirs in [*self.ended, (now, files)] if theirs and then > earliest]
        return files, met_in

    def _resolved(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(f"{folder}/").rstrip("/")
        return f"{self._real_folders[folder]}/{name}"

    def _may_be_shared(self, path: str) -> bool:
        return not path.startswith(self.runs) and not is_never_an_input(path)
