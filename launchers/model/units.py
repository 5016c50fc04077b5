"""Cells and units: what is planned, and what identifies it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict

from replab.launchers.model.config import Config, fingerprint, flatten, without
from replab.launchers.model.values import entries

EXPLORATORY = "exploratory"
#: In a cell's settings, the start of each key that stands for an environment variable.
ENV_SET = "hydra.job.env_set."
SEED_AS_SETTING = "config.seed"
#: It says which GPU a unit gets, and not what it computes.
PLACEMENT = "CUDA_VISIBLE_DEVICES"
#: So long that a unit of unknown length gets a cluster job of its own.
UNKNOWN_SECONDS = 600.0


@dataclass(frozen=True)
class Standing:
    """How a cell relates to its study's frozen protocol."""

    protocol_hash: str = ""
    cohorts: dict[str, list[int]] = field(default_factory=dict)
    differs: list[str] = field(default_factory=list)
    toy: bool = False


@dataclass(frozen=True)
class Delivery:
    """How a cell's config reaches its units. The planner works it out, and none of it is part of an identity."""

    #: The config as a unit gets it, in the form of `values.encode`. None means that it gets the cell's `config`.
    exact: Any = None
    #: The environment variables that `hydra.job.env_set` gives a study's units.
    variables: dict[str, str] = field(default_factory=dict)
    #: The environment variables whose values are secret. The cell holds placeholders, which a unit fills in.
    secrets: list[str] = field(default_factory=list)
    #: Set for a Hydra application, whose config has no keys of ours and which need not return anything.
    application_device: str = ""
    #: Whether the user chose the device. Otherwise it is only the default.
    device_named: bool = False


@dataclass(frozen=True)
class Names:
    """What tells a cell from the other cells of its study. `name_cells` gives them."""

    by_keys: str = ""
    #: Where an application's cells differ in a config group, `model=cnn` stands for that option's keys.
    by_choices: str = ""


@dataclass(frozen=True, eq=False)
class Cell:
    """One resolved config, shared by all its seeds."""

    #: Short names that tell cells apart in tables and MLflow. One of them is `method`.
    labels: dict[str, str]
    #: A unit's settings, the seed aside. The planner turns them into their plain form, and keeps them in `delivery`.
    config: Config
    standing: Standing = field(default_factory=Standing)
    #: The exact files that a unit writes, with the number of data rows for those that are CSV. None allows any.
    outputs: dict[str, int | None] | None = field(default_factory=dict)
    #: Paths and the like, which a unit needs and which cannot change its result.
    resources: Config = field(default_factory=dict)
    #: Modules to import, and `module:function` names to call, once before the workers are forked.
    preload: list[str] = field(default_factory=list)
    #: The last step that a unit logs, for the progress bar.
    steps: int = 0
    #: A rough duration of one unit, to group short ones into cluster jobs.
    seconds: float = UNKNOWN_SECONDS
    #: Set when the protocol fixes how many seeds make one isolated job.
    seeds_per_job: int | None = None
    #: Set where a unit computes on the CPU, whatever hardware has to be present.
    on_cpu: bool = False
    #: Installed modules that count as the study's own code, such as an environment's.
    own_modules: list[str] = field(default_factory=list)
    #: Keys that the terminal always shows in the cell's name.
    shown: list[str] = field(default_factory=list)

    # A study gives the fields above, and the planner those below.
    #: The keys that the study left out of `config` without opting them out of the identity.
    implied: Config = field(default_factory=dict)
    #: Dotted keys that the study gained after this cell was first stored. They are at their default, and not in its id.
    added: list[str] = field(default_factory=list)
    #: The settings under which it was first stored, where the study has since gained keys or begun to ignore some.
    stored_as: Config | None = None
    delivery: Delivery = field(default_factory=Delivery)
    names: Names = field(default_factory=Names)

    @property
    def settings(self) -> Config:
        """Everything that can change a result, except the seed."""
        return self.config | self.implied

    @cached_property
    def identity(self) -> Config:
        if self.stored_as is not None:
            return self.stored_as
        identity = without(self.settings, self.added) if self.added else self.settings
        # An application's key `seed` may not be the units' seed, which takes that name in their ids.
        return identity | {SEED_AS_SETTING: identity["seed"]} if "seed" in identity else identity

    @cached_property
    def id(self) -> str:
        return fingerprint(self.identity)[:16]

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each setting as JSON writes it, by its dotted key."""
        return {key: json.dumps(value, sort_keys=True) for key, value in flatten(self.settings).items()}

    @property
    def hydra(self) -> Config:
        """Hydra's own config, for an application."""
        return entries(self.delivery.exact)["hydra"]["hydra"] if self.delivery.application_device else {}

    @cached_property
    def choices(self) -> dict[str, str]:
        """The option that an application got of each of its config groups. Only their content is in its identity."""
        chosen = self.hydra.get("runtime", {}).get("choices", {})
        return {group: str(name) for group, name in sorted(chosen.items()) if name and not group.startswith("hydra/")}

    @property
    def device(self) -> str:
        """The device that has to be present."""
        return self.delivery.application_device or self.config.get("hardware", {}).get("device", "cpu")

    @property
    def computes_on(self) -> str:
        return "cpu" if self.on_cpu else self.device

    @cached_property
    def name(self) -> str:
        return self.names.by_keys or self.name_with(())

    @property
    def brief_name(self) -> str:
        """For people. Tables hold `name`, which programs may filter by."""
        return self.names.by_choices or self.name

    @property
    def delivered(self) -> Any:
        """The config that its units get, in the form in which it is stored."""
        return self.config if self.delivery.exact is None else self.delivery.exact

    def delivering(self, **changes: Any) -> "Cell":
        """The same cell, with other values in those fields of its `delivery`."""
        return replace(self, delivery=replace(self.delivery, **changes))

    def name_with(self, keys: Iterable[str], groups: Collection[str] = ()) -> str:
        """The labels, the options of these groups or else what sets the cell apart from the protocol, and the keys."""
        flat, toy = flatten(self.settings), self.standing.toy
        shown = sorted({*keys, *(() if toy or groups else self.standing.differs)} & set(flat))
        words = [*self.labels.values(), *(f"{group}={name}" for group, name in self.choices.items() if group in groups)]
        return " ".join([*words, *(["toy"] if toy else []), *(f"{key}={flat[key]}" for key in shown)])


def name_cells(cells: Iterable[Cell]) -> dict[Cell, Cell]:
    """Each cell, named with the keys that differ among those with its labels. No other cell renames a protocol's.

    A cell that has gained keys is stored in several forms. All of them get the name of the fullest.
    """
    cells = sorted(dict.fromkeys(cells), key=lambda cell: len(cell.added))
    fullest = {cell.id: cell for cell in cells if cell.added or cell.stored_as is not None}
    earlier = {cell for cell in cells if cell.id in fullest and cell.settings != fullest[cell.id].settings}
    forms = {cell: fullest[cell.id] if cell in earlier else cell for cell in cells}
    alike: dict[object, list[Cell]] = defaultdict(list)
    for cell in dict.fromkeys(forms.values()):
        alike[tuple(cell.labels.values()), cell.standing.toy].append(cell)
    names: dict[Cell, tuple[str, str]] = {}
    for group in alike.values():
        declared = [cell for cell in group if cell.standing.cohorts and not cell.standing.differs]
        for peers in (group, declared):
            by_id = _names_among({cell.id: cell for cell in peers}.values())
            names |= {cell: by_id[cell.id] for cell in group if cell.id in by_id}

    def named(cell: Cell, name: str, by_choices: str) -> Cell:
        unchanged = (cell.name, cell.names.by_choices) == (name, by_choices)
        return cell if unchanged else replace(cell, names=Names(name, by_choices))

    return {cell: named(cell, *names[form]) for cell, form in forms.items()}


def _names_among(peers: Collection[Cell]) -> dict[str, tuple[str, str]]:
    """By each cell's id: its name, and its name by choices if the peers differ in a config group."""
    keys, groups = _varying([cell.texts for cell in peers]), _varying([cell.choices for cell in peers])
    same_choices = defaultdict(list)
    for cell in peers if groups else ():
        same_choices[tuple(cell.choices.items())].append(cell.texts)
    others = set().union(*map(_varying, same_choices.values()))
    return {cell.id: (cell.name_with(keys), cell.name_with(others, groups) if groups else "") for cell in peers}


def _varying(rows: Sequence[Mapping[str, str]]) -> set[str]:
    return {key for other in rows[1:] for key, _ in rows[0].items() ^ other.items()}


def short_names(cells: Iterable[Cell]) -> dict[str, str]:
    """For the terminal, by each cell's id: its name without the labels that all these cells share."""
    cells = list(cells)
    shared = (
        {key for key, label in cells[0].labels.items() if all(c.labels.get(key) == label for c in cells)}
        if cells
        else ()
    )
    names = {}
    for cell in cells:
        labels = [label for key, label in cell.labels.items() if key == "method" or key not in shared]
        keys, flat = cell.brief_name.removeprefix(" ".join(cell.labels.values())), flatten(cell.settings)
        shown = [f"{key}={flat[key]}" for key in cell.shown if key in flat and f" {key}=" not in keys]
        names[cell.id] = " ".join([*labels, *shown]) + keys
    return names


class Upstream(TypedDict):
    study: str
    unit_id: str
    attempt_id: str
    #: The attempt's folder, below the output folder.
    folder: str
    metrics: dict[str, float]


@dataclass(frozen=True, eq=False)
class Unit:
    cell: Cell
    seed: int
    #: The overrides of a single run of this unit, and its number in its sweep. Neither is part of its identity.
    overrides: Sequence[str] = ()
    number: int = 0
    #: Where Hydra would have put an application's job. A link there leads to the attempt's folder.
    link: str = ""
    #: The results of other units that this one builds on, by the names that its study gives them.
    upstream: Mapping[str, Upstream] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return fingerprint(self.cell.identity | {"seed": self.seed})[:16]

    @property
    def config(self) -> Config:
        settings = {SEED_AS_SETTING if key == "seed" else key: value for key, value in self.cell.settings.items()}
        return settings | {"seed": self.seed}

    @property
    def name(self) -> str:
        return f"{self.cell.brief_name} seed={self.seed}"

    @property
    def differs(self) -> list[str]:
        """The keys that set this unit apart from the frozen protocol."""
        standing = self.cell.standing
        unplanned = standing.cohorts and not any(self.seed in seeds for seeds in standing.cohorts.values())
        return [*standing.differs, *(["seed"] if unplanned else [])]

    @property
    def cohort(self) -> str:
        """The protocol's cohort that this unit counts for, or `exploratory`."""
        cohorts = {} if self.cell.standing.differs else self.cell.standing.cohorts
        return next((name for name, seeds in cohorts.items() if self.seed in seeds), EXPLORATORY)

    @property
    def exploratory(self) -> bool:
        return self.cohort == EXPLORATORY

    @property
    def job(self) -> str:
        """The protocol's isolated job that this unit belongs to, named by its first seed."""
        size = self.cell.seeds_per_job
        return f"{self.cell.labels['method']}-{self.seed - self.seed % size}" if size else ""


def with_cells(units: Iterable[Unit], cells: Mapping[Cell, Cell]) -> list[Unit]:
    """The units, each with the cell that takes the place of its own, if there is one."""
    others = {old: new for old, new in cells.items() if new is not old}
    return [replace(unit, cell=others[unit.cell]) if unit.cell in others else unit for unit in units]
