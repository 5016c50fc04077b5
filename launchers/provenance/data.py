"""What the evidence calls a study's data, and which version of each name is there now.

| Name | Its version is |
|---|---|
| `data/a.csv`, `/mnt/a.csv`, `~/.cache/a` | a file's SHA-256, or `absent`. Near the project, paths start from there |
| `${key}/a.csv`, `${oc.env:NAME}/a.csv` | the same, below the path that an ignored key or a variable holds |
| `names in data/*` | a hash of the names that a glob matches, or with `data/` of those of all files below a folder |
| `files in data/` | a hash of the names and contents of all files below a folder, or of those that a glob matches |
| `presence of a.csv` | `present`, for a file that was looked at and not read |
| `made a.csv` | `absent`, for a file that the unit found absent and then wrote |
| `link data` | the name of what a link leads to |
| `variable NAME` | see `variables` |
| `import of apex` | `absent`, for a module that the user's code asked for and did not get |
| `way to sim` | the name of the program that the `PATH` led to |
"""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH100, PTH109, PTH110, PTH111, PTH112, PTH113, PTH114, PTH116, PTH118, PTH207

import copy
import fnmatch
import glob
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path

from replab.launchers.model import secrets
from replab.launchers.model.config import Config, fingerprint
from replab.launchers.model.options import About
from replab.launchers.model.source import ABSENT, Source
from replab.launchers.provenance.hashes import Hashed, hash_files
from replab.launchers.provenance.imports import is_importable
from replab.launchers.provenance.places import COMPILED_FOLDERS, NO_INPUTS, TOOL_FOLDERS, Place, Places
from replab.launchers.provenance.tree import NOT_OWN, Tree
from replab.launchers.provenance.variables import (
    A_PATH,
    is_as_a_shell_sets_it,
    key_of,
    variable_in,
    version_of_variable,
)

NAMES_IN, FILES_IN = "names in ", "files in "
PRESENCE, MADE, LINK, VARIABLE = "presence of ", "made ", "link ", "variable "
IMPORT, PROGRAM = "import of ", "way to "
#: Names of these kinds hold no path.
PLACELESS = (VARIABLE, IMPORT, PROGRAM)
KINDS = (NAMES_IN, FILES_IN, PRESENCE, MADE, LINK, *PLACELESS)
PRESENT, A_FOLDER = "present", "a folder"
#: A folder's hash leaves these out, unless its glob asks for them.
RARELY_DATA = (".protocol.yaml", ".lock.json", ".py", ".pyc", ".env")
#: Where nobody has seen what a unit read, these are taken not to be among it.
DOCUMENTS = (".md", ".rst", ".tex", ".bib", ".pdf", ".docx", ".odt", ".pptx", ".ipynb", ".html", ".toml", ".cfg")
DOCUMENT_NAMES = ("README", "LICENSE", "CHANGELOG", "Makefile", "requirements")
#: No credential is kept in one of these.
BULK_DATA = (".jpg", ".jpeg", ".JPEG", ".png", ".tif", ".wav", ".flac", ".mp3", ".mp4", ".npy", ".npz", ".pt", ".xml")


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
    kind = next((kind for kind in KINDS if name.startswith(kind)), "")
    return kind, name.removeprefix(kind)


def could_be_data(path: str) -> bool:
    """False for documents, notebooks, Python files and hidden files."""
    name = path.rpartition("/")[2]
    return not (name.startswith((".", *DOCUMENT_NAMES)) or name.endswith((*DOCUMENTS, *RARELY_DATA)))


def is_credential(path: str) -> bool:
    # The policy takes too long to ask of 100,000 images.
    if path.endswith(BULK_DATA):
        return False
    return secrets.secrecy_of_file(path) is secrets.Secrecy.CREDENTIAL


class DataFiles:
    """The data as one cell sees it. `resources` are its ignored keys, whose paths start from `cwd`."""

    def __init__(
        self,
        source: Source,
        about: About,
        runs: Path,
        resources: Config,
        cwd: str = "",
        variables: Mapping[str, str] = os.environ,
        settings: Config | None = None,
        read_variables: Iterable[str] = (),
        other_pythons: Iterable[str] = (),
    ) -> None:
        """`variables` are the launch's, `settings` the cell's other keys, and `other_pythons` are prefixes."""
        self.tree, self.about, self.runs, self.variables = Tree.of(source), about, os.path.abspath(runs), variables
        self.cwd = cwd or os.getcwd()
        self.home = source.path[0] if source.script else self.cwd
        in_variables = {key_of(name): path for name in read_variables if (path := self._path_in(name))}
        self.named = sorted({self.absolute(text) for _, text in texts_in([settings, resources, in_variables])})
        packages = (self.tree.find(f"{package}/__init__.py") for package in source.packages)
        self.places = Places(
            variables,
            project=dict.fromkeys([self.home, os.path.realpath(self.home), self.cwd]),
            runs=self.runs,
            outputs=map(self.absolute, about.outputs),
            named=self.named,
            prefixes={sys.prefix, sys.base_prefix, *other_pythons},
            libraries=[folder.rstrip("/") for folder in NOT_OWN],
            packages=[os.path.normpath(path.parent) for path in packages if path],
        )
        keys = {f"${{{key}}}": self.absolute(text) for key, text in texts_in(resources)}
        keys = {key: path for key, path in keys.items() if os.path.exists(path)} | in_variables
        #: The paths whose files are named by a key or a variable, so that they may move.
        self.keys = {key: path for key, path in keys.items() if not self.places.holds_project(path)}
        self.keys |= {key_of(name): path for name, path in reversed(self.places.cache_variables.items())}
        self.declared = [os.path.normpath(Path(self.home, os.path.expanduser(text))) for text in about.inputs]
        self.is_excluded = _matcher(about.not_inputs, self.home)

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.cwd, os.path.expanduser(path)))

    def _path_in(self, variable: str) -> str:
        """Empty unless its value is one path. `org/model` is one only if it is there."""
        value = self.variables.get(variable, "")
        if "/" not in value or ":" in value or secrets.is_hidden(variable, value):
            return ""
        if is_as_a_shell_sets_it(variable, self.variables):
            return ""
        path = self.absolute(value)
        return path if value.startswith(("/", "~", ".")) or os.path.exists(path) else ""

    def name_of(self, path: str) -> str:
        for key, place in self.keys.items():
            if f"{path}/".startswith(f"{place}/"):
                return key + path[len(place) :]
        user_home = self.places.user_home
        is_hidden = path.startswith(f"{user_home}/.") and not self.places.in_project(path)
        if path.startswith(f"{user_home}/") and (is_hidden or self.is_cached(path)):
            return "~" + path[len(user_home) :]
        near = os.path.relpath(path, self.home)
        if near.startswith("../../../") or os.path.commonpath([path, self.home]) == "/":
            return path
        return f"./{near}" if near.startswith((*KINDS, "~", "<", "$")) else near

    def path_of(self, place: str) -> str:
        key = place.partition("}")[0] + "}"
        if key in self.keys:
            return os.path.normpath(self.keys[key] + place[len(key) :])
        if self.variables.get(variable_in(place)):
            return os.path.normpath(self.absolute(self.variables[variable_in(place)]) + place[len(key) :])
        if place.startswith("~/"):
            return os.path.normpath(self.places.user_home + place[1:])
        return os.path.normpath(os.path.join(self.home, place))

    def program(self, name: str) -> str:
        """Where the launch's `PATH` leads for that name. Empty if nowhere."""
        path = shutil.which(name, path=self.variables.get("PATH", os.defpath))
        return self.absolute(path) if path else ""

    def is_cached(self, path: str) -> bool:
        return self.places.of(path) is Place.CACHE

    def is_declared(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{text}/") or fnmatch.fnmatch(path, text) for text in self.declared)

    def declaring(self, names: Iterable[str]) -> "DataFiles":
        """The same, as a unit sees it that gave those to `run.input`."""
        other = copy.copy(self)
        other.declared = [*self.declared, *map(self.path_of, names)]
        return other

    def members(self, name: str, seen: Iterable[str] | None = None) -> list[str]:
        """The paths that a name stands for now, or those that it stood for when its folder had the names `seen`."""
        kind, place = split(name)
        if kind not in (NAMES_IN, FILES_IN):
            return [] if kind in PLACELESS else [self.path_of(place)]
        folder, pattern = self.folder_and_glob(place)
        if seen is not None:
            paths = [f"{folder}/{entry}" for entry in seen if fnmatch.fnmatchcase(entry, pattern)]
        elif not pattern or re.fullmatch(r"\*\*/\*\.\w+", pattern):  # Much quicker than a glob.
            paths = [path for path in files_below(folder) if path.endswith(pattern.removeprefix("**/*"))]
        else:
            found = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)
            paths = [f"{folder}/{match}" for match in found]
        is_declared = self.is_declared(self.path_of(place))
        left_out = {Place.EVIDENCE, Place.TOOL, Place.COMPILED} if is_declared else {*NO_INPUTS, Place.OUTPUTS}
        left_out.discard(self.places.of_folder(folder))
        suffixes = tuple(suffix for suffix in RARELY_DATA if not is_declared and not pattern.endswith(suffix))
        kept = (path for path in paths if self.places.of(path) not in left_out and not path.endswith(suffixes))
        return sorted(path for path in kept if not self.is_excluded(path))

    def folder_and_glob(self, place: str) -> tuple[str, str]:
        """A folder's own name may hold a glob's signs, so the glob starts after the last folder that exists."""
        folder, _, pattern = place.rpartition("/")
        while glob.has_magic(folder) and not os.path.isdir(self.path_of(folder)):
            folder, _, part = folder.rpartition("/")
            pattern = f"{part}/{pattern}"
        return self.path_of(folder), pattern

    def version(self, name: str, without: Container[str] = (), seen: Iterable[str] | None = None) -> Hashed | None:
        """None if it is gone. A hash of several files leaves out those in `without`, and has their latest time."""
        kind, place = split(name)
        if kind == VARIABLE:
            return Hashed(self._version_of_variable(place), 0)
        if kind == IMPORT:
            return Hashed(PRESENT if is_importable(place, self.tree.roots) else ABSENT, 0)
        if kind == PROGRAM:
            return Hashed(self.name_of(path), 0) if (path := self.program(place)) else None
        if kind not in (NAMES_IN, FILES_IN):
            return self._version_of_one(kind, self.path_of(place))
        folder = self.folder_and_glob(place)[0]
        if seen is None and not os.path.isdir(folder):
            return None
        paths = [path for path in self.members(name, seen) if path not in without]
        if kind == NAMES_IN:
            return Hashed(fingerprint([path[len(folder) :] for path in paths]), 0)
        hashed = hash_files(paths)
        lines = sorted(path[len(folder) :] + found.sha256 for path, found in hashed.items())
        content = hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()
        return Hashed(content, max((found.changed_ns for found in hashed.values()), default=0))

    def _version_of_variable(self, name: str) -> str:
        if not (path := self._path_in(name)):
            return version_of_variable(name, self.variables)
        return f"the folder {self.name_of(path)}" if self.places.holds_project(path) else A_PATH

    def _version_of_one(self, kind: str, path: str) -> Hashed | None:
        if not os.path.exists(path):
            return None
        if kind == PRESENCE:
            return Hashed(PRESENT, 0)
        if kind == LINK:
            return Hashed(self.name_of(os.path.realpath(path)), 0)
        if os.path.isdir(path):
            return Hashed(A_FOLDER, 0)
        if secrets.is_env_file(path) and not self.is_declared(path) and os.access(path, os.R_OK):
            counted = secrets.without_credentials(Path(path).read_text("utf-8", "replace"))
            return Hashed(hashlib.sha256(counted.encode()).hexdigest(), os.stat(path).st_ctime_ns)
        return hash_files([path]).get(path)

    def possible_data(self, paths: Iterable[str]) -> list[str]:
        """The files at or below those paths that could be data, for whoever cannot see what is read."""
        found = set()
        for path in paths:
            if os.path.isfile(path) and not path.endswith(RARELY_DATA) and self.places.of(path) not in NO_INPUTS:
                found.add(path)
            elif path in self.places.project or (not self.places.holds_project(path) and self._may_hold_data(path)):
                found.update(self._possible_data_below(path))
        found -= set(map(self.path_of, self.about.configs))
        return sorted(path for path in found if not self.is_excluded(path) and not is_credential(path))

    def _possible_data_below(self, folder: str) -> Iterator[str]:
        for root, folders, names in _walk(folder):
            inner = (name for name in folders if not name.startswith(".") and name != "node_modules")
            folders[:] = [name for name in inner if self._may_hold_data(f"{root}/{name}")]
            if folder in self.places.shared:
                folders.clear()
            paths = (f"{root}/{name}" for name in names)
            yield from (path for path in paths if could_be_data(path) and self.places.of(path) not in NO_INPUTS)

    def _may_hold_data(self, folder: str) -> bool:
        is_environment = os.path.exists(f"{folder}/pyvenv.cfg") or os.path.exists(f"{folder}/conda-meta")
        holds_evidence = f"{self.runs}/".startswith(f"{folder}/")
        return not (is_environment or holds_evidence or self.places.of_folder(folder) in (*NO_INPUTS, Place.OUTPUTS))


def _matcher(not_inputs: Iterable[str], home: str) -> Callable[[str], object]:
    """A pattern may match a path's end, as `*.log` does, or a folder above it."""
    texts = [os.path.expanduser(pattern) for pattern in not_inputs if not pattern.startswith("$")]
    texts = [os.path.normpath(text).replace("**/", "*") for text in texts]
    texts = [os.path.normpath(Path(home, text)) if text.startswith("..") else text for text in texts]
    texts = [text if text.startswith("/") else f"*/{text}" for text in texts]
    patterns = [fnmatch.translate(text + below) for text in texts for below in ("", "/*")]
    return re.compile("|".join(patterns) or "(?!)").match


def files_below(folder: str) -> Iterator[str]:
    return (f"{root}/{name}" for root, _, names in _walk(folder) for name in names)


def _walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, through links that make no loop, and past tools' folders."""
    for root, folders, names in os.walk(folder, followlinks=True):
        links = {name: os.path.realpath(f"{root}/{name}") for name in folders if os.path.islink(f"{root}/{name}")}
        loops = {name for name, target in links.items() if f"{os.path.realpath(root)}/".startswith(f"{target}/")}
        tools = {name for name in folders if TOOL_FOLDERS.search(f"/{name}/") or COMPILED_FOLDERS.search(f"/{name}/")}
        folders[:] = [name for name in folders if name not in loops | tools]
        yield root, folders, names
