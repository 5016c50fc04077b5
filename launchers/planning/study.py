"""The contract between the launcher and a study."""

import inspect
import logging
import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config, flatten
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell, Unit
from replab.launchers.model.values import decode, encode, layout, plain
from replab.launchers.provenance.tree import behind_libraries, files_of, own_search_path

if TYPE_CHECKING:  # Units load this module, and must start without any library.
    from importlib.metadata import EntryPoints

    from replab.launchers.evidence.lock import Lock
    from replab.launchers.evidence.store import Evidence

ENTRY_POINT_GROUP = "replab.studies"
CONF = Path(__file__).parents[2] / "conf"
OTHER_LAYOUT = "the order or the types of the config's keys"


class BaseStudy(ABC):
    """What the launcher needs of any study. A user's own derives from `replab.Study`."""

    #: The study's folder under the output folder, its entry point and its MLflow experiment.
    name: str
    #: Holds `config.yaml` and the study's config groups, and any `<name>.protocol.yaml`.
    config_dir: Path
    #: Dotted keys that cannot change a result. Every other key is part of a unit's identity.
    outside_identity: Sequence[str] = ()
    #: What groups are compared by, unless told. The default is the first metric of a claim, or of a unit.
    metric: str = ""
    lower_is_better: Sequence[str] = ()
    #: Metrics that differ between two runs of one unit, such as timings.
    varying: Sequence[str] = ()
    #: Paths or globs of data that replab cannot see being read, and of files that are read but are no data.
    inputs: Sequence[str] = ()
    not_inputs: Sequence[str] = ()
    #: Files that units load by name, where no import statement shows them. The lock covers them too.
    loaded_by_name: Sequence[str] = ()
    #: Keys of the study's own that have the name of a key of `LaunchConfig`.
    own_keys: Sequence[str] = ()

    def register_schemas(self) -> None:  # noqa: B027
        """Put the dataclasses that the study's YAML refers to into Hydra's ConfigStore."""

    @abstractmethod
    def plan(self, config: Config) -> Cell:
        """Check a resolved config and describe its cell. Raise InputError if it is wrong."""

    def plan_composed(self, config: Config) -> Cell:
        """The cell of a config that still has all the types it was composed with."""
        for key, value in flatten(config).items():
            for number in value if isinstance(value, list) else [value]:
                finite = not isinstance(number, float) or math.isfinite(number)
                require(finite, f"{key}={value}: must be a finite number")
        cell = self.plan(_with_text_values(config))
        exact, settings = encode(cell.config), plain(cell.config)
        return replace(cell, config=settings).delivering(exact=None if repr(exact) == repr(settings) else exact)

    def config_change(self, stored: Cell, cell: Cell) -> str:
        """Of two cells with one identity: in words, how the config that a unit gets differs, if it does."""
        before, now = (
            layout(found.config if found.delivery.exact is None else decode(found.delivery.exact))
            for found in (stored, cell)
        )
        return "" if stored.delivery.exact is cell.delivery.exact or before == now else OTHER_LAYOUT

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

    def run_unit(self, run: Run, verbose: bool | str | list[str] = False) -> Any:
        """How the launcher calls `run`: with the config's own types, and a log like that of a Hydra job."""
        if not logging.root.handlers:  # As the last resort, it leaves the unit free to set up a log of its own.
            logging.lastResort = logging.StreamHandler(sys.stdout)
            logging.lastResort.setFormatter(logging.Formatter("[%(asctime)s][%(name)s][%(levelname)s] - %(message)s"))
            logging.root.setLevel(logging.INFO)
        for name in [""] if verbose is True else [verbose] if isinstance(verbose, str) else verbose or []:
            logging.getLogger(name).setLevel(logging.DEBUG)
        run.config = decode(run.config)
        run.begin()
        return self.run(run)

    def needs_of(self, unit: Unit) -> "dict[str, tuple[BaseStudy, Unit]]":
        """The units of other studies that this one builds on, by name."""
        return {}

    def settings_of(self, single_run: Sequence[str]) -> Config:
        """For a study that another one needs: see `Sweep.settings_of`."""
        raise InputError(f"{self.name} cannot be planned from here")

    def files_named_by(self, cell: Cell) -> list[str]:
        """For a lock: the code that a cell's units may load, and that no import statement shows."""
        return [file for target in _targets_in(cell.settings) for file in files_of(target)]

    def environment(self) -> dict[str, str]:
        """The variables that its units start from."""
        return dict(os.environ)

    def pack(self, runs: Path) -> None:  # noqa: B027
        """Write into the study's `runs` folder whatever its workers need to load it."""

    def held(self) -> tuple[dict[str, bytes], dict[str, str]]:
        """For a study that is in no file: its functions' source, and the hash of each global that they use."""
        return {}, {}

    @abstractmethod
    def analyse(self, evidence: "Evidence", report: bool) -> None:
        """Write the tables, and the report if asked, and print the result."""

    @property
    def flags(self) -> Sequence[str]:
        """Words of the command line that the study's script reads itself. They are part of a unit's identity."""
        return ()

    @property
    def about(self) -> About:
        lists = (self.lower_is_better, self.varying, self.inputs, self.not_inputs)
        return About(self.metric, *(tuple(map(str, names)) for names in lists))

    @property
    def typed_name(self) -> str:
        """The study as `replab lock` and `replab run` take it."""
        source = self.source()
        if source.script and "/" in source.file:
            return source.file.removesuffix(".py").replace("/", ".")
        return source.script or self.name

    @property
    def protocol_file(self) -> Path:
        return self.config_dir / f"{self.name}.protocol.yaml"

    @property
    def lock_file(self) -> Path:
        return self.protocol_file.with_name(self.protocol_file.name.removesuffix("protocol.yaml") + "lock.json")

    @cached_property
    def registration(self) -> "Lock | None":
        """The lock in the working tree."""
        from replab.launchers.evidence.lock import Lock

        return Lock.load(self.lock_file) if self.lock_file.exists() else None

    @property
    def first_lock(self) -> "Lock | None":
        """For format 1, which stored no lock but only the hash of the one that is now the first entry."""
        return self.registration if self.registration and "protocol" not in self.registration.entries[0] else None

    def source(self) -> Source:
        kind = type(self)
        path = f"{kind.__module__}:{kind.__qualname__}"
        by_entry = self.name in _entries().names and _entries()[self.name].value != path
        analyses = [inspect.unwrap(vars(base)["analyse"]) for base in kind.__mro__ if "analyse" in vars(base)]
        return Source(
            loader=f"{__name__}:load_study" if by_entry else path,
            arguments=[self.name] if by_entry else [],
            path=own_search_path(),
            packages=[kind.__module__.partition(".")[0]],
            file=_file_of(kind.__module__),
            by_name=list(self.loaded_by_name),
            analysis_at=[f"{_file_of(method.__module__)}:{method.__code__.co_firstlineno}" for method in analyses],
            behind=behind_libraries(),
            runs_first=[kind.__module__],
        )


def _targets_in(value: Any) -> Iterator[str]:
    """What Hydra's `instantiate` would import for a config."""
    if isinstance(value, dict) and isinstance(value.get("_target_"), str):
        yield value["_target_"]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _targets_in(item)


def _with_text_values(value: Any) -> Any:
    """`plan` gets paths and enums as text."""
    if isinstance(value, dict):
        return {plain(key) if isinstance(key, Enum) else key: _with_text_values(item) for key, item in value.items()}
    return list(map(_with_text_values, value)) if isinstance(value, list) else plain(value)


def _file_of(module: str) -> str:
    return module.replace(".", "/") + ("/__init__.py" if hasattr(sys.modules[module], "__path__") else ".py")


@cache
def _entries() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def installed_studies() -> list[str]:
    return sorted(_entries().names)


def load_study(name: str) -> BaseStudy:
    for entry in _entries().select(name=name):
        return entry.load()()
    raise InputError(f"no study named {name!r} is installed under the entry point group {ENTRY_POINT_GROUP}")


def installed_for(evidence: "Evidence") -> BaseStudy | None:
    """A script may have the name of an installed study."""
    name, scripted = evidence.folder.study, any(b.plan.source and b.plan.source.script for b in evidence.batches)
    return load_study(name) if name in installed_studies() and not scripted else None
