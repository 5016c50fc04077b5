"""The one way from a planned sweep to its results: check, execute, publish. Every way in calls it."""

import contextlib
import fcntl
import importlib
import io
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from replab.launchers.evidence.files import flock
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.formats.identities import stored_identities
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.batches import claimed_batches, plan_for
from replab.launchers.execution.executor import executor_for
from replab.launchers.execution.progress import OnEnded
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import InputError, UnavailableError
from replab.launchers.model.source import EDITED
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance import machine
from replab.launchers.registration.locking import require_locked
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.lists import abridged
from replab.pipeline import foreground
from replab.pipeline.checks import guard
from replab.pipeline.checks.defaults import with_new_defaults
from replab.pipeline.checks.outdated import outdated_by_writes
from replab.pipeline.mirroring import MirrorProcess
from replab.pipeline.upstream import with_upstream


@dataclass(frozen=True)
class Result:
    #: Its units have the identities under which they are stored.
    sweep: Sweep
    evidence: Evidence
    #: The units that had to run, or in a dry run would have to.
    due: list[Unit]
    #: For a person to read: what the sweep found, or in a dry run what it would ask of a cluster.
    summary: str = ""
    #: What a unit that ran in the foreground returned.
    returned: Any = None

    @property
    def counts(self) -> Counter[Status]:
        return Counter(map(self.evidence.status, self.sweep.units))

    @property
    def complete(self) -> bool:
        return self.counts[Status.SUCCEEDED] == len(self.sweep.units)


def run_sweep(
    study: BaseStudy, sweep: Sweep, publish: Callable[[Evidence], bool] | None = None, on_ended: OnEnded | None = None
) -> Result:
    """Runs the units that have no result yet. Bad input raises InputError before any of them starts.

    Once they have run, `publish` may say that the tables and the report are left to a later call.
    """
    began = time.time()
    result = _run_once(study, sweep, publish, on_ended)
    if any(attempt.started > began and attempt.cause.endswith(EDITED) for attempt in result.evidence.attempts):
        say("The code was edited while the sweep ran, so the launch starts again.")
    elif names := outdated_by_writes(study, result.evidence, result.sweep.units, began):
        say(f"The sweep wrote {abridged(names)} anew, which earlier results had read, so the launch starts again.")
    else:
        return result
    # The change is now judged as any other: the stored results are outdated, or a lock refuses it.
    return _run_once(study, replace(sweep, options=replace(sweep.options, force=False)), publish, on_ended)


def _run_once(
    study: BaseStudy, sweep: Sweep, publish: Callable[[Evidence], bool] | None, on_ended: OnEnded | None
) -> Result:
    options, folder = sweep.options, StudyFolder(sweep.output_dir, study.name)
    mirror = MirrorProcess(folder, options.mlflow, secrets=sweep.secrets)
    executor = executor_for(sweep.backend, study.environment() | dict(sweep.secrets))
    evidence = Evidence(folder)
    evidence.require_intact()
    stored = stored_identities(sweep, [batch.plan for batch in evidence.batches], study.as_in_format_1)
    sweep = with_new_defaults(sweep.with_cells(stored, evidence.cells.values()), evidence)
    require_locked(study, evidence, sweep.units)
    if options.foreground:
        foreground.check(study, sweep, evidence)
    sweep, blocked = with_upstream(study, sweep, _run_upstream)
    if blocked or any(unit.upstream for unit in sweep.units):
        evidence = Evidence(folder)  # A study may need units of its own.
    if options.foreground and not (options.dry_run or blocked):
        returned = foreground.run(study, sweep)
        said = "" if returned is None else f"It returned {returned!r}. "
        return Result(sweep, evidence, sweep.units, f"{said}Nothing is stored.\n", returned)
    runnable = replace(sweep, units=[unit for unit in sweep.units if unit.id not in blocked])
    decision = guard.decide(study, runnable, evidence)
    evidence = decision.view(evidence)
    sweep_due = evidence.to_run(runnable.units, options.retry)
    due = [*sweep_due, *decision.others]
    request = executor.describe(plan_for(study, sweep, due))
    if options.dry_run:
        return Result(sweep, evidence, sweep_due, request)
    if due:
        executor.check()
    _require_writable(folder)
    study.pack(folder.runs)
    say(tally(sweep, sweep_due))
    if due and not request:
        _warn_of_surprises(sweep, evidence, due)

    def plan_of(evidence: Evidence, units: list[Unit]) -> Plan:
        ids = {unit.id for unit in units}
        plan = replace(plan_for(study, sweep, units), skipped=[u.id for u in sweep.units if u.id not in ids])
        return decision.complete(plan, study, evidence)

    with mirror, ThreadPoolExecutor(1) as spare:
        for writer in claimed_batches(folder, _available(study, due), evidence, decision.view, plan_of):
            with writer:
                say(f"batch {writer.batch.folder}")
                mirror.start(writer.batch.id)
                spare.submit(_import_ahead, options.report or (options.mlflow and len(sweep.cells) > 1))
                executor.run(folder, writer, on_ended)
        spare.shutdown()
        if publish and not publish(so_far := decision.view(Evidence(folder))):
            return Result(sweep, so_far, due)
        evidence, summary = _publish(study, sweep, folder, mirror)
    return Result(sweep, evidence, due, summary)


def _import_ahead(compares: bool) -> None:
    """Loads what the end of a sweep needs. A launch has time for that while its workers start."""
    for name in ("replab.analysis.report.publish", "scipy.special", *["replab.analysis.compare.functions"] * compares):
        importlib.import_module(name)


def _publish(study: BaseStudy, sweep: Sweep, folder: StudyFolder, mirror: MirrorProcess) -> tuple[Evidence, str]:
    """Returns the evidence that was published, and what the sweep found."""
    from replab.analysis.report.publish import print_groups, publish

    with contextlib.redirect_stdout(summary := io.StringIO()):  # A study's own `analyse` prints.
        evidence = publish(folder, study, sweep.options.report)
        print_groups(evidence, sweep.units)
        mirror.finish(evidence, sweep.units, sweep.command)
    return evidence, summary.getvalue()


def publish_sweep(study: BaseStudy, sweep: Sweep) -> Result:
    """The last step alone, for units whose launches have left it to the end."""
    folder = StudyFolder(sweep.output_dir, study.name)
    with MirrorProcess(folder, sweep.options.mlflow, secrets=sweep.secrets) as mirror:
        evidence, summary = _publish(study, sweep, folder, mirror)
    return Result(sweep, evidence, [], summary)


def _run_upstream(study: BaseStudy, sweep: Sweep) -> tuple[Sweep, Evidence]:
    result = run_sweep(study, sweep)
    return result.sweep, result.evidence


def tally(sweep: Sweep, due: list[Unit]) -> str:
    return f"{len(sweep.units)} units planned, {len(sweep.units) - len(due)} skipped, {len(due)} to run"


def _require_writable(folder: StudyFolder) -> None:
    try:
        folder.runs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder.runs) as probe:
            flock(probe.fileno(), fcntl.LOCK_EX, folder.runs)
    except OSError as error:
        raise InputError(f"output_dir={folder.output_dir} cannot be written: {error.strerror}") from error


def _warn_of_surprises(sweep: Sweep, evidence: Evidence, due: list[Unit]) -> None:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if not sweep.options.threads and asked.isdigit() and int(asked) > 1:
        warn(
            f"OMP_NUM_THREADS is {asked} here, but each unit gets one thread. {sweep.key('threads')}={asked} gives more"
        )
    seeds, here = {unit.seed for unit in due}, machine.before_loading()
    for attempt in filter(None, (evidence.result_of(unit) for unit in sweep.units if unit.seed in seeds)):
        if differences := machine.differences(attempt.machine, here):
            warn(f"{attempt.unit.name} ran on another kind of machine than its pair will ({differences[0]})")
            return


def _available(study: BaseStudy, units: list[Unit]) -> list[Unit]:
    lacking = set()
    for cell in dict.fromkeys(unit.cell for unit in units):
        try:
            study.prepare(cell)
        except UnavailableError as error:
            lacking.add(cell)
            warn(f"{cell.brief_name} cannot run: {error}")
    return [unit for unit in units if unit.cell not in lacking]
