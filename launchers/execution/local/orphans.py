"""Keeps helper processes from outliving the launch, and a unit's processes from outliving the unit."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Collection

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


def die_with_parent(number: signal.Signals = signal.SIGKILL) -> None:
    """Have Linux signal this process when its parent dies. Elsewhere helpers notice by their closed input alone."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(number))


def adopt_orphans() -> None:
    """Have Linux make this process the parent of any descendant that loses its own, daemons included."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def children() -> set[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Far quicker than listing every process.
    except (ChildProcessError, AttributeError):
        return set()
    import psutil

    return {child.pid for child in psutil.Process().children()}


def end_adopted(known: Collection[int]) -> None:
    """Kill every child but the known ones, and so in turn all of theirs."""
    while adopted := children().difference(known):
        for pid in adopted:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
