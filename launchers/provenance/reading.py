"""Gives the paths that count as data their names in the record, and finds the version of each that the unit had."""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH110, PTH112, PTH207, PTH208

import glob
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping

from replab.launchers.model.source import UNSETTLED, VersionMap
from replab.launchers.provenance.data import FILES_IN, NAMES_IN, DataFiles, files_below
from replab.launchers.provenance.folding import LARGE_FOLDER, MOST_NAMED, folded, like
from replab.launchers.provenance.hashes import Hashed
from replab.launchers.provenance.watcher import stamp_of


class DataRecord:
    """Hashes are taken after the unit has ended. A file that has changed since the unit read it is `UNSETTLED`."""

    def __init__(
        self, files: DataFiles, started: float = float("inf"), written: Callable[[], Container[str]] = set
    ) -> None:
        """`written` gives the paths that attempts have written, which no listing counts."""
        self.files, self.started_ns, self.written = files, started * 1e9, written
        self.versions: VersionMap = {}

    def add_files(self, stamps: Mapping[str, str]) -> None:
        """Absolute paths, each with its stamp when the unit read it, or with none if that is not known."""
        named, groups = folded(stamps.keys(), self.files.places.holds_project)
        for path in named:
            self._add(self.files.name_of(path), {path: stamps[path]})
        for (folder, pattern), paths in groups.items():
            self._add(f"{FILES_IN}{self.files.name_of(folder)}/{pattern}", {path: stamps[path] for path in paths})

    def add_listings(
        self, listed: Mapping[str, list[str]], searched: Container[str], read: Iterable[str], texts: Iterable[str] = ()
    ) -> None:
        """Each folder with the names that it had. Every import lists those in `searched`, whatever they hold.

        Python files are left out of a folder's names, unless some of them are among the `texts` that were only read.
        """
        places = self.files.places
        by_type = {folder for folder in listed if folder in searched or places.holds_project(folder)}
        types = defaultdict(set)
        for path in read if by_type else ():
            if (folder := path.rpartition("/")[0]) in by_type:
                types[folder].add(like(path))
        # A made-up file in each folder lets them be folded as files are.
        named, groups = folded([f"{folder}/_" for folder in listed.keys() - by_type], places.holds_project)
        for folder in (path.rpartition("/")[0] for path in named):
            types[folder] = {"*"}
        for folder in (listed.keys() - by_type) & set(map(os.path.dirname, texts)):
            types[folder].add("*.py")
        for folder, patterns in types.items():
            for pattern in patterns:
                self._add_names(f"{self.files.name_of(folder)}/{pattern}", listed[folder])
        for (top, _), paths in groups.items():
            self._add_names(f"{self.files.name_of(top)}/")
            if any(self._has_other_names(folder, listed[folder]) for folder in map(os.path.dirname, paths)):
                self.versions[f"{NAMES_IN}{self.files.name_of(top)}/"] = UNSETTLED

    def add_looks(self, paths: Iterable[str], kind: str, version: str) -> None:
        """Paths that were absent, or that were there. For very many alike, their folder's names say the same."""
        groups = defaultdict(list)
        for path in paths:
            groups[path.rpartition("/")[0], like(path)].append(path)
        for (folder, pattern), alike in groups.items():
            if len(alike) <= LARGE_FOLDER:
                self.versions |= {kind + self.files.name_of(path): version for path in alike}
            elif os.path.isdir(folder):
                self._add_names(f"{self.files.name_of(folder)}/{pattern}")
            else:
                self.versions[kind + self.files.name_of(folder)] = version

    def declared(self, patterns: Iterable[str]) -> list[str]:
        """Adds the folders and globs among what the user named as inputs. Returns the files, for `add_files`."""
        paths = []
        for pattern in patterns:
            matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
            if glob.has_magic(pattern) and not os.path.exists(pattern):
                folder, name = os.path.split(pattern)
                self._add_names(f"{self.files.name_of(folder)}/{name}")
            for match in matches:
                paths += self._declared_folder(match) if os.path.isdir(match) else [match]
        return [path for path in paths if not self.files.is_excluded(path) and not path.startswith(self.files.runs)]

    def _declared_folder(self, folder: str) -> list[str]:
        place = f"{self.files.name_of(folder)}/"
        if len(list(itertools.islice(files_below(folder), MOST_NAMED + 1))) > MOST_NAMED:
            self._add(FILES_IN + place, {})
            return []
        self._add_names(place)
        return self.files.members(FILES_IN + place)

    def _add(self, name: str, stamps: Mapping[str, str]) -> None:
        now = self.files.version(name)
        if now and self._is_as_read(now, stamps):
            self.versions[name] = now.sha256
        elif now or any(stamp and stamp_of(path) != stamp for path, stamp in stamps.items()):
            self.versions[name] = UNSETTLED

    def _is_as_read(self, now: Hashed, stamps: Mapping[str, str]) -> bool:
        known = {path: stamp for path, stamp in stamps.items() if stamp}
        if not known or len(known) < len(stamps):
            return now.changed_ns <= self.started_ns
        return all(stamp_of(path) == stamp for path, stamp in known.items())

    def _add_names(self, place: str, seen: list[str] | None = None) -> None:
        if found := self.files.version(NAMES_IN + place, self.written(), seen):
            self.versions[NAMES_IN + place] = found.sha256

    def _has_other_names(self, folder: str, seen: list[str]) -> bool:
        now = os.listdir(folder) if os.path.isdir(folder) else []
        if set(now) == set(seen):
            return False
        name = f"{NAMES_IN}{self.files.name_of(folder)}/*"
        return self.files.version(name, self.written(), seen) != self.files.version(name, self.written(), now)
