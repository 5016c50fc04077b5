"""A Hydra application as a study, and one of its jobs inside a worker."""

import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra.conf import ConfigSourceInfo, HydraConf
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, run_job, setup_globals
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override

from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config
from replab.launchers.model.errors import InputError
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell
from replab.launchers.model.values import literal
from replab.launchers.planning import hydra_internals
from replab.launchers.planning.study import OTHER_LAYOUT
from replab.studies import scripts
from replab.studies.application.config import Extras, arrives_otherwise, rebuild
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
            return self.script.source(f"{__name__}:MainScript", self.name, self.start)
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
            self.definition = Definition(PickledJob(self.name, self.function), self.name, also=sorted(self.named))

    def plan(self, config: Config) -> Cell:
        raise InputError(f"{self.name} is a Hydra application, whose jobs Hydra composes")

    def config_change(self, stored: Cell, cell: Cell) -> str:
        return OTHER_LAYOUT if arrives_otherwise(stored, cell) else ""

    def run_unit(self, run: Run, verbose: bool | str | list[str] = False) -> Any:
        return self.run(run)  # Hydra sets up an application's log.

    def run(self, run: Run) -> Any:
        run.begin()
        config, job = rebuild(run.config, run.resources, run.seed)
        _add_hydra_node(config, job, run)
        JobRuntime.instance().set("name", config.hydra.job.name)
        loader: Any = GlobalHydra.instance().hydra and GlobalHydra.instance().config_loader()
        sources = [ConfigSourceInfo(s.path, s.scheme(), s.provider) for s in loader.get_sources()] if loader else []
        config.hydra.runtime.config_sources = sources
        context = HydraContext(loader, hydra_internals.Callbacks(config))
        if patterns := job.get("carry"):
            _carry(run, patterns)
        try:
            return run_job(self.function, config, "hydra.runtime.output_dir", None, context).return_value
        except SystemExit as request:
            if request.code:
                raise
            return None


def _add_hydra_node(config: DictConfig, job: Extras, run: Run) -> None:
    hydra = OmegaConf.structured(HydraConf)
    with flag_override(hydra, "struct", False):
        hydra.merge_with(job["hydra"])
    overrides = OverridesParser.create().parse_overrides(list(run.overrides))
    task = [override for override in overrides if not override.is_hydra_override()]
    hydra.overrides.task = [override.input_line for override in task]
    hydra.overrides.hydra = [override.input_line for override in overrides if override.is_hydra_override()]
    hydra.job.override_dirname = hydra_internals.override_dirname(task, hydra)
    hydra.job.id = hydra.job.num = run.number
    # Lightning gives the other ranks `run.dir` as their folder.
    hydra.runtime.output_dir = hydra.run.dir = literal(str(run.folder))
    hydra.runtime.cwd = literal(str(Path.cwd()))
    with flag_override(config, ["struct", "readonly"], False):
        config.hydra = hydra
    OmegaConf.set_struct(config, True)
    OmegaConf.set_readonly(config.hydra, False)


def _carry(run: Run, patterns: list[str]) -> None:
    """Brings over the application's own checkpoints. An empty one of replab's says which code has saved them."""
    earlier = run.resumes
    for path in (path for pattern in patterns if earlier for path in earlier.glob(pattern)):
        target = run.folder / path.relative_to(str(earlier))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(path, target, dirs_exist_ok=True) if path.is_dir() else shutil.copyfile(path, target)
    marked_at, pid = 0, os.getpid()

    def mark(event: str = "os.rename", arguments: tuple[Any, ...] = ()) -> None:
        """Again before each file that is written, if more code has been loaded since."""
        nonlocal marked_at
        writes = event == "os.rename" or (event == "open" and "w" in (arguments[1] or ""))
        if writes and marked_at != len(sys.modules) and os.getpid() == pid and not busy.locked():
            with busy:
                run.save_checkpoint(run.checkpoint or b"")
                marked_at = len(sys.modules)

    busy = threading.Lock()
    mark()
    sys.addaudithook(mark)


@dataclass(frozen=True)
class MainScript:
    """In a worker: runs the application's script as Python would, and the job where Hydra would take over."""

    script: str
    package: str
    name: str
    start: Any

    def run_unit(self, run: Run, verbose: object) -> Any:
        returned = []

        def work(function: Callable[..., Any], config_name: str | None) -> None:
            returned.append(Application(self.name, function).run(run))

        run_until_main(scripts.Start(*self.start), run.overrides, work)
        return returned[0]


@dataclass
class PickledJob:
    """An application's function with Hydra's global state, such as its resolvers, for a worker that runs no script."""

    name: str
    function: Any
    state: Any = field(default_factory=Singleton.get_state)

    def run_unit(self, run: Run, verbose: object) -> Any:
        Singleton.set_state(self.state)
        setup_globals()
        return Application(self.name, self.function).run(run)


def run_until_main(
    start: scripts.Start, overrides: Sequence[str], then: Callable[[Callable[..., Any], str | None], object]
) -> None:
    """Runs a script up to its `@hydra.main` call. With Hydra set up, `then` gets the function and the config's name."""
    called: list[object] = []

    def instead(args: Any, task_function: Any, config_path: str | None, config_name: str | None, **_: Any) -> None:
        hydra_internals.intercept_main(hydras_own)
        hydra_internals.application_hydra(task_function, args.config_path or config_path, args.config_dir)
        called.append(then(task_function, args.config_name or config_name))

    hydras_own = hydra_internals.intercept_main(scripts.stop_if_loading)
    start.run(overrides, instead)
    if not called:
        raise InputError(f"{start.name} has no @replab.study function, and ended without calling a @hydra.main one")
