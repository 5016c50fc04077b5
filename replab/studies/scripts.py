"""A user's script, as another process finds it and runs it again."""

import builtins
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.launchers.provenance.tree import Tree, behind_libraries, is_library, own_search_path

#: Even a command that is not the user's own script may reach replab through these.
GO_BETWEENS = ("replab", "hydra", "hydra_plugins", "hydra_zen", "optuna", "contextlib", "functools")
#: With one of these on the way, running the script again would not lead to the same launch.
RUNNERS = {"_pytest", "unittest", "doctest", "IPython"}
_FIRST_SEEN = Path.cwd()
#: While a script is being loaded: what happens where it would launch a sweep.
_instead_of_launching: list[Callable[..., object]] = []


class _Launched(SystemExit):
    """Ends a script at the point where it would have launched."""


class Script(NamedTuple):
    #: Its path below the folder that it is imported from.
    name: str
    package: str
    home: str

    @classmethod
    def of(cls, names: Mapping[str, Any]) -> "Script":
        """From a module's globals."""
        path, package = os.path.abspath(names["__file__"]), names.get("__package__") or ""  # noqa: PTH100
        home = str(Path(path).parents[len(package.split(".")) if package else 0])
        return cls(os.path.relpath(path, home), package, home)

    def source(self, loader: str, study: str, start: "Start | None") -> Source:
        """`loader` is called with the script's name, its package, the study's name, and `start`."""
        search_path, top = list(dict.fromkeys([self.home, *own_search_path()])), self.name.partition(os.sep)[0]
        typed = os.path.relpath(Path(self.home, self.name))
        arguments = [self.name, self.package, study, start and start._replace(home="")]
        source = Source(loader, arguments, search_path, [top.removesuffix(".py")], self.name, typed)
        if not start:
            return replace(source, behind=behind_libraries(), runs_first=_runs_first(self.name, self.package))
        # A script that is started again puts any other folder on the search path itself, when it is time.
        behind = [entry for entry in search_path if entry != start.home]
        # A fork server would make its imports in another working directory than the script began in.
        first = _runs_first(start.name, start.package) if start.directory == "." else []
        return replace(source, by_name=[start.name], behind=behind, runs_first=first)

    def defining(self, function: Callable[..., Any]) -> "Script":
        """A command that pip has installed lies outside the project, so the function's module stands for it."""
        names = getattr(inspect.unwrap(function), "__globals__", {})
        is_own = "__file__" in names and _top(names["__name__"]) not in GO_BETWEENS
        return Script.of(names) if is_own and not Path(self.name).suffix else self


def _runs_first(name: str, package: str) -> list[str]:
    return [package, name] if package else [name]


def main_script(function: Callable[..., Any]) -> Script | None:
    """The script that Python was started with, if it is the user's way to launch this study's `function`.

    A notebook or a test is none. Nor is a library's command that has merely imported the user's code.
    """
    frame, libraries = inspect.currentframe(), set()
    while frame and not (frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_name == "<module>"):
        if is_library(frame.f_code.co_filename):
            libraries.add(_top(frame.f_globals.get("__name__")))
        frame = frame.f_back
    if not frame or not (file := Path(frame.f_globals.get("__file__", ""))).is_file() or libraries & RUNNERS:
        return None
    script, own = Script.of(frame.f_globals), _top(getattr(function, "__module__", ""))
    is_users = file.suffix == ".py" and (not is_library(str(file)) or _top(script.package) == own)
    return script if is_users or libraries <= {*GO_BETWEENS, own, "__main__"} else None


def _top(module: object) -> str:
    return str(module).partition(".")[0]


class Start(NamedTuple):
    """How Python was started on a script. Each unit starts it in the same way, with its own overrides."""

    name: str
    package: str
    #: The rest of the command line, and of that the words which the script has taken off `sys.argv` for itself.
    flags: list[str]
    own_flags: list[str]
    #: The working directory at the start, as seen from the present one.
    directory: str = "."
    #: The folder that Python searches first. It is not stored, since a job may run on another machine.
    home: str = ""

    @classmethod
    def of(cls, script: Script, overrides: Collection[str]) -> "Start":
        # The script's own name as a module. `__main__` may be a program that runs the script, such as cProfile.
        module = _module_name(script.name, script.package).removesuffix(".__main__")
        first, command = sys.argv[0], sys.orig_argv[1:]
        # The script may have taken words off `sys.argv`. The interpreter has kept them all.
        places = [command.index(word) for word in (first, module, f"-m{module}") if word in command and word != "-m"]
        typed = command[places[0] + 1 :] if places else sys.argv[1:]
        flags = [word for word in typed if word not in (*overrides, "-m", "--multirun")]
        # Python has put the working directory before the script's path, if that was relative.
        file, directory = str(getattr(sys.modules["__main__"], "__file__", "")), _FIRST_SEEN
        if not Path(first).is_absolute() and file.endswith(os.sep + first):
            directory = Path(file.removesuffix(first))
        own = [word for word in flags if word not in sys.argv]
        return cls(script.name, script.package, flags, own, os.path.relpath(directory), script.home)

    def run(self, overrides: Sequence[str], instead: Callable[..., object]) -> ModuleType:
        """In a worker. It first undoes what the script did to the launcher's directory."""
        os.chdir(self.directory)
        return load(self.name, self.package, instead, [*self.flags, *overrides])


def _module_name(name: str, package: str) -> str:
    return ".".join(filter(None, [package, Path(name).stem]))


def first_environment() -> dict[str, str]:
    """The variables that this process began with. A script that is run again makes its own changes to them again."""
    import psutil

    first = psutil.Process().environ()
    return first if "PATH" in first else dict(os.environ)  # A library has overwritten them, to rename the process.


def load(
    name: str, package: str, instead: Callable[..., object] = lambda *_, **__: None, argv: list[str] | None = None
) -> ModuleType:
    """Runs a script up to the point where it would launch, and there calls `instead`. With `argv` it is `__main__`."""
    path, module_name = Tree(sys.path, []).find(name), _module_name(name, package)
    if package:
        importlib.import_module(package)
    if argv is None and module_name in sys.modules:
        if getattr(sys.modules[module_name], "__file__", None) == str(path):
            return sys.modules[module_name]
        module_name += "_script"  # It is named like a module that is loaded already.
    if not path:
        raise InputError(f"there is no Python file {name}")
    # Named, since a command that pip has installed has no suffix to choose one by.
    loader = (SourcelessFileLoader if path.suffix == ".pyc" else SourceFileLoader)(module_name, str(path))
    spec, code = importlib.util.spec_from_file_location(module_name, path, loader=loader), loader.get_code(module_name)
    assert spec and code
    module = importlib.util.module_from_spec(spec)
    if argv is not None:
        sys.argv = [str(path), *argv]
        vars(module).update(__name__="__main__", __spec__=spec if package else None, __package__=package or None)
        vars(module).update(__builtins__=builtins, __annotations__={})
        if not package and path.is_symlink():  # Python searches the folder of the link's target.
            sys.path.insert(0, str(path.resolve().parent))
        _replaced.append(sys.modules["__main__"])
    sys.modules[module.__name__] = module
    _instead_of_launching.append(instead)
    try:
        exec(code, vars(module))
    except _Launched:
        pass
    finally:
        _instead_of_launching.clear()
    return module


#: Python would empty the main module that a script has replaced, and its code is still running.
_replaced: list[ModuleType] = []


def stop_if_loading(*arguments: Any, **named: Any) -> None:
    """Every way to launch calls this first."""
    if _instead_of_launching:
        _instead_of_launching.pop()(*arguments, **named)
        _instead_of_launching.append(lambda *_, **__: None)  # In case the script catches this and goes on.
        raise _Launched(0)
