"""File operations that survive a power cut."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from replab.launchers.model.config import Json, fingerprint
from replab.launchers.model.errors import EvidenceError, InputError

Record = TypeVar("Record")

CURVE_FILE = "curve.jsonl"
RESULT_FILE = "result.json"
STDOUT_FILE = "stdout.txt"
STDERR_FILE = "stderr.txt"
BLOCK_BYTES = 2**20
#: What file managers, spreadsheets and network file systems leave in any folder that they touch.
LITTER = re.compile(
    r"(?:^|/)(?:\.DS_Store|\._[^/]*|__MACOSX|Thumbs\.db|[Dd]esktop\.ini|\.directory|@eaDir|\.ipynb_checkpoints"
    r"|\.~lock\.[^/]*#|~\$[^/]*|\.nfs[0-9a-f]{8,}|[^/]*:Zone\.Identifier)(?:/|$)"
)


def scratch_of(batch: Path) -> Path:
    """A folder for what a running batch needs and what is no evidence. Sealing the batch removes it."""
    return batch.parent.parent / ".staging" / f"{batch.name}.scratch"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_checked(path: Path, sha256: str | None) -> bytes:
    if not path.exists():
        raise EvidenceError(f"{path} was removed; `replab verify` lists all damage")
    content = path.read_bytes()
    if sha256 and hashlib.sha256(content).hexdigest() != sha256:
        raise EvidenceError(f"{path} was changed after it was recorded; `replab verify` lists all damage")
    return content


def files_under(folder: Path) -> list[str]:
    """Every regular file below a folder, litter aside, as sorted relative paths."""
    start = len(str(folder)) + 1
    paths = (f"{root}/{name}" for root, _, names in os.walk(folder) for name in names)
    return sorted(path[start:] for path in paths if not LITTER.search(path[start:]) and os.path.isfile(path))  # noqa: PTH113


def is_a_report(path: Path) -> bool:
    """Whether replab wrote this file. Every release's report has this statement in its script."""
    return path.is_file() and b"document.body.dataset.drawn = figures.length" in path.read_bytes()


def tail_of(path: Path, size: int = 2**14) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size)


def read_manifest(path: Path) -> Json | None:
    """A manifest's content, if it is there and still matches the hash that it carries."""
    try:
        manifest = json.loads(path.read_bytes())
        content = {key: value for key, value in manifest.items() if key != "sha256"}
        return manifest if manifest["sha256"] == fingerprint(content) else None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, AttributeError):
        return None


def text_blocks(path: Path) -> Iterator[str]:
    """Each block is some whole lines. Encoded with `surrogateescape`, they give the file's bytes again."""
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            yield block.decode(errors="surrogateescape")


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
    flush_to_disk(path)


def append_lines(path: Path, records: Sequence[object]) -> None:
    """Adds a line of JSON for each dataclass."""
    if records:
        with path.open("ab+", buffering=0) as file:
            file.seek(max(0, file.tell() - 1))
            after_torn_line = b"" if file.read() in (b"", b"\n") else b"\n"
            file.write(after_torn_line + "".join(json.dumps(vars(record)) + "\n" for record in records).encode())
        flush_to_disk(path)


def read_lines(path: Path, kind: Callable[..., Record]) -> list[Record]:
    """`kind` has to be immutable, since a launch reads the same lines several times and gets the same records."""
    records = (_record_in(line, kind) for line in (path.read_bytes().splitlines() if path.exists() else []))
    return [record for record in records if record is not None]


@lru_cache(maxsize=2**14)
def _record_in(line: bytes, kind: Callable[..., Record]) -> Record | None:
    try:
        return kind(**json.loads(line))
    except (ValueError, TypeError):  # Half a line, from a kill.
        return None


def move_into_place(source: Path, target: Path) -> None:
    source.replace(target)
    flush_to_disk(target.parent)


@contextlib.contextmanager
def replacing(target: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Gives a file to write, beside `target` or in the folder `drafts`. Once it is whole, it takes that place."""
    draft = (drafts or target.parent) / f"{target.name}.{os.getpid()}.draft"
    try:
        yield draft
        flush_to_disk(draft)
        move_into_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def flock(descriptor: int, operation: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        raise
    except OSError as error:
        raise InputError(
            f"the file system of {folder} has no working flock ({error.strerror}), which keeps two launches apart: "
            "mount it with locks, or choose another output_dir"
        ) from error
