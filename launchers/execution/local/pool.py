"""Runs a batch's units on this machine, and records each start and end."""

import contextlib
import errno
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.batch import RECORDS, Attempt, Status
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import visible_gpus
from replab.launchers.execution.local.outcome import judge
from replab.launchers.execution.local.worker import ORIGIN_FILE
from replab.launchers.execution.progress import Progress
from replab.launchers.model.config import Config
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.units import Unit
from replab.launchers.provenance.environment import usable_cores
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import digests

THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")
WORKER_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in THREAD_VARIABLES},
    "VECLIB_MAXIMUM_THREADS": "1",
    # glibc would hand each large array back to the system, and fault its pages in again at the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "PYTHONUNBUFFERED": "1",  # What a killed unit printed is evidence too.
    "PYTHONFAULTHANDLER": "1",
}
#: Slurm announces a job's end with SIGUSR2.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
POLL_SECONDS = 0.2
#: A disk with less room than this is full.
PROBE_BYTES = 2**16


class Pool:
    def __init__(self, writer: BatchWriter, progress: Progress) -> None:
        self.writer = writer
        self.progress = progress
        self.plan = writer.batch.plan
        self.running: dict[str, Attempt] = {}
        self.stopping = False
        self.folder = writer.batch.folder.resolve()
        modules = {module for cell in self.plan.cells for module in cell.own_modules}
        assert self.plan.source
        self.source = replace(self.plan.source, packages=sorted({*self.plan.source.packages, *modules}))
        devices = {cell.computes_on for cell in self.plan.cells}
        #: For each kind of accelerator, the names of those that are there.
        self.accelerators = {kind: (kind == "cuda" and visible_gpus()) or [""] for kind in devices - {"cpu"}}
        self.placed: dict[str, str] = {}
        self.digests: dict[str, dict[str, str]] = {}

    def run(self) -> None:
        """Run every unit and seal the batch. Raises KeyboardInterrupt if a signal stopped it."""
        with self._deferred_signals():
            try:
                with self._fork_server() as server:
                    self._feed(server)
            except BaseException:
                # The first error is the one to show. If the disk is full, the next launch seals the batch.
                with contextlib.suppress(OSError, EvidenceError):
                    self._close("the launch ended with an error")
                self._require_in_place()
                raise
            self._close("the launch was stopped")
        if self.stopping:
            raise KeyboardInterrupt

    def _feed(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        waiting = deque(self.plan.units)
        per_gpu = self.plan.units_per_gpu or 1
        workers = self.plan.workers or max([usable_cores(), *(per_gpu * len(n) for n in self.accelerators.values())])
        ready, unread = False, b""
        while (waiting or self.running) and not self.stopping:
            self._require_in_place()
            while ready and waiting and len(self.running) < workers and (gpu := self._place(waiting[0])) is not None:
                line = json.dumps(self._start(waiting.popleft(), gpu)).encode() + b"\n"
                while line:
                    line = line[server.stdin.write(line) :]
            if select.select([server.stdout], [], [], POLL_SECONDS)[0]:
                data = os.read(server.stdout.fileno(), 2**16)
                if not data and not self._stop_arrives():
                    raise ReplabError("the process that starts the workers died; run the same command again")
                *lines, unread = (unread + data).split(b"\n")
                for reply in map(json.loads, lines):
                    ready = True
                    if "attempt_id" in reply:
                        self._finish(**reply)
            self.progress.show_running(self.running.values())

    def _place(self, unit: Unit) -> str | None:
        """The accelerator with the fewest units on it, or None if each has all that it may."""
        if unit.cell.computes_on == "cpu":
            return ""
        load = Counter(gpu for name, gpu in self.placed.items() if name in self.running)
        gpu = min(self.accelerators[unit.cell.computes_on], key=load.__getitem__)
        return gpu if load[gpu] < (self.plan.units_per_gpu or self.plan.workers or 1) else None

    def _start(self, unit: Unit, gpu: str) -> Config:
        earlier = self.folder.parent / self.plan.checkpoints.get(unit.id, "")
        resumes = unit.id in self.plan.checkpoints and (earlier / checkpoints.FILE).exists()
        attempt = self.writer.start(unit, **({"resumed_from": earlier.name} if resumes else {}))
        self.running[attempt.id] = attempt
        if unit.cell.computes_on != "cpu":
            self.placed[attempt.id] = gpu
        return {
            "attempt_id": attempt.id,
            "folder": str(self.folder / "attempts" / attempt.id),
            "config": unit.cell.config,
            "seed": unit.seed,
            "resources": unit.cell.resources,
            "time_limit": self.plan.time_limit,
            "device": unit.cell.computes_on,
            "variables": {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {},
            "verbose": self.plan.verbose,
            "resumes": str(earlier) if resumes else None,
            "source": asdict(self.source),
            "batch": str(self.folder),
        }

    def _finish(self, attempt_id: str, exit_code: int, timed_out: bool, **usage: float) -> None:
        attempt = self.running[attempt_id]
        if exit_code < 0 and not timed_out and self._stop_arrives():
            return
        origin = self._take_origin(attempt)
        outcome = judge(attempt, exit_code, timed_out, bool(origin))
        if "cause" in outcome:  # Neither of these would be the unit's fault.
            self._require_in_place()
            _require_room(attempt.folder)
        status = Status.FAILED if "cause" in outcome else Status.SUCCEEDED
        attempt = self.writer.end(attempt, status, exit_code=exit_code, **usage, **outcome, **origin)
        del self.running[attempt_id]
        self.progress.show_ended(attempt)

    def _take_origin(self, attempt: Attempt) -> Config:
        try:
            origin = json.loads((attempt.folder / ORIGIN_FILE).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}  # It was killed.
        (attempt.folder / ORIGIN_FILE).unlink()
        if unknown := set(origin["code"].values()) - set(self.digests):
            stored = stored_in(self.folder.parent)
            self.digests |= {digest: digests(stored[digest].read_bytes()) for digest in unknown}
        code = {name: self.digests[digest] for name, digest in origin["code"].items()}
        described = {"code": code, "machine": origin["machine"]}
        ids = {f"{event}_id": self.writer.describe(event, value) for event, value in described.items()}
        return ids | {"time_marks": origin["time_marks"]}

    def _require_in_place(self) -> None:
        if not (self.folder / RECORDS).exists():
            raise EvidenceError(
                f"{self.folder} was moved or removed while the sweep ran. What had finished is in it: "
                "run the same command again, with output_dir naming its new place"
            ) from None

    def _stop_arrives(self) -> bool:
        """A scheduler or a shutdown signals every process, in any order. A unit killed that way has not failed."""
        time.sleep(0 if self.stopping else POLL_SECONDS)
        return self.stopping

    def _close(self, cause: str) -> None:
        for attempt in self.running.values():
            self.writer.end(attempt, Status.INTERRUPTED, cause=cause)
        self._require_in_place()
        self.writer.seal()

    @contextlib.contextmanager
    def _fork_server(self) -> Iterator[subprocess.Popen[bytes]]:
        forked = [cell for cell in self.plan.cells if cell.computes_on == "cpu"]
        preload = list(dict.fromkeys(module for cell in forked for module in cell.preload))
        request = {"source": asdict(self.source), "batch": str(self.folder), "preload": preload} if forked else {}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "replab.launchers.execution.local.fork_server", json.dumps(request)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | WORKER_ENVIRONMENT | self.plan.cells[0].variables,
            start_new_session=True,
            # The workers share the batch's lock, so that nobody seals it while one of them still writes.
            pass_fds=[self.writer.descriptor],
        ) as server:
            try:
                yield server
            finally:
                server.terminate()
                server.wait()

    @contextlib.contextmanager
    def _deferred_signals(self) -> Iterator[None]:
        """Signals only set a flag, so that none can cut a record in half. One that `nohup` ignores stays ignored."""

        def stop(*_: object) -> None:
            self.stopping = True

        heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
        previous = {number: signal.signal(number, stop) for number in heeded}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _require_room(folder: Path) -> None:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise EvidenceError(
                f"no space left for {folder}. Earlier evidence is intact; make room and run the same command again"
            ) from error
