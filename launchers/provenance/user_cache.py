"""The user's cache of what takes long to work out from a file. Without it, the work is done again."""

import contextlib
import hashlib
import marshal
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

#: A shorter file is parsed as quickly as it would be looked up.
FEW_BYTES = 1000


def file_for(kind: str, key: bytes) -> Path:
    # Not by platformdirs: a unit that saves a checkpoint runs this, and must load no library for it.
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "replab", kind, hashlib.sha256(key).hexdigest()[:32])


def load(file: Path) -> Any:
    """None if it is absent or damaged."""
    try:
        return marshal.loads(file.read_bytes())
    except (OSError, ValueError, EOFError, TypeError):
        return None


def save(file: Path, value: Any) -> None:
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.urandom(6).hex()}")
        draft.write_bytes(marshal.dumps(value))
        draft.replace(file)


def remembered(kind: str, question: str, source: bytes, work_out: Callable[[], Any]) -> Any:
    """Of a file of Python. The `question` has to hold all else that the answer depends on."""
    if len(source) < FEW_BYTES:
        return work_out()
    file = file_for(kind, b"\0".join([os.fsencode(sys.version), os.fsencode(question), source]))
    if (answer := load(file)) is None:
        answer = work_out()
        save(file, answer)
    return answer
