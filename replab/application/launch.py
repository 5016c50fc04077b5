"""One batch of a sweeper's jobs, as a launch."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus, configure_log
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from replab.application.settings import describe
from replab.application.study import Application
from replab.commands.outcome import conclude
from replab.commands.sweep import typed_command
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.execution.hardware import visible_gpus
from replab.launchers.model.config import Config, fingerprint
from replab.launchers.model.errors import ReplabError, require
from replab.launchers.model.options import OPTION_KEYS
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Cell, Unit
from replab.launchers.model.values import plain
from replab.launchers.planning.composer import config_errors
from replab.launchers.planning.hydra_settings import checked_options, refuse_unsupported, split_launcher
from replab.launchers.planning.overrides import MAX_UNITS, TOO_MANY_UNITS
from replab.launchers.planning.planner import DEVICES
from replab.launchers.terminal import warn
from replab.launchers.terminal.exits import exit_on_error
from replab.pipeline import run_sweep

PREFIX = "hydra.launcher."


def launch(context: HydraContext, config: DictConfig, jobs: Sequence[Sequence[str]]) -> list[JobReturn]:
    configure_log(config.hydra.hydra_logging, config.hydra.verbose)
    reads_results = not config.hydra.sweeper._target_.endswith(".BasicSweeper")
    with exit_on_error():
        Path(config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)  # Sweepers count on their launcher for that.
        name = config.hydra.job.name
        require(re.fullmatch(r"\w[\w .-]*", name), f"hydra.job.name={name} cannot name a folder")
        require(len(jobs) <= MAX_UNITS, TOO_MANY_UNITS)
        batched = not reads_results and config.hydra.sweeper.max_batch_size
        require(not batched, f"hydra.sweeper.max_batch_size is not supported: use {PREFIX}workers")
        for key in ("hydra.sweep.dir", "hydra.sweep.subdir", "hydra.run.dir"):
            if any(override.lstrip("+").startswith(f"{key}=") for override in config.hydra.overrides.hydra):
                warn(f"{key} places only the sweeper's own files: {PREFIX}output_dir says where the jobs' go")
        typed = (override.lstrip("+").partition("=")[0] for override in config.hydra.overrides.hydra)
        refuse_unsupported(key for key in typed if key.startswith(PREFIX))
        with config_errors():
            on_slurm = "partition" in config.hydra.launcher
            given, backend = split_launcher(config.hydra.launcher, "slurm" if on_slurm else "local")
            composed = [context.config_loader.load_sweep_config(config, list(overrides)) for overrides in jobs]
            units = _units(name, composed, given, _device(given, on_slurm))
        options = checked_options({key: value for key, value in given.items() if key in OPTION_KEYS})
        sweep = Sweep(
            list({unit.id: unit for unit in units}.values()), options, typed_command(), backend, long_keys=OPTION_KEYS
        )
        result = run_sweep(Application(name), sweep)
        code = conclude(result)
    if options.dry_run or (code and not reads_results):
        sys.exit(code)  # The plain sweeper would raise the first failure again, as a traceback.
    return [_as_returned(result.evidence.counted(unit), job) for unit, job in zip(units, composed, strict=True)]


def _device(given: Config, on_slurm: bool) -> str:
    found = not on_slurm and {"torch", "jax"} & set(sys.modules) and visible_gpus()
    device = given.get("device", "cuda" if found else "cpu")
    require(device in DEVICES, f"{PREFIX}device={device}: choose from {', '.join(DEVICES)}")
    return device


def _units(name: str, composed: list[DictConfig], given: Config, device: str) -> list[Unit]:
    cells: dict[str, Cell] = {}
    units, key, ignore = [], given.get("seed_key", "seed"), given.get("ignore", [])
    for number, job in enumerate(composed):
        seed = OmegaConf.select(job, key, throw_on_resolution_failure=False)
        seeded = type(seed) is int
        require(seeded or "seed_key" not in given, f"{PREFIX}seed_key={key}: the config has no integer there")
        for ignored in ignore:
            absent = OmegaConf.select(job, ignored, default=job, throw_on_resolution_failure=False) is job
            require(not absent, f"{PREFIX}ignore: the config has no key {ignored}")
        settings, resources = plain(describe(job, key if seeded else "", ignore))
        resources |= {"seed_key": key if seeded else "", "numbers": {}}
        made = Cell({"method": name}, settings, outputs=None, resources=resources, application_device=device)
        cell = cells.setdefault(fingerprint(settings), made)
        units.append(Unit(cell, seed if seeded else 0))
        cell.resources["numbers"].setdefault(str(units[-1].seed), number)
    return units


def _as_returned(attempt: Attempt | None, job: DictConfig) -> JobReturn:
    task = OmegaConf.masked_copy(job, [str(key) for key in job if key != "hydra"])
    returned = JobReturn(list(job.hydra.overrides.task), task, OmegaConf.masked_copy(job, "hydra"))
    if attempt is None or attempt.status is not Status.SUCCEEDED:
        returned.status, returned.return_value = JobStatus.FAILED, ReplabError(attempt.cause if attempt else "not run")
        return returned
    value: Any = attempt.metrics or None
    if list(attempt.metrics) == ["value"]:
        value = attempt.metrics["value"]
    elif attempt.metrics and list(attempt.metrics) == [f"value_{index}" for index in range(len(attempt.metrics))]:
        value = list(attempt.metrics.values())
    returned.status, returned.return_value, returned.working_dir = JobStatus.COMPLETED, value, str(attempt.folder)
    return returned
