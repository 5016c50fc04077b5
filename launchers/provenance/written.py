"""What attempts have written outside their folders, and how they left it.

An attempt's `wrote` names each such path as data is named. Its version is the file's SHA-256, or one of the words
below. Very many files of one folder share a name, as `files in cache/**/*.npy`.
"""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH112, PTH118

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.formats import written_before_format_4
from replab.launchers.model.source import VersionMap
from replab.launchers.model.units import Cell
from replab.launchers.provenance.data import A_FOLDER, FILES_IN, DataFiles, split
from replab.launchers.provenance.events import Use
from replab.launchers.provenance.folding import folded
from replab.launchers.provenance.places import NO_INPUTS
from replab.launchers.provenance.roles import Usage

#: `IN_PLACE` is for a log or a database, which may be large and which others go on writing.
REMOVED, IN_PLACE, MANY = "removed", "changed in place", "many files"


def record_of(usages: Mapping[str, Usage], files: DataFiles) -> VersionMap:
    """An attempt's `wrote`. A temporary file, which was not there before and is gone again, is left out."""
    changed = [path for path, usage in usages.items() if usage.changed and files.places.of(path) not in NO_INPUTS]
    lasting = [path for path in changed if usages[path].stamp or os.path.lexists(path)]
    folders = {path for path in lasting if os.path.isdir(path)}
    named, groups = folded([path for path in lasting if path not in folders], files.places.holds_project)
    wrote = {f"{FILES_IN}{files.name_of(folder)}/{pattern}": MANY for folder, pattern in groups}
    for path in [*named, *folders]:
        name, writes = files.name_of(path), usages[path].writes
        if path not in folders and writes and writes.isdisjoint({Use.REPLACED, Use.REMOVED}):
            wrote[name] = IN_PLACE
        else:
            left = files.version(name)
            wrote[name] = left.sha256 if left else REMOVED
    return dict(sorted(wrote.items()))


class Written:
    """A set of absolute paths. A numbered folder, such as `version_3`, stands for those with other numbers too."""

    def __init__(self) -> None:
        self.versions: dict[str, set[str]] = defaultdict(set)
        self._groups: set[tuple[str, str]] = set()
        self._numbered: set[tuple[str, str]] = set()

    def add_attempts(self, attempts: Sequence[Attempt], files_of: Callable[[Cell], DataFiles]) -> None:
        """Of one study. `files_of` says where the names of a cell's attempts lie now."""
        for attempt in {attempt.wrote_id: attempt for attempt in attempts if attempt.wrote_id}.values():
            self.add_record(attempt.wrote, files_of(attempt.unit.cell))
        if attempts:
            self._add_older_list(files_of(attempts[0].unit.cell))

    def add_record(self, wrote: VersionMap, files: DataFiles) -> None:
        for name, version in wrote.items():
            kind, place = split(name)
            if kind:
                folder, pattern = files.folder_and_glob(place)
                self._groups.add((f"{folder}/", pattern.removeprefix("**/") or "*"))
            else:
                self.add(files.path_of(place), version)

    def _add_older_list(self, files: DataFiles) -> None:
        """There, a folder that was moved into place ends with a slash."""
        for name in written_before_format_4(Path(files.runs)):
            path = os.path.normpath(os.path.join(files.home, name))
            self.add(path, IN_PLACE)
            if name.endswith("/"):
                self._groups.add((f"{path}/", "*"))

    def add(self, path: str, version: str) -> None:
        self.versions[path].add(version)
        if version == A_FOLDER:
            self._numbered.add(_unnumbered(path))

    def add_paths(self, paths: Iterable[str]) -> None:
        """Those whose versions are not known."""
        for path in paths:
            self.add(path, A_FOLDER if os.path.isdir(path) else REMOVED)

    def __contains__(self, path: object) -> bool:
        assert isinstance(path, str)
        if path in self.versions or self._in_group(path):
            return True
        return bool(self._numbered) and _unnumbered(path) in self._numbered

    def is_as_left(self, path: str, version: str) -> bool:
        """Whether some attempt left it in this version, as far as that is known."""
        return not self.versions.get(path, set()).isdisjoint({version, IN_PLACE}) or self._in_group(path)

    def _in_group(self, path: str) -> bool:
        return any(path.startswith(top) and fnmatch.fnmatchcase(path, f"*/{pattern}") for top, pattern in self._groups)


def _unnumbered(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, re.sub(r"\d+", "0", name)
