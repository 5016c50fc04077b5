"""The sweeps of a study, each with all its units: those that it ran, and those that it reused."""

import contextlib
import json
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from replab.launchers.evidence import ledger
from replab.launchers.evidence.plan import new_batch_id
from replab.launchers.evidence.store import Evidence

#: A launch that reuses every unit writes no batch. If no sweep has just those units, it is noted here.
REUSED = "reused.jsonl"


@dataclass
class Sweep:
    id: str
    command: str
    created: float
    units: list[str]


def sweeps_of(evidence: Evidence) -> list[Sweep]:
    plans = [batch.plan for batch in evidence.batches if batch.plan.units and not batch.plan.submitted_by]
    sweeps = [Sweep(p.batch_id, p.command, p.created, [*(unit.id for unit in p.units), *p.skipped]) for p in plans]
    path = evidence.folder.runs / REUSED
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, TypeError):  # Half a line, from a kill.
            sweeps.append(Sweep(**json.loads(line)))
    return sorted(sweeps, key=lambda sweep: sweep.created)


def less_discarded(sweep: Sweep, evidence: Evidence) -> Sweep:
    marks = evidence.marks
    return replace(sweep, units=[u for u in sweep.units if u not in marks or marks[u].plan.created < sweep.created])


def sweep_with(evidence: Evidence, units: Collection[str], command: str) -> Sweep:
    """The sweep that shows just these units as they stand now."""
    wanted = set(units)
    changed = max((a.batch.plan.created for a in evidence.attempts if a.unit.id in wanted), default=0)
    for sweep in reversed(sweeps_of(evidence)):
        if sweep.created >= changed and set(sweep.units) == wanted:
            return sweep
    sweep = Sweep(new_batch_id(), command, max(changed, time.time()), list(units))
    ledger.append(evidence.folder.runs / REUSED, [vars(sweep)])
    return sweep
