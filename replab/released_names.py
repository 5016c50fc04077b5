"""Keeps the top-level names of the first release (`launchers`, `analysis`, `replab_simd`) importable."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

RENAMED = {"launchers": "replab.launchers", "analysis": "replab.analysis", "replab_simd": "replab.simd"}


def stand_in(name: str) -> None:
    """Called by the module that was imported as `name`. It gives way to any other of that name, or else to ours."""
    if theirs := _other_than_ours(name):
        sys.modules[name] = module = importlib.util.module_from_spec(theirs)
        if theirs.loader:
            theirs.loader.exec_module(module)
    else:
        sys.meta_path.insert(0, _Alias(name))
        sys.modules[name] = importlib.import_module(RENAMED[name])


def _other_than_ours(name: str) -> ModuleSpec | None:
    # Any copy of replab has these names beside it.
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if not Path(entry, "replab/py.typed").exists()])
    if spec and not spec.origin:  # A folder without __init__.py, which may hold no Python at all.
        folders = [Path(folder) for folder in spec.submodule_search_locations or []]
        return spec if any(any(folder.glob(glob)) for folder in folders for glob in ("*.py", "*/*.py")) else None
    return spec


class _Alias:
    """Finds each submodule under its present name, so that both names give the same objects."""

    def __init__(self, name: str) -> None:
        self.name = name

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.startswith(f"{self.name}.") and importlib.util.find_spec(self._present(name)):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._present(module.__name__))

    def _present(self, name: str) -> str:
        return RENAMED[self.name] + name.removeprefix(self.name)
