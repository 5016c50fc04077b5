"""`plan.json`: everything that a batch sets out to do, written before its first unit starts."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from replab.launchers.evidence.formats import FORMAT, upgraded_plan
from replab.launchers.model.config import Json
from replab.launchers.model.options import About
from replab.launchers.model.protocol import Entry
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell, Delivery, Names, Standing, Unit


def new_batch_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.urandom(3).hex()}"


@dataclass(frozen=True)
class Execution:
    """Where and how a batch's units run. `Options` describes the keys of the same names."""

    #: The back end's name and settings. A launch on a cluster runs nothing itself: its jobs write batches.
    backend: Json = field(default_factory=lambda: {"name": "local"})
    workers: int | None = None
    time_limit: float | None = None
    gpus: int | None = None
    units_per_gpu: int | None = None
    threads: int = 1
    share_imports: bool = True
    watch: str = "auto"
    #: The level of the units' log, as `hydra.verbose` gives it.
    verbose: bool | str | list[str] = False


class Kept(NamedTuple):
    """Says that the results which had one version of an input count for another version too."""

    kind: str
    name: str
    old: str
    #: None if the input is gone.
    new: str | None
    time: float
    #: The inputs that came with the new version, such as a module that it imports: their kinds, names and versions.
    brings: Sequence[tuple[str, str, str]] = ()
    #: The one cell that it holds for. Without one, it holds for the whole study.
    cell: str = ""
    #: The attempt that was repeated and gave the same, where it rests on that and not on the user's word.
    repeated: str = ""


@dataclass(frozen=True)
class Rulings:
    """What a batch puts on record about results that were stored before it."""

    #: The changes that `code=keep` has settled.
    settled: list[Kept] = field(default_factory=list)
    #: The ids of the units that `replab discard` marks, or whose mark it takes back, and the user's reason.
    discarded: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    why: str = ""
    #: Set where `settled` was not recorded. It then follows from the batch's repetitions, or from the `cells` whose
    #: results it kept and the new `versions` of their inputs, each of which is a kind, a name and a version.
    unlisted: Json | None = None


@dataclass(frozen=True)
class Plan:
    study: str
    command: str
    units: list[Unit]
    batch_id: str = field(default_factory=new_batch_id)
    created: float = field(default_factory=time.time)
    #: For the batch of a cluster job: the batch of the launch that submitted it.
    submitted_by: str = ""
    format: int = FORMAT
    execution: Execution = field(default_factory=Execution)
    #: How a worker gets the study. It is None where that was not stored.
    source: Source | None = None
    about: About = field(default_factory=About)
    #: The entries of the lock that the batch ran under.
    lock: list[Entry] = field(default_factory=list)
    #: The version of each unit that `code=rerun` or `force=true` started anew. A cell's id stands for all its units.
    versions: dict[str, int] = field(default_factory=dict)
    rulings: Rulings = field(default_factory=Rulings)
    #: Stored cells that have gained keys or begun to ignore some, as they are now.
    reformed: list[Cell] = field(default_factory=list)
    #: The ids of the sweep's other units, which were settled already.
    skipped: list[str] = field(default_factory=list)
    #: For each unit that goes on from a checkpoint, the folder that holds it, below `raw`.
    checkpoints: dict[str, str] = field(default_factory=dict)
    #: For a batch that only repeats stored attempts, and counts for nothing: each unit's attempt.
    repeats: dict[str, str] = field(default_factory=dict)

    def on_this_machine(self) -> "Plan":
        return replace(self, execution=replace(self.execution, backend={"name": "local"}))

    @property
    def sweep_id(self) -> str:
        return self.submitted_by or self.batch_id

    @property
    def sweep_unit_ids(self) -> list[str]:
        return [*(unit.id for unit in self.units), *self.skipped]

    @property
    def is_submission(self) -> bool:
        return self.execution.backend["name"] != "local"

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(unit.cell for unit in self.units))

    def to_json(self) -> Json:
        names = [field.name for field in fields(Unit)]
        units = [{"unit_id": u.id, **{name: getattr(u, name) for name in names}, "cell": u.cell.id} for u in self.units]
        return {
            "format": self.format,
            **vars(self),
            "source": self.source and asdict(self.source),
            "execution": vars(self.execution),
            "rulings": vars(self.rulings),
            "about": asdict(self.about),
            "cells": {cell.id: _as_json(cell) for cell in self.cells},
            "reformed": list(map(_as_json, self.reformed)),
            "units": units,
        }

    @classmethod
    def from_json(cls, stored: Json, place: object) -> "Plan":
        plan = upgraded_plan(stored, place)
        cells = {key: _cell(**cell) for key, cell in plan.pop("cells").items()}
        units = [_unit(cells, **unit) for unit in plan.pop("units")]
        source = plan.pop("source")
        about: Json = {key: tuple(v) if isinstance(v, list) else v for key, v in plan.pop("about").items()}
        plan["execution"] = Execution(**plan["execution"])
        plan["rulings"] = _rulings(**plan["rulings"])
        plan["reformed"] = [_cell(**cell) for cell in plan.get("reformed", [])]
        return cls(**plan, units=units, source=Source(**source) if source else None, about=About(**about))


def version_of(unit: Unit, versions: Mapping[str, int]) -> int:
    return max(versions.get(unit.id, 0), versions.get(unit.cell.id, 0)) if versions else 0


def _rulings(settled: list[Any], **rest: Any) -> Rulings:
    return Rulings([Kept(*kept) for kept in settled], **rest)


def _unit(cells: Mapping[str, Cell], cell: str, unit_id: str = "", **rest: Any) -> Unit:
    return Unit(cells[cell], **rest)


def _as_json(cell: Cell) -> Json:
    parts = {"standing": vars(cell.standing), "delivery": vars(cell.delivery)}
    names = {"by_keys": cell.name, "by_choices": cell.names.by_choices}
    return {field.name: getattr(cell, field.name) for field in fields(Cell)} | parts | {"names": names}


def _cell(standing: Json, delivery: Json, names: Json, **rest: Any) -> Cell:
    return Cell(**rest, standing=Standing(**standing), delivery=Delivery(**delivery), names=Names(**names))
