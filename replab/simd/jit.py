"""How kernels are compiled and cached."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

Function = Callable[..., Any]

#: For the helpers of a kernel. A call that is not inlined passes its vectors through memory.
inlined: Callable[[Function], Function] = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk.

    numba notices an edit to the kernel's own file alone, and would run stale helpers under a new commit's name. So the
    cache is keyed by every source file beside the kernel, and by this package's.
    """
    previous = numba.config.CACHE_DIR
    root = Path(previous) if previous else platformdirs.user_cache_path("replab") / "kernels"
    numba.config.CACHE_DIR = str(root / _digest(Path(inspect.getfile(function)).parent))
    try:
        return numba.njit(function, cache=True, error_model="numpy")
    finally:
        numba.config.CACHE_DIR = previous


@cache
def _digest(folder: Path) -> str:
    sources = sorted([*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")], key=lambda path: path.parts[-2:])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
