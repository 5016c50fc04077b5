"""Which units a study has planned so far."""

from collections import defaultdict

from replab.launchers.evidence.store import Evidence
from replab.launchers.model.units import Unit


def planned_units(evidence: Evidence) -> list[Unit]:
    """What batches planned, and the rest of each protocol cohort that one of them began."""
    units = {unit.id: unit for unit in evidence.units()}
    begun: dict[tuple[str, str], list[Unit]] = defaultdict(list)
    for unit in (unit for unit in units.values() if not unit.exploratory):
        begun[unit.cell.id, unit.cohort].append(unit)
    for (_, cohort), members in begun.items():
        cell, launched = members[-1].cell, [unit.seed for unit in members]
        seeds = cell.standing.cohorts[cohort]
        for seed in evidence.lock.up_to_look(cohort, seeds, launched) if evidence.lock else seeds:
            units.setdefault(Unit(cell, seed).id, Unit(cell, seed))
    return list(units.values())
