"""Runs stored attempts again, in a batch that counts for nothing, and says what came of it."""

from collections.abc import Sequence
from dataclasses import replace

from replab.launchers import machine
from replab.launchers.code.versions import other_metrics
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.hardware import require_devices
from replab.launchers.local.pool import Pool
from replab.launchers.progress import Progress

MOST_METRICS_NAMED = 3


def repeat(folder: StudyFolder, plan: Plan, stored: Sequence[Attempt]) -> list[Attempt]:
    """`plan` has the units of those attempts, and says where their code is."""
    plan = replace(plan, backend={"name": "local"}, repeats={attempt.unit.id: attempt.id for attempt in stored})
    require_devices(plan.cells)
    with BatchWriter.create(folder.raw, plan) as writer, Progress(plan.units) as progress:
        Pool(writer, progress).run()
    by_unit = {attempt.unit.id: attempt for attempt in writer.batch.attempts.values()}
    return [by_unit[attempt.unit.id] for attempt in stored]


def outcome(stored: Attempt, again: Attempt) -> str:
    different = "; ".join(other_metrics(stored, again)[:MOST_METRICS_NAMED])
    kinds = "; ".join(machine.differences(stored.machine, again.machine))
    if not kinds:
        return f"different ({different})" if different else "equal"
    if not different:
        return f"equal, on another kind of machine ({kinds})"
    return f"different on another kind of machine ({kinds}), whose rounding alone may explain it ({different})"
