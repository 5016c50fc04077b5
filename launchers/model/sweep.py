"""What a launch is asked to do."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from replab.launchers.model.config import Config, Json
from replab.launchers.model.errors import require
from replab.launchers.model.options import CODE_CHOICES, LONG_FORM, WATCH_CHOICES, Options
from replab.launchers.model.units import Cell, Unit, name_cells, with_cells


@dataclass(frozen=True)
class Sweep:
    units: list[Unit]
    options: Options
    #: As the user typed it, less any secret.
    command: str = ""
    #: The back end's `name` and its settings.
    backend: Json = field(default_factory=lambda: {"name": "local"})
    #: The level of the units' log, as `hydra.verbose` gives it.
    verbose: bool | str | list[str] = False
    #: The launcher's keys that this study takes in their long form only.
    long_keys: Collection[str] = ()
    #: By a cell's id: that cell as older formats identified it, by their number, where that is another way.
    former: Mapping[str, Mapping[int, Cell]] = field(default_factory=dict)
    #: The values of the variables that its cells hold placeholders for. They are never stored.
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Gives the settings of the cell that a unit's overrides compose to. It may raise InputError.
    settings_of: Callable[[Sequence[str]], Config] | None = None

    def __post_init__(self) -> None:
        options = self.options
        for key in ("workers", "threads", "gpus", "units_per_gpu", "time_limit"):
            value = getattr(options, key)
            require(value is None or value > 0, f"{self.key(key)}={value}: must be positive")
        for key, choices in (("code", CODE_CHOICES), ("watch", WATCH_CHOICES)):
            value = getattr(options, key)
            require(value in choices, f"{self.key(key)}={value}: choose from {', '.join(choices)}")
        on_cpu = self.units and not options.gpus and all(cell.computes_on == "cpu" for cell in self.cells)
        require(not (on_cpu and options.units_per_gpu), f"{self.key('units_per_gpu')}: no unit here computes on a GPU")

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(unit.cell for unit in self.units))

    @property
    def output_dir(self) -> Path:
        return Path(self.options.output_dir).expanduser()

    def with_cells(self, others: Mapping[Cell, Cell], stored: Iterable[Cell]) -> "Sweep":
        """With the `others` in place of some cells, and with names that also tell its cells from the stored ones."""
        units = with_cells(self.units, others)
        return replace(self, units=with_cells(units, name_cells([*stored, *(unit.cell for unit in units)])))

    def key(self, name: str) -> str:
        """One of the launcher's keys, as this study's user types it."""
        return LONG_FORM + name if name in self.long_keys else name
