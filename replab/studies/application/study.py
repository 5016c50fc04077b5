"""A Hydra application as a study."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config
from replab.launchers.model.errors import InputError
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell
from replab.launchers.planning.study import OTHER_LAYOUT
from replab.studies import scripts
from replab.studies.application import worker
from replab.studies.application.config import arrives_otherwise
from replab.studies.script_study import ScriptStudy


@dataclass(eq=False)
class Application(ScriptStudy):
    name: str
    #: What `@hydra.main` decorates.
    function: Any
    #: The script that calls it. Where there is none, the function travels as a `definition`.
    script: scripts.Script | None = None
    start: scripts.Start | None = None
    #: Where Hydra puts the files of single runs and of sweeps.
    outputs: tuple[str, ...] = ()
    #: The config files of the jobs that have been planned.
    configs: set[Path] = field(default_factory=set)
    #: The globals of the main module that its configs name, as in `_target_: __main__.Model`.
    named: set[str] = field(default_factory=set)

    @property
    def about(self) -> About:
        home = self.source().path[0]
        configs = tuple(sorted(os.path.relpath(path, home) for path in self.configs))
        return replace(super().about, outputs=self.outputs, configs=configs)

    @property
    def protocol_file(self) -> Path:
        return Path(self.source().script).with_suffix(".protocol.yaml")

    def source(self) -> Source:
        if self.script:
            return self.script.source(f"{worker.__name__}:MainScript", self.name, self.start)
        assert self.definition
        return self.definition.source

    def also_needs(self, cell: Cell) -> None:
        """Without a script, whatever a cell names of the main module has to travel with the function."""
        if self.script:
            return
        named = set(re.findall(r"__main__[.:](\w+)", json.dumps(cell.delivery.exact)))
        if not (self.definition and named <= self.named):
            from replab.studies.notebook import Definition

            self.named |= named
            self.definition = Definition(
                worker.PickledJob(self.name, self.function), self.name, also=sorted(self.named)
            )

    def plan(self, config: Config) -> Cell:
        raise InputError(f"{self.name} is a Hydra application, whose jobs Hydra composes")

    def config_change(self, stored: Cell, cell: Cell) -> str:
        return OTHER_LAYOUT if arrives_otherwise(stored, cell) else ""

    def run_unit(self, run: Run, verbose: bool | str | list[str] = False) -> Any:
        return self.run(run)  # Hydra sets up an application's log.

    def run(self, run: Run) -> Any:
        return worker.run_as_job(self.function, run)
