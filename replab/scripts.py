"""A user's script, as another process finds it and runs it again."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.launchers.provenance.tree import Tree, is_library, own_search_path

#: A script reaches replab through these. Any other library on the way, such as pytest, is the real main program.
GO_BETWEENS = ("replab", "hydra", "hydra_plugins", "hydra_zen", "optuna", "contextlib", "functools")
#: While a script is being loaded: what happens where it would launch a sweep.
_instead_of_launching: list[Callable[..., object]] = []


class _Launched(BaseException):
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

    def source(self, loader: str, *arguments: Any) -> Source:
        """`loader` is called with the script's name, its package, and the `arguments`."""
        search_path, top = list(dict.fromkeys([self.home, *own_search_path()])), self.name.partition(os.sep)[0]
        typed = os.path.relpath(Path(self.home, self.name))
        return Source(
            loader, [self.name, self.package, *arguments], search_path, [top.removesuffix(".py")], self.name, typed
        )


def main_script() -> Script | None:
    """The script that Python was started with, if it is what has called replab. A notebook or a test is none."""
    frame = inspect.currentframe()
    while frame and not (frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_name == "<module>"):
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if is_library(frame.f_code.co_filename) and module not in (*GO_BETWEENS, "__main__"):
            return None
        frame = frame.f_back
    return Script.of(frame.f_globals) if frame and Path(frame.f_globals.get("__file__", "")).is_file() else None


def flags(overrides: Collection[str]) -> list[str]:
    """The rest of the command line, which a single run would have too. The script may have taken its own off."""
    typed = (
        sys.orig_argv[sys.orig_argv.index(sys.argv[0], 1) + 1 :] if sys.argv[0] in sys.orig_argv[1:] else sys.argv[1:]
    )
    return [word for word in typed if word not in (*overrides, "-m", "--multirun")]


def load(
    name: str, package: str, instead: Callable[..., object] = lambda *_, **__: None, argv: list[str] | None = None
) -> ModuleType:
    """Runs a script up to the point where it would launch, and there calls `instead`. With `argv` it is `__main__`."""
    path, module_name = Tree(sys.path, []).find(name), ".".join(filter(None, [package, Path(name).stem]))
    if package:
        importlib.import_module(package)
    if argv is None and module_name in sys.modules:
        if getattr(sys.modules[module_name], "__file__", None) == str(path):
            return sys.modules[module_name]
        module_name += "_script"  # It is named like a module that is loaded already.
    spec = importlib.util.spec_from_file_location(module_name, path) if path else None
    if not spec or not spec.loader:
        raise InputError(f"there is no Python file {name}")
    module = importlib.util.module_from_spec(spec)
    code = spec.loader.get_code(module_name)  # type: ignore[attr-defined]
    if argv is not None:
        sys.argv = [str(path), *argv]
        vars(module).update(__name__="__main__", __spec__=spec if package else None, __package__=package or None)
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
        raise _Launched
