"""Keeps MLflow up to date from a process of its own, so that a slow or broken tracker never holds up a unit."""

import contextlib
import importlib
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
#: The process loads nothing for this long, so a batch that is over by then has paid almost nothing for it.
IDLE_SECONDS = 3.0
START = f"import select; select.select([0], [], [], {IDLE_SECONDS}); from {__name__} import main; main()"
#: What the launch tells the process to do before it ends: copy everything, copy all but the sweep's result, nothing.
FINISH, COPY, LEAVE = b"f", b"c", b"l"
#: As FINISH, but the launch looks over the copy afterwards, and so reports any fault itself.
SUM_UP = b"s"
#: The process loads these while it waits, so that the end of a sweep need not wait for them.
COMPARISON_MODULES = ("scipy.special", "replab.analysis.compare.functions", "replab.analysis.figures.pdf")


class MirrorProcess:
    """Starts and ends the process that copies a running batch to MLflow. It also finishes the copy after a kill."""

    def __init__(self, folder: StudyFolder, wanted: bool, compares: bool) -> None:
        """`compares` says that the sweep has several cells, so that its result in MLflow has a figure."""
        self.folder, self.wanted, self.compares = folder, wanted, compares
        self.process: subprocess.Popen[bytes] | None = None
        self.started = 0.0
        if wanted:
            location.require_supported_settings()

    def __enter__(self) -> Self:
        return self

    def start(self, batch_id: str) -> None:
        if self.wanted:
            self._end(LEAVE)
            arguments = [str(self.folder.output_dir), self.folder.study, batch_id, "compares" * self.compares]
            command = [sys.executable, "-P", "-c", START, *arguments]
            self.process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True)
            self.started = time.monotonic()

    def begin_summary(self) -> None:
        """A comparison takes seconds. A process that is loaded already draws it while the launch writes its tables."""
        if self.process and self.process.stdin and self.compares and not (self._is_idle or location.external_uri()):
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.write(SUM_UP)

    def finish(self, evidence: Evidence, units: Sequence[Unit], command: str) -> None:
        """Completes the copy, and prints the link to these units."""
        if not self.wanted or not evidence.batches:
            return
        sweep = sweep_with(evidence, [unit.id for unit in units], command)
        if location.external_uri():
            if not self.process and _receipt(evidence.folder).get("state") != _state(evidence):
                self.start("")
            self._end(FINISH)
            experiment_id = _receipt(evidence.folder).get("experiment_id")
        else:
            self._end(LEAVE)  # What it has not done is quicker done here, where the libraries are loaded.
            experiment_id = _try_update(evidence, final=True)
        if experiment_id:
            start = "" if location.is_served() else ", once `replab ui` runs"
            say(f"In MLflow{start}: {location.address_of_ui()}/{location.view_page(experiment_id, sweep.id)}")

    @property
    def _is_idle(self) -> bool:
        return time.monotonic() < self.started + IDLE_SECONDS

    def _end(self, message: bytes, patience: float | None = None) -> None:
        if not self.process:
            return
        if message == LEAVE and self._is_idle:
            self.process.kill()
        self.process.communicate(message, patience)
        self.process = None

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if self.process and not error and not location.external_uri():
                self._end(LEAVE)
                _try_update(Evidence(self.folder), final=False)
            with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
                self._end(FINISH if error else COPY, PATIENCE_SECONDS / 4)
        finally:
            if self.process:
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
    """Returns the experiment's id. Only a final update adds the sweeps' results and views."""
    if not final:
        return mirror.update(evidence, None)
    from replab.analysis.report.summary import sum_up  # It loads libraries that a running batch has no use for.

    state, experiment_id = _state(evidence), mirror.update(evidence, sum_up)
    if location.external_uri():
        _receipt_file(evidence.folder).write_text(json.dumps({"state": state, "experiment_id": experiment_id}))
    return experiment_id


def _try_update(evidence: Evidence, final: bool, quiet: bool = False) -> str:
    try:
        return update(evidence, final)
    except Exception as error:
        if final and not quiet:
            cause = " ".join(str(error).split())[:300]
            warn(f"MLflow is not up to date ({cause}). The evidence is unaffected, and `replab sync` catches up")
        return ""


def _follow(folder: StudyFolder, batch_id: str, compares: bool) -> None:
    pause = 0.0
    while not select.select([0], [], [], pause)[0]:
        began = time.monotonic()
        _try_update(Evidence(folder), final=False)
        pause = min(60, max(POLL_SECONDS, 10 * (time.monotonic() - began)))
        for name in COMPARISON_MODULES if compares else ():
            importlib.import_module(name)
    if not (message := os.read(0, 1)):  # The launch was killed, and its workers hold its batch until they are gone.
        signal.alarm(PATIENCE_SECONDS)
        while batch_id and Batch(folder.raw / batch_id).is_held():
            time.sleep(0.05)
    if message != LEAVE and folder.raw.exists():
        _try_update(Evidence(folder), final=message != COPY, quiet=message == SUM_UP)


def main() -> None:
    prepare_process()
    # A scheduler signals every process of a job, and this one has yet to mark the runs as killed.
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(PATIENCE_SECONDS))
    die_with_parent(signal.SIGTERM)
    with contextlib.suppress(Exception):  # The launch itself reports evidence that cannot be read.
        output_dir = Path(sys.argv[1])
        if not location.external_uri():
            os.chdir(output_dir)  # And so follow it, if it is renamed.
            output_dir = Path()
        _follow(StudyFolder(output_dir, sys.argv[2]), sys.argv[3], bool(sys.argv[4]))
    os._exit(0)  # Tearing MLflow's modules down takes half a second.
