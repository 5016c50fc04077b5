"""What the benchmarks share."""

import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import Lab


def one_core() -> None:
    """Call this before importing a numerical library."""
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")})
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rate_of(work: Callable[[], int]) -> float:
    """`work` returns how much it did."""
    started = time.perf_counter()
    return work() / (time.perf_counter() - started)


@contextmanager
def scratch_lab() -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            yield lab
        finally:
            lab.close()


def timed_command(lab: Lab, *command: str) -> tuple[float, float]:
    """Its seconds, and the peak memory in MB of the largest of its processes."""
    started = time.perf_counter()
    usage = _usage_of(lab, command)
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def cost_of(lab: Lab, *command: str) -> str:
    usage = _usage_of(lab, command)
    return f"{usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, {usage.ru_maxrss / 1024:.0f} MB"


def _usage_of(lab: Lab, command: tuple[str, ...]) -> resource.struct_rusage:
    process = lab.start(*command)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(output)
    return usage
