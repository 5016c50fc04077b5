"""Runs a batch's units on this machine, and records each start and end."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator

from replab.launchers.environment import usable_cores
from replab.launchers.errors import EvidenceError, ReplabError
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.local.judge import judge
from replab.launchers.local.worker import NO_SPACE
from replab.launchers.progress import Progress
from replab.launchers.units import Config

THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")
WORKER_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in THREAD_VARIABLES},
    "VECLIB_MAXIMUM_THREADS": "1",
    # glibc would hand each large array back to the system, and fault its pages in again at the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "PYTHONSAFEPATH": "1",  # The working directory may hold its own `analysis` package.
    "PYTHONUNBUFFERED": "1",  # What a killed unit printed is evidence too.
    "PYTHONFAULTHANDLER": "1",
}
#: Slurm announces a job's end with SIGUSR2.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
POLL_SECONDS = 0.2


class Pool:
    def __init__(self, writer: BatchWriter, progress: Progress) -> None:
        self.writer = writer
        self.progress = progress
        self.plan = writer.batch.plan
        self.running: dict[str, Attempt] = {}
        self.stopping = False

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
                raise
            self._close("the launch was stopped")
        if self.stopping:
            raise KeyboardInterrupt

    def _feed(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin and server.stdout
        waiting = deque(self.plan.units)
        workers = self.plan.workers or usable_cores()
        ready, unread = False, b""
        while (waiting or self.running) and not self.stopping:
            while ready and waiting and len(self.running) < workers:
                attempt = self.writer.start(waiting.popleft())
                self.running[attempt.id] = attempt
                server.stdin.write(json.dumps(self._task(attempt)).encode() + b"\n")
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

    def _task(self, attempt: Attempt) -> Config:
        cell = attempt.unit.cell
        return {
            "attempt_id": attempt.id,
            "folder": str(attempt.folder.resolve()),
            "config": cell.config,
            "seed": attempt.unit.seed,
            "resources": cell.resources,
            "time_limit": self.plan.time_limit,
            "fresh_interpreter": cell.device != "cpu",  # CUDA and Metal do not survive a fork.
        }

    def _finish(self, attempt_id: str, exit_code: int, timed_out: bool, **usage: float) -> None:
        attempt = self.running[attempt_id]
        if exit_code == NO_SPACE:
            raise EvidenceError(
                f"no space left for {attempt.folder}. Earlier evidence is intact; "
                "make room and run the same command again"
            )
        if exit_code < 0 and not timed_out and self._stop_arrives():
            return
        outcome = judge(attempt, exit_code, timed_out)
        status = Status.FAILED if "cause" in outcome else Status.SUCCEEDED
        self.writer.end(attempt, status, exit_code=exit_code, **usage, **outcome)
        del self.running[attempt_id]
        self.progress.show_ended(attempt)

    def _stop_arrives(self) -> bool:
        """A scheduler or a shutdown signals every process, in any order. A unit killed that way has not failed."""
        time.sleep(0 if self.stopping else POLL_SECONDS)
        return self.stopping

    def _close(self, cause: str) -> None:
        for attempt in self.running.values():
            self.writer.end(attempt, Status.INTERRUPTED, cause=cause)
        self.writer.seal()

    @contextlib.contextmanager
    def _fork_server(self) -> Iterator[subprocess.Popen[bytes]]:
        forked = [cell for cell in self.plan.cells if cell.device == "cpu"]
        preload = dict.fromkeys(module for cell in forked for module in cell.preload)
        with subprocess.Popen(
            [sys.executable, "-m", "replab.launchers.local.fork_server", self.plan.study, *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | WORKER_ENVIRONMENT,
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
