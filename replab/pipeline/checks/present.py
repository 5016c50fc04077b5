"""A study's inputs as they are now, to hold stored results against."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.source import VersionMap
from replab.launchers.model.units import Cell, Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance.data import DataFiles, split, texts_in
from replab.launchers.provenance.libraries import Libraries
from replab.launchers.provenance.reading import Reading
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.versions import Input, Inputs, Kind, config_version
from replab.launchers.terminal.lists import abridged

#: Inputs that are not as a result had them, each with its present version, or None if it is gone.
Changes = dict[Input, str | None]


class Present:
    def __init__(self, study: BaseStudy, evidence: Evidence, units: Iterable[Unit]) -> None:
        """`units` are those that are about to be launched. Their cells say where ignored keys point now."""
        self.study, self.evidence, self.source = study, evidence, study.source()
        self.units = {unit.id: unit for unit in units}
        self.cells = {unit.cell.id: unit.cell for unit in self.units.values()}
        self.tree, self.libraries = Tree.of(self.source), Libraries()
        self.held_code, self.held_values = study.held()
        self._files: dict[str, DataFiles] = {}
        self._versions: dict[object, str | None] = {}

    def changes(self, attempt: Attempt, inputs: Inputs) -> Changes:
        """`inputs` are the attempt's own, or those that a check has carried it over to."""
        now = {key: self._version(key, stored, attempt) for key, stored in inputs.items()}
        return {key: version for key, version in now.items() if version != inputs[key]}

    def files(self, cell: Cell) -> DataFiles:
        """For a cell that is not being launched, ignored keys point where they did."""
        resources = self.cells.get(cell.id, cell).resources
        if (key := repr(resources)) not in self._files:
            self._files[key] = DataFiles(self.source, self.study.about, self.evidence.folder.runs, resources)
        return self._files[key]

    def _version(self, key: Input, stored: str, attempt: Attempt) -> str | None:
        kind, name = key
        cell = attempt.unit.cell
        if kind == Kind.CONFIG:
            now = self.cells.get(cell.id, cell)
            return config_version(now) if self._config_change(self._stored_cells[stored], now) else stored
        if kind == Kind.UPSTREAM:
            upstream = self.units.get(attempt.unit.id, attempt.unit).upstream.get(name.rpartition(" (")[0])
            return upstream["attempt_id"] if upstream else None
        if attempt.batch.environment["hf_job"] and (kind == Kind.LIBRARY or split(name)[1].startswith("/")):
            return stored  # These were the container's, and say nothing about this machine's.
        if kind == Kind.DATA:
            return self._data(name, stored, attempt)
        if key not in self._versions:
            self._versions[key] = self.libraries.version(name) if kind == Kind.LIBRARY else self.code(name)
        return self._versions[key]

    def code(self, name: str) -> str | None:
        path = self.tree.find(name)
        if (source := self.held_code.get(name, path.read_bytes() if path else None)) is None:
            return None
        return self._fingerprints.get(hashlib.sha256(source).hexdigest()) or digests(source, name)["fingerprint"]

    def _data(self, name: str, stored: str, attempt: Attempt) -> str | None:
        files, plan = self.files(attempt.unit.cell).declaring(attempt.declared), attempt.batch.plan
        if (now := self.data(name, files)) == stored or name.startswith("<"):
            return now
        path = files.path_of(split(name)[1])
        if not split(name)[0] and not files.keep([path], files.is_declared(path)):
            return stored  # It has turned out to be no data.
        # The project may have moved away from data that lies beside it, or `not_inputs` may have grown.
        moved = now is None and plan.source and split(name)[1].startswith("../")
        source = replace(self.source, path=plan.source.path) if plan.source and moved else self.source
        if moved or plan.about.not_inputs != files.about.not_inputs:
            resources = self.cells.get(attempt.unit.cell.id, attempt.unit.cell).resources
            as_then = DataFiles(source, plan.about, Path(files.runs), resources).declaring(attempt.declared)
            return stored if self.data(name, as_then) == stored else now
        return now

    def data(self, name: str, files: DataFiles) -> str | None:
        if name.startswith("<"):
            return self.held_values.get(name)
        path = files.path_of(split(name)[1])
        if (key := (name, path, files.about.not_inputs, files.is_declared(path))) not in self._versions:
            self._versions[key] = (found := files.version(name)) and found.sha256
        return self._versions[key]

    def describe(self, key: Input, now: str | None, attempt: Attempt) -> str:
        """For a message: the input, with whatever helps the user to find the change."""
        kind, name = key
        if kind == Kind.CONFIG:
            return self._config_change(attempt.unit.cell, self.cells[name]) or "the config"
        if kind == Kind.LIBRARY:
            return f"{name} ({attempt.libraries.get(name, 'another version')}, now {now or 'not installed'})"
        if kind == Kind.UPSTREAM:
            return f"the upstream result {name.rpartition(' (')[0]}"
        if now is None:
            return f"{name} (gone)"
        if kind == Kind.CODE or not (split(name)[0] or name.startswith("${")):
            return name
        # The record holds one hash for a folder, so its files' times have to tell which of them changed.
        files = self.files(attempt.unit.cell).declaring(attempt.declared)
        members = [path for path in files.members(name) if os.path.exists(path)]  # noqa: PTH110
        newer = [os.path.relpath(path) for path in members if Path(path).stat().st_ctime > attempt.started]
        if not split(name)[0]:
            return f"{os.path.relpath(files.path_of(name))} ({name})"
        return f"the {name}" + (f" (newer: {abridged(newer)})" if newer else "")

    def _config_change(self, stored: Cell, cell: Cell) -> str:
        if gained := [key for key in cell.added if key not in stored.added]:
            return f"the config's keys (new, with a default: {', '.join(gained)})"
        return self.study.config_change(stored, cell)

    @cached_property
    def _stored_cells(self) -> dict[str, Cell]:
        return {config_version(cell): cell for batch in self.evidence.all_batches for cell in batch.plan.cells}

    @cached_property
    def _fingerprints(self) -> VersionMap:
        """Of each stored version of a file, by its SHA-256. They spare the parsing of files that are unchanged."""
        codes = {attempt.code_id: attempt.code for attempt in self.evidence.attempts}
        return {file["sha256"]: file["fingerprint"] for code in codes.values() for file in code.values()}


def known_data(study: BaseStudy, evidence: Evidence, cells: Iterable[Cell]) -> VersionMap:
    """For a lock: the present version of all data that stored results read, or that `inputs` or these cells name."""
    present, known = Present(study, evidence, ()), VersionMap()
    cells = list({repr((cell.resources, list(texts_in(cell.settings)))): cell for cell in cells}.values())
    names = {name for data in {a.data_id: a.data for a in evidence.attempts}.values() for name in data}
    for cell in cells:
        reading = Reading(files := present.files(cell))
        reading.add_named(text for _, text in texts_in([cell.settings, cell.resources]))
        reading.add_declared(files.declared)
        read = (name for name in names if files.keep([files.path_of(split(name)[1])]))
        known |= {name: version for name in read if (version := present.data(name, files))} | reading.versions({})
    return dict(sorted(known.items()))
