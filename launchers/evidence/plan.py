"""`plan.json`: everything that a batch sets out to do, written before its first unit starts."""

import secrets
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from replab.launchers.errors import EvidenceError
from replab.launchers.units import Cell, Config, Standing, Unit

FORMAT = 1


class NewerFormatError(EvidenceError):
    pass


def new_batch_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Plan:
    study: str
    command: str
    units: list[Unit]
    batch_id: str = field(default_factory=new_batch_id)
    created: float = field(default_factory=time.time)
    #: For the batch of a cluster job: the batch of the launch that submitted it.
    submitted_by: str = ""
    #: The back end's name and settings. A launch on a cluster runs nothing itself: its jobs write batches.
    backend: Config = field(default_factory=lambda: {"name": "local"})
    workers: int | None = None
    time_limit: float | None = None

    @property
    def sweep_id(self) -> str:
        return self.submitted_by or self.batch_id

    @property
    def is_submission(self) -> bool:
        return self.backend["name"] != "local"

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(unit.cell for unit in self.units))

    def to_json(self) -> Config:
        return {
            "format": FORMAT,
            **vars(self),
            "cells": {cell.id: asdict(cell) for cell in self.cells},
            "units": [{"unit_id": unit.id, "cell": unit.cell.id, "seed": unit.seed} for unit in self.units],
        }

    @classmethod
    def from_json(cls, stored: Config, source: object) -> "Plan":
        fields = dict(stored)
        if (version := fields.pop("format")) > FORMAT:
            raise NewerFormatError(
                f"{source} has evidence format {version}, and this replab reads up to {FORMAT}: upgrade replab"
            )
        cells = {
            key: Cell(**{**cell, "standing": Standing(**cell["standing"])}) for key, cell in fields.pop("cells").items()
        }
        return cls(**{**fields, "units": [Unit(cells[unit["cell"]], unit["seed"]) for unit in fields["units"]]})
