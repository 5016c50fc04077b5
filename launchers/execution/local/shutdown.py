"""What Python does on its way out, so that all which a unit has written reaches its files. A fork exits without it."""

import contextlib
import gc
import io
import os
import stat
import sys
from collections.abc import Collection

from replab.launchers.provenance.tree import is_library


def finalise(inherited_modules: Collection[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # The unit has closed it.
            stream.flush()
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    # The collector would miss those that a library holds, and might close a file before its buffer.
    files = _files_being_written()
    for name in reversed([name for name in list(sys.modules) if name == "__main__" or name not in inherited_modules]):
        _empty_if_own(getattr(sys.modules.get(name), "__dict__", {}))
    gc.collect()
    for file in files:
        with contextlib.suppress(Exception):
            file.close()


def _empty_if_own(names: dict[str, object]) -> None:
    """The latest names go first, so that a `__del__` still finds the module's imports."""
    if isinstance(file := names.get("__file__"), str) and not is_library(file):
        for key in reversed([key for key in list(names) if not key.startswith("__")]):
            names[key] = None


def _files_being_written() -> list[io.IOBase]:
    """Each layer comes before the one below it."""
    base = io.IOBase.__bases__[0]  # Checking against an abstract class would take far longer.
    files = [found for found in gc.get_objects() if issubclass(type(found), base) and _is_written(found)]
    depth: dict[type, int] = {io.TextIOWrapper: 0, io.BufferedWriter: 2, io.BufferedRandom: 2, io.FileIO: 3}
    return sorted(files, key=lambda file: depth.get(type(file), 1))


def _is_written(file: io.IOBase) -> bool:
    """Only of files on a disk, since closing a pipe or a socket could wait for ever."""
    with contextlib.suppress(Exception):
        return file.writable() and file.fileno() > 2 and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return False
