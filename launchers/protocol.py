"""A frozen protocol: the settings and seeds that count, kept apart from the YAML that users override."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from replab.launchers.errors import InputError
from replab.launchers.units import Config, Standing, fingerprint, flatten


@dataclass(frozen=True)
class FrozenProtocol:
    sha256: str
    #: For each cell's name, its `settings` and its `cohorts` of seeds.
    cells: dict[str, Config]

    @classmethod
    def load(cls, path: Path) -> "FrozenProtocol":
        protocol = cls(**json.loads(path.read_bytes()))
        if fingerprint(protocol.cells) != protocol.sha256:
            raise InputError(f"{path} no longer matches its hash: restore it, and use overrides for exploratory runs")
        return protocol

    def standing(self, cell: str, settings: Config, budgets: Collection[str]) -> Standing:
        """Compare settings with a frozen cell's. They are a toy's if one of the `budgets` keys is reduced."""
        if cell not in self.cells:
            return Standing(self.sha256, differs=["protocol"])
        frozen, given = flatten(self.cells[cell]["settings"]), flatten(settings)
        differs = sorted(key for key in frozen | given if frozen.get(key) != given.get(key))
        toy = any(key in budgets and given[key] < frozen[key] for key in differs)
        return Standing(self.sha256, self.cells[cell]["cohorts"], differs, toy)
