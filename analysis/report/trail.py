"""The way back from a verdict: its table rows, their attempts, and the code that made them."""

import base64
import re
from collections.abc import Mapping, Sequence

from replab.analysis.tables import Table
from replab.analysis.verdicts import Claim
from replab.launchers.code.recorder import stored_in
from replab.launchers.evidence.files import sha256_of
from replab.launchers.evidence.store import Evidence

#: These keep the file small enough to send.
MOST_ATTEMPTS, MOST_CELLS_OF_CSV, MOST_BYTES_OF_CODE = 1000, 50_000, 1_000_000
#: The folders of an absolute path, whose names may have spaces.
FOLDERS = re.compile(r"""(?<![^\s'"=(\[,])/(?:[^/\n'"=]*[^/\s'"=]/)+""")


class Trail:
    def __init__(self, evidence: Evidence, claims: Sequence[Claim], tables: Mapping[str, Table]) -> None:
        self.raw, self.tables = evidence.folder.raw, tables
        self.selections = list({repr(rows): rows for claim in claims for rows in claim.rows}.values())
        every = dict.fromkeys([*(attempt for claim in claims for attempt in claim.attempts), *evidence.attempts])
        self.attempts = {attempt.id: attempt for attempt in list(every)[:MOST_ATTEMPTS]}
        self.versions = {attempt.code_id: attempt.code for attempt in self.attempts.values() if attempt.code}
        self.files = {file["sha256"]: name for code in self.versions.values() for name, file in code.items()}
        self.sources, room = dict[str, str](), MOST_BYTES_OF_CODE
        for digest, path in sorted(stored_in(self.raw).items()):
            if digest in self.files and path.stat().st_size <= room and sha256_of(path) == digest:
                self.sources[digest], room = path.read_text("utf-8", "replace"), room - path.stat().st_size

    def rows(self, name: str, wanted: Mapping[str, object]) -> Table:
        rows = [row for row in self.tables[name].rows if wanted.items() <= row.items()]
        return Table([c for c in self.tables[name].columns if any(row.get(c) not in (None, "") for row in rows)], rows)

    def csv_address(self, table: Table) -> str | None:
        if len(table.rows) * len(table.columns) > MOST_CELLS_OF_CSV:
            return None
        rows = [row | {c: self.portable(str(row[c])) for c in ("cause", "notes") if row.get(c)} for row in table.rows]
        return f"data:text/csv;base64,{base64.b64encode(b''.join(Table(table.columns, rows).chunks())).decode()}"

    def portable(self, text: str) -> str:
        """A command or a message without the folders of this machine."""
        return FOLDERS.sub("…/", text.replace(str(self.raw), "runs/raw"))
