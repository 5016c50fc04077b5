"""A sweeper's batches of jobs, as launches."""

import contextlib
import json
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus, configure_log
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from replab.commands.outcome import conclude
from replab.commands.study_command import typed_command
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import RESULT_FILE
from replab.launchers.execution.links import link
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import ReplabError, require
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.values import decode
from replab.launchers.planning.overrides import MAX_UNITS, TOO_MANY_UNITS, read
from replab.launchers.planning.planner import Planner, Setting, distinct
from replab.launchers.terminal.exits import exit_on_error
from replab.pipeline.steps import Result, publish_sweep, run_sweep
from replab.studies import scripts
from replab.studies.application.reader import ApplicationReader, overrides_of, study_name
from replab.studies.application.study import Application


class Launches:
    """It lasts for one sweep, of which a sweeper such as Optuna's launches many batches."""

    def __init__(self, context: HydraContext, function: Callable[..., Any], master: DictConfig) -> None:
        self.loader, self.function, self.master = context.config_loader, function, master
        self.is_plain = master.hydra.sweeper._target_.endswith(".BasicSweeper")
        if self.is_plain:
            context.config_loader = _Unchecked(self.loader)  # type: ignore[assignment]
        # `hydra_zen.launch` and tests call a launcher too. They get errors, where a command ends with an exit code.
        is_command = any(frame.f_code.co_name == "decorated_main" for frame, _ in traceback.walk_stack(None))
        self.script = scripts.main_script(function) if is_command else None
        #: The sweeps of the batches so far, where there may be several. Their summary then comes at the end.
        self.batches: list[Sweep] = []
        self.in_batches = not self.is_plain or master.hydra.sweeper.max_batch_size is not None
        context.callbacks.callbacks.append(_AtTheEnd(self.sum_up))

    @cached_property
    def reader(self) -> ApplicationReader:
        script, typed = self.script, overrides_of(self.master)
        start = script and scripts.Start.of(script, [*typed["hydra"], *typed["task"]])
        name = study_name(self.master, script)
        study = Application(name, self.function, script and script.defining(self.function), start)
        return ApplicationReader(study, self.loader, self.master)

    def launch(self, jobs: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        configure_log(self.master.hydra.hydra_logging, self.master.hydra.verbose)
        with exit_on_error() if self.script else contextlib.nullcontext():
            require(len(jobs) <= MAX_UNITS, TOO_MANY_UNITS)
            Path(self.master.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)  # Sweepers count on that.
            sweep = Planner(self.reader, typed_command()).jobs(self.reader.settings_of(jobs, first_number))
            units = sorted(sweep.units, key=lambda unit: unit.number)
            planned = distinct(replace(sweep, units=units))
            options = planned.options
            waits = self.in_batches and not (options.dry_run or options.foreground)
            result = run_sweep(self.reader.study, planned, publish=(lambda _: False) if waits else None)
            code = int(not result.complete) if waits else conclude(result)
        if waits:
            self.batches.append(result.sweep)
        if self.script and (options.dry_run or (code and self.is_plain)):
            self.sum_up()
            sys.exit(code)  # The plain sweeper would raise the first failure again, as a traceback.
        # A stored unit may have another identity than it was planned with.
        stored = dict(zip((unit.id for unit in planned.units), result.sweep.units, strict=True))
        returns: list[JobReturn] = []
        for unit, overrides in zip(units, jobs, strict=True):
            attempt = result.evidence.counted(stored[unit.id])
            if attempt and not (options.dry_run or options.foreground):
                link(Path(unit.link), attempt.folder)
            returns.append(_Returned(self.reader, overrides, unit.number, result, attempt))
        if any(returned.status is JobStatus.FAILED for returned in returns):
            self.sum_up()  # A sweeper may end there, and Hydra then calls no callback.
        return returns

    def sum_up(self) -> None:
        """Publishes all batches as one sweep."""
        batches, self.batches = self.batches, []
        if batches:
            units = [unit for batch in batches for unit in batch.units]
            whole = distinct(replace(batches[-1], units=units))
            conclude(publish_sweep(self.reader.study, whole.with_cells({}, ())))


class _AtTheEnd(Callback):
    def __init__(self, call: Callable[[], None]) -> None:
        self.call = call

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        self.call()


class _Unchecked:
    """The plain sweeper's loader, with which it would compose every job only to check it. The planner does that."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def load_sweep_config(self, **_: Any) -> None:
        return None


class _Returned(JobReturn):
    """Its configs are composed on use, since few sweepers read them."""

    def __init__(
        self, reader: ApplicationReader, overrides: Sequence[str], number: int, result: Result, attempt: Attempt | None
    ) -> None:
        self._reader, self._typed, self._number = reader, list(overrides), number
        self.overrides = [text for text in overrides if not read(text).is_hydra_override()]
        self.task_name = reader.master.hydra.job.name
        self.working_dir = str(attempt.folder.absolute()) if attempt else None
        self.status = JobStatus.COMPLETED
        if result.sweep.options.foreground or result.sweep.options.dry_run:
            self.return_value = result.returned
        elif attempt and (attempt.status is Status.SUCCEEDED or attempt.cause.startswith("metrics are not finite")):
            self.return_value = _value(json.loads(attempt.read(RESULT_FILE)))
        else:
            self.status, self.return_value = JobStatus.FAILED, ReplabError(attempt.cause if attempt else "not run")

    @cached_property
    def cfg(self) -> DictConfig:  # type: ignore[override]
        return self._reader.job(Setting(self._typed, numbers=[self._number])).task

    @cached_property
    def hydra_cfg(self) -> DictConfig:  # type: ignore[override]
        job = self._reader.job(Setting(self._typed, numbers=[self._number]))
        with job.running(of_hydra={"job.num": self._number, "job.id": str(self._number)}):
            return OmegaConf.masked_copy(job.task, "hydra")


def _value(result: dict[str, Any]) -> Any:
    """What the job returned. Where only its metrics were stored, it is put together from those."""
    if "returned" in result:
        return decode(result["returned"])
    metrics = result["metrics"]
    if metrics and list(metrics) == [f"value_{index}" for index in range(len(metrics))]:
        return list(metrics.values())
    return metrics["value"] if list(metrics) == ["value"] else metrics or None
