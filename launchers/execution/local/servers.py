"""The launcher's side of its fork servers: which imports they share, and when a new one takes over."""

import atexit
import os
import select
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

from replab.launchers.execution.local.messages import receive, send
from replab.launchers.execution.local.worker import PYTHON
from replab.launchers.model.config import Json, fingerprint
from replab.launchers.model.source import Source
from replab.launchers.provenance.tree import is_library

THREAD_VARIABLES = (
    *(f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
)
WORKER_VARIABLES = {
    # glibc would hand each large array back to the system, and fault its pages in again at the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "PYTHONUNBUFFERED": "1",  # What a killed unit printed is evidence too.
    "PYTHONFAULTHANDLER": "1",
}


class ServerDiedError(Exception):
    pass


@dataclass(eq=False)
class Server:
    process: subprocess.Popen[bytes]
    channel: socket.socket
    #: Of all that it was started with, its steps aside.
    setting: str
    #: The imports that it makes, as `shared_imports.Step` lists them.
    steps: list[Any]
    ready: bool = False
    attempts: set[str] = field(default_factory=set)

    def fileno(self) -> int:
        return self.channel.fileno()

    def stop(self) -> None:
        self.process.terminate()
        self.channel.close()
        self.process.wait()


class Servers:
    """The newest server starts the workers. An older one lives on until its own have ended."""

    #: For each setting, the imports on which all units so far agree.
    agreed: ClassVar[dict[str, list[Any]]] = {}
    #: A Python program that sweeps in a loop gets the last server back. It holds nothing but libraries.
    idle: ClassVar[list[Server]] = []

    def __init__(self, study: str, source: Source, threads: int, warm_up: Json | None) -> None:
        self.source, self.warm_up = source, warm_up
        self.variables = _environment(threads)
        # Installing or removing a library changes the time of its folder.
        installed = [Path(entry).stat().st_mtime_ns for entry in sys.path if is_library(entry) and Path(entry).exists()]
        path = source.path, source.behind
        self.setting = fingerprint([study, path, warm_up, self.variables, installed, str(Path.cwd())])
        self.live: list[Server] = []
        while self.idle:
            server = self.idle.pop()
            self.live.append(server) if server.process.poll() is None else server.stop()

    def ready_for(self, variables: dict[str, str]) -> Server | None:
        """The server for a unit with these variables of its own. It is None for as long as that one is starting."""
        setting = f"{self.setting} {variables}"
        steps, newest = self.agreed.get(setting, []), self.live[-1] if self.live else None
        if not newest or (newest.setting, newest.steps) != (setting, steps):
            self.live.append(newest := self._start(setting, steps, variables))
        for server in [server for server in self.live[:-1] if not server.attempts]:
            self.live.remove(server)
            server.stop()
        return newest if newest.ready else None

    def learn(self, server: Server, steps: list[Any]) -> None:
        """Take in the imports that one of its units made."""
        pairs = zip(self.agreed.get(server.setting, steps), steps, strict=False)
        self.agreed[server.setting] = [step for step, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]

    def exits(self, patience: float) -> Iterator[tuple[Server, Json]]:
        """The workers that end within so many seconds."""
        for server in select.select(self.live, [], [], patience)[0]:
            received = receive(server.channel)
            if received and "attempt_id" in received[0]:
                server.attempts.remove(received[0]["attempt_id"])
                yield server, received[0]
            elif received and received[0]["steps"] == len(server.steps):
                server.ready = True
            elif server.steps and not server.ready:  # One of its imports cannot be shared, so another takes over.
                self.learn(server, server.steps[: received[0]["steps"] if received else 0])
                self.live.remove(server)
                server.stop()
            else:
                raise ServerDiedError

    def close(self) -> None:
        if self.live and self.live[-1].ready and not self.live[-1].attempts and not self.warm_up:
            self.idle.append(self.live.pop())
        for server in self.live:
            server.stop()

    def _start(self, setting: str, steps: list[Any], variables: dict[str, str]) -> Server:
        environment = self.variables | variables
        if self.warm_up and self.live and self.live[-1].setting == _unused(environment):
            server = self.live.pop()
        else:
            # The units that made these imports before have put on record what they print.
            server = _spawn(environment, quiet=bool(steps))
        send(server.channel, {"source": asdict(self.source), "steps": steps, "warm_up": self.warm_up})
        return replace(server, setting=setting, steps=steps)


def start_ahead(module: str) -> None:
    """Has a server import one of replab's modules while the launch is planned. Only a warm-up may take it over."""
    Servers.idle.append(_spawn(_environment(threads=1), quiet=False, imports=[module]))


def _environment(threads: int) -> dict[str, str]:
    return dict(os.environ) | WORKER_VARIABLES | dict.fromkeys(THREAD_VARIABLES, str(threads))


def _unused(environment: dict[str, str]) -> str:
    """The setting of a server that has had no request yet."""
    return fingerprint([environment, str(Path.cwd())])


def _spawn(environment: dict[str, str], quiet: bool, imports: Sequence[str] = ()) -> Server:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [*PYTHON, "replab.launchers.execution.local.fork_server", str(theirs.fileno()), *imports],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL if quiet else sys.__stderr__,
            stderr=subprocess.DEVNULL if quiet else sys.__stderr__,
            env=environment,
            start_new_session=True,
            pass_fds=[theirs.fileno()],
        )
    return Server(process, ours, _unused(environment), [])


@atexit.register
def _stop_idle() -> None:
    for server in Servers.idle:
        server.stop()
