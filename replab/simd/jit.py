"""How kernels are compiled and cached."""

import ast
import contextlib
import hashlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import platformdirs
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
    previous = numba.config.CACHE_DIR
    root = Path(previous) if previous else platformdirs.user_cache_path("replab") / "kernels"
    folder = root / _digest(Path(inspect.getfile(function)).parent, function.__module__.partition(".")[0])
    numba.config.CACHE_DIR = str(folder)
    try:
        # Where it cannot write there, numba caches in a place that our digest does not guard, or raises.
        with contextlib.suppress(RuntimeError):
            cached = numba.njit(function, cache=True, error_model="numpy")
            if numba.config.DISABLE_JIT or Path(cached.stats.cache_path).is_relative_to(folder):
                return cached
    finally:
        numba.config.CACHE_DIR = previous
    _warn_once(f"cannot cache kernels in {root}, so every launch compiles them; NUMBA_CACHE_DIR names another folder")
    return numba.njit(function, error_model="numpy")


_warn_once = cache(warnings.warn)


@cache
def _digest(folder: Path, package: str) -> str:
    """Of the CPU, this package, the files beside the kernel, and all that those import from their own package."""
    sources = sorted(folder.glob("*.py"))
    home = next((path for path in (folder, *folder.parents) if path.name == package), folder)
    for source in sources:
        sources += sorted({path for path in _imports(source, home) if path not in sources and path.is_file()})
    sources += sorted(Path(__file__).parent.glob("*.py"))
    host = (llvmlite.binding.get_host_cpu_name(), get_host_cpu_features(), numba.__version__, llvmlite.__version__)
    target = repr((*host, numba.config.CPU_NAME, numba.config.CPU_FEATURES))
    return hashlib.sha256(target.encode() + b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def _imports(source: Path, home: Path) -> Iterator[Path]:
    """The files under `home` that a module's imports may stand for. Constants are compiled in, as helpers are."""
    with contextlib.suppress(SyntaxError):  # A broken script beside a kernel is not the kernel's fault.
        for node in ast.parse(source.read_bytes()).body:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                start = source.parents[level - 1] if (level := getattr(node, "level", 0)) else home.parent
                target = start.joinpath(*f"{getattr(node, 'module', None) or ''}.{alias.name}".split("."))
                for module in (target, target.parent):
                    if module.is_relative_to(home):
                        yield from (module.parent / f"{module.name}.py", module / "__init__.py")
