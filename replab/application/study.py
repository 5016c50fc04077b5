"""The application inside a worker."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.conf import HydraConf
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime, run_job, setup_globals
from hydra.types import HydraContext
from omegaconf import OmegaConf, flag_override

from replab import scripts
from replab.application.settings import rebuild
from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config
from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.launchers.model.units import Cell
from replab.packaged import Study


@dataclass(eq=False)
class Application(Study):
    name: str
    #: In a worker: what `@hydra.main` decorates.
    function: Any = None
    registration = None

    def source(self) -> Source:
        return scripts.source_of(sys.modules["__main__"], f"{__name__}:load", self.name, sys.argv)

    def plan(self, config: Config) -> Cell:
        raise InputError(f"{self.name} is a Hydra application, whose sweeper plans its jobs")

    def run(self, run: Run) -> Any:
        config = rebuild(run.config, run.resources, run.seed)
        hydra = OmegaConf.structured(HydraConf)
        with flag_override(hydra, "struct", False):
            hydra.merge_with(run.resources["hydra"])
        hydra.sweep.subdir, hydra.runtime.output_dir = ".", scripts.literal(str(run.folder))
        hydra.job.id, hydra.job.num = run.folder.name, run.resources["numbers"].get(str(run.seed), 0)
        hydra.runtime.cwd = scripts.literal(str(Path.cwd()))
        if key := run.resources["seed_key"]:
            named = [text.partition("=")[0] for text in hydra.overrides.task]
            seeded = [
                f"{name}={run.seed}" if name.lstrip("+") == key else text
                for name, text in zip(named, hydra.overrides.task, strict=True)
            ]
            hydra.overrides.task = seeded
        with flag_override(config, ["struct", "readonly"], False):
            config.hydra = hydra
        OmegaConf.set_struct(config, True)
        OmegaConf.set_readonly(config.hydra, False)
        JobRuntime.instance().set("name", self.name)
        loader: Any = GlobalHydra.instance().hydra and GlobalHydra.instance().config_loader()
        context = HydraContext(loader, Callbacks(config))
        return run_job(self.function, config, "hydra.runtime.output_dir", None, context).return_value


def load(script: str, package: str, name: str, argv: list[str]) -> Application:
    """Run the script as it was run, up to the point where Hydra would take over."""

    def stop(task_function: Any, **_: Any) -> None:
        raise scripts.Launched(task_function)

    importlib.import_module("hydra.main")._run_hydra = stop  # type: ignore[attr-defined]
    sys.argv = argv
    setup_globals()
    _, function = scripts.load(script, package, as_main=True)
    if function is None:
        raise InputError(f"{script} ended without calling its @hydra.main function")
    return Application(name, function)
