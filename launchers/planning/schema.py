"""The config keys that every study has."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from replab.launchers.model.options import Options


@dataclass
class HardwareConfig:
    name: str = "cpu"
    device: str = "cpu"


@dataclass
class LaunchConfig:
    """The base of a study's schema. Of these keys, only `seed` and `hardware` can change a result."""

    #: An integer, a list, "range(start,stop,step)", or "range" for the planned seeds.
    seed: Any = "range"
    planned_seeds: list[int] = MISSING
    hardware: HardwareConfig = field(default_factory=HardwareConfig)
    #: Lines of overrides, each swept in turn. The command line wins over them.
    sweep: list[str] = field(default_factory=list)
    # These are described in `Options`.
    output_dir: str = Options.output_dir
    workers: int | None = Options.workers
    units_per_gpu: int | None = Options.units_per_gpu
    time_limit: float | None = Options.time_limit
    retry: bool = Options.retry
    code: str = Options.code
    dry_run: bool = Options.dry_run
    report: bool = Options.report
    mlflow: bool = Options.mlflow


@dataclass
class HfJobsConfig:
    _target_: str = "hf_jobs"
    #: The default is t4-medium where the hardware is a GPU, and else cpu-basic.
    flavor: str | None = None
    timeout_hours: float = 6.0
    #: The default is PyTorch's for a GPU, and else that of this Python.
    image: str | None = None
    #: The user or organisation that pays. The default is the token's user.
    namespace: str | None = None
    #: A private bucket in that namespace, which carries code in and evidence out.
    bucket: str = "replab"
    #: For pip, beside the libraries that the study imports.
    packages: list[str] = field(default_factory=list)


def register() -> None:
    store = ConfigStore.instance()
    store.store(name="launch_schema", node=LaunchConfig)
    store.store(group="hydra/launcher", name="hf_jobs", node=HfJobsConfig)


#: The launcher's keys that are in a study's config. The others are read from the overrides, and take no name there.
LAUNCH_KEYS = ("output_dir", "workers", "units_per_gpu", "time_limit", "retry", "code", "dry_run", "report", "mlflow")
#: These say which units there are, or how they are grouped into jobs.
PLANNING_KEYS = ("seed", "planned_seeds", "sweep", "seeds_per_job")
