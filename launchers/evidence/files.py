"""File operations that survive a power cut."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_under(folder: Path) -> list[str]:
    """Every file below a folder, as sorted relative paths."""
    start = len(str(folder)) + 1
    return sorted(f"{root}/{name}"[start:] for root, _, names in os.walk(folder) for name in names)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
    flush_to_disk(path)


def move_into_place(source: Path, target: Path) -> None:
    source.replace(target)
    flush_to_disk(target.parent)
