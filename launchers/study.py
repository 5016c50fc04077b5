"""The contract between the launcher and a study."""

import csv
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from replab.launchers.errors import InputError
from replab.launchers.units import Cell, Config

if TYPE_CHECKING:
    from replab.launchers.evidence.store import Evidence

ENTRY_POINT_GROUP = "replab.studies"
CONF = Path(__file__).resolve().parent.parent / "conf"
CURVE_FILE = "curve.jsonl"


@dataclass
class Run:
    """What a unit is given inside its own process."""

    config: Config
    seed: int
    #: Where the unit writes the cell's `outputs`.
    folder: Path
    resources: Config = field(default_factory=dict)
    #: What the unit found at run time and wants on record, such as its device.
    facts: dict[str, str] = field(default_factory=dict)

    def log(self, step: int, **metrics: float) -> None:
        """Add a point to the learning curve. It moves the progress bar and reaches MLflow during the run."""
        self.log_points([{"step": step, **metrics}])

    def log_points(self, points: Iterable[Mapping[str, float]]) -> None:
        with (self.folder / CURVE_FILE).open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(point, default=float) + "\n" for point in points)

    def write_csv(self, name: str, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
        with (self.folder / name).open("x", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(rows)


class Study(ABC):
    #: The study's folder under the output folder, its entry point and its MLflow experiment.
    name: ClassVar[str]
    #: Holds `config.yaml` and the study's config groups.
    config_dir: ClassVar[Path]

    def register_schemas(self) -> None:  # noqa: B027
        """Put the dataclasses that the study's YAML refers to into Hydra's ConfigStore."""

    @abstractmethod
    def plan(self, config: Config) -> Cell:
        """Check a resolved config and describe its cell. Raise InputError if it is wrong."""

    def seeds(self, config: Config) -> Sequence[int]:
        """The seeds that `seed=range` stands for."""
        return config["planned_seeds"]

    def prepare(self, cell: Cell) -> None:  # noqa: B027
        """Fetch what a cell needs before its first unit starts. Raise UnavailableError if that fails."""

    @abstractmethod
    def run(self, run: Run) -> Mapping[str, float]:
        """Do one unit and return its final metrics."""

    @abstractmethod
    def analyse(self, evidence: "Evidence", report: bool) -> None:
        """Write the tables, and the report if asked, and print the result."""


def installed_studies() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_study(name: str) -> Study:
    for entry in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return entry.load()()
    raise InputError(f"no study named {name!r} is installed under the entry point group {ENTRY_POINT_GROUP}")
