"""Inside a unit's process: notes the code that it loads. It imports nothing but the standard library."""

import hashlib
import os
import sys
import time
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from replab.launchers.evidence.checkpoints import Header
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.model.config import Config
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.provenance import events, machine, user_cache
from replab.launchers.provenance.notes import Notes
from replab.launchers.provenance.stored_code import pinned, store_code
from replab.launchers.provenance.tree import Tree
from replab.launchers.provenance.watching import unwatched

#: A process has at most one.
_started: "list[Recorder]" = []


class Recorder:
    def __init__(self, source: Source, about: About, batch: Path) -> None:
        self.source, self.about, self.batch, self.tree = source, about, batch.absolute(), Tree.of(source)
        self.runs = StudyFolder.holding(self.batch).runs
        #: The SHA-256 of each own file that was loaded, and the contents that this process has not stored yet.
        self.loaded: dict[str, str] = {}
        self.unstored: dict[str, bytes] = {}
        #: The SHA-256 of each value that the unit was given as data, such as a notebook's global.
        self.values: dict[str, str] = {}
        self.given: Mapping[str, Config] = {}
        self.cwd, self.started = str(Path.cwd()), time.time()
        self.folder: Path | None = None
        #: As they were before any of the user's code ran.
        self.variables = dict(os.environ)
        self.preloaded = set(sys.modules)
        #: The last checkpoint's, and how much of the journal it covers.
        self._header: Header | None = None
        self._covered = 0

    def start(self) -> None:
        """Call it once in a process, before any of the user's code is loaded."""
        _started.append(self)
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, module: str) -> CodeType | None:
            path = os.path.abspath(loader.path)  # noqa: PTH100
            if not self.tree.name_of(path) or self._is_generated(path):
                return cached(loader, module)
            # Python's cache of compiled files would miss an edit that keeps the size and the second.
            source = self.read(path)
            if type(loader).source_to_code is not SourceFileLoader.source_to_code:  # As a type checker's hook does.
                return loader.source_to_code(source, path)
            with unwatched():
                question = f"{path} {sys.flags.optimize}"
                return user_cache.remembered("compiled", question, source, lambda: loader.source_to_code(source, path))

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]

    def _is_generated(self, path: str) -> bool:
        """Whether the unit has written it, perhaps with other content than the unit before it."""
        if path.startswith(f"{self.runs}/"):
            return True
        with unwatched():
            is_recent = Path(path).exists() and Path(path).stat().st_ctime > self.started - 2
            return bool(is_recent and self.folder and path in events.writes_of(self.folder))

    def begin_unit(self, folder: Path, given: Mapping[str, Config]) -> None:
        """`given` holds the unit's `config` and `resources`."""
        self.folder, self.given, self.cwd, self.started = folder, given, str(Path.cwd()), time.time()

    def add_value(self, name: str, sha256: str) -> None:
        self.values[name] = sha256

    def add_code(self, name: str, source: bytes) -> None:
        digest = self.loaded[name] = hashlib.sha256(source).hexdigest()
        self.unstored[digest] = source
        self._header = None

    def read(self, path: str) -> bytes:
        """One of the study's own files, as this batch first saw it."""
        source = pinned(path, self.batch)
        self.add_code(self.tree.name_of(path) or path, source)
        return source

    def notes(self) -> Notes:
        modules = sys.modules.keys() - self.preloaded
        store_code(self.batch, self.unstored)
        self.unstored.clear()
        return Notes(
            given=self.given,
            cwd=self.cwd,
            started=self.started,
            code=self.loaded,
            values=self.values,
            modules=sorted({name.partition(".")[0] for name in modules}),
            machine=machine.observe(),
        )

    def checkpoint_origin(self) -> Header:
        """It holds the hashes of the data, since the launcher may never see the unit's end."""
        if not self.folder:
            return Header()
        with unwatched():
            # Few units need these, and each would pay for their import.
            from replab.launchers.provenance.dependencies import BatchContext, Dependencies
            from replab.launchers.provenance.written import Written

            with events.journal_of(self.folder).open("rb") as journal:
                journal.seek(self._covered)
                latest = journal.read()
            self._covered += len(latest)
            if not self._header or any(self._may_be_input(event) for event in events.parsed(latest).all):
                # What other attempts have written is not known here.
                launch = BatchContext(self.source, self.about, self.batch, self.variables, Written)
                found = Dependencies(self.notes(), events.events_of(self.folder), launch)
                self._header = Header(found.code, found.data(), machine.observe())
        return self._header

    def _may_be_input(self, event: events.Event) -> bool:
        return event.use not in events.WRITES and not event.path.startswith(f"{self.runs}/")


def current() -> Recorder | None:
    """That of this process, if it is a unit's or a fork server's."""
    return _started[0] if _started else None


def checkpoint_origin() -> Header:
    """What the unit has depended on so far."""
    recorder = current()
    return recorder.checkpoint_origin() if recorder else Header()
