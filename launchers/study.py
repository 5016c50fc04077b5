"""The contract between the launcher and a study."""

import pkgutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from replab.launchers.code.tree import own_search_path
from replab.launchers.errors import InputError
from replab.launchers.evidence.files import CURVE_FILE as CURVE_FILE
from replab.launchers.lock import Lock
from replab.launchers.run import Run as Run
from replab.launchers.units import Cell, Config

if TYPE_CHECKING:
    from replab.launchers.evidence.store import Evidence

ENTRY_POINT_GROUP = "replab.studies"
CONF = Path(__file__).parent.parent / "conf"


def analysis() -> ModuleType:
    """The launcher's one way up to the package that turns evidence into tables, which it knows by name alone."""
    return import_module("replab.analysis.publish")


class Study(ABC):
    #: The study's folder under the output folder, its entry point and its MLflow experiment.
    name: str
    #: Holds `config.yaml` and the study's config groups, and any `<name>.protocol.yaml`.
    config_dir: Path
    #: Dotted keys that cannot change a result. Every other key is part of a unit's identity.
    outside_identity: Sequence[str] = ()
    #: What groups are compared by, unless told. The default is the first metric of a claim, or of a unit.
    metric: str = ""
    lower_is_better: Sequence[str] = ()
    #: Files that units load by name, where no import statement shows them. The lock covers them too.
    loaded_by_name: Sequence[str] = ()

    #: Set where `analyse` only prints, and writes the tables and the report, so that it can be skipped when they stand.
    analyse_only_writes = False

    def register_schemas(self) -> None:  # noqa: B027
        """Put the dataclasses that the study's YAML refers to into Hydra's ConfigStore."""

    @abstractmethod
    def plan(self, config: Config) -> Cell:
        """Check a resolved config and describe its cell. Raise InputError if it is wrong."""

    def arm_of(self, cell: Cell) -> str | None:
        """The protocol's arm that a cell is held against. The default is the nearest."""
        return None

    def as_in_format_1(self, cell: Cell) -> Cell:
        """The cell that the same command gave in the first release. Where that one is stored, it goes on."""
        return replace(cell, implied={})

    def seeds(self, config: Config) -> Sequence[int]:
        """The seeds that `seed=range` stands for."""
        return config["planned_seeds"]

    def prepare(self, cell: Cell) -> None:  # noqa: B027
        """Fetch what a cell needs before its first unit starts. Raise UnavailableError if that fails."""

    @abstractmethod
    def run(self, run: Run) -> Mapping[str, float] | Any:
        """Do one unit and return its final metrics."""

    def analyse(self, evidence: "Evidence", report: bool) -> None:
        """Write the tables, and the report if asked, and print the result."""
        analysis().write_results(evidence, report)

    @property
    def protocol_file(self) -> Path:
        return self.config_dir / f"{self.name}.protocol.yaml"

    @property
    def lock_file(self) -> Path:
        return self.protocol_file.with_name(self.protocol_file.name.removesuffix("protocol.yaml") + "lock.json")

    @cached_property
    def registration(self) -> Lock | None:
        """The lock in the working tree."""
        return Lock.load(self.lock_file) if self.lock_file.exists() else None

    @property
    def first_lock(self) -> Lock | None:
        """For format 1, which stored no lock but only the hash of the one that is now the first entry."""
        return self.registration if self.registration and "protocol" not in self.registration.entries[0] else None

    def source(self) -> Config:
        """How another process gets this study: it extends its path, and calls `loader` with `arguments`."""
        kind = type(self)
        path = f"{kind.__module__}:{kind.__qualname__}"
        by_entry = self.name in _entries().names and _entries()[self.name].value != path
        package = kind.__module__.partition(".")[0]
        is_package = hasattr(sys.modules[kind.__module__], "__path__")
        return {
            "loader": f"{__name__}:load_study" if by_entry else path,
            "arguments": [self.name] if by_entry else [],
            "path": own_search_path(),
            "packages": [package],
            "file": kind.__module__.replace(".", "/") + ("/__init__.py" if is_package else ".py"),
        }


@cache
def _entries() -> EntryPoints:
    return entry_points(group=ENTRY_POINT_GROUP)


def installed_studies() -> list[str]:
    return sorted(_entries().names)


def load_study(name: str) -> Study:
    for entry in _entries().select(name=name):
        return entry.load()()
    raise InputError(f"no study named {name!r} is installed under the entry point group {ENTRY_POINT_GROUP}")


def installed_for(evidence: "Evidence") -> Study | None:
    """A script may have the name of an installed study."""
    name, scripted = evidence.folder.study, any("script" in batch.plan.source for batch in evidence.batches)
    return load_study(name) if name in installed_studies() and not scripted else None


def load_source(source: Config) -> Study:
    sys.path[:] = dict.fromkeys([*source["path"], *sys.path])
    return pkgutil.resolve_name(source["loader"])(*source["arguments"])
