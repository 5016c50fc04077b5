"""Inside a unit's process: notes what the unit depends on. It imports nothing but the standard library."""

import contextlib
import hashlib
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar

from replab.launchers.evidence.files import flush_to_disk, move_into_place, scratch_of
from replab.launchers.model.config import Json
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.provenance import machine
from replab.launchers.provenance.tree import Tree

CODE_FOLDER = "code"


class Recorder:
    current: ClassVar["Recorder | None"] = None

    def __init__(self, source: Source | Any, about: About | Any, batch: Path | Any = None) -> None:
        self.tree, self.batch = (Tree.of(source), batch) if batch else (source, about)
        self.loaded: dict[str, str] = {}
        self.unstored: dict[str, bytes] = {}

    def start(self) -> None:
        """Call it once in a process, before any of the user's code is loaded."""
        Recorder.current = self
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, module: str) -> CodeType | None:
            path = os.path.abspath(loader.path)  # noqa: PTH100
            # Python's cache of compiled files would miss an edit that keeps the size and the second.
            return loader.source_to_code(self.read(path), path) if self.tree.name_of(path) else cached(loader, module)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        for module in list(sys.modules.values()):
            path = getattr(module, "__dict__", {}).get("__file__") or ""
            if path.endswith(".py") and self.tree.name_of(path):
                self.read(path)

    def begin_unit(self, folder: Path, given: object) -> None:
        """`given` holds the unit's `config` and `resources`. The files that they name are its data."""

    def add_input(self, path: str | os.PathLike[str]) -> None:
        """Count a file, a folder or a glob as the unit's data."""

    def read(self, path: str) -> bytes:
        """One of the study's own files, as this batch first saw it."""
        source = _pinned(path, self.batch)
        digest = self.loaded[self.tree.name_of(path) or path] = hashlib.sha256(source).hexdigest()
        self.unstored[digest] = source
        return source

    def origin(self) -> Json:
        """All that the unit has depended on so far, for `origin.record`."""
        return {"code": self.store(), "machine": machine.observe()}

    def checkpoint_origin(self) -> Json:
        """The same for a checkpoint's header, which has to hold the hashes of the data itself."""
        return self.origin()

    def store(self) -> dict[str, str]:
        """Put the versions that no batch holds yet into this one, and return the SHA-256 of each loaded file."""
        for digest in self.unstored.keys() - stored_in(self.batch.parent).keys() if self.unstored else ():
            draft = self.batch.parent.parent / ".staging" / f"{digest}.{os.getpid()}"
            draft.write_bytes(self.unstored[digest])
            flush_to_disk(draft)
            (self.batch / CODE_FOLDER).mkdir(exist_ok=True)
            move_into_place(draft, self.batch / CODE_FOLDER / f"{digest}.py")
        self.unstored.clear()
        return dict(sorted(self.loaded.items()))


def pin(source: Source, batch: Path) -> None:
    """Fix the study's file and all that it imports, so that an edit does not reach the batch's later units."""
    tree = Tree.of(source)
    with contextlib.suppress(SyntaxError):  # Each unit will report it.
        for name in tree.reached_from([source.file, *source.by_name]):
            _pinned(os.path.abspath(str(tree.find(name))), batch)  # noqa: PTH100


def _pinned(path: str, batch: Path) -> bytes:
    copy = scratch_of(batch) / hashlib.sha256(os.fsencode(path)).hexdigest()
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        draft = copy.with_suffix(f".{os.getpid()}")
        draft.write_bytes(Path(path).read_bytes())
        if not copy.exists():
            draft.replace(copy)
    return copy.read_bytes()


def stored_in(raw: Path) -> dict[str, Path]:
    """Each stored version of a file, by its SHA-256."""
    return {path.stem: path for path in raw.glob(f"*/{CODE_FOLDER}/*.py")}
