"""Follows a submission's jobs. Progress is read from their own batches, and the cluster only says how many are left."""

from pathlib import Path

from replab.launchers.evidence.batch import Batch, has_manifest
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.progress import Progress
from replab.launchers.execution.remote.polling import Poller
from replab.launchers.model.attempt import Status


class Watch:
    def __init__(self, folder: StudyFolder, poller: Poller, progress: Progress) -> None:
        self.folder, self.poller, self.progress = folder, poller, progress
        self.batches: dict[str, Batch] = {}
        self.shown: set[str] = set()
        #: The batches whose jobs seem to have stopped writing.
        self.quiet: set[str] = set()

    def look(self) -> int | None:
        """Shows what is new. If the cluster was asked, returns its count of active jobs. At 0, all is sealed."""
        active = self.poller.count_jobs()
        for path in job_folders(self.folder, self.poller.sweep_id):
            self._read(path)
        unsealed = [batch for batch in self.batches.values() if not batch.sealed]
        # A cluster that says that a job has ended is believed. One that does not know the job may have restarted.
        writing = [batch for batch in unsealed if (batch.is_held() if self.poller.empty else batch.is_locked())]
        self.quiet = self.batches.keys() - {batch.id for batch in writing}
        if active == 0 and writing:
            active = None
        elif active == 0:
            self.batches |= {batch.id: sealed(batch.folder) for batch in unsealed}
        self._show()
        return active

    def _read(self, path: Path) -> None:
        batch = self.batches.get(path.name)
        if batch is None or (not batch.sealed and has_manifest(path)):
            self.batches[path.name] = Batch(path)
        elif not batch.sealed:
            batch.refresh()

    def _show(self) -> None:
        attempts = [attempt for batch in self.batches.values() for attempt in batch.attempts.values()]
        for attempt in attempts:
            may_go_on = attempt.status is Status.INTERRUPTED and self.poller.backend.resubmissions
            if attempt.ended and attempt.id not in self.shown and not may_go_on:
                self.shown.add(attempt.id)
                self.progress.show_ended(attempt)
        self.progress.show_running([attempt for attempt in attempts if attempt.status is Status.RUNNING])


def job_folders(folder: StudyFolder, sweep_id: str) -> list[Path]:
    return sorted(folder.raw.glob(f"{sweep_id}-j*"))


def sealed(path: Path) -> Batch:
    """The batch of a job that is over. One that was killed has not sealed it."""
    with BatchWriter.adopt(path) as writer:
        writer.seal()
    return writer.batch
