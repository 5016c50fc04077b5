"""Imports what the units share, and then forks one process for each task that the launcher sends.

It reports each exit, and kills its workers when the launcher hangs up.
"""

import atexit
import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
import traceback
import weakref
from pathlib import Path
from typing import Any, NoReturn

from replab.launchers.evidence.files import STDERR_FILE, STDOUT_FILE
from replab.launchers.execution.local import worker
from replab.launchers.execution.local.messages import Order, receive, send
from replab.launchers.execution.local.orphans import adopt_orphans, children, die_with_parent, end_adopted
from replab.launchers.execution.local.task import clock_file, report_file
from replab.launchers.model.config import Json

MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
LONGEST_WAIT = 3600.0
LONGEST_LOADING = 300.0


class Child:
    def __init__(self, order: Order, started: float) -> None:
        self.order, self.started = order, started
        self.timed_out = False

    @property
    def began(self) -> float | None:
        """When its script had loaded. Only some units have to wait for imports, so that time does not count."""
        with contextlib.suppress(OSError, ValueError):
            return float(clock_file(self.order.task_file).read_text())
        return None

    @property
    def deadline(self) -> float | None:
        """While the script is loading, it is the earliest that the deadline can be."""
        if not self.order.time_limit or self.timed_out:
            return None
        return (self.began or min(time.monotonic(), self.started + LONGEST_LOADING)) + self.order.time_limit


class ForkServer:
    def __init__(self, launcher: socket.socket, warm_study: Any) -> None:
        self.launcher, self.warm_study = launcher, warm_study
        #: Processes that the imports or the warm-up have started.
        self.helpers = children()
        self.children: dict[int, Child] = {}

    def serve(self) -> None:
        adopt_orphans()
        wakeup, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        self._reply({"ready": True})
        try:
            while True:
                ready, _, _ = select.select([self.launcher.fileno(), wakeup], [], [], self._until_next_limit())
                if wakeup in ready:
                    os.read(wakeup, 4096)
                self._reap()
                self._enforce_time_limits()
                if self.launcher.fileno() in ready:
                    if not (received := receive(self.launcher)):
                        return
                    message, [batch_lock] = received
                    self._fork(Order(**message), batch_lock)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for pid in self.children:
                _kill_group(pid)
            for pid in self.children:
                os.waitpid(pid, 0)
            end_adopted(())

    def _fork(self, order: Order, batch_lock: int) -> None:
        """The worker shares the batch's lock, so that nobody seals the batch while it still writes."""
        started = time.monotonic()
        if not (pid := os.fork()):
            os.set_inheritable(batch_lock, True)
            self._become_worker(order)
        os.close(batch_lock)
        # Both sides set the group, so that it exists whichever runs first.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        self.children[pid] = Child(order, started)

    def _become_worker(self, order: Order) -> NoReturn:
        try:
            os.setpgid(0, 0)
            die_with_parent()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            self.launcher.close()
            for descriptor, name in ((1, STDOUT_FILE), (2, STDERR_FILE)):
                os.dup2(os.open(Path(order.folder, name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), descriptor)
            os.environ.update(order.variables)
            if order.command:
                os.execv(order.command[0], order.command)
            _undo_the_fork()
            worker.Worker(order.task_file).work(self.warm_study)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        while self.children:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                return
            if child := self.children.pop(pid, None):
                _kill_group(pid)  # Whatever the unit itself started must not write on.
                if not report_file(child.order.task_file).exists():  # It had no time to end them itself.
                    end_adopted({*self.children, *self.helpers})
                self._reply(
                    {
                        "attempt_id": child.order.attempt_id,
                        "exit_code": os.waitstatus_to_exitcode(status),
                        "timed_out": child.timed_out,
                        "wall_seconds": round(time.monotonic() - (child.began or child.started), 4),
                        "peak_memory_mb": round(usage.ru_maxrss / MAXRSS_PER_MB, 1),
                    }
                )

    def _until_next_limit(self) -> float | None:
        deadlines = [child.deadline for child in self.children.values() if child.deadline]
        return min(max(0, min(deadlines) - time.monotonic()), LONGEST_WAIT) if deadlines else None

    def _enforce_time_limits(self) -> None:
        for pid, child in self.children.items():
            if child.deadline and time.monotonic() >= child.deadline:
                child.timed_out = True
                _kill_group(pid)

    def _reply(self, message: Json) -> None:
        send(self.launcher, message)


def _undo_the_fork() -> None:
    """Where a copy of the server differs from a new process that has made the same imports."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False  # Such as the removal of a temporary folder that all the server's units use.


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def main(launcher: socket.socket) -> None:
    die_with_parent(signal.SIGTERM)
    gc.disable()
    for module in sys.argv[2:]:
        importlib.import_module(module)
    if not (received := receive(launcher)):
        return
    warm_study = None
    if request := received[0]:
        from replab.launchers.execution.local import sharing

        try:
            warm_study = sharing.prepare(**request)
        except sharing.SpoiltError as error:
            send(launcher, {"harmless_imports": error.harmless_imports})
            return
    gc.freeze()  # A collection in a worker would copy all this memory.
    gc.enable()
    ForkServer(launcher, warm_study).serve()


if __name__ == "__main__":
    with contextlib.suppress(SystemExit, ConnectionError), socket.socket(fileno=int(sys.argv[1])) as channel:
        main(channel)
    atexit._run_exitfuncs()
    os._exit(0)  # Tearing the libraries down would take half a second.
