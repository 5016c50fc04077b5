"""A unit's checkpoint: one line of JSON that says what saved it, and then the unit's own bytes."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from replab.launchers.evidence.files import CURVE_FILE, flush_to_disk, replacing
from replab.launchers.model.source import VersionMap

FILE = "checkpoint.replab"


@dataclass(frozen=True)
class Header:
    """What the unit had depended on when it saved the checkpoint, and how long its curve was then."""

    #: The SHA-256 of each file.
    code: VersionMap = field(default_factory=dict)
    data: VersionMap = field(default_factory=dict)
    machine: dict[str, str] = field(default_factory=dict)
    curve_bytes: int = 0


def save(folder: Path, content: bytes, origin: Header) -> None:
    if (curve := folder / CURVE_FILE).exists():
        flush_to_disk(curve)
        origin = replace(origin, curve_bytes=curve.stat().st_size)
    with replacing(folder / FILE) as draft, draft.open("wb") as file:
        file.write(json.dumps(vars(origin)).encode() + b"\n")
        file.write(content)


def header(folder: Path) -> Header:
    with (folder / FILE).open("rb") as file:
        return Header(**json.loads(file.readline()))


def content(folder: Path) -> bytes:
    with (folder / FILE).open("rb") as file:
        file.readline()
        return file.read()


def curve_until_saved(folder: Path) -> bytes:
    size = header(folder).curve_bytes
    return (folder / CURVE_FILE).read_bytes()[:size] if size else b""
