"""A stored attempt, with its files and what it depended on."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from replab.launchers.evidence.files import CURVE_FILE, read_checked
from replab.launchers.evidence.plan import version_of
from replab.launchers.model.attempt import AttemptRecord, Metrics
from replab.launchers.model.config import Json
from replab.launchers.model.source import Code, VersionMap

if TYPE_CHECKING:
    from replab.launchers.evidence.batch import Batch


@dataclass(frozen=True, eq=False, kw_only=True)
class Attempt(AttemptRecord):
    """An attempt's record, with the batch that holds its files."""

    batch: "Batch"

    @property
    def code(self) -> Code:
        return self.batch.described.get(self.code_id, {})

    @property
    def data(self) -> VersionMap:
        """See `provenance.data` for the names."""
        return self.batch.described.get(self.data_id, {})

    @property
    def libraries(self) -> VersionMap:
        return self.batch.described.get(self.libraries_id, {})

    @property
    def wrote(self) -> VersionMap:
        """What it changed outside its folder, named as data is, each as it left it. See `provenance.written`."""
        return self.batch.described.get(self.wrote_id, {})

    @property
    def left_out(self) -> dict[str, str]:
        """What it used that is no input, each with the reason."""
        return self.batch.described.get(self.left_out_id, {})

    @property
    def machine(self) -> dict[str, str]:
        return self.batch.described.get(self.machine_id, {})

    @property
    def version(self) -> int:
        return version_of(self.unit, self.batch.plan.versions)

    def steady_metrics(self, varying: Sequence[str]) -> Metrics:
        """The metrics that a repetition has to give again: not timings, nor logged ones beside returned ones."""
        unsteady = {*self.timings, *json.loads(self.facts.get("logged_metrics", "[]"))}
        return {
            name: value
            for name, value in self.metrics.items()
            if name not in unsteady and not any(name == pattern or fnmatchcase(name, pattern) for pattern in varying)
        }

    @property
    def folder(self) -> Path:
        return self.batch.folder / "attempts" / self.id

    def read(self, name: str) -> bytes:
        """One of the attempt's files, checked against its recorded hash."""
        return read_checked(self.folder / name, self.files[name])

    def rows(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.read(name).decode(), newline="")))

    def curve(self) -> list[Json]:
        """The points logged so far. A last line that is still being written is left out."""
        path = self.folder / CURVE_FILE
        if CURVE_FILE not in self.files and not path.exists():
            return []
        lines = read_checked(path, self.files.get(CURVE_FILE)).split(b"\n")[:-1]
        try:
            points = json.loads(b"[" + b",".join(lines) + b"]")
        except ValueError:
            return []  # The unit wrote a file of its own under that name.
        return [point for point in points if isinstance(point, dict)]
