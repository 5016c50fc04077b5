"""The way back from a verdict: its table rows, their attempts, and the code that made them."""

import base64
import inspect
import pkgutil
import re
from collections.abc import Mapping, Sequence

from replab.analysis.tables import Table
from replab.analysis.verdicts import Claim
from replab.launchers.code.recorder import stored_in
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.files import sha256_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.units import fingerprint

#: These keep the file small enough to send.
MOST_ATTEMPTS, MOST_CELLS_OF_CSV, MOST_BYTES_OF_CODE = 1000, 50_000, 1_000_000
#: The folders of an absolute path, whose names may have spaces.
FOLDERS = re.compile(r"""(?<![^\s'"=(\[,])/(?:[^/\n'"=]*[^/\s'"=]/)+""")


class Trail:
    def __init__(self, evidence: Evidence, claims: Sequence[Claim], tables: Mapping[str, Table]) -> None:
        self.raw = evidence.folder.raw
        self.tables = {name: self._without_paths(table) for name, table in tables.items()}
        self.selections = {self.anchor(rows): rows for claim in claims for rows in claim.rows}
        names = sorted({claim.code_name for claim in claims if claim.code})
        self.rules = {name: inspect.getsource(pkgutil.resolve_name(name)) for name in names}
        every = dict.fromkeys([*(attempt for claim in claims for attempt in claim.attempts), *evidence.attempts])
        self.attempts = {attempt.id: attempt for attempt in list(every)[:MOST_ATTEMPTS]}
        self.cells: dict[str, list[Attempt]] = {}
        for attempt in sorted(self.attempts.values(), key=lambda a: (a.unit.cell.name, a.unit.seed)):
            self.cells.setdefault(attempt.unit.cell.id, []).append(attempt)
        self.versions = {attempt.code_id: attempt.code for attempt in self.attempts.values() if attempt.code}
        #: For each file's hash, its name and its text, which is None if it is damaged or there is no more room.
        self.sources: dict[str, tuple[str, str | None]] = {}
        stored, room = stored_in(self.raw), MOST_BYTES_OF_CODE
        for digest, name in {f["sha256"]: name for code in self.versions.values() for name, f in code.items()}.items():
            path, self.sources[digest] = stored.get(digest), (name, None)
            if path and path.stat().st_size <= room and sha256_of(path) == digest:
                self.sources[digest], room = (name, path.read_text("utf-8", "replace")), room - path.stat().st_size

    def anchor(self, selection: tuple[str, Mapping[str, object]]) -> str:
        return f"rows-{fingerprint(repr(selection))[:12]}"

    def rows(self, name: str, wanted: Mapping[str, object]) -> Table:
        rows = [row for row in self.tables[name].rows if wanted.items() <= row.items()]
        return Table([c for c in self.tables[name].columns if any(row.get(c) not in (None, "") for row in rows)], rows)

    def csv_address(self, table: Table) -> str | None:
        if len(table.rows) * len(table.columns) > MOST_CELLS_OF_CSV:
            return None
        return f"data:text/csv;base64,{base64.b64encode(b''.join(table.chunks())).decode()}"

    def portable(self, text: str) -> str:
        """A command or a message without the folders of this machine."""
        return FOLDERS.sub("…/", text.replace(str(self.raw), "runs/raw"))

    def _without_paths(self, table: Table) -> Table:
        if not (columns := {"cause", "notes"}.intersection(table.columns)):
            return table
        changes = ({c: self.portable(row[c]) for c in columns if isinstance(row.get(c), str)} for row in table.rows)
        return Table(table.columns, [row | change for row, change in zip(table.rows, changes, strict=True)])
