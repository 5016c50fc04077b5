"""Writes a table anew from its first changed block on, so that one more unit does not cost all the others' rows."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from replab.launchers.evidence.files import flush_to_disk, move_into_place
from replab.launchers.units import Config

#: A key that stands for some rows, or "" if none does, and the function that makes their bytes.
Block = tuple[str, Callable[[], bytes]]


class Draft:
    def __init__(self, table: Path, staging: Path) -> None:
        self.table, self.path, self.index = table, staging / table.name, staging / f"{table.name}.index"
        #: How much of the present table stays, before the draft.
        self.kept = 0
        #: The key, size and lines of each block of the new table.
        self.layout: list[tuple[str, int, int]] = []

    def write(self, blocks: Iterable[Block]) -> Config:
        """The table's entry in the manifest."""
        new, (old, stamp) = list(blocks), self._present_layout()
        same = sum(
            1 for _ in itertools.takewhile(bool, (a[0] and a[0] == b[0] for a, b in zip(old, new, strict=False)))
        )
        self.layout, self.kept = old[:same], sum(size for _, size, _ in old[:same])
        offsets = itertools.accumulate((size for _, size, _ in old), initial=0)
        places = {key: (at, size, lines) for (key, size, lines), at in zip(old, offsets, strict=False) if key}
        digest = hashlib.sha256()
        with self.path.open("wb") as draft, (self.table if stamp else self.path).open("rb") as present:
            for _, size, _ in self.layout:
                digest.update(present.read(size))
            for key, make in new[same:]:
                if key in places:
                    present.seek(places[key][0])
                content = present.read(places[key][1]) if key in places else make()
                draft.write(content)
                digest.update(content)
                self.layout.append((key, len(content), places[key][2] if key in places else content.count(b"\n")))
        flush_to_disk(self.path)
        return {"sha256": digest.hexdigest(), "rows": sum(lines for *_, lines in self.layout) - 1}

    def put_in_place(self) -> None:
        self.index.unlink(missing_ok=True)
        if not self.kept:
            move_into_place(self.path, self.table)
        else:
            with self.table.open("r+b") as table, self.path.open("rb") as draft:
                table.truncate(table.seek(self.kept))
                shutil.copyfileobj(draft, table)
            flush_to_disk(self.table)
        if len(self.layout) > 1:
            self.index.write_text(json.dumps([self.layout, self._stamp()]))

    def _present_layout(self) -> tuple[list[tuple[str, int, int]], list[int]]:
        """Empty unless the table is untouched since it was written."""
        try:
            layout, stamp = json.loads(self.index.read_bytes())
            return (layout, stamp) if stamp == self._stamp() else ([], [])
        except (FileNotFoundError, ValueError):
            return [], []

    def _stamp(self) -> list[int]:
        status = self.table.stat()
        return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
