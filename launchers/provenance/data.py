"""Which files are a study's data, what the evidence calls them, and which version of each is there now.

| Name | Its hash covers |
|---|---|
| `data/a.csv`, `/mnt/a.csv` | a file, by its path from the project's folder if it lies near that |
| `${key}/a.csv` | a file below the path that an ignored key holds, so that it may move |
| `names in data/*` | the names that a glob matches, or with `data/` those of all files below a folder |
| `files in data/` | the names and contents of all files below a folder, or of those that a glob matches |
"""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH100, PTH109, PTH110, PTH111, PTH112, PTH114, PTH118, PTH207

import copy
import fnmatch
import glob
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from replab.launchers.evidence.files import LITTER
from replab.launchers.model.config import Config, fingerprint
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.provenance.hashes import Hashed, hash_files
from replab.launchers.provenance.tree import Tree, is_library
from replab.launchers.provenance.watcher import fields_of

NAMES_IN, FILES_IN = "names in ", "files in "
#: In a study's `runs` folder: the paths outside it that its units wrote to.
WRITTEN_LIST = ".written"
SYSTEM = re.compile(
    r"/(proc|sys|dev|etc|usr|bin|sbin|lib\w*|nix|System|Library|private/etc|opt/homebrew|run(?!/media)"
    r"|var/(lib|cache|run|db|log|spool))/"
)
#: Folders that tools keep for themselves.
TOOL_FOLDERS = re.compile(r"/(__pycache__|\.git|\.hydra|\.dvc|torchinductor_[^/]*|[^/]*\.(egg|dist)-info)/")
NEVER_DATA = (".protocol.yaml", ".lock.json", ".py", ".pyc", ".env")
#: The parts of a Python installation, below its prefix.
INSTALLED = ("bin/", "lib/", "lib64/", "share/", "etc/", "include/", "ssl/", "conda-meta/")
#: These move libraries' caches out of the hidden folders of the user's home.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR", "NUMBA_CACHE_DIR", "HF_HOME", "TORCH_HOME")


def home_of(source: Source) -> str:
    """The project's folder: the script's, or for a packaged study the one that it is launched from."""
    return source.path[0] if source.script else os.getcwd()


def texts_in(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a config, with its dotted key."""
    if isinstance(value, Mapping | list | tuple):
        for part, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from texts_in(item, f"{key}.{part}" if key else str(part))
    elif isinstance(value, str) and value and "\0" not in value:
        yield key, value


def split(name: str) -> tuple[str, str]:
    """A name's kind, which is empty for one file, and its place."""
    kind = next((kind for kind in (NAMES_IN, FILES_IN) if name.startswith(kind)), "")
    return kind, name.removeprefix(kind)


class DataFiles:
    """The data as one cell sees it. `resources` are its ignored keys, whose paths start from `cwd`."""

    def __init__(self, source: Source, about: About, runs: Path, resources: Config, cwd: str = "") -> None:
        self.tree, self.about, self.runs = Tree.of(source), about, os.path.abspath(runs)
        self.cwd = cwd or os.getcwd()
        self.home = source.path[0] if source.script else self.cwd
        #: Folders that only the study writes to.
        self.outputs = [self.runs, *map(self.absolute, about.outputs)]
        places = {f"${{{key}}}": self.absolute(text) for key, text in texts_in(resources)}
        self.keys = {key: path for key, path in places.items() if os.path.exists(path) and not self.holds_project(path)}
        self.declared = [os.path.normpath(Path(self.home, os.path.expanduser(text))) for text in about.inputs]
        self._ours: dict[str, bool] = {}

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.cwd, os.path.expanduser(path)))

    def holds_project(self, folder: str) -> bool:
        return any(f"{inside}/".startswith(folder.rstrip("/") + "/") for inside in (self.home, *self.outputs))

    def name_of(self, path: str) -> str:
        for key, place in self.keys.items():
            if f"{path}/".startswith(f"{place}/"):
                return key + path[len(place) :]
        near = os.path.relpath(path, self.home)
        far = near.startswith("../../../") or os.path.commonpath([path, self.home]) == "/"
        return path if far else near

    def path_of(self, place: str) -> str:
        key = place.partition("}")[0] + "}"
        return os.path.normpath(self.keys[key] + place[len(key) :] if key in self.keys else Path(self.home, place))

    @cached_property
    def written(self) -> set[str]:
        """A folder that a unit moved into place ends with a slash."""
        return {os.path.join(self.home, path) for path in fields_of(Path(self.runs, WRITTEN_LIST))}

    def holds_written(self, folder: str) -> bool:
        return any(f"{path}/".startswith(f"{folder}/") for path in self.written)

    def is_foreign(self, path: str) -> bool:
        """Whether it belongs to a library, a tool, the system, or the study's own outputs."""
        outputs = tuple(f"{folder}/" for folder in self.outputs if not f"{self.home}/".startswith(f"{folder}/"))
        if path.startswith(outputs) or TOOL_FOLDERS.search(path):
            return True
        if is_library(path):
            return not self.tree.name_of(path)
        installed = (f"{prefix}/{part}" for prefix in (sys.prefix, sys.base_prefix) for part in INSTALLED)
        if path.startswith(tuple(installed)):
            return True
        if path.startswith(tuple(f"{place}/" for place in (self.home, *self.keys.values()))):
            return False
        caches = [f"{os.environ[name]}/" for name in CACHE_VARIABLES if os.environ.get(name)]
        return bool(SYSTEM.match(path)) or path.startswith((os.path.expanduser("~/."), *caches))

    def keep(self, paths: Iterable[str], asked: bool = False) -> list[str]:
        """Those of the paths that are data. `asked` says that the user named them as inputs."""
        if not asked:
            paths = self.own(path for path in paths if not path.endswith(NEVER_DATA))
        else:
            paths = [path for path in paths if not path.startswith(self.runs)]
        return self._not_excluded([path for path in paths if not LITTER.match(path, path.rfind("/"))])

    def own(self, paths: Iterable[str]) -> list[str]:
        """Those that are neither foreign nor written by a unit."""
        written = self.written
        return [path for path in paths if self._may_hold_data(path) and not (path in written or f"{path}/" in written)]

    def _may_hold_data(self, path: str) -> bool:
        folder = path[: path.rfind("/") + 1]
        if folder not in self._ours:
            moved_in = any(f"{above}/" in self.written for above in (Path(folder), *Path(folder).parents))
            self._ours[folder] = not moved_in and not self.is_foreign(folder) and not LITTER.search(folder)
        return self._ours[folder]

    def _not_excluded(self, paths: list[str]) -> list[str]:
        """A pattern of `not_inputs` may match a path's end, as `*.log` does, or a folder above it."""
        if not (patterns := self.about.not_inputs):
            return paths
        texts = [os.path.normpath(os.path.expanduser(pattern)).replace("**/", "*") for pattern in patterns]
        texts = [os.path.normpath(Path(self.home, text)) if text.startswith("..") else text for text in texts]
        texts = [text if text.startswith("/") else f"*/{text}" for text in texts]
        excluded = re.compile("|".join(fnmatch.translate(text + below) for text in texts for below in ("", "/*")))
        return [path for path in paths if not excluded.match(path)]

    def is_declared(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{text}/") or fnmatch.fnmatch(path, text) for text in self.declared)

    def declaring(self, names: Iterable[str]) -> "DataFiles":
        """The same, as a unit sees it that gave those to `run.input`."""
        other = copy.copy(self)
        other.declared = [*self.declared, *map(self.path_of, names)]
        return other

    def members(self, name: str) -> list[str]:
        """The paths that a name stands for now."""
        kind, place = split(name)
        if not kind:
            return [self.path_of(place)]
        folder, pattern = self._folder_and_glob(place)
        if pattern:
            found = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)
            paths = [f"{folder}/{match}" for match in found if not TOOL_FOLDERS.search(f"/{match}/")]
        else:
            paths = list(files_below(folder))
        return self.keep(sorted(paths), self.is_declared(self.path_of(place)))

    def _folder_and_glob(self, place: str) -> tuple[str, str]:
        """A folder's own name may hold a glob's signs, so the glob starts after the last folder that exists."""
        folder, _, pattern = place.rpartition("/")
        while glob.has_magic(folder) and not os.path.isdir(self.path_of(folder)):
            folder, _, part = folder.rpartition("/")
            pattern = f"{part}/{pattern}"
        return self.path_of(folder), pattern

    def version(self, name: str) -> Hashed | None:
        """None if it is gone. For several files, the time of change is the latest of theirs."""
        kind, place = split(name)
        if not kind:
            return next(iter(hash_files(self.members(name)).values()), None)
        if not os.path.isdir(folder := self._folder_and_glob(place)[0]):
            return None
        if kind == NAMES_IN:
            return Hashed(fingerprint([path[len(folder) :] for path in self.members(name)]), 0)
        hashed = hash_files(self.members(name))
        lines = sorted(path[len(folder) :] + found.sha256 for path, found in hashed.items())
        content = hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()
        return Hashed(content, max((found.changed_ns for found in hashed.values()), default=0))


def files_below(folder: str) -> Iterator[str]:
    for root, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(root) + "/"
        links = {name: os.path.realpath(f"{root}/{name}") for name in folders if os.path.islink(f"{root}/{name}")}
        loops = {name for name, target in links.items() if real.startswith(f"{target}/")}
        folders[:] = [name for name in folders if name not in loops and not TOOL_FOLDERS.search(f"/{name}/")]
        yield from (f"{root}/{name}" for name in names)
