"""How kernels are compiled and cached."""

import contextlib
import hashlib
import inspect
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features

Function = Callable[..., Any]

#: For the helpers of a kernel. A call that is not inlined passes its vectors through memory.
inlined: Callable[[Function], Function] = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)
#: For a helper that takes arrays, and is too long to compile again at every call.
called: Callable[[Function], Function] = numba.njit(error_model="numpy", no_cpython_wrapper=True)


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk in a folder for this source and this CPU.

    numba notices an edit to the kernel's own file alone, and would run stale helpers under a new commit's name. And two
    kinds of CPU that fill one of its folders at once can be handed each other's code.
    """
    if numba.config.DISABLE_JIT:
        return function
    previous = numba.config.CACHE_DIR
    root = Path(previous) if previous else platformdirs.user_cache_path("replab") / "kernels"
    folder = root / _digest(Path(inspect.getfile(function)).parent, function.__module__.partition(".")[0])
    numba.config.CACHE_DIR = str(folder)
    try:
        # Where it cannot write there, numba caches in a place that our digest does not guard, or raises.
        with contextlib.suppress(RuntimeError):
            cached = numba.njit(function, cache=True, error_model="numpy")
            if Path(cached.stats.cache_path).is_relative_to(folder):
                _cached.append(cached)
                return cached
    finally:
        numba.config.CACHE_DIR = previous
    _warn_once(f"cannot cache kernels in {root}, so every launch compiles them; NUMBA_CACHE_DIR names another folder")
    return numba.njit(function, error_model="numpy")


def has_compiled() -> bool:
    """Whether this process has missed a kernel in the cache."""
    return any(dispatcher.stats.cache_misses for dispatcher in _cached)


_cached: list[Any] = []
_warn_once = cache(warnings.warn)


@cache
def _digest(folder: Path, package: str) -> str:
    """Of the CPU, of this package and of the kernel's whole package: constants are compiled in, as helpers are."""
    own = next((path.rglob("*.py") for path in (folder, *folder.parents) if path.name == package), folder.glob("*.py"))
    sources = filter(Path.is_file, [*sorted(own), *sorted(Path(__file__).parent.glob("*.py"))])
    cpu = (get_host_cpu_name(), get_host_cpu_features(), numba.config.CPU_NAME, numba.config.CPU_FEATURES)
    return hashlib.sha256(repr(cpu).encode() + b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
