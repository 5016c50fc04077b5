"""Asks a cluster how many of a sweep's jobs are left. Every question loads its scheduler, so they get ever rarer."""

import time
from dataclasses import dataclass

from replab.launchers.execution.remote.backend import Backend
from replab.launchers.model.errors import ReplabError

#: Each pause is this many times the one before, up to the longest.
GROWTH, LONGEST_PAUSE_SECONDS = 1.5, 180.0
#: A scheduler that has just restarted may list no jobs. It takes this many such answers in a row to be believed.
EMPTY_ANSWERS = 5


@dataclass
class Poller:
    backend: Backend
    sweep_id: str
    #: How many questions in a row may fail.
    patience: int
    pause: float = 0.0
    next_time: float = 0.0
    empty: int = 0
    failed: int = 0

    def hurry(self) -> None:
        """Ask at the next call, and start again from the shortest pause."""
        self.pause = self.next_time = 0.0

    def count_jobs(self) -> int | None:
        """The active ones, or None for want of a credible answer. Until the pause is over, it does not ask."""
        if time.monotonic() < self.next_time:
            return None
        self.pause = min(max(self.pause * GROWTH, self.backend.poll_seconds), LONGEST_PAUSE_SECONDS)
        self.next_time = time.monotonic() + self.pause
        try:
            active = self.backend.active(self.sweep_id)
        except ReplabError as error:
            self.failed += 1
            if self.failed == self.patience:
                raise ReplabError(f"{error}. The jobs may still run: `replab collect` picks them up") from error
            return None
        self.failed = 0
        if active is not None:
            self.empty = 0
            return active
        self.empty += 1
        if self.empty >= EMPTY_ANSWERS:
            return 0
        self.hurry()
        return None
