"""Puts on record what each attempt of a batch depended on, and what it wrote."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import scratch_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.model.config import Json
from replab.launchers.model.source import Code, Source, VersionMap, with_text
from replab.launchers.provenance import written
from replab.launchers.provenance.data import DataFiles
from replab.launchers.provenance.dependencies import BatchContext, Dependencies
from replab.launchers.provenance.events import WRITES, Events, read_journal
from replab.launchers.provenance.libraries import Libraries
from replab.launchers.provenance.notes import Notes
from replab.launchers.provenance.roles import Role
from replab.launchers.provenance.stored_code import stored_in
from replab.launchers.provenance.tree import digests
from replab.launchers.provenance.written import Written


class OriginWriter:
    def __init__(self, writer: BatchWriter, variables: Mapping[str, str] = os.environ) -> None:
        """`variables` are those that the launch had."""
        self.writer, self.plan, self.variables = writer, writer.batch.plan, variables
        self.batch = writer.batch.folder.resolve()
        self.folder = StudyFolder.holding(self.batch)
        self.libraries = Libraries()
        self._code: dict[tuple[str, str], dict[str, str]] = {}
        self._found: dict[str, Path] = {}
        self._written, self._batches_seen = Written(), 0
        #: The journals that will not grow, and whose writes are in `_written`.
        self._absorbed: set[str] = set()

    def record(self, attempt: Attempt, notes: Notes | None, events: Events) -> tuple[Json, list[str]]:
        """Returns the fields for `BatchWriter.end`, and the files of code that were edited under the attempt.

        A unit that was killed has left no `notes`, and gets no inputs.
        """
        cell = attempt.unit.cell
        assert self.plan.source
        source = replace(self.plan.source, packages=[*self.plan.source.packages, *cell.own_modules])
        all_written = cache(lambda: self._all_written(source))
        launch = BatchContext(source, self.plan.about, self.batch, self.variables, all_written, self._found)
        upstream = (self.folder.output_dir / other["folder"] for other in attempt.unit.upstream.values())
        origin = Dependencies(
            notes or _stand_in(attempt), events, launch, tuple(f"{folder.resolve()}/" for folder in upstream)
        )
        described: dict[str, Json] = {}
        if notes:
            modules = set(notes["modules"]) - set(source.packages)
            described = {
                "code": self._code_of(origin),
                "data": self._data_of(origin, attempt),
                "libraries": self.libraries.versions(modules, origin.roles[Role.LIBRARY]),
                "machine": notes["machine"],
                "left_out": origin.reasons(),
            }
        if wrote := written.record_of(origin.usages, origin.files):
            described["wrote"] = wrote
        self._written.add_paths(path for path, usage in origin.usages.items() if usage.changed)
        self._absorbed.add(attempt.id)
        fields: Json = {f"{event}_id": self.writer.describe(event, value) for event, value in described.items()}
        return fields | {"watcher": events.watcher, "declared": origin.declared}, origin.edited

    def _code_of(self, origin: Dependencies) -> Code:
        if unknown := origin.code.items() - self._code.keys():
            stored = stored_in(self.folder.raw)
            self._code |= {(name, sha): digests(stored[sha].read_bytes(), name) for name, sha in unknown}
        code = {name: self._code[name, sha] for name, sha in origin.code.items()}
        return code | {name: with_text(code[name]) for name in origin.read_as_text}

    def _data_of(self, origin: Dependencies, attempt: Attempt) -> VersionMap:
        if attempt.resumed_from:  # It rests on what its earlier attempts read, too.
            return checkpoints.header(self.folder.raw / self.plan.checkpoints[attempt.unit.id]).data | origin.data()
        return origin.data()

    def _all_written(self, source: Source) -> Written:
        """By the attempts on record, and by those that are running, also in other jobs."""
        staging = scratch_of(self.batch).parent
        # A batch that starts or is sealed changes the time of this folder.
        if (batches := staging.stat().st_mtime_ns) != self._batches_seen:
            self._batches_seen = batches
            about, runs = self.plan.about, self.folder.runs
            self._written.add_attempts(
                [attempt for batch in Evidence(self.folder).batches for attempt in batch.attempts.values()],
                lambda cell: DataFiles(source, about, runs, cell.resources, variables=self.variables),
            )
        for journal in staging.glob("*/*.journal"):
            if journal.stem not in self._absorbed:
                self._written.add_paths(read_journal(journal, WRITES).writes)
        return self._written


def _stand_in(attempt: Attempt) -> Notes:
    cell = attempt.unit.cell
    given = {"config": cell.settings, "resources": cell.resources}
    return Notes(given=given, cwd=os.getcwd(), started=attempt.started, code={}, values={}, modules=[], machine={})  # noqa: PTH109
