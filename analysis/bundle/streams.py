"""Reads files of any size a block at a time, also through their compression."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from replab.launchers.evidence.files import BLOCK_BYTES

#: By the bytes that such a file starts with.
COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ZIP = b"PK\x03\x04"


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(BLOCK_BYTES)


def is_text(path: Path) -> bool:
    start = start_of(path)
    return b"\0" not in start and not start.startswith(tuple(COMPRESSIONS))


def holds_any(path: Path, texts: Collection[str]) -> bool:
    """It looks into gzip, bzip2, xz and zip, which `.npz` and `.pt` are, and finds ASCII in UTF-16 and UTF-32 too."""
    wanted = [text.encode(errors="surrogateescape") for text in texts]
    if not wanted:
        return False
    overlap, tail = max(map(len, wanted)), b""
    with path.open("rb") as file:
        for block in _unpacked_blocks(file):
            searched = tail + block.replace(b"\0", b"")
            if any(text in searched for text in wanted):
                return True
            tail = searched[-overlap:]
    return False


def is_worth_compressing(path: Path) -> bool:
    """Deflating weights takes most of a bundle's time, and gains a few per cent."""
    sample = start_of(path)
    return len(sample) < BLOCK_BYTES or len(zlib.compress(sample, 1)) < 0.8 * len(sample)


def _unpacked_blocks(file: IO[bytes]) -> Iterator[bytes]:
    start = file.read(8)
    file.seek(0)
    try:
        if start.startswith(ZIP):
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    yield entry.filename.encode()
                    with archive.open(entry) as member:
                        yield from _unpacked_blocks(member)
            return
        for sign, open_compressed in COMPRESSIONS.items():
            if start.startswith(sign):
                with open_compressed(file) as content:
                    yield from _unpacked_blocks(content)
                return
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError):
        file.seek(0)  # It is damaged, or only starts like an archive.
    while block := file.read(BLOCK_BYTES):
        yield block
