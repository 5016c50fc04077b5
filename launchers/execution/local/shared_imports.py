"""Spares a unit the time that its libraries take to import, and changes nothing that it sees.

Every unit notes the libraries that it imports, in order, and the circumstances of each import. A fork server then makes
the imports on which all units so far agree, and hides their modules. A unit that is forked from it gets each module
when it imports it. If it strays from that order or those circumstances, it starts again in a new interpreter. That is
harmless, since it has had no effect outside its own folder yet: any such effect ends the list of imports.
"""

import contextlib
import importlib
import importlib.util
import os
import pickle
import random
import sys
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from replab.launchers.provenance.tree import Tree

#: An import is not shared after a unit has computed for this long besides.
LONGEST_LEAD_SECONDS = 2.0
#: A unit that has not made all the shared imports by then is taken to have strayed.
PATIENCE_SECONDS = 30.0
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
#: Audit events that change a path, which is their first argument, and others that reach outside the process.
WRITES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink", "os.truncate"}
REACHES = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "socket.connect", "sqlite3.connect"}
#: Global state that the user's code sets too. An import that changes it has to happen where the unit makes it.
STATES: dict[str, Callable[[Any], object]] = {
    "logging": lambda module: [module.root.level, *module.root.handlers],
    "numpy.random": lambda module: pickle.dumps(module.get_state(legacy=False)),
    "torch": lambda module: module.get_rng_state().tolist(),
}
#: Importing `multiprocessing` gives the main module this second name.
MAIN_ALIAS = "__mp_main__"
#: Every import that is not done yet goes through this function, which Python looks up anew each time.
_bootstrap: Any = importlib._bootstrap
_Environment: Any = type(os.environ)


class Step(NamedTuple):
    """One import of a library, and its circumstances."""

    module: str
    origin: str
    #: What the unit has changed since the step before. A variable that it removed is None.
    variables: dict[str, str | None]
    search_path: list[str] | None
    directory: str
    #: Global settings that decide what a library builds as it is imported.
    settings: str
    #: Whether the unit has seeded or used Python's `random` by then.
    seeded: bool


@dataclass(frozen=True)
class Made:
    """A step that the server has made, and what came of it."""

    step: Step
    modules: dict[str, ModuleType]
    variables: dict[str, str | None]
    search_path: list[str]
    warning_filters: list[Any]


def make(steps: list[Step]) -> list[Made]:
    """In the server. It stops short at an import that fails, or that a fork would not survive."""
    made, start = [], (dict(os.environ), list(sys.path), Path.cwd())
    first_filters = list(warnings.filters)
    for step in steps:
        try:
            set_variables(step.variables)
            sys.path[:] = step.search_path or sys.path
            os.chdir(step.directory)
            modules, variables, fits = set(sys.modules), dict(os.environ), step.settings == _settings()
            importlib.import_module(step.module)
        except BaseException:
            break
        if not fits or _has_threads():
            break
        filters, warnings.filters = [rule for rule in warnings.filters if rule not in first_filters], first_filters[:]
        new = {name: module for name, module in sys.modules.items() if name not in modules}
        made.append(Made(step, new, _changes(variables), list(sys.path), filters))
    set_variables(dict.fromkeys(os.environ) | start[0])
    sys.path[:] = start[1]
    os.chdir(start[2])
    return made


def hide(made: list[Made]) -> None:
    for modules in (step.modules for step in reversed(made)):
        for name in modules:
            del sys.modules[name]
        for name, module in modules.items():
            parent, _, child = name.rpartition(".")
            if parent in sys.modules and vars(sys.modules[parent]).get(child) is module:
                delattr(sys.modules[parent], child)


def reseed(modules: Mapping[str, Any]) -> None:
    """A fork copies these modules' global generators. In a new process they start from fresh entropy."""
    if "numpy.random" in modules:
        modules["numpy.random"].seed()
    if "torch" in modules:
        modules["torch"].default_generator.seed()


class Watch:
    """In a unit's process: notes its steps, and hands it the modules that the server has hidden."""

    def __init__(
        self,
        hidden: list[Made],
        tree: Tree,
        own_folder: str,
        own_variables: Collection[str],
        restart: Callable[[], NoReturn],
    ) -> None:
        """Writing below `own_folder` is no effect outside. `own_variables` differ from the server's environment."""
        self.hidden, self.tree, self.restart = list(hidden), tree, restart
        self.own_folder, self.own_variables = own_folder, own_variables
        self.project = (f"{Path.cwd()}{os.sep}", f"{tree.roots[0]}{os.sep}")
        self.steps: list[Step] = []
        self.watching, self.importing, self.shareable = True, False, True
        self.variables, self.search_path = dict(os.environ), list(sys.path)
        self.deadline = time.process_time() + LONGEST_LEAD_SECONDS
        self.states: dict[str, object] = {}
        self.unseeded = random.getstate()
        self.timer = threading.Timer(PATIENCE_SECONDS, self.end)
        self.load, _bootstrap._find_and_load = _bootstrap._find_and_load, self._import
        # On the class, so that a copy of the environment holds nothing of ours.
        _Environment.get = lambda variables, key, default=None: self._get_variable(variables, key, default)
        sys.addaudithook(self._audit)
        if hidden:
            self.timer.start()

    def end(self) -> None:
        """No later import is shared. With modules still hidden, the unit would see what their import has changed."""
        if self.watching:
            self.watching, _bootstrap._find_and_load = False, self.load
            del _Environment.get
            if self.hidden:
                self.restart()

    def _import(self, name: str, import_: Any) -> Any:
        if name in sys.modules or not self.watching:
            return self.load(name, import_)
        if threading.current_thread() is not threading.main_thread():
            self.end()
        elif not self.importing and (parent := name.rpartition(".")[0]):
            importlib.import_module(parent)
        if self.watching and not self.importing and name not in sys.modules and (origin := self._library(name)):
            return self._take_step(name, origin, import_)
        module = self.load(name, import_)
        if name in STATES and self.importing:
            self.states |= _states([name])
        return module

    def _library(self, name: str) -> str | None:
        """Where the module is, unless it is missing or is the user's own."""
        with contextlib.suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(name):
                places = [str(spec.origin)] if spec.origin else list(spec.submodule_search_locations or [])
                return None if any(map(self._is_own, places)) else os.pathsep.join(places)
        return None

    def _is_own(self, path: object) -> bool:
        return isinstance(path, str) and path.startswith(os.sep) and bool(self.tree.name_of(path))

    def _take_step(self, name: str, origin: str, import_: Any) -> Any:
        began, search_path = time.process_time(), list(sys.path) if sys.path != self.search_path else None
        seeded = random.getstate() != self.unseeded
        step = Step(name, origin, _changes(self.variables), search_path, str(Path.cwd()), _settings(), seeded)
        if self.hidden:
            if step != self.hidden[0].step:
                self.end()
            self._reveal(self.hidden.pop(0))
        else:
            self.shareable = began < self.deadline
            try:
                self._import_anew(name, import_)
            except BaseException:
                self.end()
                raise
        if self.shareable and self.watching:
            self.steps.append(step)
            self.variables, self.search_path = dict(os.environ), list(sys.path)
            self.deadline += time.process_time() - began
        else:
            self.end()
        return sys.modules[name]

    def _import_anew(self, name: str, import_: Any) -> None:
        before, self.states, self.importing = {*sys.modules, MAIN_ALIAS}, _states(STATES), True
        state = random.getstate()
        try:
            self.load(name, import_)
        finally:
            self.importing = False
        files = (getattr(sys.modules[new], "__dict__", {}).get("__file__") for new in sys.modules.keys() - before)
        if state == self.unseeded and _follows(state):  # Many libraries draw a number, and from entropy any will do.
            state = self.unseeded = random.getstate()
        self.shareable &= state == random.getstate()
        self.shareable &= not any(map(self._is_own, files)) and self.states == _states(self.states)

    def _reveal(self, made: Made) -> None:
        for name, module in made.modules.items():
            parent, _, child = name.rpartition(".")
            if parent in sys.modules and parent not in made.modules:
                setattr(sys.modules[parent], child, module)
        sys.modules.update(made.modules | ({MAIN_ALIAS: sys.modules["__main__"]} if MAIN_ALIAS in made.modules else {}))
        set_variables(made.variables)
        sys.path[:] = made.search_path
        warnings.filters = [*made.warning_filters, *warnings.filters]  # In front of any that the unit has set.
        reseed(made.modules)
        if not self.hidden:
            self.timer.cancel()
            self.timer.join()

    def _get_variable(self, variables: Mapping[str, str], name: str, default: Any) -> Any:
        self.shareable &= not (self.importing and name in self.own_variables)
        return Mapping.get(variables, name, default)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.watching:
            return
        if self.importing:
            self.shareable &= not (event == "open" and self._is_project_data(arguments[0]))
        elif event == "open" and not arguments[2] & WRITING_FLAGS:
            return
        elif event in REACHES or (event in WRITES and self._is_outside(event, arguments[0])):
            self.end()

    def _is_project_data(self, path: object) -> bool:
        """Such as a `.env`, which each unit has to read for itself. Code is none: any stack trace reads it."""
        file = str(Path(path).absolute()) if isinstance(path, str | Path) else ""
        in_project = file.startswith(self.project) and not file.startswith(self.own_folder) and self._is_own(file)
        return in_project and not file.endswith(".py") and Path(file).is_file()

    def _is_outside(self, event: str, path: Any) -> bool:
        if isinstance(path, int):
            return False
        file = Path(os.fsdecode(path)).absolute()
        return not (str(file).startswith((self.own_folder, os.devnull)) or (event == "os.mkdir" and file.is_dir()))


def set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _changes(before: dict[str, str]) -> dict[str, str | None]:
    now = dict(os.environ)
    return {name: now.get(name) for name in before | now if before.get(name) != now.get(name)}


def _settings() -> str:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    return f"{torch and (torch.get_default_dtype(), torch.is_grad_enabled())} {jax and jax.config.jax_enable_x64}"


def _states(names: Iterable[str]) -> dict[str, object]:
    return {name: STATES[name](sys.modules[name]) for name in names if name in sys.modules}


def _follows(state: tuple[Any, ...]) -> bool:
    """Whether `random` has got from that state to its present one by a few draws, and not by a seed."""
    probe, blocks = random.Random(), []
    probe.setstate(state)
    for _ in range(4):
        blocks.append(probe.getstate()[1][:-1])
        probe.getrandbits(32 * len(blocks[0]))
    return random.getstate()[1][:-1] in blocks


def _has_threads() -> bool:
    """Whether an import has started threads, which a fork would lack. Those of BLAS and jemalloc prepare for forks."""

    def count() -> int:
        names = (path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
        return max(threading.active_count(), sum(not name.startswith("jemalloc") for name in names))

    if count() > 1:
        os.waitpid(os.fork() or os._exit(0), 0)
    return count() > 1
