"""A user's script, as another process finds and loads it."""

import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.launchers.provenance.tree import Tree, own_search_path


class Launched(BaseException):
    """Ends a script that is only being loaded, at the point where it would launch."""

    expected = False

    def __init__(self, entry: Any) -> None:
        self.entry = entry


def source_of(module: ModuleType, loader: str, *arguments: Any) -> Source:
    """`loader` is called with the script's name among the study's files, its package, and the `arguments`."""
    if not getattr(module, "__file__", None):
        raise InputError("a study has to be in a file, which its workers can load: a notebook or a prompt has none")
    path, package = os.path.abspath(str(module.__file__)), module.__package__ or ""  # noqa: PTH100
    home = str(Path(path).parents[len(package.split(".")) if package else 0])
    name = os.path.relpath(path, home)
    search_path, package_name = list(dict.fromkeys([home, *own_search_path()])), name.partition(os.sep)[0]
    return Source(
        loader,
        [name, package, *arguments],
        search_path,
        [package_name.removesuffix(".py")],
        name,
        os.path.relpath(path),
    )


def load(name: str, package: str, as_main: bool = False) -> tuple[ModuleType, Any]:
    """The script's module, and what it was about to launch, if anything."""
    path = Tree(sys.path, []).find(name)
    module_name = "__main__" if as_main else ".".join(filter(None, [package, Path(name).stem]))
    # A script may be named like a module that is loaded already, or be a package's __main__.py.
    module_name += "_script" if not as_main and module_name in sys.modules else ""
    spec = importlib.util.spec_from_file_location(module_name, path) if path else None
    if not spec or not spec.loader:
        raise InputError(f"there is no Python file {name}")
    sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
    if as_main:
        module.__spec__, module.__package__ = None, package
    Launched.expected = True
    try:
        spec.loader.exec_module(module)
    except Launched as launch:
        return module, launch.entry
    finally:
        Launched.expected = False
    return module, None


def literal(value: Any) -> Any:
    """Resolved values, such that OmegaConf does not take their text for an interpolation again."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(literal, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
