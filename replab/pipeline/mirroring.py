"""Keeps MLflow up to date from a process of its own, so that a slow or broken tracker never holds up a unit."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO, Self

from replab.analysis.report import summary
from replab.launchers.evidence.batch import Batch
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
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
#: Where the launch itself has opened the sweep, the process loads nothing for this long. So a short batch pays little.
IDLE_SECONDS = 3.0
START = f"import select, sys; select.select([0], [], [], float(sys.argv[1])); from {__name__} import main; main()"
#: What the launch tells the process to do before it ends: copy everything, copy all but the sweep's result, nothing.
FINISH, COPY, LEAVE = b"f", b"c", b"l"
NO_SECRETS: Mapping[str, str] = MappingProxyType({})


class MirrorProcess:
    """Starts and ends the process that copies a running batch to MLflow. It also finishes the copy after a kill."""

    def __init__(self, folder: StudyFolder, wanted: bool, secrets: Mapping[str, str]) -> None:
        """`secrets` has the values of the variables that the sweep's cells hold placeholders for."""
        self.folder, self.wanted, self.secrets = folder, wanted, secrets
        self.process: subprocess.Popen[bytes] | None = None
        #: Prints the running batch's link as soon as it works.
        self.announcer: threading.Thread | None = None
        self.idle_until = 0.0
        if wanted:
            location.require_supported_settings()

    def __enter__(self) -> Self:
        return self

    def start(self, batch_id: str) -> None:
        if self.wanted:
            self._end(LEAVE)
            self._spawn(batch_id)
            self.announcer = threading.Thread(target=self._announce, args=[self.process, batch_id], daemon=True)
            self.announcer.start()

    def finish(self, evidence: Evidence, units: Sequence[Unit], command: str) -> None:
        """Completes the copy, and prints the link to these units."""
        if not self.wanted or not evidence.batches:
            return
        sweep = sweep_with(evidence, [unit.id for unit in units], command)
        if location.external_uri():
            if not self.process and _receipt(evidence.folder).get("state") != _state(evidence):
                self._spawn("")
            self._end(FINISH)
            experiment_id = _receipt(evidence.folder).get("experiment_id", "")
        else:
            self._end(LEAVE)  # What it has not done is quicker done here, where the libraries are loaded.
            experiment_id = _try_update(evidence, final=True, secrets=self.secrets)
        _say_link("In MLflow", experiment_id, sweep.id)

    def _spawn(self, batch_id: str) -> None:
        idle = 0 if location.external_uri() else IDLE_SECONDS
        command = [
            sys.executable,
            "-P",
            "-c",
            START,
            str(idle),
            str(self.folder.output_dir),
            self.folder.study,
            batch_id,
        ]
        self.process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict(self.secrets),
            start_new_session=True,
        )
        self.idle_until = time.monotonic() + idle

    def _announce(self, process: subprocess.Popen[bytes], batch_id: str) -> None:
        assert process.stdout
        experiment_id = ""
        with contextlib.suppress(Exception):  # The end of the sweep reports what is wrong.
            if mirror.is_quick(self.folder.output_dir):
                experiment_id = update(Evidence(self.folder), final=False, secrets=self.secrets)
        with contextlib.suppress(OSError):
            _say_link("Watch it in MLflow", experiment_id or process.stdout.readline().decode().strip(), batch_id)

    def _end(self, message: bytes, patience: float | None = None) -> None:
        if not self.process:
            return
        if message == LEAVE and time.monotonic() < self.idle_until:
            self.process.kill()
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError, ValueError), self.process.stdin as orders:
            orders.write(message)
        self.process.wait(patience)
        if self.announcer:
            self.announcer.join(patience)
        self.process.stdout.close()
        self.process = None

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if self.process and not error and not location.external_uri():
                self._end(LEAVE)
                _try_update(Evidence(self.folder), final=False, secrets=self.secrets)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._end(FINISH if error else COPY, PATIENCE_SECONDS / 4)
        finally:
            if self.process:
                self.process.kill()
                self.process.wait()


def _say_link(lead: str, experiment_id: str, sweep_id: str) -> None:
    if experiment_id:
        start = "" if location.is_served() else ", once `replab ui` runs"
        say(f"{lead}{start}: {location.address_of_ui()}/{location.view_page(experiment_id, sweep_id)}")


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


def update(
    evidence: Evidence, final: bool = True, figures: bool = False, secrets: Mapping[str, str] = NO_SECRETS
) -> str:
    """Returns the experiment's id. Only a final update adds the sweeps' results.

    A figure costs more than a short sweep. So those in our own store wait until `figures` or `replab ui` asks for them.
    """
    completes_another_store = final and bool(location.external_uri())
    with mirror.open_pass(evidence, summary, secrets) as copying:
        copying.run(final)
        while (figures or completes_another_store) and copying.draw_next():
            pass
    experiment_id = copying.store.experiment_id
    if completes_another_store:
        receipt = {"state": _state(evidence), "experiment_id": experiment_id}
        _receipt_file(evidence.folder).write_text(json.dumps(receipt))
    return experiment_id


def draw_figures(output_dir: Path) -> None:
    """Adds the figures that sweeps await, newest first. A launch can reach the store between any two of them."""
    for folder in StudyFolder.all_in(output_dir):
        while True:
            with mirror.open_pass(Evidence(folder), summary, NO_SECRETS) as copying:
                if not copying.draw_next():
                    break
            time.sleep(0.05)


def _try_update(evidence: Evidence, final: bool, secrets: Mapping[str, str] = NO_SECRETS) -> str:
    try:
        return update(evidence, final, secrets=secrets)
    except Exception as error:
        if final:
            cause = " ".join(str(error).split())[:300]
            warn(f"MLflow is not up to date ({cause}). The evidence is unaffected, and `replab sync` catches up")
        return ""


def _follow(folder: StudyFolder, batch_id: str, answer: BinaryIO) -> None:
    """`answer` gets the experiment's id once the batch's link works."""
    pause = 0.0
    while not select.select([0], [], [], pause)[0]:
        began = time.monotonic()
        experiment_id = _try_update(Evidence(folder), final=False)
        if experiment_id and not answer.closed:
            with contextlib.suppress(BrokenPipeError), answer:
                answer.write(f"{experiment_id}\n".encode())
        pause = min(60, max(POLL_SECONDS, 10 * (time.monotonic() - began)))
    if not (message := os.read(0, 1)):  # The launch was killed, and its workers hold its batch until they are gone.
        signal.alarm(PATIENCE_SECONDS)
        while batch_id and Batch(folder.raw / batch_id).is_held():
            time.sleep(0.05)
    if message != LEAVE and folder.raw.exists():
        _try_update(Evidence(folder), final=message != COPY)


def main() -> None:
    answer = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever else is printed is for the user.
    prepare_process()
    # A scheduler signals every process of a job, and this one has yet to mark the runs as killed.
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(PATIENCE_SECONDS))
    die_with_parent(signal.SIGTERM)
    with contextlib.suppress(Exception):  # The launch itself reports evidence that cannot be read.
        output_dir = Path(sys.argv[2])
        if not location.external_uri():
            os.chdir(output_dir)  # And so follow it, if it is renamed.
            output_dir = Path()
        _follow(StudyFolder(output_dir, sys.argv[3]), sys.argv[4], answer)
    os._exit(0)  # Tearing MLflow's modules down takes half a second.
