"""A study's inputs as they are now, to hold stored results against."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.options import About
from replab.launchers.model.secrets import is_env_file
from replab.launchers.model.source import ABSENT, Source, VersionMap, code_versions, file_of, with_text
from replab.launchers.model.units import Cell, Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance.comparing import Found, version_to_compare
from replab.launchers.provenance.data import (
    FILES_IN,
    LINK,
    MADE,
    NAMES_IN,
    PLACELESS,
    PRESENCE,
    VARIABLE,
    DataFiles,
    split,
    texts_in,
)
from replab.launchers.provenance.imports import now_own
from replab.launchers.provenance.inputs import Input, Inputs, Kind, config_version
from replab.launchers.provenance.libraries import FILES_OF, Libraries
from replab.launchers.provenance.reading import DataRecord
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.variables import variable_in, why_left_out
from replab.launchers.provenance.written import Written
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
        self.variables = study.environment()
        self._files: dict[str, DataFiles] = {}
        self._replaced: dict[str, VersionMap] = {}
        self._versions: dict[object, str | None] = {}

    def changes(self, attempt: Attempt, inputs: Inputs) -> Changes:
        """`inputs` are the attempt's own, or those that a check has carried it over to."""
        now = {key: self._version(key, stored, attempt) for key, stored in inputs.items()}
        return {key: version for key, version in now.items() if version != inputs[key]}

    def files(self, cell: Cell) -> DataFiles:
        """For a cell that is not being launched, ignored keys point where they did."""
        cell = self.cells.get(cell.id, cell)
        paths = [text for _, text in texts_in(cell.settings) if "/" in text]
        if (key := repr((cell.resources, paths))) not in self._files:
            self._files[key] = self._files_of(cell, self.source, self.study.about)
        return self._files[key]

    def _files_of(self, cell: Cell, source: Source, about: About) -> DataFiles:
        runs = self.evidence.folder.runs.resolve()
        return DataFiles(source, about, runs, cell.resources, variables=self.variables, settings=cell.settings)

    @cached_property
    def written(self) -> Written:
        found = Written()
        found.add_attempts([*self.evidence.attempts, *self.evidence.discarded], self.files)
        return found

    def _version(self, key: Input, stored: str, attempt: Attempt) -> str | None:
        kind, name = key
        cell = attempt.unit.cell
        if kind is Kind.CONFIG:
            now = self.cells.get(cell.id, cell)
            return config_version(now) if self._config_change(self._stored_cells[stored], now) else stored
        if kind is Kind.UPSTREAM:
            upstream = self.units.get(attempt.unit.id, attempt.unit).upstream.get(name.rpartition(" (")[0])
            return upstream["attempt_id"] if upstream else None
        if attempt.batch.environment["hf_job"] and (kind is Kind.LIBRARY or _is_the_machines(name)):
            return stored  # These were the container's, and say nothing about this machine's.
        if kind is Kind.DATA:
            return self._data(name, stored, attempt)
        if kind is Kind.LIBRARY and name in self._replaced_libraries(attempt):
            return "a copy in the project"
        if key not in self._versions:
            self._versions[key] = self.libraries.version(name) if kind is Kind.LIBRARY else self.code(name)
        return self._versions[key]

    def code(self, name: str) -> str | None:
        """For a name of `code_versions`."""
        file = file_of(name)
        path = self.tree.find(file)
        source = self.held_code.get(file, path.read_bytes() if path else None)
        if source is None:
            return None
        known = code_versions({file: self._digests.get(hashlib.sha256(source).hexdigest(), {"fingerprint": ""})})
        return known.get(name) or code_versions({file: with_text(digests(source, file))}).get(name, "unreadable")

    def _replaced_libraries(self, attempt: Attempt) -> VersionMap:
        """Those in whose place the attempt's code would now import files of the project."""
        if attempt.code_id not in self._replaced:
            modules = now_own(attempt.code, self.tree, self.libraries.sites)
            self._replaced[attempt.code_id] = self.libraries.versions(modules)
        return self._replaced[attempt.code_id]

    def _data(self, name: str, stored: str, attempt: Attempt) -> str | None:
        files = self.files(attempt.unit.cell).declaring(attempt.declared)
        if name.startswith("<") or self._found(name, files) == stored:
            return self._found(name, files)
        kind, place = split(name)
        if kind == VARIABLE:
            is_in_identity = place in attempt.unit.cell.delivery.variables
            is_left_out = is_in_identity or why_left_out(place, {}, files.about.not_inputs)
            return stored if is_left_out else self._found(name, files)
        if kind in PLACELESS:
            return self._found(name, files) or stored  # A cluster's job may have a program that this machine lacks.
        path = files.path_of(place)
        if files.is_excluded(path) or self._was_so_at_its_launch(name, stored, attempt):
            return stored
        if variable_in(place) and not files.variables.get(variable_in(place)):
            return stored  # It is the variable that has changed.
        if kind in (NAMES_IN, FILES_IN):
            path = files.folder_and_glob(place)[0]
            if self._found(name, files, without_written=True) == stored:
                return stored
        elif not attempt.watcher and path in self.written:
            return stored  # When it ran, whatever a unit wrote was no data.
        now = self.data(name, files)
        is_as_left = now is not None and self.written.is_as_left(path, now)
        found = Found(now, path in self.written, is_as_left, files.is_cached(path), is_env_file(path))
        return version_to_compare(kind, stored, found)

    def _was_so_at_its_launch(self, name: str, stored: str, attempt: Attempt) -> bool:
        """The project may have moved away from data that lies beside it, or `not_inputs` may have grown."""
        plan, cell = attempt.batch.plan, self.cells.get(attempt.unit.cell.id, attempt.unit.cell)
        has_moved = split(name)[1].startswith("../") and self._found(name, self.files(cell)) is None
        if not has_moved and plan.about.not_inputs == self.study.about.not_inputs:
            return False
        source = replace(self.source, path=plan.source.path) if plan.source and has_moved else self.source
        as_then = self._files_of(cell, source, plan.about).declaring(attempt.declared)
        return stored in (self._found(name, as_then), self.data(name, as_then))

    def data(self, name: str, files: DataFiles) -> str | None:
        """The version that an attempt would put on record now."""
        return self._found(name, files, without_written=split(name)[0] == NAMES_IN)

    def _found(self, name: str, files: DataFiles, without_written: bool = False) -> str | None:
        if name.startswith("<"):
            return self.held_values.get(name)
        path = files.path_of(split(name)[1])
        key = (name, path, files.about.not_inputs, files.is_declared(path), without_written)
        if key not in self._versions:
            found = files.version(name, self.written if without_written else ())
            self._versions[key] = found.sha256 if found else None
        return self._versions[key]

    def describe(self, key: Input, now: str | None, attempt: Attempt) -> str:
        """For a message: the input, with whatever helps the user to find the change."""
        kind, name = key
        if kind is Kind.CONFIG:
            return self._config_change(attempt.unit.cell, self.cells[name]) or "the config"
        if kind is Kind.LIBRARY and now and name.startswith(FILES_OF):
            return f"the {name}"
        if kind is Kind.LIBRARY:
            return f"{name} ({attempt.libraries.get(name, 'another version')}, now {now or 'not installed'})"
        if kind is Kind.UPSTREAM:
            return f"the upstream result {name.rpartition(' (')[0]}"
        if kind is Kind.CODE:
            return f"{file_of(name)} (gone)" if now is None else name if name == file_of(name) else f"the {name}"
        return self._describe_data(name, now, attempt)

    def _describe_data(self, name: str, now: str | None, attempt: Attempt) -> str:
        (kind, place), stored = split(name), attempt.data.get(name)
        files = self.files(attempt.unit.cell).declaring(attempt.declared)
        if now is None or kind == PRESENCE:
            return f"{place if kind == PRESENCE else name} (gone)"
        if kind in (*PLACELESS, LINK):
            return f"the {name} ({stored}, now {now})" if stored else f"the {name}"
        if kind in (NAMES_IN, FILES_IN):
            # The record holds one hash for a folder, so its files' times have to tell which of them changed.
            paths = [Path(path) for path in files.members(name) if path not in self.written and Path(path).exists()]
            newer = [os.path.relpath(path) for path in paths if path.stat().st_ctime > attempt.started]
            return f"the {name}" + (f" (newer: {abridged(newer)})" if newer else "")
        shown = f"{os.path.relpath(files.path_of(place))} ({place})" if place.startswith("${") else place
        return f"{shown} (new)" if stored == ABSENT and kind != MADE else shown

    def _config_change(self, stored: Cell, cell: Cell) -> str:
        if gained := [key for key in cell.added if key not in stored.added]:
            return f"the config's keys (new, with a default: {', '.join(gained)})"
        return self.study.config_change(stored, cell)

    @cached_property
    def _stored_cells(self) -> dict[str, Cell]:
        return {config_version(cell): cell for batch in self.evidence.all_batches for cell in batch.plan.cells}

    @cached_property
    def _digests(self) -> dict[str, dict[str, str]]:
        """Of each stored version of a file, by its SHA-256. They spare the parsing of files that are unchanged."""
        codes = {attempt.code_id: attempt.code for attempt in self.evidence.attempts}
        return {file["sha256"]: file for code in codes.values() for file in code.values()}


def _is_the_machines(name: str) -> bool:
    kind, place = split(name)
    return kind in PLACELESS or place.startswith(("/", "~")) or bool(variable_in(place))


def known_data(study: BaseStudy, evidence: Evidence, cells: Iterable[Cell]) -> VersionMap:
    """For a lock: the present version of all data that stored results read, or that `inputs` or these cells name."""
    present, known = Present(study, evidence, ()), VersionMap()
    cells = list({repr((cell.resources, list(texts_in(cell.settings)))): cell for cell in cells}.values())
    records = {attempt.data_id: attempt.data for attempt in evidence.attempts}.values()
    names = {name for data in records for name, version in data.items() if version != ABSENT}
    for cell in cells:
        files = present._files_of(cell, present.source, study.about)
        for name in names:
            kind, path = split(name)[0], files.path_of(split(name)[1])
            is_users = not (files.is_excluded(path) or files.is_cached(path) or path in present.written)
            if kind in ("", NAMES_IN, FILES_IN) and is_users and (version := present.data(name, files)):
                known[name] = version
        record = DataRecord(files, written=lambda: present.written)
        named = files.possible_data(path for path in files.named if not files.places.holds_project(path))
        named = [path for path in named if path not in present.written and not files.is_cached(path)]
        record.add_files(dict.fromkeys([*named, *record.declared(files.declared)], ""))
        known |= record.versions
    return dict(sorted(known.items()))
