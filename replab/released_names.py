"""The one table of old names. Released programs import them, and stored plans name their loaders by them."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

#: The top-level names of the first release.
RENAMED = {"launchers": "replab.launchers", "analysis": "replab.analysis", "replab_simd": "replab.simd"}
#: For each module that has moved, below `replab`: where its names are now.
MOVED = {
    "analysis.attempts": ["commands.attempts", "launchers.execution.repeat"],
    "analysis.bundle.command": ["commands.bundle"],
    "analysis.compare.command": ["commands.compare"],
    "application.settings": ["application.config"],
    "launchers.app": ["packaged", "commands.sweep"],
    "launchers.cli": ["cli", "commands.evidence"],
    "launchers.code": ["launchers.provenance"],
    "launchers.code.tree": ["launchers.provenance.tree", "launchers.model.source"],
    "launchers.environment": ["launchers.provenance.environment", "launchers.model.environment"],
    "launchers.errors": ["launchers.model.errors", "launchers.terminal", "launchers.terminal.exits"],
    "launchers.hardware": ["launchers.execution.hardware"],
    "launchers.local": ["launchers.execution.local"],
    "launchers.lock": ["launchers.evidence.lock"],
    "launchers.locking": ["launchers.registration.locking", "launchers.planning.arms"],
    "launchers.machine": ["launchers.provenance.machine"],
    "launchers.progress": ["launchers.execution.progress"],
    "launchers.protocol": ["launchers.registration.protocol"],
    "launchers.remote": ["launchers.execution.remote"],
    "launchers.run": ["launchers.evidence.run", "launchers.execution.local.task"],
    "launchers.status": ["launchers.evidence.status", "commands.status"],
    "launchers.study": ["launchers.planning.study", "packaged", "launchers.evidence.run"],
    "launchers.units": ["launchers.model.units", "launchers.model.config"],
}


def install() -> None:
    sys.meta_path.insert(0, _OldNames("replab", "replab"))


def alias_top_level(name: str) -> None:
    """Called by the module that was imported as `name`. It gives way to any other of that name, or else to ours."""
    if theirs := _other_than_ours(name):
        sys.modules[name] = module = importlib.util.module_from_spec(theirs)
        if theirs.loader:
            theirs.loader.exec_module(module)
    else:
        sys.meta_path.insert(0, _OldNames(name, RENAMED[name]))
        sys.modules[name] = importlib.import_module(RENAMED[name])


def _other_than_ours(name: str) -> ModuleSpec | None:
    # Any copy of replab has these names beside it.
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if not Path(entry, "replab/py.typed").exists()])
    if spec and not spec.origin:  # A folder without __init__.py, which may hold no Python at all.
        folders = [Path(folder) for folder in spec.submodule_search_locations or []]
        return spec if any(any(folder.glob(glob)) for folder in folders for glob in ("*.py", "*/*.py")) else None
    return spec


class _OldNames:
    """Imports a module by its old name, so that both names give the same objects."""

    def __init__(self, old_package: str, package: str) -> None:
        self.old_package, self.package = old_package, package

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        homes = self._homes(name) if name.startswith(f"{self.old_package}.") else [name]
        if homes != [name] and importlib.util.find_spec(homes[0]):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        first, *others = homes = [importlib.import_module(name) for name in self._homes(module.__name__)]
        if not others:
            sys.modules[module.__name__] = first
        for home in reversed(homes):
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("_")})

    def _homes(self, name: str) -> list[str]:
        if self.package != "replab":
            return [self.package + name.removeprefix(self.old_package)]
        name = name.removeprefix("replab.")
        parent, _, last = name.rpartition(".")
        homes = MOVED.get(name) or [f"{home}.{last}" for home in MOVED.get(parent, [])] or [name]
        return [f"replab.{home}" for home in homes]
