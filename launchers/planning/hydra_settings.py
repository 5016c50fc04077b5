"""Hydra's own settings, for a study: each is honoured, or refused by name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from replab.launchers.model.config import Config, Json
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import OPTION_KEYS, Options
from replab.launchers.planning.composer import config_errors

BACKENDS = {
    "basic": "local",
    "replab": "local",
    "submitit_slurm": "slurm",
    "replab_slurm": "slurm",
    "hf_jobs": "hf_jobs",
}
#: The keys of `hydra.launcher` by which an application says what a study says in its code.
APPLICATION_KEYS = (
    "device",
    "seed_key",
    "ignore",
    "carry",
    "metric",
    "lower_is_better",
    "varying",
    "inputs",
    "not_inputs",
)
HONOURED = (
    *("hydra.launcher", "hydra.job.env_set", "hydra.job.env_copy", "hydra.job.config", "hydra.verbose", "hydra.mode"),
    *("hydra.searchpath", "hydra.help", "hydra.hydra_help"),
)
FOLDERS = "every attempt has a folder of its own, and output_dir says where"
LOGS = "an attempt's log is its stdout.txt, and hydra.verbose sets the level"
#: The values that mean what replab does anyway, and why any other is refused.
FIXED: dict[str, tuple[tuple[object, ...], str]] = {
    "run.dir": (("outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}",), FOLDERS),
    "sweep.dir": (("multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}",), FOLDERS),
    "sweep.subdir": (("${hydra.job.num}",), FOLDERS),
    "output_subdir": ((".hydra", None), "the resolved configs are in each batch's plan.json"),
    "job.chdir": ((None, False), "units run in the working directory, and run.folder is their own"),
    "callbacks": (({},), "a study has no callbacks; a Hydra application under hydra/launcher=replab has"),
    "runtime.choices.hydra/sweeper": (
        ("basic",),
        "only a Hydra application under hydra/launcher=replab takes a sweeper",
    ),
    "sweeper.params": ((None,), "use the key `sweep`"),
    "sweeper.max_batch_size": ((None,), "workers says how many units run at once"),
    "runtime.choices.hydra/job_logging": (("default", "stdout"), LOGS),
    "runtime.choices.hydra/hydra_logging": (("default", "disabled", "none"), LOGS),
    "job_logging.root.level": (("INFO",), LOGS),
}


def refuse_unsupported(keys: Iterable[str]) -> None:
    """Of those on the command line."""
    for key in keys:
        name = key.removeprefix("hydra.")
        require("sweeper.params" not in name, f"{key} is not supported: {FIXED['sweeper.params'][1]}")
        reason = LOGS if "logging" in name else "a study has no use for it"
        own = name in ("launcher.name", "launcher.submitit_folder")
        require(not own, f"{key} is not supported: replab names its jobs, and keeps their logs")
        require(name == key or key.startswith(HONOURED) or name in FIXED, f"{key} is not supported: {reason}")


@dataclass(frozen=True)
class HydraSettings:
    #: Those of the launcher's keys that `hydra.launcher` sets.
    options: Config
    backend: Json
    variables: dict[str, str]
    verbose: bool | str | list[str]


def honour(hydra: DictConfig) -> HydraSettings:
    """What a study takes from its `hydra` node."""
    stored = cast(Config, OmegaConf.to_container(hydra))
    for path, (allowed, reason) in FIXED.items():
        value: Any = stored
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        name = path.removeprefix("runtime.choices.") if "/" in path else f"hydra.{path}"
        require(value in allowed, f"{name}={value} is not supported: {reason}")
    choice = hydra.runtime.choices["hydra/launcher"]
    require(choice in BACKENDS, f"hydra/launcher={choice} is not supported; choose from: {', '.join(BACKENDS)}")
    options, backend = split_launcher(hydra.launcher, BACKENDS[choice])
    if foreign := [key for key in options if key in APPLICATION_KEYS]:
        raise InputError(f"hydra.launcher.{foreign[0]} is for a Hydra application, and this is a study")
    variables = {str(name): str(value) for name, value in hydra.job.env_set.items()}
    return HydraSettings(options, backend, variables, stored["verbose"])


def split_launcher(launcher: DictConfig, name: str) -> tuple[Config, Json]:
    """The launcher's own keys that were set, and the back end's settings."""
    keys = [str(key) for key in launcher if key not in ("_target_", "submitit_folder", "name")]
    values = {key: launcher[key] for key in keys}
    settings = {k: OmegaConf.to_container(v, resolve=True) if OmegaConf.is_config(v) else v for k, v in values.items()}
    options = {key: settings.pop(key) for key in (*OPTION_KEYS, *APPLICATION_KEYS) if key in settings}
    if name == "local" and settings:
        raise InputError(f"hydra.launcher.{next(iter(settings))} means nothing on this machine")
    return {key: value for key, value in options.items() if value is not None}, {"name": name, **settings}


def checked_options(values: Config) -> Options:
    with config_errors():
        return cast(Options, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Options), values)))
