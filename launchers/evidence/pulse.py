"""A sign of life that any shared file system carries, and a lock that is built on it.

`flock` is local to a node on GPFS, and on some mounts of Lustre and NFS. So a process that holds a flock also keeps
a small file changing: its pulse. Its own node goes by the flock, and every other node by the pulse.
"""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from replab.launchers.evidence.files import flock
from replab.launchers.terminal import warn

BEAT_SECONDS = 5.0
LOOK_SECONDS = 0.25
#: A pulse has stopped when it was watched for this long. That outlasts the minute for which clients cache a file.
SILENCE_SECONDS = 90.0
#: Clocks differ by less, or Slurm and Kerberos would not work. An older beat is watched for a few beats' time only.
OLD_SECONDS = 300.0
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Beat(NamedTuple):
    #: By the clock of its own node.
    time: float
    node: str

    @property
    def is_foreign(self) -> bool:
        return self.node != this_node()

    @property
    def is_old(self) -> bool:
        return time.time() - self.time > OLD_SECONDS


class Pulse:
    """Creates its file, or raises FileExistsError, and rewrites it from a thread until it is stopped."""

    def __init__(self, path: Path) -> None:
        self.path, self.node = path, this_node()
        self.stopped = threading.Event()
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self._beat()
        self.thread = threading.Thread(target=self._keep_beating, daemon=True)
        self.thread.start()

    def stop(self) -> None:
        """Removes the file, unless another node has taken it over."""
        if self.stopped.is_set():
            return
        self.stopped.set()
        self.thread.join()
        with contextlib.suppress(OSError):
            os.close(self.descriptor)
            if (beat := last_beat(self.path)) and beat.node in (self.node, ""):  # A full disk leaves it empty.
                self.path.unlink()

    def _keep_beating(self) -> None:
        while not self.stopped.wait(BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        # A file system that fails now may take the next beat. The text keeps its length, so it needs no new room.
        with contextlib.suppress(OSError):
            os.pwrite(self.descriptor, f"{time.time():014.3f} {self.node}".encode(), 0)
            os.close(os.dup(self.descriptor))  # A network file system sends what was written at every close.


def this_node() -> str:
    """Names the reach of a flock. A host's name alone will not do, since machines and containers may share one."""
    return f"{os.uname().nodename} {this_kernel()}"


def this_kernel() -> str:
    return BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""


def last_beat(path: Path) -> Beat | None:
    try:
        text = path.read_text(errors="replace")  # Unlike `stat`, opening a file makes NFS ask its server.
    except FileNotFoundError:
        return None
    moment, _, node = text.partition(" ")
    try:
        return Beat(float(moment), node)
    except ValueError:  # It is being created, or a power cut has emptied it.
        return Beat(0.0, "")


def seems_alive(path: Path) -> bool:
    """Whether another node has beaten lately. This answers at once and trusts the clocks, so it only informs."""
    beat = last_beat(path)
    return beat is not None and beat.is_foreign and not beat.is_old


def is_alive(path: Path) -> bool:
    """Whether another node keeps the pulse beating. It watches until the file changes, is removed, or stays silent."""
    first = last_beat(path)
    if first is None or not first.is_foreign:
        return False
    few_beats = 3 * BEAT_SECONDS
    silence = few_beats if first.is_old else SILENCE_SECONDS
    # Looks are counted, not timed: while the file system hangs, nobody can beat.
    for look in range(round(silence / LOOK_SECONDS)):
        if look == round(few_beats / LOOK_SECONDS):
            host = first.node.partition(" ")[0]
            warn(f"a launch on {host} shows no sign of life. After {silence:.0f} s of silence, it counts as dead")
        time.sleep(LOOK_SECONDS)
        if (latest := last_beat(path)) != first:
            return latest is not None
    return False


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """A lock among the processes of all nodes, in a folder that exists. One whose holder has died is taken over."""
    with path.open("a") as file:
        flock(file.fileno(), fcntl.LOCK_EX, path.parent)
        pulse = _pulse_when_free(path.with_name(f"{path.name}.pulse"))
        try:
            yield
        finally:
            pulse.stop()


def _pulse_when_free(path: Path) -> Pulse:
    while True:
        with contextlib.suppress(FileExistsError):
            return Pulse(path)
        # A pulse that was removed meanwhile may be followed by a new one at any moment, which has to stay.
        beat = last_beat(path)
        if beat and not is_alive(path) and last_beat(path) == beat:
            path.unlink(missing_ok=True)
