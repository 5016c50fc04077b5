"""A unit's checkpoint: one line of JSON that says what saved it, and then the unit's own bytes."""

import json
from pathlib import Path

from replab.launchers.evidence.files import CURVE_FILE, flush_to_disk, move_into_place
from replab.launchers.model.config import Json

FILE = "checkpoint.replab"


def save(folder: Path, content: bytes, origin: Json) -> None:
    """`origin` has the code and the kind of machine that saved it."""
    curve, draft = folder / CURVE_FILE, folder / f"{FILE}.draft"
    if curve.exists():
        flush_to_disk(curve)
    with draft.open("wb") as file:
        file.write(json.dumps(origin | {"curve_bytes": curve.stat().st_size if curve.exists() else 0}).encode() + b"\n")
        file.write(content)
    flush_to_disk(draft)
    move_into_place(draft, folder / FILE)


def header(folder: Path) -> Json:
    with (folder / FILE).open("rb") as file:
        return json.loads(file.readline())


def content(folder: Path) -> bytes:
    with (folder / FILE).open("rb") as file:
        file.readline()
        return file.read()


def curve_until_saved(folder: Path) -> bytes:
    size = header(folder)["curve_bytes"]
    return (folder / CURVE_FILE).read_bytes()[:size] if size else b""
