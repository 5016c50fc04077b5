"""Notes what a process does with paths: the journal that both watchers write, and the watcher that lives in Python.

A copy of this file is the `sitecustomize` of every Python process that a unit starts. Such a process may belong to
another installation, so this file imports nothing of replab's, and nothing that is slow to load. It writes the uses
that `events.Use` explains.
"""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH109, PTH116, PTH118, PTH119, PTH120, PTH208

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident
from os import lstat, readlink, stat
from stat import S_ISDIR, S_ISLNK, S_ISREG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

#: Tells a unit's children which watcher sees their files, and on a second line where the journal is.
VARIABLE = "REPLAB_WATCH"
#: A thread that looks for the first of these is not watched until it looks for the second.
PAUSE, RESUME = "/proc/replab/pause", "/proc/replab/resume"
#: In `/dev/shm`, libraries keep a file for each lock, and torch one for each batch.
NO_FILES = ("/proc/", "/sys/", "/dev/null", "/dev/fd/", "/dev/std", "/dev/tty", "/dev/shm/torch_", "/dev/shm/sem.")
#: These open files from C, where no audit hook sees it.
READERS_IN_C = (
    *("pyarrow/parquet", "pyarrow/dataset", "pyarrow/feather", "pyarrow/csv", "pyarrow/json", "polars/", "duckdb/"),
    *("h5py/", "tables/", "netCDF4/", "lmdb/", "safetensors/", "tokenizers/", "sentencepiece/", "faiss/", "lxml/"),
    *("cv2/", "torchvision/", "torchaudio/", "av/", "decord/", "soundfile", "SimpleITK/", "rasterio/", "pyogrio/"),
    *("tensorflow/", "onnxruntime/", "xgboost/", "lightgbm/", "catboost/", "mujoco/", "pybullet", "rdkit/"),
)
#: Libraries run these to learn about the machine, or to label a run.
HARMLESS_PROGRAMS = {"git", "uname", "sysctl", "lscpu", "system_profiler", "nvidia-smi", "ldconfig", "fc-list", "file"}
SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".m", ".js", ".pl", ".rb", ".so", ".dylib")
#: The modules that have the methods of `os.environ`.
MAPPINGS = ("os", "collections.abc", "_collections_abc")
SHELL_SIGNS = "'\"<>|;&=()`$\n"


def stamp_of(path: str) -> str:
    """The inode, size, time and kind (`file`, `folder` or `other`) of what a path leads to. Empty if it is absent."""
    try:
        status = stat(path)
    except (OSError, ValueError):
        return ""
    kind = "file" if S_ISREG(status.st_mode) else "folder" if S_ISDIR(status.st_mode) else "other"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {kind}"


def is_installed(path: str) -> bool:
    """Whether it lies among some Python's libraries."""
    return "/lib/python3." in path or "/site-packages/" in path or "/dist-packages/" in path


def normalised(path: str) -> str:
    """Of an absolute path. Links stay, but for one that `..` leads back out of."""
    if "/." not in path and "//" not in path and not path.endswith("/"):
        return path
    way, up, rest = f"{path}/".rpartition("/../")
    if up and not is_installed(path) and os.path.realpath(way + up) != os.path.realpath(os.path.normpath(way + up)):
        path = f"{os.path.realpath(way + up)}/{rest}"
    return "/" + os.path.normpath(path).lstrip("/")


class Journal:
    """Turns one program's calls into events. Paths are absolute and normalised."""

    def __init__(self, write: Callable[[bytes], object], program: str = "", beside: Journal | None = None) -> None:
        """`beside` is the journal of another program of the same attempt."""
        self.write, self.program = write, program
        self.written: set[str] = beside.written if beside else set()
        #: The links that the attempt has made. What it reads through one is noted at the link's target.
        self.links: dict[str, str] = beside.links if beside else {}
        self._read: set[str] = set()
        self._noted: set[tuple[str, str, str]] = set()

    def note(self, use: str, path: str, stamp: str = "", detail: str = "") -> None:
        self.write(os.fsencode(f"{use}\0{path}\0{time.time():.6f}\0{stamp}\0{self.program}\0{detail}\0"))

    def note_once(self, use: str, path: str, detail: str = "") -> None:
        if (use, path, detail) not in self._noted:
            self._noted.add((use, path, detail))
            self.note(use, path, stamp_of(path) if path.startswith("/") else "", detail)

    def opened(self, path: str, flags: int) -> None:
        if not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
            self.read(path)
            return
        stamp = stamp_of(path)
        fails = flags & os.O_EXCL if stamp else not flags & os.O_CREAT
        if fails or not (stamp == "" or stamp.endswith("file")):
            self.looked(path)
        elif flags & (os.O_TRUNC | os.O_EXCL):
            self.wrote("replaced", path)
        elif flags & os.O_APPEND:
            if flags & os.O_RDWR and stamp:
                self.read(path)
            self.wrote("appended", path)
        else:
            self.wrote("updated", path)

    def read(self, path: str) -> None:
        if self.links:
            path = self._through_own_links(path)
        if path in self._read and path not in self.written:
            return
        if path.endswith(".pyc") and (source := _source_of(path)):
            if source not in self._read:
                self.note("imported", source, stamp_of(source))
            if is_installed(source):
                self._read.add(source)
        elif stamp := stamp_of(path):
            if not path.endswith(SCRIPT_SUFFIXES) or is_installed(path):  # The next process may get an edited script.
                self._read.add(path)
            self.note("read", path, stamp)
        else:
            self.looked(path)

    def looked(self, path: str) -> None:
        if path in self.written and not stamp_of(path):
            self.note("looked", path)
        elif path not in self._read and not is_installed(path):
            self.note_once("looked", path)

    def listed(self, path: str) -> None:
        if self.links:
            path = self._through_own_links(path)
        if ("listed", path, "") not in self._noted and not is_installed(f"{path}/"):
            self._noted.add(("listed", path, ""))
            self.note("listed", path, stamp_of(path), "/".join(_list_folder(path)))

    def followed(self, path: str) -> None:
        if not is_installed(path):
            self.note_once("followed" if _is_link(path) else "looked", path)

    def entered(self, path: str) -> None:
        self.note_once("followed", path)

    def ran(self, path: str) -> None:
        if stamp := stamp_of(path):
            self.note("ran", path, stamp)
        else:
            self.looked(path)

    def mapped(self, path: str) -> None:
        if self.written:
            self.note_once("mapped", path)

    def wrote(self, use: str, path: str, detail: str = "") -> None:
        self.written.add(path)
        self.note(use, path, stamp_of(path), detail)

    def made(self, path: str) -> None:
        if not stamp_of(path):
            self.wrote("made", path)

    def removed(self, path: str) -> None:
        self.links.pop(path, None)
        if stamp_of(path) or _is_link(path):
            self.wrote("removed", path)

    def renamed(self, old: str, new: str) -> None:
        if stamp_of(old) or _is_link(old):
            self.removed(old)
            self.wrote("replaced", new, old)
        elif old in self.written:
            self.looked(old)

    def linked(self, target: str, path: str) -> None:
        """A relative `target` starts from the link's folder."""
        if not stamp_of(path):
            self.links[path] = normalised(os.path.join(os.path.dirname(path), target))
            self.wrote("replaced", path)

    def _through_own_links(self, path: str) -> str:
        start = path
        while start:
            if start in self.links:
                return self.links[start] + path[len(start) :]
            start = start.rpartition("/")[0]
        return path


def _source_of(compiled: str) -> str:
    """The Python file whose compiled form is cached at this path. Empty for a compiled file that has no source."""
    folder, _, name = compiled.rpartition("/")
    prefix = os.environ.get("PYTHONPYCACHEPREFIX", "").rstrip("/")
    if folder.endswith("/__pycache__"):
        return f"{folder.rpartition('/')[0]}/{name.partition('.')[0]}.py"
    return f"{folder[len(prefix) :]}/{name.partition('.')[0]}.py" if prefix and folder.startswith(prefix) else ""


def _is_link(path: str) -> bool:
    try:
        return S_ISLNK(lstat(path).st_mode)
    except (OSError, ValueError):
        return False


def _list_folder(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


class PythonWatcher:
    """Sees the variables that Python code reads and its searches for modules, and on request its files too."""

    def __init__(self, program: str = "") -> None:
        #: Until there is a file to write to, the records wait here.
        self.waiting: list[bytes] = []
        self.journal, self.journal_file = Journal(self.waiting.append, program), ""
        self.sees_files = False
        self._has_audit_hook = False
        self._last_opened = ""
        #: The threads that are not watched just now.
        self._paused: set[int] = set()
        #: The threads that are inside the watcher, whose own calls are no events.
        self._inside: set[int] = set()
        self._watch_variables()
        sys.path_hooks.insert(0, self._searched)
        sys.meta_path.append(self)
        for folder in list(sys.path_importer_cache):
            self._note_search(folder)

    def write_to(self, journal_file: str) -> None:
        self.journal_file, self.journal.write = journal_file, self._append
        self._guarded(self._append, b"".join(self.waiting))
        self.waiting.clear()

    def note(self, use: str, path: str, detail: str = "") -> None:
        self._guarded(self.journal.note_once, use, path, detail)

    def find_spec(self, module: str, *_: object, **__: object) -> None:
        """As the last of Python's finders, it is asked for each module that the others have not found."""
        self.note("missed", module)

    def watch_files(self) -> None:
        self.sees_files = True
        if self._has_audit_hook:
            return
        self._has_audit_hook = True
        handlers: dict[str, Callable[..., object]] = {
            "open": self._opened,
            "import": self._imported,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.chdir": lambda path: self.journal.entered(_absolute(path)),
            "os.mkdir": self._made,
            "os.remove": self._removed,
            "os.rmdir": self._removed,
            "os.rename": lambda old, new, *_: self.journal.renamed(_absolute(old), _absolute(new)),
            "os.link": lambda old, new, *_: self.journal.linked(_absolute(old), _absolute(new)),
            "os.symlink": lambda old, new, _: self.journal.linked(os.fsdecode(old), _absolute(new)),
            "os.truncate": lambda path, _: self.journal.wrote("replaced", _absolute(path)),
            "mmap.__new__": self._mapped,
            "sqlite3.connect": self._connected,
            "subprocess.Popen": lambda _, words, folder, variables: self._ran(words, variables, folder),
            "os.exec": lambda _, words, variables: self._ran(words, variables),
            "os.posix_spawn": lambda _, words, variables: self._ran(words, variables),
            "os.system": lambda line: self._ran(["sh", "-c", line], None),
            "ctypes.dlopen": self._loaded,
        }

        def hook(event: str, arguments: tuple[object, ...]) -> None:
            if event in handlers and self.sees_files:
                self._guarded(handlers[event], *arguments)

        sys.addaudithook(hook)

    def watch_looks(self) -> None:
        """No audit event tells of a look for a file, so the functions of `os` that look are wrapped."""
        for name in ("stat", "lstat", "access", "readlink"):
            plain = getattr(os, name)
            wrapped = _Looking(plain, self._followed if plain is readlink else self._looked)
            setattr(os, name, wrapped)
            for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
                if plain in able:
                    able.add(wrapped)

    def _guarded(self, action: Callable[..., object], *arguments: object) -> None:
        thread = get_ident()
        if thread in self._inside or thread in self._paused:
            return
        self._inside.add(thread)
        try:
            action(*arguments)
        except (OSError, TypeError, ValueError):
            pass  # A file descriptor, or a bad path, for which the call itself raises the right error.
        finally:
            self._inside.discard(thread)

    def _append(self, records: bytes) -> None:
        """The file is not kept open, since the user's code may close any descriptor."""
        descriptor = os.open(self.journal_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, records)
        finally:
            os.close(descriptor)

    def _opened(self, path: str, _mode: object, flags: int) -> None:
        whole = _absolute(path)
        if is_installed(whole):
            if whole.rpartition("-packages/")[2].replace("__pycache__/", "").startswith(READERS_IN_C):
                self.journal.note_once("unseen", whole.rpartition("-packages/")[2].partition("/")[0])
            if not self.journal_file:
                return  # A fork server's libraries are known from its modules.
        if not whole.startswith(NO_FILES):
            self.journal.opened(whole, flags)
            self._last_opened = whole

    def _mapped(self, descriptor: int, *_: object) -> None:
        """The event has no path. NumPy and its like map a file right after they have opened it."""
        if os.path.samestat(os.fstat(descriptor), stat(self._last_opened)):
            self.journal.mapped(self._last_opened)

    def _imported(self, _module: str, compiled_file: str | None, *_: object) -> None:
        if compiled_file:
            self._opened(compiled_file, "r", os.O_RDONLY)
            self._loaded(compiled_file)

    def _loaded(self, library: str | None) -> None:
        """A library of the user's own may read anything."""
        path = _absolute(library) if library and "/" in os.fsdecode(library) else ""
        if path and not is_installed(path) and not path.startswith(("/usr/", "/lib", "/System/", sys.base_prefix)):
            self.journal.read(path)
            self.journal.note_once("unseen", os.path.basename(path))

    def _listed(self, path: str | None) -> None:
        self.journal.listed(_absolute("." if path is None else path))

    def _made(self, path: str, _mode: int, at: int) -> None:
        if at == -1:
            self.journal.made(_absolute(path))

    def _removed(self, path: str, at: int) -> None:
        if at == -1:
            self.journal.removed(_absolute(path))

    def _connected(self, database: str) -> None:
        name = os.fsdecode(database)
        name = name[len("file:") :].partition("?")[0] if name.startswith("file:") else name
        if name not in ("", ":memory:"):
            self.journal.opened(_absolute(name), os.O_RDWR | os.O_CREAT)

    def _looked(self, path: str) -> None:
        if path == PAUSE:
            self._paused.add(get_ident())
        elif path == RESUME:
            self._paused.discard(get_ident())
        else:
            self._guarded(lambda: self.journal.looked(_absolute(path)))

    def _followed(self, path: str) -> None:
        self._guarded(lambda: self.journal.followed(_absolute(path)))

    def _ran(self, command: list[str], variables: Mapping[str, str] | None, folder: str | None = None) -> None:
        """Any word of a command may name a file, also inside a line for the shell."""
        words = [os.fsdecode(word) for word in command]
        if words[1:2] == ["-c"] and words[0].endswith("sh") and not set(words[2]) & set(SHELL_SIGNS):
            words = words[2].split() or words
        program = os.path.basename(words[0])
        if program in HARMLESS_PROGRAMS:
            return
        inherits = all((os.environ if variables is None else variables).get(name) for name in (VARIABLE, "PYTHONPATH"))
        if not (program.startswith("python") and inherits and {"-I", "-E", "-S"}.isdisjoint(words)):
            self.journal.note_once("unseen", program)
        places = [] if "/" in words[0] else [f"{entry}/{program}" for entry in os.get_exec_path(variables)]
        if found := next((place for place in places if os.access(place, os.X_OK)), ""):
            self.journal.ran(_absolute(found))
        for word in words:
            for part in {word, *word.translate(dict.fromkeys(map(ord, SHELL_SIGNS), " ")).split()}:
                path = _absolute(os.path.join(os.fsdecode(folder or ""), part))
                if stamp_of(path).endswith("file"):
                    self.journal.ran(path)

    def _searched(self, folder: str) -> Any:
        """A path hook that leaves every folder to the next one."""
        self._note_search(folder)
        raise ImportError

    def _note_search(self, folder: str) -> None:
        if isinstance(folder, str) and not is_installed(f"{folder}/"):
            self._guarded(lambda: self.journal.note_once("searched", _absolute(folder)))

    def _watch_variables(self) -> None:
        environ: Any = os._Environ
        plain_get, plain_keys, plain_iterate = environ.__getitem__, environ.keys, environ.__iter__
        #: `dict(os.environ)` asks for the names and then for each value, all in one instruction of its caller.
        copying: dict[int, object] = {}

        def keys(variables: object) -> object:
            caller = sys._getframe(1)
            copying[get_ident()] = (caller.f_code, caller.f_lasti)
            return plain_keys(variables)

        def get(variables: object, name: str) -> str:
            caller = sys._getframe(1)
            while caller.f_back and _only_passes_on(caller.f_code.co_name, caller.f_globals.get("__name__")):
                caller = caller.f_back
            file = caller.f_code.co_filename
            if _may_be_own(file) and copying.get(get_ident()) != (caller.f_code, caller.f_lasti):
                self._guarded(lambda: self.journal.note_once("variable", os.fsdecode(name), file))
            return plain_get(variables, name)

        def iterate(variables: object) -> object:
            """Nobody sees what is read from a copy, so the variables that its maker spells out count."""
            caller = sys._getframe(1)
            while caller.f_back and caller.f_globals.get("__name__") in MAPPINGS:
                caller = caller.f_back
            if _may_be_own(file := caller.f_code.co_filename):
                present = list(map(os.fsdecode, plain_iterate(variables)))
                for name in _variables_spelt_in(caller.f_code.co_consts, present):
                    self.note("variable", name, file)
            return plain_iterate(variables)

        environ.__getitem__, environ.keys, environ.__iter__ = get, keys, iterate


def _may_be_own(file: str) -> bool:
    return not is_installed(file) and not file.startswith("<frozen")


def _variables_spelt_in(constants: Iterable[object], present: list[str]) -> Iterator[str]:
    """Each text in capitals is a name, or with a last underscore the start of those names that are present."""
    for constant in constants:
        if isinstance(constant, str) and constant.isupper() and constant.isidentifier():
            yield from [name for name in present if name.startswith(constant)] if constant[-1] == "_" else [constant]
        elif isinstance(constant, (tuple, frozenset)):
            yield from _variables_spelt_in(constant, present)
        else:
            yield from _variables_spelt_in(getattr(constant, "co_consts", ()), present)


def _only_passes_on(function: str, module: object) -> bool:
    by_name = function in ("get", "getenv", "getenvb", "__getitem__", "__contains__", "setdefault", "pop")
    expands = module == "posixpath" and function in ("expandvars", "repl")  # Newer Pythons have the second inside.
    return expands or (by_name and module in MAPPINGS)


class _Looking:
    """Stands for a function of `os`. Like that one, and unlike a function in Python, it never becomes a method."""

    def __init__(self, plain: Callable[..., object], note: Callable[[str], None]) -> None:
        self.__wrapped__, self._note = plain, note
        self.__name__, self.__qualname__, self.__module__ = plain.__name__, plain.__name__, "os"

    def __call__(self, path: Any, *arguments: object, **options: object) -> object:
        if options.get("dir_fd") is None:
            self._note(path)
        return self.__wrapped__(path, *arguments, **options)

    def __reduce__(self) -> str:
        return self.__name__


def _absolute(path: str) -> str:
    text = os.fsdecode(path)
    return normalised(text if text.startswith("/") else f"{os.getcwd()}/{text}")


def _watch_this_child() -> None:
    if VARIABLE in os.environ:
        seen_by, _, journal_file = os.environ[VARIABLE].partition("\n")
        watcher = PythonWatcher(program="python")
        watcher.write_to(journal_file)
        if (script := sys.argv[0]).endswith(".py"):  # Its opening does not tell it from a file that is read as text.
            watcher.note("ran", _absolute(script))
        if seen_by == "python":
            watcher.watch_files()
            watcher.watch_looks()
    # This file hides any other `sitecustomize`, which has to run as it would have.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize" and hasattr(sys, "addaudithook"):
    _watch_this_child()
