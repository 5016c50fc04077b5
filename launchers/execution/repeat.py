"""Runs stored attempts again, in a batch that counts for nothing, and says what came of it."""

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import require_devices
from replab.launchers.execution.local.pool import Pool
from replab.launchers.execution.progress import Progress
from replab.launchers.execution.project_copy import as_moved, data_places, lay_out
from replab.launchers.planning.study import load_study
from replab.launchers.provenance import environment, machine
from replab.launchers.provenance.tree import Tree
from replab.launchers.provenance.versions import other_metrics
from replab.launchers.terminal import warn

MOST_METRICS_NAMED = 3


def repeat(folder: StudyFolder, plan: Plan, stored: Sequence[Attempt]) -> list[Attempt]:
    """`plan` has the units of those attempts, and says where their code is."""
    plan = replace(plan.on_this_machine(), repeats={attempt.unit.id: attempt.id for attempt in stored})
    require_devices(plan.cells)
    with (
        BatchWriter.create(folder.raw, plan, environment.detect(plan.source)) as writer,
        Progress(plan.units) as progress,
    ):
        Pool(writer, progress).run()
    by_unit = {attempt.unit.id: attempt for attempt in writer.batch.attempts.values()}
    return [by_unit[attempt.unit.id] for attempt in stored]


def put_on_record(folder: StudyFolder, plan: Plan) -> None:
    """Stores a decision as a batch with no units, so that it is sealed, listed and copied like any other."""
    plan = plan.on_this_machine()
    with BatchWriter.create(folder.raw, plan, environment.detect(plan.source)) as writer:
        writer.seal()


def outcome(stored: Attempt, again: Attempt) -> str:
    different = "; ".join(other_metrics(stored, again)[:MOST_METRICS_NAMED])
    kinds = "; ".join(machine.differences(stored.machine, again.machine))
    if not kinds:
        return f"different ({different})" if different else "equal"
    if not different:
        return f"equal, on another kind of machine ({kinds})"
    return f"different on another kind of machine ({kinds}), whose rounding alone may explain it ({different})"


def run_again(attempt: Attempt, data: Mapping[str, Path] | None = None) -> Attempt:
    """Repeats an attempt from its stored config and code.

    `data` says where the attempt's data lies now: for each of `data_places`, the file or folder. Without it, the data
    is read where the attempt read it.
    """
    stored, unit = attempt.batch.plan, attempt.unit
    folder = StudyFolder.holding(attempt.batch.folder.absolute())
    if not stored.source:
        warn("this attempt did not store its code, so the installed study runs in its place")
    source = stored.source or load_study(stored.study).source()
    source = as_moved(source, folder) if data is None else source
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        if data is not None or Tree.of(source).changed(attempt.code):
            copy = lay_out(attempt, source, data_places(attempt) if data is None else data, Path(scratch).resolve())
            source = copy.source
            if data is not None:
                stack.enter_context(contextlib.chdir(copy.directory))
                unit = replace(unit, cell=copy.cell)
        execution = replace(stored.execution, workers=None, units_per_gpu=None)
        plan = Plan(
            stored.study, f"replab rerun {attempt.id}", [unit], execution=execution, source=source, about=stored.about
        )
        return repeat(folder, plan, [attempt])[0]
