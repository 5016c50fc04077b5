"""Collects what lets a reader trace a verdict: its table rows, their attempts, and the code that they loaded."""

import base64
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from replab.analysis.bundle.scanning import HIDDEN, named_in, without_secrets
from replab.analysis.tables.caveats import data_in_several_versions, versions_read
from replab.analysis.tables.files import Row, Table
from replab.analysis.verdicts.claim import Claim
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import sha256_of
from replab.launchers.evidence.plan import version_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.secrets import Secrecy, secrecy
from replab.launchers.provenance.stored_code import stored_in

#: These keep the file small enough to send.
MOST_ATTEMPTS, MOST_CELLS_OF_CSV, MOST_BYTES_OF_CODE = 1000, 50_000, 1_000_000
#: So many columns fit on a screen.
NARROW = 5
#: The folders of an absolute path, whose names may have spaces.
FOLDERS = re.compile(r"""(?<![^\s'"=(\[,])/(?:[^/\n'"=]*[^/\s'"=]/)+""")


class Selection(NamedTuple):
    """The rows of a table that are behind one verdict."""

    table: str
    wanted: Mapping[str, object]
    #: The attempts among those rows that the verdict used.
    used: frozenset[Attempt]


class Trail:
    def __init__(self, evidence: Evidence, claims: Sequence[Claim], tables: Mapping[str, Table]) -> None:
        self.evidence, self.raw, self.tables = evidence, evidence.folder.raw, tables
        self.by_id = {attempt.id: attempt for attempt in evidence.attempts}
        self._rows: dict[tuple[str, str], list[Row]] = {}
        self.selections: list[Selection] = []
        for selection in (selection for claim in claims for selection in self.selections_of(claim)):
            if selection not in self.selections:
                self.selections.append(selection)
        every = dict.fromkeys([*(attempt for claim in claims for attempt in claim.attempts), *evidence.attempts])
        self.attempts = {attempt.id: attempt for attempt in list(every)[:MOST_ATTEMPTS]}
        #: The metrics that the verdicts were decided on.
        self.deciding = list(dict.fromkeys(name for claim in claims for name in _metrics_in(claim.rule)))
        #: Lists of attempts of one cell: each that a verdict used, then all the others.
        self.used = list(dict.fromkeys(own for claim in claims for own in self.by_cell(claim.attempts)))
        counted = {attempt for own in self.used for attempt in own}
        self.unused = self.by_cell([attempt for attempt in self.attempts.values() if attempt not in counted])
        self.versions = {attempt.code_id: attempt.code for attempt in self.attempts.values() if attempt.code}
        self.files = {file["sha256"]: name for code in self.versions.values() for name, file in code.items()}
        self.sources, room = dict[str, str](), MOST_BYTES_OF_CODE
        for digest, path in sorted(stored_in(self.raw).items()):
            if digest in self.files and path.stat().st_size <= room and sha256_of(path) == digest:
                text, room = path.read_text("utf-8", "replace"), room - path.stat().st_size
                self.sources[digest] = "A compiled file." if "\0" in text else text
        self.sources = without_secrets(self.sources, self.files)

    def selections_of(self, claim: Claim) -> list[Selection]:
        used = {attempt.id: attempt for attempt in claim.attempts}
        selections = []
        for name, wanted in claim.rows:
            ids = {row.get("attempt_id") for row in self._wanted_rows(name, wanted)}
            selections.append(Selection(name, wanted, frozenset(used[key] for key in ids if key in used)))
        return selections

    def counts(self, attempt: Attempt) -> str:
        """For an attempt that no verdict uses: whether it counts, and if not, why."""
        if self.evidence.result_of(attempt.unit) is attempt:
            return "yes"
        if attempt.version < version_of(attempt.unit, self.evidence.versions):
            return "no, its unit started anew"
        return "no, an earlier result does" if attempt.status is Status.SUCCEEDED else "no"

    def data_read(self, attempts: Sequence[Attempt]) -> dict[Attempt, str]:
        """Which version each had of the data that the study's attempts had in several. It is empty if none is."""
        read = {attempt: versions_read(attempt, self._changing_data) for attempt in attempts}
        return read if any(read.values()) else {}

    @cached_property
    def _changing_data(self) -> list[str]:
        return data_in_several_versions(self.attempts.values())

    def by_cell(self, attempts: Sequence[Attempt]) -> list[tuple[Attempt, ...]]:
        cells: dict[str, list[Attempt]] = {}
        for attempt in sorted(attempts, key=lambda attempt: (attempt.unit.cell.name, attempt.unit.seed)):
            cells.setdefault(attempt.unit.cell.id, []).append(attempt)
        return list(map(tuple, cells.values()))

    def inputs(self, attempts: Sequence[Attempt]) -> dict[str, list[tuple[str, str]]]:
        """Each name with its hash or version. A name that the attempts had in two versions comes twice."""
        distinct = {(attempt.data_id, attempt.libraries_id): attempt for attempt in attempts}.values()
        return {
            "Data": sorted({item for attempt in distinct for item in attempt.data.items()}),
            "Libraries": sorted({item for attempt in distinct for item in attempt.libraries.items()}),
        }

    def rows(self, selection: Selection) -> Table:
        """Those of the units' versions that the verdict used, with `counted` as it holds for that verdict.

        A wide table starts with the seed and the numbers that decide.
        """
        name, wanted, used = selection
        versions = {attempt.unit.id: attempt.version for attempt in used}
        rows = []
        for row in self._wanted_rows(name, wanted):
            attempt = self.by_id.get(row.get("attempt_id", ""))
            if not attempt or attempt.unit.id not in versions:
                rows.append(row)
            elif attempt.version == versions[attempt.unit.id]:
                rows.append(row | {"counted": attempt in used})
        filled = [c for c in self.tables[name].columns if any(row.get(c) not in (None, "") for row in rows)]
        numbers = [c for c in filled if c not in wanted and any(isinstance(row.get(c), float) for row in rows)]
        deciding = [name for name in self.deciding if name in filled] or numbers[:3]
        first = [c for c in ("seed", *deciding, "attempt_id") if c in filled and len(filled) > NARROW]
        return Table(list(dict.fromkeys([*first, *filled])), rows)

    def _wanted_rows(self, name: str, wanted: Mapping[str, object]) -> list[Row]:
        key = name, repr(wanted)
        if key not in self._rows:
            self._rows[key] = [row for row in self.tables[name].rows if wanted.items() <= row.items()]
        return self._rows[key]

    def csv_address(self, table: Table) -> str | None:
        """The table as a link's address, so that it can be saved from the page. None if it is too large."""
        if len(table.rows) * len(table.columns) > MOST_CELLS_OF_CSV:
            return None
        rows = [row | {c: self.portable(str(row[c])) for c in ("cause", "notes") if row.get(c)} for row in table.rows]
        content = self.without_credentials(b"".join(Table(table.columns, rows).chunks()).decode())
        return f"data:text/csv;base64,{base64.b64encode(content.encode()).decode()}"

    def without_credentials(self, text: str) -> str:
        """Those that were typed into a config. They are long and random, so no other text holds one by chance."""
        for credential in self._credentials:
            text = text.replace(credential, HIDDEN)
        return text

    @cached_property
    def _credentials(self) -> set[str]:
        cells = {cell.id: cell for batch in self.evidence.batches for cell in batch.plan.cells}.values()
        named = set(named_in([[cell.settings, cell.resources] for cell in cells]))
        return {text for name, text in named if isinstance(text, str) and secrecy(name, text) is Secrecy.CREDENTIAL}

    def portable(self, text: str) -> str:
        """A command or a message without the folders of this machine."""
        return FOLDERS.sub("…/", text.replace(str(self.raw), "runs/raw"))


def _metrics_in(rule: Mapping[str, Any]) -> list[str]:
    parts = [rule, *rule.get("also", []), *rule.get("endpoints", {}).values()]
    return [part[key] for part in parts for key in ("metric", "select_by") if key in part]
