"""Imports a study once, then forks one process for each task that arrives on standard input.

It reports each exit on standard output, and kills its workers when that input closes.
"""

import contextlib
import gc
import json
import os
import pkgutil
import select
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TextIO

from replab.launchers.execution.local.orphans import adopt_orphans, children, die_with_parent, end_adopted
from replab.launchers.execution.local.worker import ORIGIN_FILE, STDERR_FILE, STDOUT_FILE, load, work
from replab.launchers.model.config import Config
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance import machine
from replab.launchers.provenance.environment import usable_cores
from replab.launchers.provenance.recorder import Recorder

MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
LONGEST_WAIT = 3600.0


@dataclass
class Child:
    task: Config
    started: float
    timed_out: bool = False

    @property
    def deadline(self) -> float | None:
        limit = self.task["time_limit"]
        return self.started + limit if limit and not self.timed_out else None


class ForkServer:
    def __init__(self, study: BaseStudy | None, replies: TextIO) -> None:
        #: Without one, each worker loads the study in a fresh interpreter.
        self.study = study
        #: Processes that importing the study started.
        self.helpers = children()
        self.replies = replies
        self.children: dict[int, Child] = {}

    def serve(self) -> None:
        adopt_orphans()
        wakeup, wakeup_writer = os.pipe()
        os.set_blocking(wakeup_writer, False)
        signal.set_wakeup_fd(wakeup_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        self._reply({"ready": True})
        unread = b""
        try:
            while True:
                ready, _, _ = select.select([0, wakeup], [], [], self._until_next_limit())
                if wakeup in ready:
                    os.read(wakeup, 4096)
                self._reap()
                self._enforce_time_limits()
                if 0 in ready:
                    if not (data := os.read(0, 2**16)):
                        return
                    *lines, unread = (unread + data).split(b"\n")
                    for line in lines:
                        self._fork(json.loads(line))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for pid in self.children:
                _kill_group(pid)
            for pid in self.children:
                os.waitpid(pid, 0)
            end_adopted(())

    def _fork(self, task: Config) -> None:
        started = time.monotonic()
        if not (pid := os.fork()):
            self._become_worker(task)
        # Both sides set the group, so that it exists whichever runs first.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        self.children[pid] = Child(task, started)

    def _become_worker(self, task: Config) -> NoReturn:
        try:
            os.setpgid(0, 0)
            die_with_parent()
            adopt_orphans()  # So the server adopts a unit's processes only once the unit has ended.
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            self.replies.close()
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for descriptor, name in ((1, STDOUT_FILE), (2, STDERR_FILE)):
                os.dup2(os.open(Path(task["folder"], name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), descriptor)
            os.environ.update(task["variables"])
            if self.study and task["device"] == "cpu":  # CUDA and Metal do not survive a fork.
                work(self.study, task)
            with tempfile.TemporaryFile() as request:
                request.write(json.dumps(task).encode())
                request.seek(0)
                os.dup2(request.fileno(), 0)
            os.execv(sys.executable, [sys.executable, "-P", "-m", "replab.launchers.execution.local.worker"])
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
                if not Path(child.task["folder"], ORIGIN_FILE).exists():  # It had no time to end them itself.
                    end_adopted({*self.children, *self.helpers})
                self._reply(
                    {
                        "attempt_id": child.task["attempt_id"],
                        "exit_code": os.waitstatus_to_exitcode(status),
                        "timed_out": child.timed_out,
                        "wall_seconds": round(time.monotonic() - child.started, 4),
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

    def _reply(self, message: Config) -> None:
        print(json.dumps(message), file=self.replies, flush=True)


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _call(name: str) -> None:
    with contextlib.suppress(Exception):
        if callable(loaded := pkgutil.resolve_name(name)):
            loaded()


def _has_compiled() -> bool:
    return (jit := sys.modules.get("replab.simd.jit")) is not None and jit.has_compiled()


def _compile_side_by_side(warm_ups: list[str]) -> None:
    """Fill the kernels' cache on every core. Each helper takes the next warm-up, as one byte from a pipe."""
    if (count := min(len(warm_ups), usable_cores())) < 2:
        return
    tickets, writer = os.pipe()
    os.write(writer, bytes(range(min(len(warm_ups), 256))))
    os.close(writer)
    helpers = []
    for _ in range(count):
        if not (pid := os.fork()):
            try:
                die_with_parent()
                while ticket := os.read(tickets, 1):
                    _call(warm_ups[ticket[0]])
            finally:
                os._exit(0)
        helpers.append(pid)
    for pid in helpers:
        os.waitpid(pid, 0)
    os.close(tickets)


def _warm_up(preload: list[str]) -> None:
    """In order. Once one has had to compile, so will the rest."""
    rest = list(preload)
    while rest:
        _call(rest.pop(0))
        if _has_compiled():
            break
    _compile_side_by_side([name for name in rest if ":" in name])
    for name in rest:
        _call(name)


def _preloaded(source: Config, batch: str, preload: list[str]) -> BaseStudy | None:
    """What fails here fails again in each worker, where it is recorded as that attempt's failure."""
    try:
        study = load(source, batch)
    except (Exception, SystemExit):
        return None
    _warm_up(preload)
    with contextlib.suppress(OSError):
        assert Recorder.current
        Recorder.current.store()
    machine.observe()
    return study


def main(request: Config) -> None:
    die_with_parent(signal.SIGTERM)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # An import that prints must not be taken for a reply.
    gc.disable()
    study = _preloaded(**request) if request else None
    gc.freeze()
    gc.enable()
    with contextlib.suppress(BrokenPipeError):
        ForkServer(study, replies).serve()
    os._exit(0)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
