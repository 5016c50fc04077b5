"""Messages between the launcher and a fork server: JSON after its length, and with it any open files."""

import json
import socket
from collections.abc import Sequence
from typing import NamedTuple

from replab.launchers.model.config import Json

LENGTH_BYTES = 4


class Order(NamedTuple):
    """The launcher's request for one worker."""

    attempt_id: str
    task_file: str
    folder: str
    time_limit: float | None
    #: For a unit that needs a new interpreter: how to start it.
    command: list[str]
    #: Those that the server was not started with.
    variables: dict[str, str]


def send(channel: socket.socket, message: Json, descriptors: Sequence[int] = ()) -> None:
    content = json.dumps(message).encode()
    socket.send_fds(channel, [len(content).to_bytes(LENGTH_BYTES)], descriptors)
    channel.sendall(content)


def receive(channel: socket.socket) -> tuple[Json, list[int]] | None:
    """None once the other side has hung up."""
    try:
        length, descriptors, *_ = socket.recv_fds(channel, LENGTH_BYTES, 1)
        content = b""
        while len(content) < int.from_bytes(length) and (more := channel.recv(int.from_bytes(length) - len(content))):
            content += more
        return json.loads(content), descriptors
    except (ConnectionError, ValueError):
        return None
