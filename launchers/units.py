"""Cells and units: what is planned, and what identifies it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

Config = dict[str, Any]

EXPLORATORY = "exploratory"


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def flatten(config: Mapping[str, Any], prefix: str = "") -> Config:
    flat: Config = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def without(config: Mapping[str, Any], keys: Collection[str], prefix: str = "") -> Config:
    """A config less some dotted keys, and all below them."""
    return {
        key: without(value, keys, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in config.items()
        if f"{prefix}{key}" not in keys
    }


def differing(one: Config, other: Config) -> list[str]:
    """Of two flat configs. They are compared as identities are, so that -0.0 is not 0.0."""
    texts = [{key: json.dumps(value, sort_keys=True) for key, value in flat.items()} for flat in (one, other)]
    return sorted(key for key in one | other if texts[0].get(key) != texts[1].get(key))


@dataclass(frozen=True)
class Standing:
    """How a cell relates to its study's frozen protocol."""

    protocol_hash: str = ""
    cohorts: dict[str, list[int]] = field(default_factory=dict)
    differs: list[str] = field(default_factory=list)
    toy: bool = False


@dataclass(frozen=True, eq=False)
class Cell:
    """One resolved config, shared by all its seeds."""

    #: Short names that tell cells apart in tables and MLflow. One of them is `method`.
    labels: dict[str, str]
    #: What a unit is given, the seed aside.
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
    seconds: float = 60.0
    #: Set when the protocol fixes how many seeds make one isolated job.
    seeds_per_job: int | None = None
    #: Set where a unit computes on the CPU, whatever hardware has to be present.
    on_cpu: bool = False
    #: Installed modules that count as the study's own code, such as an environment's.
    own_modules: list[str] = field(default_factory=list)
    #: Set by the planner: the keys that the study left out of `config` without opting them out of the identity.
    implied: Config = field(default_factory=dict)
    #: Set for a Hydra application, whose config has no keys of ours and which need not return anything.
    application_device: str = ""

    @property
    def settings(self) -> Config:
        """Everything that can change a result, except the seed. It is the cell's identity."""
        return self.config | self.implied

    @cached_property
    def id(self) -> str:
        return fingerprint(self.settings)[:16]

    @property
    def device(self) -> str:
        """The device that has to be present."""
        return self.application_device or self.config.get("hardware", {}).get("device", "cpu")

    @property
    def computes_on(self) -> str:
        return "cpu" if self.on_cpu else self.device

    @cached_property
    def name(self) -> str:
        """`name_cells` adds what sets it apart from other cells."""
        return self.name_with(())

    def name_with(self, keys: Iterable[str]) -> str:
        """The labels, what sets the cell apart from the protocol, and the given keys."""
        flat, toy = flatten(self.settings), self.standing.toy
        shown = sorted({*keys, *(() if toy else self.standing.differs)} & set(flat))
        return " ".join([*self.labels.values(), *(["toy"] if toy else []), *(f"{key}={flat[key]}" for key in shown)])


def name_cells(cells: Iterable[Cell]) -> None:
    """Give cells with the same labels the keys that differ among them. No other cell renames a protocol's."""
    alike: dict[object, list[Cell]] = defaultdict(list)
    for cell in set(cells):
        alike[tuple(cell.labels.values()), cell.standing.toy].append(cell)
    for group in alike.values():
        declared = [cell for cell in group if cell.standing.cohorts and not cell.standing.differs]
        for peers in (group, declared):
            flats = [flatten(cell.settings) for cell in {cell.id: cell for cell in peers}.values()]
            keys = {key for flat in flats[1:] for key in differing(flats[0], flat)}
            names = {cell.id: cell.name_with(keys) for cell in peers}
            for cell in group:
                if cell.id in names:
                    vars(cell)["name"] = names[cell.id]


@dataclass(frozen=True, eq=False)
class Unit:
    cell: Cell
    seed: int

    @cached_property
    def id(self) -> str:
        return fingerprint(self.config)[:16]

    @property
    def config(self) -> Config:
        return {**self.cell.settings, "seed": self.seed}

    @property
    def name(self) -> str:
        return f"{self.cell.name} seed={self.seed}"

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
