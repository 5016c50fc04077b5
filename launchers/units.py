"""Cells and units: what is planned, and what identifies it."""

import hashlib
import json
from collections.abc import Mapping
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
    #: Everything that can change a result, except the seed. It is the unit's identity.
    config: Config
    standing: Standing = field(default_factory=Standing)
    #: The exact files that a unit writes, with the number of data rows for those that are CSV.
    outputs: dict[str, int | None] = field(default_factory=dict)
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

    @cached_property
    def id(self) -> str:
        return fingerprint(self.config)[:16]

    @property
    def device(self) -> str:
        return self.config.get("hardware", {}).get("device", "cpu")

    @cached_property
    def name(self) -> str:
        """The labels, followed by what sets the cell apart from the protocol."""
        flat = flatten(self.config)
        changes = [f"{key}={flat[key]}" for key in self.standing.differs if key in flat]
        return " ".join([*self.labels.values(), *(["toy"] if self.standing.toy else changes)])


@dataclass(frozen=True, eq=False)
class Unit:
    cell: Cell
    seed: int

    @cached_property
    def id(self) -> str:
        return fingerprint(self.config)[:16]

    @property
    def config(self) -> Config:
        return {**self.cell.config, "seed": self.seed}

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
