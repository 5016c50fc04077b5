"""Which units a study has planned so far."""

from replab.launchers.evidence.store import Evidence
from replab.launchers.model.units import Unit


def planned_units(evidence: Evidence) -> list[Unit]:
    """What batches planned, and the rest of each protocol cohort that one of them began."""
    units = {unit.id: unit for unit in evidence.units()}
    begun = {(unit.cell.id, unit.cohort): unit.cell for unit in units.values() if not unit.exploratory}
    for (_, cohort), cell in begun.items():
        for unit in (Unit(cell, seed) for seed in cell.standing.cohorts[cohort]):
            units.setdefault(unit.id, unit)
    return list(units.values())
