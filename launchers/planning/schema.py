"""The config keys that every study has."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, DictConfig, OmegaConf


@dataclass
class Hardware:
    name: str = "cpu"
    device: str = "cpu"


@dataclass
class LaunchConfig:
    """The base of a study's schema. Of these keys, only `seed` and `hardware` can change a result."""

    #: An integer, a list, "range(start,stop,step)", or "range" for the planned seeds.
    seed: Any = "range"
    planned_seeds: list[int] = MISSING
    hardware: Hardware = field(default_factory=Hardware)
    #: Lines of overrides, each swept in turn. The command line wins over them.
    sweep: list[str] = field(default_factory=list)
    output_dir: str = "outputs"
    #: Attempts at once, on this machine or in each cluster job. The default is one for each core.
    workers: int | None = None
    #: Attempts at once on each visible GPU. The default is one, or as many as `workers` needs.
    units_per_gpu: int | None = None
    #: Seconds after which an attempt is killed and fails.
    time_limit: float | None = None
    retry: bool = False
    #: Where stored results came from other code: `check` repeats one and compares, or else `rerun` or `keep`.
    code: str = "check"
    dry_run: bool = False
    #: Write report.html at the end. One that exists is always kept up to date.
    report: bool = False
    mlflow: bool = True


@dataclass
class HfJobsConfig:
    _target_: str = "replab.launchers.remote.hf_jobs.HfJobs"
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


LAUNCH_KEYS = ("output_dir", "workers", "units_per_gpu", "time_limit", "retry", "code", "dry_run", "report", "mlflow")
#: These say which units there are, or how they are grouped into jobs.
PLANNING_KEYS = ("seed", "planned_seeds", "sweep", "seeds_per_job")


def make_writable(node: Any) -> None:
    """A frozen dataclass would refuse every override."""
    if isinstance(node, DictConfig) and isinstance(node._content, dict):
        OmegaConf.set_readonly(node, None)
        for child in node._content.values():
            make_writable(child)
