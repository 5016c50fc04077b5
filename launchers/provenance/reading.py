"""From the paths that a unit used to the data that it depends on, with the version of each."""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH116, PTH119, PTH122, PTH207

import glob
import itertools
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from replab.launchers.model.source import UNSETTLED, VersionMap
from replab.launchers.provenance import watcher
from replab.launchers.provenance.data import FILES_IN, NAMES_IN, WRITTEN_LIST, DataFiles, files_below, split
from replab.launchers.provenance.hashes import Hashed

#: An attempt's record names this many files one by one. Beyond that, each large folder gets one hash.
MOST_NAMED, LARGE_FOLDER = 400, 100


class Reading:
    def __init__(self, files: DataFiles, started: float = 0, writes_unseen: bool = False) -> None:
        """`writes_unseen` says that the unit ran a program, or a library that can write files from C."""
        self.files, self.started_ns, self.writes_unseen = files, started * 1e9 or float("inf"), writes_unseen
        #: Absolute paths, each with its time of change when the unit first used it, or else 0.
        self.paths: dict[str, int] = {}
        self.listed: set[str] = set()
        #: Folders that count with all below them, and globs. A file that joins them is a change.
        self.folders: set[str] = set()
        self.globs: set[str] = set()
        #: Folders with too many files to name.
        self.large: set[str] = set()

    def add_opened(self, read: Mapping[str, int], updated: Mapping[str, int], listed: Iterable[str]) -> None:
        for path in self.files.keep(updated):
            if self._is_new(path):
                watcher.append(f"{self.files.runs}/{WRITTEN_LIST}", path.removeprefix(f"{self.files.home}/"))
                self.files.written.add(path)
        opened = {**updated, **read}
        self.paths |= {path: opened[path] for path in self.files.keep(opened)}
        kept = (path for path in self.files.keep(listed) if not self.files.is_foreign(f"{path}/"))
        self.listed |= {path for path in kept if path != tempfile.gettempdir()}

    def add_named(self, texts: Iterable[str]) -> None:
        """Of a config's texts, those that name a file, or a folder of data."""
        for path in {self.files.absolute(text) for text in texts}:
            if os.path.isfile(path):
                self._add(self.files.keep([path]))
            elif os.path.isdir(path) and self._is_data_folder(path):
                self._add_folder(path, asked=False)

    def add_declared(self, patterns: Iterable[str]) -> None:
        """Absolute paths or globs that the user named as inputs."""
        for pattern in patterns:
            matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
            if glob.has_magic(pattern) and not os.path.exists(pattern):
                self.globs.add(pattern)
            for path in matches:
                if os.path.isdir(path):
                    self._add_folder(path, asked=True)
                else:
                    self._add(self.files.keep([path], asked=True))

    def versions(self, earlier: VersionMap) -> VersionMap:
        """`earlier` has what other attempts read, which tells a user's edit from a file that this unit made."""
        found = {}
        for name, stamp in self._names().items():
            if now := self.files.version(name):
                found[name] = self._as_read(name, now, stamp, earlier.get(name))
        return {name: version for name, version in sorted(found.items()) if version}

    def _as_read(self, name: str, now: Hashed, stamp: int, earlier: str | None) -> str:
        """The hash is taken after the unit has ended, so the file may have changed since. Empty if it is no data."""
        if now.sha256 == earlier or (now.changed_ns <= self.started_ns and stamp in (0, now.changed_ns)):
            return now.sha256
        if self.writes_unseen and not earlier and not 0 < stamp <= self.started_ns:
            return now.sha256 if split(name)[0] else ""  # As far as anyone can tell, the unit wrote it.
        return now.sha256 if stamp == now.changed_ns else UNSETTLED

    def _names(self) -> dict[str, int]:
        large = tuple(f"{folder}/" for folder in self.large)
        paths, wholes = _with_large_folders_whole([p for p in self.paths if not p.startswith(large)], self.files)
        wholes += [(folder, "") for folder in self.large]
        names = {self.files.name_of(path): self.paths[path] for path in paths}
        for folder, pattern in wholes:
            names[f"{FILES_IN}{self.files.name_of(folder)}/{pattern}"] = 0
        covered = tuple(f"{folder}/" for folder, pattern in wholes if not pattern)
        for folder in (folder for folder in self.folders if not f"{folder}/".startswith(covered)):
            names[f"{NAMES_IN}{self.files.name_of(folder)}/"] = 0
        covered += tuple(f"{folder}/" for folder in self.folders)
        for folder in (folder for folder in self.listed if not f"{folder}/".startswith(covered)):
            # A logger lists its own folder to find its next number, and a package its own to find its modules.
            no_data = self.files.holds_written(folder) or os.path.isfile(f"{folder}/__init__.py")
            if no_data and not any(path.startswith(f"{folder}/") for path in self.paths):
                continue
            # Anything may join the folder that holds the project, so only files like those that were read count.
            read = (path for path in self.paths if path.rpartition("/")[0] == folder)
            for pattern in {_like(path) for path in read} if self.files.holds_project(folder) else ["*"]:
                names[f"{NAMES_IN}{self.files.name_of(folder)}/{pattern}"] = 0
        for folder, pattern in map(os.path.split, self.globs):
            names[f"{NAMES_IN}{self.files.name_of(folder)}/{pattern}"] = 0
        return names

    def _add(self, paths: Iterable[str]) -> None:
        self.paths = dict.fromkeys(paths, 0) | self.paths

    def _add_folder(self, folder: str, asked: bool) -> None:
        first = list(itertools.islice(files_below(folder), MOST_NAMED + 1))
        if not asked and self.writes_unseen and any(map(self._is_new, first)):
            return  # It holds something that the unit wrote.
        if len(first) > MOST_NAMED:
            self.large.add(folder)
        else:
            self._add(self.files.keep(first, asked))
            self.folders.add(folder)

    def _is_data_folder(self, path: str) -> bool:
        files = self.files
        shared = path in (tempfile.gettempdir(), os.path.expanduser("~")) or files.is_foreign(f"{path}/")
        return not (shared or files.holds_project(path) or files.holds_written(path) or not files.keep([path]))

    def _is_new(self, path: str) -> bool:
        return os.path.isfile(path) and os.stat(path).st_ctime_ns > self.started_ns


def _like(path: str) -> str:
    """A glob for the files of the same type."""
    suffix = os.path.splitext(path)[1]
    return f"*{glob.escape(suffix)}" if suffix else glob.escape(os.path.basename(path))


def _with_large_folders_whole(paths: Iterable[str], files: DataFiles) -> tuple[list[str], list[tuple[str, str]]]:
    """The files that stay named, and the folders that stand for the rest, each with a glob unless it counts whole."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition("/")[0]].append(path)
    wholes: list[tuple[str, str]] = []
    if sum(map(len, by_folder.values())) > MOST_NAMED:
        counts = Counter({folder: len(inside) for folder, inside in by_folder.items()})
        for depth in range(max(folder.count("/") for folder in counts), 0, -1):
            for folder in [folder for folder in counts if folder.count("/") == depth]:
                if files.holds_project(folder):
                    if len(by_folder.get(folder, ())) > LARGE_FOLDER:
                        wholes += [(folder, pattern) for pattern in set(map(_like, by_folder.pop(folder)))]
                elif counts[folder] > LARGE_FOLDER:
                    wholes.append((folder, ""))
                    counts[folder] = 1
                counts[folder.rpartition("/")[0]] += counts[folder]
    tops = tuple(f"{folder}/" for folder, pattern in wholes if not pattern)
    named = [path for folder, inside in by_folder.items() if not f"{folder}/".startswith(tops) for path in inside]
    return named, [(folder, pattern) for folder, pattern in wholes if not folder.startswith(tops)]
