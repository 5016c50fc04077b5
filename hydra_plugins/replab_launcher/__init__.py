"""`hydra/launcher=replab` and `replab_slurm`. Every Hydra application imports this, so it imports next to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf
from omegaconf import DictConfig


@dataclass
class LocalConfig:
    """A key that is null has the default of a study's key of that name."""

    _target_: str = f"{__name__}.ReplabLauncher"
    output_dir: str | None = None
    workers: int | None = None
    threads: int | None = None
    gpus: int | None = None
    units_per_gpu: int | None = None
    time_limit: float | None = None
    retry: bool | None = None
    code: str | None = None
    force: bool | None = None
    foreground: bool | None = None
    share_imports: bool | None = None
    watch: str | None = None
    dry_run: bool | None = None
    report: bool | None = None
    mlflow: bool | None = None
    #: cpu, cuda or mps. Without it, a job sees every GPU that the launch sees.
    device: str | None = None
    #: The config's key for the seed, if it is not `seed`.
    seed_key: str | None = None
    #: Keys that cannot change a result.
    ignore: list[str] | None = None
    #: Globs of the application's own checkpoints. They are copied from a broken attempt's folder into the next one's.
    carry: list[str] | None = None
    #: These mean what they do for `@replab.study`.
    metric: str | None = None
    lower_is_better: list[str] | None = None
    varying: list[str] | None = None
    inputs: list[str] | None = None
    not_inputs: list[str] | None = None


@dataclass
class SlurmConfig(LocalConfig, SlurmQueueConf):
    #: The most jobs of a sweep that are queued or running at once. The default is as many as the cluster accepts.
    max_jobs: int | None = None


class ReplabLauncher(Launcher):
    def __init__(self, **_: Any) -> None:
        """Its keys are read from the config."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from replab.studies.application.launch import Launches

        self.launches = Launches(hydra_context, task_function, config)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self.launches.launch(job_overrides, initial_job_idx)


ConfigStore.instance().store(group="hydra/launcher", name="replab", node=LocalConfig, provider="replab")
ConfigStore.instance().store(group="hydra/launcher", name="replab_slurm", node=SlurmConfig, provider="replab")
