"""Keeps MLflow up to date from a process of its own, so that a slow or broken tracker never holds up the science."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from replab.analysis.summary import sum_up
from replab.launchers.evidence.batch import Batch
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.execution.local.orphans import die_with_parent
from replab.launchers.model.config import fingerprint
from replab.launchers.model.units import Unit
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.exits import prepare_process
from replab.launchers.tracking import location, mirror
from replab.launchers.tracking.sweeps import sweep_with, sweeps_of

POLL_SECONDS = 1.0
#: How long the process goes on after its launch was stopped or killed.
PATIENCE_SECONDS = 20
FINISH, LEAVE = b"f", b"l"


class Follower:
    """The launch's side. However the launch ends, the process makes a final pass unless it is told to leave."""

    def __init__(self, folder: StudyFolder, wanted: bool) -> None:
        self.folder, self.wanted = folder, wanted
        self.process: subprocess.Popen[bytes] | None = None
        if wanted:
            location.require_supported_settings()

    def __enter__(self) -> Self:
        return self

    def follow(self, batch_id: str) -> None:
        if self.wanted:
            self._wait(LEAVE)
            command = [sys.executable, "-P", "-m", __name__, str(self.folder.output_dir), self.folder.study, batch_id]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def finish(self, evidence: Evidence, units: Sequence[Unit], command: str) -> None:
        """Complete the mirror, and print the link to these units."""
        if not self.wanted or not evidence.batches:
            return
        sweep = sweep_with(evidence, [unit.id for unit in units], command)
        if location.external_uri():
            if not self.process and _receipt(evidence.folder).get("state") != _state(evidence):
                self.follow("")
            self._wait(FINISH)
            experiment_id = _receipt(evidence.folder).get("experiment_id")
        else:
            self._wait(LEAVE)  # This process has most of what a summary needs loaded already.
            experiment_id = _try_update(evidence, final=True)
        if experiment_id:
            start = "" if location.is_served() else ", once `replab ui` runs"
            say(f"In MLflow{start}: {location.view_link(experiment_id, sweep.id)}")

    def _wait(self, message: bytes) -> None:
        if self.process:
            self.process.communicate(message)
            self.process = None

    def __exit__(self, *_: object) -> None:
        if self.process:
            try:
                with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
                    self.process.communicate(FINISH, PATIENCE_SECONDS / 4)
            finally:
                self.process.kill()
                self.process.wait()


def _receipt_file(folder: StudyFolder) -> Path:
    """Notes what an external store was last given, since asking it would take seconds."""
    store = [location.external_uri(), location.experiment_name(""), os.environ.get("MLFLOW_WORKSPACE")]
    return folder.runs / f".mlflow-{fingerprint(store)[:8]}"


def _receipt(folder: StudyFolder) -> dict[str, str]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(_receipt_file(folder).read_text())
    return {}


def _state(evidence: Evidence) -> str:
    return fingerprint([[[batch.id, batch.sealed] for batch in evidence.batches], len(sweeps_of(evidence))])


def update(evidence: Evidence, final: bool = True) -> str:
    state, experiment_id = _state(evidence), mirror.update(evidence, sum_up, final)
    if final and location.external_uri():
        _receipt_file(evidence.folder).write_text(json.dumps({"state": state, "experiment_id": experiment_id}))
    return experiment_id


def _try_update(evidence: Evidence, final: bool) -> str:
    try:
        return update(evidence, final)
    except Exception as error:
        if final:
            cause = " ".join(str(error).split())[:300]
            warn(f"MLflow is not up to date ({cause}). The evidence is unaffected, and `replab sync` catches up")
        return ""


def _follow(folder: StudyFolder, batch_id: str) -> None:
    pause = POLL_SECONDS
    while not select.select([0], [], [], pause)[0]:
        began = time.monotonic()
        _try_update(Evidence(folder), final=False)
        pause = min(60, max(POLL_SECONDS, 5 * (time.monotonic() - began)))
    if not (message := os.read(0, 1)):  # The launch was killed, and its workers hold its batch until they are gone.
        signal.alarm(PATIENCE_SECONDS)
        while batch_id and Batch(folder.raw / batch_id).is_held():
            time.sleep(0.05)
    if message != LEAVE and folder.raw.exists():
        _try_update(Evidence(folder), final=True)


if __name__ == "__main__":
    prepare_process()
    # A scheduler signals every process of a job, and this one has yet to mark the runs as killed.
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(PATIENCE_SECONDS))
    die_with_parent(signal.SIGTERM)
    with contextlib.suppress(Exception):  # The launch itself reports evidence that cannot be read.
        output_dir = Path(sys.argv[1])
        if not location.external_uri():
            os.chdir(output_dir)  # And so follow it, if it is renamed.
            output_dir = Path()
        _follow(StudyFolder(output_dir, sys.argv[2]), sys.argv[3])
    os._exit(0)  # Tearing MLflow's modules down takes half a second.
