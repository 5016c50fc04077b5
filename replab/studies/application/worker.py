"""One job of a Hydra application, inside its worker."""

import os
import pkgutil
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from hydra.conf import ConfigSourceInfo, HydraConf
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, run_job, setup_globals
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override

from replab.launchers.evidence.run import Run
from replab.launchers.model.errors import InputError
from replab.launchers.model.values import entries, literal
from replab.launchers.planning import hydra_internals
from replab.studies import scripts
from replab.studies.application.config import Extras, rebuild

#: Loading one of these plugins only puts its configs into Hydra's store.
INERT_PLUGINS = {
    "replab_launcher",
    "hydra_colorlog",
    *(f"hydra_{name}_launcher" for name in ("joblib", "submitit", "rq")),
    *(f"hydra_{name}_sweeper" for name in ("optuna", "nevergrad", "ax")),
}
#: `hydra` nodes that a fork server has built, by what they hold. A job takes its own out, and so needs no copy.
_built_ahead: dict[str, DictConfig] = {}


@dataclass(frozen=True)
class MainScript:
    """Runs the application's script as Python would, and the job where Hydra would take over."""

    script: str
    package: str
    name: str
    start: Any

    def run_unit(self, run: Run, verbose: object) -> Any:
        returned = []

        def work(function: Callable[..., Any], config_name: str | None) -> None:
            returned.append(run_as_job(function, run))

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
        return run_as_job(self.function, run)


class _UserCodeBegins(Callback):
    def on_job_start(self, config: DictConfig, **_: Any) -> None:
        hydra_internals.share_in_copies(config.hydra, False)


def prepare_server(config: Any) -> None:
    """In a fork server: does the part of Hydra's set-up that is the same for every job, and runs no user's code.

    `config` is that of one of the server's units.
    """
    if {module.name for module in pkgutil.iter_modules(_plugin_folders())} <= INERT_PLUGINS:
        _folders_when_first_scanned()
        Plugins.instance()
    # Each parser builds its tables as it goes.
    _parser().parse_overrides(["a.b=1", "+c=0.5", "d=text"])
    node = {
        "runtime": {"output_dir": ""},
        "job": {"name": ""},
        "log": "${hydra.runtime.output_dir}/${hydra.job.name}.log",
    }
    OmegaConf.to_yaml(OmegaConf.create({"hydra": node}), resolve=True)
    values = entries(config)["hydra"]["hydra"]
    _built_ahead[repr(values)] = _hydra_node(values)


def run_until_main(
    start: scripts.Start, overrides: Sequence[str], then: Callable[[Callable[..., Any], str | None], object]
) -> None:
    """Runs a script up to its `@hydra.main` call. With Hydra set up, `then` gets the function and the config's name."""
    called: list[object] = []

    def instead(args: Any, task_function: Any, config_path: str | None, config_name: str | None, **_: Any) -> None:
        hydra_internals.intercept_main(hydras_own)
        if _plugin_folders() != _folders_when_first_scanned():  # The script has put more on its search path.
            hydra_internals.scan_plugins_again()
        hydra_internals.application_hydra(task_function, args.config_path or config_path, args.config_dir)
        called.append(then(task_function, args.config_name or config_name))

    hydras_own = hydra_internals.intercept_main(scripts.stop_if_loading)
    start.run(overrides, instead)
    if not called:
        raise InputError(f"{start.name} has no @replab.study function, and ended without calling a @hydra.main one")


def _plugin_folders() -> list[str]:
    import hydra_plugins

    return list(hydra_plugins.__path__)


_folders_when_first_scanned = cache(_plugin_folders)
_parser = cache(OverridesParser.create)


def run_as_job(function: Callable[..., Any], run: Run) -> Any:
    run.begin()
    config, extras = rebuild(run.config, run.resources, run.seed)
    _add_hydra_node(config, extras, run)
    JobRuntime.instance().set("name", config.hydra.job.name)
    loader: Any = GlobalHydra.instance().hydra and GlobalHydra.instance().config_loader()
    sources = [ConfigSourceInfo(s.path, s.scheme(), s.provider) for s in loader.get_sources()] if loader else []
    config.hydra.runtime.config_sources = sources
    context = HydraContext(loader, hydra_internals.Callbacks(config))
    # Hydra would copy its own node four times, which takes longer than all else that a small job does.
    hydra_internals.share_in_copies(config.hydra, True)
    context.callbacks.callbacks.insert(0, _UserCodeBegins())
    if patterns := extras.get("carry"):
        _carry(run, patterns)
    try:
        return run_job(function, config, "hydra.runtime.output_dir", None, context).return_value
    except SystemExit as request:
        if request.code:
            raise
        return None


def _hydra_node(values: Any) -> DictConfig:
    hydra = OmegaConf.structured(HydraConf)
    with flag_override(hydra, "struct", False):
        hydra.merge_with(values)
    return hydra


def _add_hydra_node(config: DictConfig, extras: Extras, run: Run) -> None:
    hydra = _built_ahead.pop(repr(extras["hydra"]), None) or _hydra_node(extras["hydra"])
    overrides = _parser().parse_overrides(list(run.overrides))
    task = [override for override in overrides if not override.is_hydra_override()]
    hydra.overrides.task = [override.input_line for override in task]
    hydra.overrides.hydra = [override.input_line for override in overrides if override.is_hydra_override()]
    hydra.job.override_dirname = hydra_internals.override_dirname(task, hydra)
    hydra.job.id = hydra.job.num = run.number
    # Lightning gives the other ranks `run.dir` as their folder.
    hydra.runtime.output_dir = hydra.run.dir = literal(str(run.folder))
    hydra.runtime.cwd = literal(str(Path.cwd()))
    with flag_override(config, ["struct", "readonly", "no_deepcopy_set_nodes"], [False, False, True]):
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
