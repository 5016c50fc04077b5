"""Gets a sweep's units run, in batches. Launches that share an output folder never run the same unit."""

import time
from collections.abc import Callable, Iterator

from replab.launchers.evidence.batch import Batch
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Execution, Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.remote import submission
from replab.launchers.execution.repeat import put_on_record
from replab.launchers.model.attempt import Status
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance import environment
from replab.launchers.terminal import say

WAIT_SECONDS = 0.5


def plan_for(study: BaseStudy, sweep: Sweep, units: list[Unit]) -> Plan:
    """The plan of a batch that runs some of a sweep's units."""
    options = sweep.options
    execution = Execution(
        backend=sweep.backend,
        workers=options.workers,
        time_limit=options.time_limit,
        gpus=options.gpus,
        units_per_gpu=options.units_per_gpu,
        threads=options.threads or 1,
        share_imports=options.share_imports,
        watch=options.watch,
        verbose=sweep.verbose,
    )
    return Plan(
        study.name,
        sweep.command,
        units,
        execution=execution,
        source=study.source(),
        about=study.about,
        lock=study.registration.entries if study.registration else [],
    )


def claimed_batches(
    folder: StudyFolder,
    units: list[Unit],
    before: Evidence,
    view: Callable[[Evidence], Evidence],
    plan_of: Callable[[Evidence, list[Unit]], Plan],
) -> Iterator[BatchWriter]:
    """A batch of the units that no other launch holds. Then it waits for the others, and takes over what is left.

    `before` is the evidence that the units were chosen by, and `view` shows any later evidence as this launch sees it.
    """
    earlier_attempts = {attempt.id for attempt in before.attempts if attempt.ended}
    while True:
        with folder.lock("claim"):
            evidence = view(_recovered(folder))
            units = [unit for unit in units if _still_due(evidence, unit, earlier_attempts)]
            wanted = {unit.id for unit in units}
            # A batch that only seemed dead, by the clock of its node, holds its units too.
            unsealed = [*evidence.live, *evidence.dead]
            holders = [batch for batch in unsealed if any(unit.id in wanted for unit in batch.plan.units)]
            held = {unit.id for batch in holders for unit in batch.plan.units}
            writer = _open(evidence, plan_of(evidence, [unit for unit in units if unit.id not in held]))
        if writer:
            yield writer
        if not (units := [unit for unit in units if unit.id in held]):
            return
        for batch in holders:
            if not any(other.id == batch.plan.submitted_by for other in holders):
                _wait_for(folder, batch)


def _recovered(folder: StudyFolder) -> Evidence:
    """The evidence, once the batches of launches that died are sealed."""
    evidence = Evidence(folder)
    for batch in evidence.dead:
        if writer := BatchWriter.take_over(batch):
            with writer:
                writer.seal()
    if evidence.dead:
        evidence = Evidence(folder)
    evidence.enrol()
    return evidence


def _open(evidence: Evidence, plan: Plan) -> BatchWriter | None:
    if plan.units:
        return BatchWriter.create(evidence.folder.raw, plan, environment.detect(plan.source))
    if evidence.lock and plan.lock != evidence.lock.entries:
        # Verdicts come from the evidence alone, so an amendment enters it even where nothing is left to run.
        put_on_record(evidence.folder, plan)
    return None


def _wait_for(folder: StudyFolder, batch: Batch) -> None:
    """Returns once the batch is sealed, by its own launch or else by this one."""
    say(f"waiting for batch {batch.id}, which holds some of these units")
    while not (writer := BatchWriter.take_over(batch)):
        time.sleep(WAIT_SECONDS)
    with writer:
        if batch.plan.is_submission:
            submission.finish(folder, writer)
        else:
            writer.seal()


def _still_due(evidence: Evidence, unit: Unit, earlier_attempts: set[str]) -> bool:
    """False once another launch has settled the unit. A failure from before this launch is one to retry."""
    attempt = evidence.counted(unit)
    if attempt is None:
        return True
    settled = attempt.status is Status.SUCCEEDED or (
        attempt.status is Status.FAILED and attempt.id not in earlier_attempts
    )
    return not settled
