"""Prints the counts of planned, done, failed and missing units, by cell or by sweep."""

from collections import Counter, defaultdict
from datetime import datetime

from replab.launchers.evidence.status import planned_units
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.logs.glance import Forecast, clock, glance_at
from replab.launchers.model.attempt import Status
from replab.launchers.terminal import print_table, say

MOST_FAILURES_SHOWN = 20


def print_status(evidence: Evidence) -> None:
    units = planned_units(evidence)
    counts: dict[tuple[str, str], Counter[Status]] = defaultdict(Counter)
    for unit in units:
        counts[unit.cell.brief_name, unit.cohort][evidence.status(unit)] += 1
    shown = (Status.SUCCEEDED, Status.FAILED, Status.INTERRUPTED, Status.RUNNING, Status.MISSING)
    print_table(
        evidence.folder.study,
        ["cell", "cohort", "planned", "done", *shown[1:]],
        [(*key, count.total(), *(count[status] for status in shown)) for key, count in counts.items()],
    )
    _print_running(evidence)
    failures = [attempt for unit in units if (attempt := evidence.counted(unit)) and attempt.status is Status.FAILED]
    for attempt in failures[:MOST_FAILURES_SHOWN]:
        say(f"failed {attempt.unit.name}: {attempt.cause} (output in {attempt.folder})", style="red")
    if discarded := {attempt.unit.id for attempt in evidence.discarded}:
        say(f"{len(discarded)} discarded units are left out; `replab list` shows why")
    for batch in evidence.live:
        if batch.plan.is_submission and not batch.is_held():
            say(f"nothing is watching the cluster jobs of batch {batch.id}: run `replab collect`")
    for batch in evidence.batches:
        if batch.torn and batch not in evidence.live:
            say(f"batch {batch.id} ends in a half-written record, which is ignored")


def _print_running(evidence: Evidence) -> None:
    """For each sweep that is alive: its running units, each with its step and latest values, and the time left."""
    for sweep in (batch for batch in evidence.live if not batch.plan.submitted_by):
        attempts = [attempt for attempt in evidence.attempts if attempt.batch.plan.sweep_id == sweep.id]
        glances = [glance_at(attempt) for attempt in attempts if attempt.status is Status.RUNNING]
        forecast = Forecast(sweep.plan.units, min((attempt.started for attempt in attempts), default=0))
        for attempt in attempts:
            if attempt.status in (Status.SUCCEEDED, Status.FAILED):
                forecast.ended.append(attempt)
        for glance in glances:
            unit = glance.attempt.unit
            say(f"running {unit.cell.brief_name} seed={unit.seed}: {forecast.describe(glance)}")
        share, left = forecast.of_all(glances)
        if left is not None:
            say(f"sweep {sweep.id} is {share:.0%} done, with about {clock(left)} left")


def print_sweeps(evidence: Evidence) -> None:
    """Each launch that ran something, oldest first, with the state that its units are in now."""
    units = {unit.id: unit for unit in evidence.units()}
    rows = []
    for plan in (batch.plan for batch in evidence.batches if not batch.plan.submitted_by):
        ids = plan.sweep_unit_ids
        counts = Counter(evidence.status(units[key]).value if key in units else "discarded" for key in ids)
        outcome = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        if marked := plan.rulings.discarded or plan.rulings.restored:
            outcome = f"{len(marked)} {'marked as discarded' if plan.rulings.discarded else 'brought back'}"
        if plan.units or marked:
            rows.append(
                (plan.batch_id, f"{datetime.fromtimestamp(plan.created):%Y-%m-%d %H:%M}", outcome, plan.command)
            )
    print_table(evidence.folder.study, ["sweep", "started", "units", "command"], rows)
