"""Notes the files that a process opens, lists and runs, through Python's audit hooks.

A copy of this file is the `sitecustomize` of every Python process that a unit starts. Such a process may belong to
another installation, so this file imports nothing of replab's, and nothing that is slow to load.
"""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH109, PTH110, PTH112, PTH113, PTH116, PTH118, PTH120, PTH123

from __future__ import annotations

import os
import sys

#: Tells a unit's children where to write: their own journal, the study's list of written files, and the project.
VARIABLE = "REPLAB_WATCH"
#: `UPDATED` is for a file that the process may have read, written or both, such as a database.
READ, UPDATED, LISTED, RAN = "read", "updated", "listed", "ran"
#: A file's time of change is taken as it is opened, for this many files. Taking it for all would slow a unit down.
MOST_STAMPS = 256
WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
#: These list folders to find modules, and not data.
IMPORT_MACHINERY = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources")
#: Hydra reads its configs, and the kernels' cache reads a package's sources to make its key.
TOOLS = ("hydra.core.", "hydra.plugins.", "hydra._internal.core_plugins.", "replab.simd.jit")


class Watcher:
    def __init__(self, runs: str, home: str, written_list: str) -> None:
        self.runs, self.home, self.written_list = runs + os.sep, home + os.sep, written_list
        #: For each kind of use, the absolute paths, each with its time of change at the first use, or else 0.
        self.used: dict[str, dict[str, int]] = {READ: {}, UPDATED: {}, LISTED: {}, RAN: {}}
        self.written: set[str] = set()
        #: Set in a unit's child, which may end without warning and so writes each note down at once.
        self.journal = ""
        self.stamps = 0
        self.cwd = ""

    def start(self) -> None:
        handlers = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.chdir": lambda *_: setattr(self, "cwd", ""),
            "os.rename": lambda old, new, *_: self._wrote(os.path.join(new, "") if os.path.isdir(old) else new),
            "os.mkdir": lambda path, *_: None if os.path.lexists(path) else self._wrote(path),
            "sqlite3.connect": lambda name: self._note(UPDATED, os.fsdecode(name).split("file:")[-1].split("?")[0]),
            "subprocess.Popen": lambda program, words, cwd, _: self._ran([program, *words], cwd),
            "os.exec": lambda program, words, _: self._ran([program, *words]),
            "os.posix_spawn": lambda program, words, _: self._ran([program, *words]),
            "os.system": lambda command: self._ran([command]),
            "ctypes.dlopen": lambda library: self._note(RAN, library),
        }

        def hook(event: str, arguments: tuple[object, ...]) -> None:
            if event in handlers:
                try:  # noqa: SIM105
                    handlers[event](*arguments)  # type: ignore[operator]
                except (OSError, TypeError, ValueError):
                    pass  # A file descriptor, or a bad path, for which the call itself raises the right error.

        sys.addaudithook(hook)

    def _opened(self, path: str, _mode: object, flags: int) -> None:
        if flags & WRITING:
            self._wrote(path)
        elif not (type(path) is str and path.endswith((".py", ".yaml", ".yml")) and _called_from(TOOLS, 8)):
            self._note(UPDATED if flags & os.O_RDWR else READ, path)

    def _listed(self, path: str | None) -> None:
        if not _called_from(IMPORT_MACHINERY, 1) and not _called_from(TOOLS, 12):
            self._note(LISTED, "." if path is None else path)

    def _ran(self, words: list[str], cwd: str | None = None) -> None:
        """Any word of a command may name a file, also inside a line for the shell."""
        for word in map(os.fsdecode, words):
            for part in {word, *word.translate(dict.fromkeys(b"'\"<>|;&=()", " ")).split()}:
                if os.path.isfile(path := os.path.join(os.fsdecode(cwd or ""), part)):
                    self._note(RAN, path)

    def _absolute(self, path: str) -> str:
        text = path if type(path) is str else os.fsdecode(path)
        if text[:1] == "/":
            return text
        self.cwd = self.cwd or os.getcwd()
        return f"{self.cwd}/{text}"

    def _note(self, use: str, path: str) -> None:
        path, known = self._absolute(path), self.used[use]
        if path in known:
            return
        stamp = 0
        if self.stamps < MOST_STAMPS and "/lib/python" not in path:
            stamp = os.stat(path).st_ctime_ns
            self.stamps += 1
        known[path] = stamp
        if self.journal:
            append(self.journal, use, path, str(stamp))

    def _wrote(self, path: str) -> None:
        """Every unit of the study shares the list, so that one unit's download is no other unit's data."""
        path = self._absolute(path)
        path = os.path.normpath(path) + os.sep * path.endswith(os.sep)
        if path in self.written or path == self.journal or path.startswith((self.runs, "/dev/", "/proc/")):
            return
        self.written.add(path)
        if "__pycache__" not in path:
            append(self.written_list, path[len(self.home) :] if path.startswith(self.home) else path)


def append(path: str, *fields: str) -> None:
    """The file is not kept open, since the user's code may close any descriptor."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, b"".join(os.fsencode(field) + b"\0" for field in fields))
    finally:
        os.close(descriptor)


def fields_of(path: str | os.PathLike[str]) -> list[str]:
    """All that `append` wrote to a file."""
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def _called_from(modules: tuple[str, ...], depth: int) -> bool:
    """Whether one of the nearest callers is in those modules. The hook and its handler are no callers."""
    callers = (sys._getframe(level) for level in range(4, 4 + depth))
    try:
        for caller in callers:
            if str(caller.f_globals.get("__name__")).startswith(modules):
                return True
    except ValueError:
        pass  # The stack is not that deep.
    return False


def _watch_this_child() -> None:
    if VARIABLE in os.environ:
        journal, *places = os.environ[VARIABLE].split("\n")
        watcher = Watcher(*places)
        watcher.journal = journal
        watcher.start()
    # This file hides any other `sitecustomize`, which has to run as it would have.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize" and hasattr(sys, "addaudithook"):
    _watch_this_child()
