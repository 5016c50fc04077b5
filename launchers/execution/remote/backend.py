"""The interface that each kind of cluster implements."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.model.errors import ReplabError

#: The module that a job runs.
JOB_MODULE = "replab.launchers.execution.remote.job"


class NoRoomError(ReplabError):
    """The cluster refused some jobs for their number, and may take fewer."""


class Backend(ABC):
    """Jobs are found by their sweep's id, so that a crash right after submitting loses none of them."""

    #: The shortest pause between two calls of `active`.
    poll_seconds: float
    #: How often a job's interrupted units are submitted again.
    resubmissions = 0
    #: Whether a path is the same file in all jobs.
    shares_files = False

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if nothing could be submitted from here."""

    @abstractmethod
    def describe(self, jobs: Sequence[Plan]) -> str:
        """The request that `submit` would make, without contacting anything. Raise InputError if it is wrong."""

    @abstractmethod
    def prepare(self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path) -> None:
        """Take the copy of the code that all of a sweep's jobs run, however late they are submitted."""

    def room(self, active: int) -> int:
        """How many jobs may be submitted beside so many active ones, as far as the settings say."""
        return sys.maxsize

    @abstractmethod
    def submit(
        self, jobs: Sequence[Plan], folder: StudyFolder, scratch: Path, environment: Mapping[str, str]
    ) -> list[str]:
        """Start one job for each plan and return their ids, or raise NoRoomError. The cluster must not requeue them."""

    @abstractmethod
    def active(self, sweep_id: str) -> int | None:
        """How many of the sweep's jobs are queued or running. None if the cluster lists none, not even as ended."""

    @abstractmethod
    def cancel(self, sweep_id: str) -> None:
        """Stop all of the sweep's jobs."""

    def fetch(self, sweep_id: str, folder: StudyFolder, scratch: Path) -> None:  # noqa: B027
        """Once no job is active: bring their batches into the raw folder, and their logs into `scratch`."""
