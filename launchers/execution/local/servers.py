"""The launcher's side of its fork servers."""

import contextlib
import select
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from replab.launchers.execution.local.messages import Order, receive, send
from replab.launchers.execution.local.waiting import Queued, ServerKey
from replab.launchers.model.config import Json

#: Runs a module with the options that this interpreter has, such as `-O`, as `multiprocessing` does.
PYTHON = (sys.executable, *subprocess._args_from_interpreter_flags(), "-P", "-m")  # type: ignore[attr-defined]
#: A server that waits for its first sweep, with the variables that it was started with.
_ahead: list[tuple[dict[str, str], subprocess.Popen[bytes], socket.socket]] = []


class ServerDiedError(Exception):
    pass


@dataclass(eq=False)
class Server:
    process: subprocess.Popen[bytes]
    channel: socket.socket
    server_key: ServerKey
    #: Whether it was asked to make any of the script's first imports.
    imports: bool
    ready: bool = False
    attempts: set[str] = field(default_factory=set)

    def fileno(self) -> int:
        return self.channel.fileno()


class Servers:
    def __init__(self, environment: Mapping[str, str], study: Json, preload: list[str]) -> None:
        """`environment` is that of all units, and `study` has the arguments of `worker.start_recording`."""
        self.environment, self.study, self.preload = environment, study, preload
        self.live: dict[ServerKey, Server] = {}
        self.leaving: list[Server] = []
        #: How many of the script's first imports can be shared. None is all of them.
        self.most_imports: int | None = None

    def provide(self, wanted: Mapping[ServerKey, Sequence[Queued]]) -> None:
        """Has a server for each of these settings, with those jobs to come. Any other ends with its last unit."""
        self.leaving = [server for server in self.leaving if server.process.poll() is None]
        for server in list(self.live.values()):
            if server.server_key not in wanted and not server.attempts:
                self._dismiss(server)
        for server_key, jobs in wanted.items():
            if server_key not in self.live:
                self.live[server_key] = self._start(server_key, jobs)

    def is_ready(self, server_key: ServerKey) -> bool:
        return server_key in self.live and self.live[server_key].ready

    def order(self, server_key: ServerKey, order: Order, batch_lock: int) -> None:
        server = self.live[server_key]
        server.attempts.add(order.attempt_id)
        with contextlib.suppress(ConnectionError):  # Its death shows when its answer is due.
            send(server.channel, order._asdict(), [batch_lock])

    def exits(self, patience: float) -> Iterator[Json]:
        """The workers that end within so many seconds."""
        for server in select.select(list(self.live.values()), [], [], patience)[0]:
            received = receive(server.channel)
            message = received[0] if received else {}
            if "attempt_id" in message:
                server.attempts.remove(message["attempt_id"])
                yield message
            elif message.get("ready"):
                server.ready = True
            elif server.imports and not server.ready:  # An import has spoilt it, or has ended it.
                self.most_imports = message.get("harmless_imports", 0)
                self._dismiss(server)
            else:
                raise ServerDiedError

    def close(self) -> None:
        for server in list(self.live.values()):
            self._dismiss(server)
        for server in self.leaving:
            server.process.wait()

    def _dismiss(self, server: Server) -> None:
        del self.live[server.server_key]
        server.channel.close()
        if not server.ready:  # It is not listening yet.
            server.process.terminate()
        self.leaving.append(server)

    def _start(self, server_key: ServerKey, jobs: Sequence[Queued]) -> Server:
        environment = {**self.environment, **dict(server_key)}
        fits = bool(self.preload) and bool(_ahead) and _ahead[-1][0] == environment
        process, ours = _ahead.pop()[1:] if fits else _spawn(environment)
        shares = bool(server_key) and (len(jobs) > 1 or bool(self.preload))
        share = {"study": self.study, "preload": self.preload, "most_imports": self.most_imports}
        share["config"] = jobs[0].unit.cell.delivery.exact
        send(ours, share if shares else {})
        return Server(process, ours, server_key, imports=shares and not self.preload and self.most_imports != 0)


def start_ahead(environment: dict[str, str], module: str) -> None:
    """Has a server import one of replab's modules while the sweep is still being planned. It ends with this process."""
    _ahead.append((environment, *_spawn(environment, module)))


def _spawn(environment: Mapping[str, str], *modules: str) -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [*PYTHON, "replab.launchers.execution.local.fork_server", str(theirs.fileno()), *modules],
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,
            stderr=sys.__stderr__,
            env=environment,
            start_new_session=True,
            pass_fds=[theirs.fileno()],
        )
    return process, ours
