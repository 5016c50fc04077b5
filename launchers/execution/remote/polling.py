"""Asks a cluster whether a sweep's jobs have ended. Every question loads its scheduler, so they get ever rarer."""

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

    def jobs_have_ended(self) -> bool:
        """Call this as often as you like. Until the pause is over, it returns False without asking."""
        if time.monotonic() < self.next_time:
            return False
        self.pause = min(max(self.pause * GROWTH, self.backend.poll_seconds), LONGEST_PAUSE_SECONDS)
        self.next_time = time.monotonic() + self.pause
        try:
            active = self.backend.active(self.sweep_id)
        except ReplabError as error:
            self.failed += 1
            if self.failed == self.patience:
                raise ReplabError(f"{error}. The jobs may still run: `replab collect` picks them up") from error
            return False
        self.failed, self.empty = 0, self.empty + 1 if active is None else 0
        if self.empty:
            self.hurry()
        return active == 0 or self.empty >= EMPTY_ANSWERS
