"""Which stored results came from other inputs than today's, and how to show that to the user."""

import ast
import difflib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.plan import Kept
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.source import code_versions, file_of
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance.inputs import Kind, inputs_of, origin_of
from replab.launchers.provenance.stored_code import stored_in
from replab.launchers.provenance.tree import files_of, imports_in
from replab.launchers.provenance.versions import IGNORED, KEY, NO_KEY, Change, Versions, key_changes
from replab.launchers.terminal.lists import abridged
from replab.pipeline.checks.present import Present

#: Attempts that came from other inputs than today's, each with what has changed.
Outdated = dict[Attempt, list[Change]]


class Inspector:
    def __init__(self, study: BaseStudy, evidence: Evidence, units: Iterable[Unit] = ()) -> None:
        """`units` are those that are about to be launched."""
        self.study, self.evidence = study, evidence
        self.present, self.versions = Present(study, evidence, units), Versions(evidence)
        self._found: dict[object, list[Change]] = {}

    def outdated(self, attempts: Iterable[Attempt], as_stored: bool = False) -> Outdated:
        """`as_stored` passes over whatever `code=keep` has said since."""
        found = {}
        for attempt in attempts:
            if not attempt.records_code:
                continue
            origin = origin_of(attempt), as_stored
            if origin not in self._found or attempt.unit.upstream:
                self._found[origin] = self._changes(attempt, as_stored)
            if self._found[origin]:
                found[attempt] = self._found[origin]
        return found

    def under_last_entry(self, attempts: Iterable[Attempt]) -> list[Attempt]:
        """Those that ran under the lock as it is now, with no amendment since."""
        if not (lock := self.study.registration):
            return []
        return [a for a in attempts if a.unit.cell.standing.protocol_hash == lock.hashes[-1] and not a.unit.exploratory]

    def _changes(self, attempt: Attempt, as_stored: bool) -> list[Change]:
        cell = attempt.unit.cell
        inputs = inputs_of(attempt) if as_stored else self.versions.inputs(attempt)
        changes = [Change(key, inputs[key], now) for key, now in self.present.changes(attempt, inputs).items()]
        of_config = [change for change in changes if change.input.kind is Kind.CONFIG]
        config_is_kept = not as_stored and any(self.versions.counts_for(change, cell) for change in of_config)
        # Single keys say more than the whole config does, and they are the same in every cell.
        if not config_is_kept and (of_keys := key_changes(cell, self.present.cells.get(cell.id, cell))):
            changes = [*(change for change in changes if change not in of_config), *of_keys]
        return changes if as_stored else [change for change in changes if not self.versions.counts_for(change, cell)]

    def describe(self, change: Change, attempt: Attempt) -> str:
        kind, name = change.input
        if kind is not Kind.CONFIG or not name.startswith(KEY):
            return self.present.describe(change.input, change.new, attempt)
        if change.new == IGNORED:
            return f"{name} (no longer part of the settings)"
        return f"{name} (new, with the default {change.new})" if change.old == NO_KEY else name

    def names(self, outdated: Outdated) -> list[str]:
        """Data comes first, since a change to it is the likeliest to be a surprise."""
        affected = by_change(outdated)
        ordered = sorted(affected, key=lambda change: (change.input.kind is not Kind.DATA, change.input))
        return list(dict.fromkeys(self.describe(change, affected[change][0]) for change in ordered))

    def named(self, outdated: Outdated) -> str:
        return abridged(self.names(outdated))

    def diff(self, outdated: Outdated) -> list[str]:
        """The lines in which the stored code differs from today's. Each file is shown once."""
        files = {file_of(c.input.name): attempts[-1] for c, attempts in by_change(outdated).items() if _is_code(c)}
        lines: list[str] = []
        for name, attempt in sorted(files.items()):
            old, new = self._texts(name, attempt)
            if old and new and b"\0" not in old + new:
                before, now = (text.decode(errors="replace").splitlines() for text in (old, new))
                lines += difflib.unified_diff(before, now, f"{name} (stored)", f"{name} (now)", n=1, lineterm="")
        return lines

    def records(self, outdated: Outdated, time: float) -> list[Kept]:
        """What has to be on record for these attempts to go on counting."""
        return [
            Kept(*change.input, change.old, change.new, time, self._brought(change, attempts[0]))
            for change, attempts in by_change(outdated).items()
        ]

    def _brought(self, change: Change, attempt: Attempt) -> list[tuple[str, str, str]]:
        """The code that a file has begun to import. A kept result depends on it, though it never loaded it."""
        name = change.input.name
        if not _is_code(change) or not name.endswith(".py"):
            return []
        try:
            before, now = (set(imports_in(ast.parse(text), name)) for text in self._texts(name, attempt))
            code = self.present.tree.reached_from(file for module in now - before for file in files_of(module))
        except (SyntaxError, ValueError):
            return []
        gained = {file: versions for file, versions in code.items() if file not in attempt.code}
        return [(Kind.CODE, file, version) for file, version in code_versions(gained).items()]

    def _texts(self, name: str, attempt: Attempt) -> tuple[bytes, bytes]:
        """A file as the attempt had it, and as it is now. Either is empty if it is not at hand."""
        stored = self._stored_code.get(attempt.code[name]["sha256"]) if name in attempt.code else None
        path = self.present.tree.find(name)
        now = self.study.held()[0].get(name, path.read_bytes() if path else b"")
        return stored.read_bytes() if stored else b"", now

    @cached_property
    def _stored_code(self) -> dict[str, Path]:
        return stored_in(self.evidence.folder.raw)


def changed_under_lock(study: BaseStudy, evidence: Evidence) -> list[str]:
    """The names of the inputs that are no longer as the results under the lock's last entry had them."""
    inspector = Inspector(study, evidence)
    outdated = inspector.outdated(inspector.under_last_entry(evidence.all_results), as_stored=True)
    return sorted({file_of(change.input.name) for change in by_change(outdated)})


def outdated_by_writes(study: BaseStudy, evidence: Evidence, units: Sequence[Unit], since: float) -> list[str]:
    """The data that attempts have left, since that time, in another version than earlier results of these cells read.

    A file that units make, such as a cache of prepared data, may be gone without harm. But it may come back changed.
    """
    written = {name for attempt in evidence.attempts if attempt.started > since for name in attempt.wrote}
    results = (attempt for key in {unit.cell.id for unit in units} for attempt in evidence.results.get(key, []))
    readers = [attempt for attempt in results if attempt.started <= since and not written.isdisjoint(attempt.data)]
    if not readers:
        return []
    changes = by_change(Inspector(study, evidence, units).outdated(readers))
    return sorted(written & {change.input.name for change in changes})


def by_change(outdated: Outdated) -> dict[Change, list[Attempt]]:
    affected = defaultdict(list)
    for attempt, changes in outdated.items():
        for change in changes:
            affected[change].append(attempt)
    return affected


def is_missing(change: Change) -> bool:
    """Whether a file or a library is gone. A notebook's names come and go with the code that uses them."""
    kind, name = change.input
    return change.new is None and kind is not Kind.UPSTREAM and not file_of(name).startswith("<")


def seconds_from_scratch(attempt: Attempt, attempts: Sequence[Attempt]) -> float:
    """A new version gets no checkpoint, so those of the unit's `attempts` that led up to this one count too.

    It is infinite if one of them was killed, which leaves no time on record.
    """
    seconds = attempt.wall_seconds or 0
    by_id = {other.id: other for other in attempts}
    while attempt.resumed_from:
        earlier = by_id.get(attempt.resumed_from)
        if not earlier or earlier.wall_seconds is None:
            return math.inf
        attempt, seconds = earlier, seconds + earlier.wall_seconds
    return seconds


def _is_code(change: Change) -> bool:
    return change.input.kind is Kind.CODE
