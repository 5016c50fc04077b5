"""Which units a study has planned so far."""

from collections.abc import Iterator, Sequence

from replab.launchers.evidence.store import Evidence
from replab.launchers.model.units import EXPLORATORY, Cell, Unit


def begun_cohorts(evidence: Evidence) -> Iterator[tuple[Cell, str, Sequence[int]]]:
    """Each cohort that a batch began, with all the seeds that the protocol plans, and each cell's exploratory seeds."""
    units: dict[tuple[str, str], list[Unit]] = {}
    for unit in evidence.units():
        units.setdefault((unit.cell.id, unit.cohort), []).append(unit)
    for (_, cohort), members in units.items():
        cell, launched = members[0].cell, sorted(unit.seed for unit in members)
        seeds: Sequence[int] = launched if cohort == EXPLORATORY else cell.standing.cohorts[cohort]
        if evidence.lock and cohort != EXPLORATORY:
            seeds = evidence.lock.up_to_look(cohort, seeds, launched)
        yield cell, cohort, seeds


def planned_units(evidence: Evidence) -> list[Unit]:
    """What batches planned, and the rest of each protocol cohort that one of them began."""
    units = {unit.id: unit for unit in evidence.units()}
    for cell, cohort, seeds in begun_cohorts(evidence):
        for unit in () if cohort == EXPLORATORY else (Unit(cell, seed) for seed in seeds):
            units.setdefault(unit.id, unit)
    return list(units.values())
