"""One batch of a sweeper's jobs, as a launch."""

import contextlib
import inspect
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, configure_log
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, flag_override

from replab.commands.outcome import conclude
from replab.commands.study_command import typed_command
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.files import RESULT_FILE
from replab.launchers.execution.links import link
from replab.launchers.model.errors import ReplabError, require
from replab.launchers.model.values import decode
from replab.launchers.planning.composer import config_errors
from replab.launchers.planning.identity import told_apart
from replab.launchers.planning.overrides import MAX_UNITS, TOO_MANY_UNITS
from replab.launchers.terminal.exits import exit_on_error
from replab.pipeline.steps import Result, run_sweep
from replab.studies import scripts
from replab.studies.application.planner import ApplicationPlanner, overrides_of, study_name
from replab.studies.application.study import Application


def launch(
    context: HydraContext,
    function: Callable[..., Any],
    master: DictConfig,
    jobs: Sequence[Sequence[str]],
    first_number: int,
) -> list[JobReturn]:
    began = time.time()
    configure_log(master.hydra.hydra_logging, master.hydra.verbose)
    # `hydra_zen.launch` and tests call a launcher too. They get errors, where a command ends with an exit code.
    is_command = any(frame.function == "decorated_main" for frame in inspect.stack(0))
    script = scripts.main_script(function) if is_command else None
    with exit_on_error() if script else contextlib.nullcontext():
        require(len(jobs) <= MAX_UNITS, TOO_MANY_UNITS)
        Path(master.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)  # Sweepers count on their launcher for that.
        typed = overrides_of(master)
        start = script and scripts.Start.of(script, [*typed["hydra"], *typed["task"]])
        study = Application(study_name(master, script), function, script and script.defining(function), start)
        planner = ApplicationPlanner(study, typed_command(), context.config_loader, master)
        composed = [planner.compose(overrides) for overrides in jobs]
        units = told_apart(planner.jobs(composed, first_number))
        units = [replace(unit, link=_place(job, unit.number)) for unit, job in zip(units, composed, strict=True)]
        distinct = {unit.id: unit for unit in reversed(units)}
        result = run_sweep(study, replace(planner.empty_sweep([]), units=[u for u in units if distinct[u.id] is u]))
        code = conclude(result)
    if script and (result.sweep.options.dry_run or (code and master.hydra.sweeper._target_.endswith(".BasicSweeper"))):
        sys.exit(code)  # The plain sweeper would raise the first failure again, as a traceback.
    # A stored unit may have another identity than it was planned with.
    stored = {unit.number: unit for unit in result.sweep.units}
    attempts = [result.evidence.counted(stored[distinct[unit.id].number]) for unit in units]
    for unit, attempt in zip(units, attempts, strict=True):
        if attempt and not (result.sweep.options.dry_run or result.sweep.options.foreground):
            link(Path(unit.link), attempt.folder)
    # A stored job may have had other overrides for the same config. If this launch has repeated it, that had these.
    repeats = (attempt for batch in result.evidence.repeats for attempt in batch.attempts.values())
    repeated = {a.unit.id: a for a in repeats if a.started > began and a.status is Status.SUCCEEDED}
    attempts = [attempt and repeated.get(attempt.unit.id, attempt) for attempt in attempts]
    return [_as_returned(result, attempt, job) for attempt, job in zip(attempts, composed, strict=True)]


def _place(job: DictConfig, number: int) -> str:
    """Where stock Hydra would put the job's files."""
    with config_errors(), flag_override(job.hydra, "readonly", False):
        job.hydra.job.id = job.hydra.job.num = number
        before = HydraConfig.instance().cfg
        HydraConfig.instance().set_config(job)
        try:
            return str(Path(str(job.hydra.sweep.dir), str(job.hydra.sweep.subdir)))
        finally:
            HydraConfig.instance().cfg = before


def _as_returned(result: Result, attempt: Attempt | None, job: DictConfig) -> JobReturn:
    task = OmegaConf.masked_copy(job, [str(key) for key in job if key != "hydra"])
    overrides = overrides_of(job)["task"]
    returned = JobReturn(overrides, task, OmegaConf.masked_copy(job, "hydra"), task_name=job.hydra.job.name)
    returned.status, returned.working_dir = JobStatus.COMPLETED, str(attempt.folder.absolute()) if attempt else None
    if result.sweep.options.foreground or result.sweep.options.dry_run:
        returned.return_value = result.returned
    elif attempt and (attempt.status is Status.SUCCEEDED or attempt.cause.startswith("metrics are not finite")):
        returned.return_value = _value(json.loads(attempt.read(RESULT_FILE)))
    else:
        returned.status, returned.return_value = JobStatus.FAILED, ReplabError(attempt.cause if attempt else "not run")
    return returned


def _value(result: dict[str, Any]) -> Any:
    """What the job returned. Where only its metrics were stored, it is put together from those."""
    if "returned" in result:
        return decode(result["returned"])
    metrics = result["metrics"]
    if metrics and list(metrics) == [f"value_{index}" for index in range(len(metrics))]:
        return list(metrics.values())
    return metrics["value"] if list(metrics) == ["value"] else metrics or None
