"""The SHA-256 of data files. As in git, a file whose size and times are as before is not read again."""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH116

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from replab.launchers.evidence.files import sha256_of
from replab.launchers.provenance import user_cache

#: A file that is younger than this could change again within the same tick of its file system's clock.
SETTLED_NS = 2 * 10**9
#: Files that are smaller than this together, and fewer than that, are read as quickly as their hashes would be.
FEW_BYTES, FEW_FILES = 2**16, 8


class Hashed(NamedTuple):
    sha256: str
    #: When the file last changed, by the clock that no program can set back.
    changed_ns: int


def hash_files(paths: Iterable[str]) -> dict[str, Hashed]:
    """Of absolute paths. Whatever is no readable, regular file is left out."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition("/")[0]].append(path)
    return {path: hashed for folder, files in by_folder.items() for path, hashed in _in_folder(folder, files).items()}


def _in_folder(folder: str, paths: list[str]) -> dict[str, Hashed]:
    """One cache file serves each folder, for all of this user's studies."""
    cache = user_cache.file_for("data", os.fsencode(folder))
    known = user_cache.load(cache) or {}
    found, fresh, now = {}, [], time.time_ns()
    for path in paths:
        try:
            status, name = os.stat(path), path[len(folder) :]
            if not stat.S_ISREG(status.st_mode):
                continue
            signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
            if known.get(name, "").startswith(signature):
                found[path] = Hashed(known[name][-64:], status.st_ctime_ns)
                continue
            found[path] = Hashed(sha256_of(Path(path)), os.stat(path).st_ctime_ns)
        except OSError:
            continue
        if now - found[path].changed_ns > SETTLED_NS:
            known[name] = signature + found[path].sha256
            fresh.append(status.st_size)
    if len(fresh) > FEW_FILES or sum(fresh) > FEW_BYTES:
        user_cache.save(cache, known)
    return found
