"""The sweeps of a study, each with all its units: those that it ran, and those that it reused."""

import itertools
import shlex
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from replab.launchers.evidence.files import append_lines, read_lines
from replab.launchers.evidence.plan import new_batch_id
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import flatten
from replab.launchers.model.units import Unit

#: A launch that reuses every unit writes no batch. If no sweep has just those units, it is noted here.
REUSED = "reused.jsonl"


@dataclass(frozen=True)
class SweepRecord:
    id: str
    command: str
    created: float
    units: list[str]


def sweeps_of(evidence: Evidence) -> list[SweepRecord]:
    plans = [batch.plan for batch in evidence.batches if batch.plan.units and not batch.plan.submitted_by]
    sweeps = [SweepRecord(p.batch_id, p.command, p.created, p.sweep_unit_ids) for p in plans]
    return sorted([*sweeps, *read_lines(evidence.folder.runs / REUSED, SweepRecord)], key=lambda sweep: sweep.created)


def less_discarded(sweep: SweepRecord, evidence: Evidence) -> SweepRecord:
    marks = evidence.marks
    if not marks:
        return sweep
    return replace(sweep, units=[u for u in sweep.units if u not in marks or marks[u].plan.created < sweep.created])


def sweep_with(evidence: Evidence, units: Collection[str], command: str) -> SweepRecord:
    """The sweep that shows just these units as they stand now."""
    wanted = set(units)
    changed = max((a.batch.plan.created for a in evidence.attempts if a.unit.id in wanted), default=0)
    for sweep in reversed(sweeps_of(evidence)):
        if sweep.created >= changed and set(sweep.units) == wanted:
            return sweep
    sweep = SweepRecord(new_batch_id(), command, max(changed, time.time()), list(units))
    append_lines(evidence.folder.runs / REUSED, [sweep])
    return sweep


def name_of(sweep: SweepRecord) -> str:
    return " ".join(word for word in _overrides(sweep) if "dir=" not in word) or "defaults"


def params_of(sweep: SweepRecord, units: Iterable[Unit]) -> dict[str, str]:
    """Its overrides as they were typed. A single value is spelled as the attempts spell it."""
    settings = [flatten(cell.settings) for cell in {unit.cell for unit in units}]
    params = {}
    for override in _overrides(sweep):
        key, _, typed = override.lstrip("+").partition("=")
        values = {str(flat.get(key, typed)) for flat in settings}
        params[key] = values.pop() if len(values) == 1 else typed
    return params


def _overrides(sweep: SweepRecord) -> list[str]:
    """What follows `--` is a command's own."""
    words = itertools.takewhile(lambda word: word != "--", shlex.split(sweep.command))
    return [word for word in words if "=" in word and not word.startswith("-")]
