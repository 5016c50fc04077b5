"""Turns what a unit noted into the attempt's record of its code, data and libraries."""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH100, PTH110, PTH113, PTH116, PTH119, PTH120, PTH123

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.model.config import Json
from replab.launchers.model.options import About
from replab.launchers.model.source import UNSETTLED, Code, Source, VersionMap
from replab.launchers.provenance.data import DataFiles, texts_in
from replab.launchers.provenance.events import Events
from replab.launchers.provenance.libraries import Libraries
from replab.launchers.provenance.reading import LARGE_FOLDER, Reading
from replab.launchers.provenance.recorder import Notes, store_code, stored_in
from replab.launchers.provenance.tree import digests
from replab.launchers.provenance.watcher import LISTED, RAN, READ, UPDATED, fields_of
from replab.launchers.terminal import warn

SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".m", ".js", ".pl", ".rb", ".so", ".dylib")
#: These can write a file from C, as `torch.save` does.
UNSEEN_WRITERS = {"torch", "tensorflow", "safetensors", "xgboost", "lightgbm", "catboost", "pyarrow"}


class Origin:
    """One unit's notes, joined by those of its children."""

    def __init__(self, notes: Notes, source: Source, about: About, batch: Path) -> None:
        self.notes, self.batch = notes, batch
        runs = StudyFolder.holding(batch).runs
        self.files = DataFiles(source, about, runs, notes["given"].get("resources", {}), notes["cwd"])
        # Only folders, globs and files that are no data by themselves have to be remembered as named.
        plain = set(self.files.keep(filter(os.path.isfile, notes["declared"])))
        paths = set(notes["declared"]) - plain
        paths = paths if len(paths) <= LARGE_FOLDER else set(map(os.path.dirname, paths))
        self.declared = sorted(map(self.files.name_of, paths))
        self.named_inputs = [*self.files.declared, *notes["declared"]]
        self.files = self.files.declaring(self.declared)
        self.used: dict[str, dict[str, int]] = {use: _normalised(paths) for use, paths in notes["used"].items()}
        #: Files of code that ran, and that the unit's own importer did not load.
        self.executed: dict[str, int] = dict.fromkeys(notes["compiled"], 0)
        fields = fields_of(notes["journal"]) if notes["journal"] else []
        for use, path, stamp in zip(fields[::3], fields[1::3], map(int, fields[2::3]), strict=False):
            if use == READ and path.endswith((".py", ".pyc")):
                module = re.sub(r"__pycache__/([^./]+)\.[^/]*$", r"\1.py", os.path.normpath(path))
                self.executed[module] = 0 if path.endswith(".pyc") else stamp
            else:
                self.used[use].setdefault(os.path.normpath(path), stamp)
        for path, stamp in self.used[RAN].items():
            if path.endswith(SCRIPT_SUFFIXES) or _is_program(path):
                self.executed[path] = stamp
            else:
                self.used[UPDATED][path] = stamp
        for path in [path for path in self.used[READ] if path.endswith(".py")]:
            stamp = self.used[READ].pop(path)
            if self.files.tree.name_of(path) not in notes["code"]:
                self.executed[path] = stamp
        self.unsettled: list[str] = []

    @cached_property
    def code(self) -> VersionMap:
        """The SHA-256 of each file of the project that ran. All of them are then stored."""
        code, contents = dict(self.notes["code"]), {}
        inside = tuple(f"{root}/" for root in (*self.files.tree.roots, os.path.dirname(self.files.home)))
        for path in self.files.own(self.executed):
            if path.startswith(inside) and os.path.isfile(path) and (name := self.files.tree.name_of(path)):
                content, changed = Path(path).read_bytes(), os.stat(path).st_ctime_ns
                digest, stamp = hashlib.sha256(content).hexdigest(), self.executed[path]
                edited = changed != stamp if stamp else changed > self.notes["started"] * 1e9
                if code[name] != digest if name in code else edited:
                    self.unsettled.append(self.files.name_of(path))
                if code.setdefault(name, digest) == digest:
                    contents[digest] = content
        store_code(self.batch, contents)
        return dict(sorted(code.items()))

    def data(self, earlier: VersionMap, left_out: tuple[str, ...] = ()) -> VersionMap:
        """`earlier` has the data of the batch's other attempts. Nothing in the folders `left_out` is data."""
        notes, names_of_code = self.notes, set(map(os.path.basename, self.code))
        writes_unseen = self.used[RAN] or notes["unseen_readers"] or UNSEEN_WRITERS.intersection(notes["modules"])
        reading = Reading(self.files, notes["started"], bool(writes_unseen))
        reading.add_opened(*(_outside(self.used[use], left_out) for use in (READ, UPDATED, LISTED)))
        reading.add_named(text for _, text in texts_in(notes["given"]))
        reading.add_declared(self.named_inputs)
        for path in [path for path in reading.paths if os.path.basename(path) in names_of_code]:
            if self.files.tree.name_of(path) in self.code:
                del reading.paths[path]
        return reading.versions(earlier) | notes["values"] | dict.fromkeys(self.unsettled, UNSETTLED)

    @property
    def names_inputs(self) -> bool:
        named = (self.files.absolute(text) for _, text in texts_in(self.notes["given"]))
        by_config = any(os.path.exists(path) and not self.files.holds_project(path) for path in named)
        return bool(self.named_inputs or by_config)


class OriginWriter:
    """Puts the origins of one batch's attempts on record. It keeps what they have in common."""

    def __init__(self, writer: BatchWriter, variables: Mapping[str, str] = os.environ) -> None:
        """`variables` are those that the launch had."""
        self.variables = variables
        self.writer, self.plan, self.folder = writer, writer.batch.plan, StudyFolder.holding(writer.batch.folder)
        self.libraries = Libraries()
        self.code: dict[tuple[str, str], dict[str, str]] = {}
        self.data: VersionMap = {}
        self.has_warned = False

    def record(self, attempt: Attempt, notes: Notes | None, events: Events | None = None) -> Json:
        """Returns the fields for `BatchWriter.end`. A unit that was killed has left no `notes`."""
        if not notes:
            return {}
        assert self.plan.source
        source = replace(self.plan.source, packages=[*self.plan.source.packages, *attempt.unit.cell.own_modules])
        found = Origin(notes, source, self.plan.about, self.writer.batch.folder.absolute())
        modules = {*notes["modules"], *map(self.libraries.module_of, found.executed)} - set(source.packages)
        described: dict[str, Json] = {
            "code": self._code_of(found),
            "data": self._data_of(found, attempt),
            "libraries": self.libraries.versions(modules),
            "machine": notes["machine"],
        }
        fields: Json = {f"{event}_id": self.writer.describe(event, value) for event, value in described.items()}
        if found.declared:
            fields["declared"] = found.declared
        if notes["unseen_readers"] and not found.names_inputs:
            fields["unseen_readers"] = notes["unseen_readers"]
            if not self.has_warned and not self.plan.repeats:
                warn(
                    f"this study loads {', '.join(notes['unseen_readers'])}, which can read files without replab "
                    "seeing it. Name such files with inputs=[...] or run.input(path), so that a change to them is "
                    "noticed"
                )
            self.has_warned = True
        return fields

    def _code_of(self, found: Origin) -> Code:
        if unknown := found.code.items() - self.code.keys():
            stored = stored_in(self.folder.raw)
            self.code |= {(name, sha): digests(stored[sha].read_bytes(), name) for name, sha in unknown}
        return {name: self.code[name, sha] for name, sha in found.code.items()}

    def _data_of(self, found: Origin, attempt: Attempt) -> VersionMap:
        # The upstream attempt's id stands for its files.
        upstream = (self.folder.output_dir / other["folder"] for other in attempt.unit.upstream.values())
        data = found.data(self.data, tuple(f"{os.path.abspath(folder)}/" for folder in upstream))
        self.data |= {name: version for name, version in data.items() if version != UNSETTLED}
        if attempt.resumed_from:  # It rests on what its earlier attempts read, too.
            return checkpoints.header(self.folder.raw / self.plan.checkpoints[attempt.unit.id]).data | data
        return data


def _normalised(paths: dict[str, int]) -> dict[str, int]:
    return {os.path.normpath(p) if "/." in p or "//" in p or p[-1] == "/" else p: stamp for p, stamp in paths.items()}


def _outside(paths: dict[str, int], folders: tuple[str, ...]) -> dict[str, int]:
    return {path: stamp for path, stamp in paths.items() if not f"{path}/".startswith(folders)} if folders else paths


def _is_program(path: str) -> bool:
    """Some file systems mark every file as executable, so the first bytes decide."""
    if not (os.path.isfile(path) and os.access(path, os.X_OK | os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))
