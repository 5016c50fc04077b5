"""Inside a worker: keeps the very bytes of each own file as it is loaded, whatever happens to the file afterwards."""

import hashlib
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import ClassVar

from replab.launchers.evidence.files import flush_to_disk, move_into_place
from replab.launchers.provenance.tree import Tree

CODE_FOLDER = "code"


class Recorder:
    current: ClassVar["Recorder | None"] = None

    def __init__(self, tree: Tree, batch: Path) -> None:
        self.tree, self.batch = tree, batch
        self.loaded: dict[str, str] = {}
        self.unstored: dict[str, bytes] = {}

    def start(self) -> None:
        Recorder.current = self
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, module: str) -> CodeType | None:
            path = os.path.abspath(loader.path)  # noqa: PTH100
            # Python's cache of compiled files would miss an edit that keeps the size and the second.
            return loader.source_to_code(self.read(path), path) if self.tree.name_of(path) else cached(loader, module)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        for module in list(sys.modules.values()):
            if (path := getattr(module, "__dict__", {}).get("__file__") or "").endswith(".py") and self.tree.name_of(
                path
            ):
                self.read(path)

    def read(self, path: str) -> bytes:
        source = Path(path).read_bytes()
        digest = self.loaded[self.tree.name_of(path) or path] = hashlib.sha256(source).hexdigest()
        self.unstored[digest] = source
        return source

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


def stored_in(raw: Path) -> dict[str, Path]:
    """Each stored version of a file, by its SHA-256."""
    return {path.stem: path for path in raw.glob(f"*/{CODE_FOLDER}/*.py")}
