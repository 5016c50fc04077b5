"""Inside a unit's process: notes what the unit depends on. It imports nothing but the standard library."""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import ClassVar, TypedDict

from replab.launchers.evidence.checkpoints import Header
from replab.launchers.evidence.files import flush_to_disk, scratch_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.model.config import Config
from replab.launchers.model.options import About
from replab.launchers.model.source import Source, VersionMap
from replab.launchers.provenance import machine, watcher
from replab.launchers.provenance.data import WRITTEN_LIST, home_of
from replab.launchers.provenance.tree import Tree, is_library

CODE_FOLDER = "code"
#: These open files from C, where no audit hook sees it.
UNSEEN_READERS = (
    *("pyarrow.parquet", "pyarrow.dataset", "pyarrow.feather", "pyarrow.csv", "polars", "duckdb"),
    *("h5py", "tables", "netCDF4", "cv2", "lmdb", "soundfile", "rasterio"),
)


class Notes(TypedDict):
    """All that a unit has used so far. `OriginWriter` makes the attempt's record of it."""

    #: The unit's `config` and `resources`, its working directory, and when it began.
    given: Mapping[str, Config]
    cwd: str
    started: float
    #: The SHA-256 of each own file that was loaded, and of each value that was given as data.
    code: VersionMap
    values: VersionMap
    #: What `run.input` named.
    declared: list[str]
    #: See `Watcher.used`. The unit's children write theirs into the journal.
    used: dict[str, dict[str, int]]
    journal: str
    #: The study's own compiled modules.
    compiled: list[str]
    #: The top-level modules that were imported, and those modules that open files from C.
    modules: list[str]
    unseen_readers: list[str]
    machine: machine.Kind


class Recorder:
    current: ClassVar["Recorder | None"] = None

    def __init__(self, source: Source, about: About, batch: Path) -> None:
        self.source, self.about, self.batch, self.tree = source, about, batch.absolute(), Tree.of(source)
        self.runs = StudyFolder.holding(self.batch).runs
        self.places = (str(self.runs), home_of(source), str(self.runs / WRITTEN_LIST))
        self.watcher = watcher.Watcher(*self.places)
        #: The SHA-256 of each own file that was loaded, and the contents that this process has not stored yet.
        self.loaded: dict[str, str] = {}
        self.unstored: dict[str, bytes] = {}
        #: The SHA-256 of each value that the unit was given as data, such as a notebook's global.
        self.values: dict[str, str] = {}
        self.declared: list[str] = []
        self.given: Mapping[str, Config] = {}
        self.cwd, self.started = str(Path.cwd()), time.time()
        self.journal = ""
        self.preloaded = set(sys.modules)
        #: The study's own compiled modules, among the modules that were looked at so far.
        self.compiled: list[str] = []
        self.looked_at: set[str] = set()

    def start(self) -> None:
        """Call it once in a process, before any of the user's code is loaded."""
        Recorder.current = self
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, module: str) -> CodeType | None:
            path = os.path.abspath(loader.path)  # noqa: PTH100
            if not self.tree.name_of(path) or path in self.watcher.written or path.startswith(self.watcher.runs):
                return cached(loader, module)
            # Python's cache of compiled files would miss an edit that keeps the size and the second.
            return loader.source_to_code(self.read(path), path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        self.watcher.start()

    def begin_unit(self, folder: Path, given: Mapping[str, Config]) -> None:
        """`given` holds the unit's `config` and `resources`. The files that they name are its data."""
        self.given, self.cwd, self.started = given, str(Path.cwd()), time.time()
        scratch = scratch_of(self.batch)
        self.journal = str(scratch / f"{folder.name}.journal")
        os.register_at_fork(after_in_child=lambda: setattr(self.watcher, "journal", self.journal))
        _keep_first(scratch / "site" / "sitecustomize.py", watcher.__file__)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(scratch / "site"), os.environ.get("PYTHONPATH")]))
        os.environ[watcher.VARIABLE] = "\n".join([self.journal, *self.places])

    def add_input(self, path: str | os.PathLike[str]) -> None:
        """Count a file, a folder or a glob as the unit's data."""
        self.declared.append(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100

    def add_value(self, name: str, sha256: str) -> None:
        self.values[name] = sha256

    def add_code(self, name: str, source: bytes) -> None:
        digest = self.loaded[name] = hashlib.sha256(source).hexdigest()
        self.unstored[digest] = source

    def read(self, path: str) -> bytes:
        """One of the study's own files, as this batch first saw it."""
        source = pinned(path, self.batch)
        self.add_code(self.tree.name_of(path) or path, source)
        return source

    def notes(self) -> Notes:
        modules = sys.modules.keys() - self.preloaded
        for paths in self.watcher.used.values():  # Most are libraries' own files. A fork inherits the shorter lists.
            for path in [path for path in list(paths) if is_library(path) and not self.tree.name_of(path)]:
                del paths[path]
        for path in [path for path in list(self.watcher.used[watcher.READ]) if path.startswith(self.watcher.runs)]:
            del self.watcher.used[watcher.READ][path]
        used = {use: paths.copy() for use, paths in self.watcher.used.items()}
        store_code(self.batch, self.unstored)
        self.unstored.clear()
        return Notes(
            given=self.given,
            cwd=self.cwd,
            started=self.started,
            code=self.loaded,
            values=self.values,
            declared=self.declared,
            used=used,
            journal=self.journal,
            compiled=self._own_compiled_modules(),
            modules=sorted({name.partition(".")[0] for name in modules}),
            unseen_readers=[name for name in UNSEEN_READERS if name in modules],
            machine=machine.observe(),
        )

    def checkpoint_origin(self) -> Header:
        """For a checkpoint's header. It holds the hashes of the data, since the unit may never come to its end."""
        from replab.launchers.provenance.origin import Origin

        found = Origin(self.notes(), self.source, self.about, self.batch)
        return Header(found.code, found.data({}), machine.observe())

    def _own_compiled_modules(self) -> list[str]:
        """A warm-up's modules are looked at once. In a fork, even reading them would copy their memory."""
        for name in sys.modules.keys() - self.looked_at:
            self.looked_at.add(name)
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            is_compiled = isinstance(path, str) and path.endswith(tuple(EXTENSION_SUFFIXES))
            if is_compiled and "/lib-dynload/" not in str(path) and self.tree.name_of(str(path)):
                self.compiled.append(str(path))
        return self.compiled


def current() -> Recorder | None:
    """That of this process, if it is a unit's or a warmed-up server's."""
    return Recorder.current


def note_input(path: str | os.PathLike[str]) -> None:
    """Count a file, a folder or a glob as the data of the unit that this process belongs to."""
    if recorder := current():
        recorder.add_input(path)


def checkpoint_origin() -> Header:
    """What the unit has depended on so far."""
    recorder = current()
    return recorder.checkpoint_origin() if recorder else Header()


def pin(source: Source, batch: Path) -> None:
    """Fix the study's file and all that it imports, so that an edit does not reach the batch's later units."""
    tree = Tree.of(source)
    with contextlib.suppress(SyntaxError):  # Each unit will report it.
        for name in tree.reached_from([source.file, *source.by_name]):
            pinned(os.path.abspath(str(tree.find(name))), batch)  # noqa: PTH100


def pinned(path: str, batch: Path, original: str = "") -> bytes:
    """The file as this batch first saw it. A cluster job gives `original`, the copy that was submitted."""
    copy = scratch_of(batch) / hashlib.sha256(os.fsencode(path)).hexdigest()
    _keep_first(copy, original or path)
    return copy.read_bytes()


def _keep_first(copy: Path, original: str) -> None:
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        draft = copy.with_suffix(f".{os.getpid()}")
        draft.write_bytes(Path(original).read_bytes())
        if not copy.exists():
            draft.replace(copy)


def store_code(batch: Path, contents: dict[str, bytes]) -> None:
    """Put the versions that no batch holds yet into this one. `contents` has each by its SHA-256."""
    # A mark in the scratch folder spares each later unit the search through all batches.
    marks = {digest: scratch_of(batch) / f"{digest}.stored" for digest in contents}
    if not (unmarked := {digest for digest, mark in marks.items() if not mark.exists()}):
        return
    drafts = {
        digest: marks[digest].with_suffix(f".{os.getpid()}") for digest in unmarked - stored_in(batch.parent).keys()
    }
    for digest, draft in drafts.items():
        draft.write_bytes(contents[digest])
    for digest, draft in drafts.items():
        flush_to_disk(draft)
        (batch / CODE_FOLDER).mkdir(exist_ok=True)
        draft.replace(batch / CODE_FOLDER / f"{digest}.py")
    if drafts:
        flush_to_disk(batch / CODE_FOLDER)
    for digest in unmarked:
        marks[digest].touch()


def stored_in(raw: Path) -> dict[str, Path]:
    """Each stored version of a file, by its SHA-256. All end in `.py`, also a shell script or a compiled module."""
    return {path.stem: path for path in raw.glob(f"*/{CODE_FOLDER}/*.py")}
