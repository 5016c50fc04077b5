"""Panels: a planned set of seeds of one cell, and which of them the evidence covers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.store import Evidence
from replab.launchers.units import EXPLORATORY, Cell, Unit

MOST_SEEDS_NAMED = 6


@dataclass(eq=False)
class Panel:
    evidence: Evidence
    cell: Cell
    cohort: str
    seeds: Sequence[int]

    @property
    def declared(self) -> bool:
        """Whether the frozen protocol declares it. Only such a panel can support a claim."""
        return self.cohort != EXPLORATORY

    @cached_property
    def outcomes(self) -> dict[int, Attempt | None]:
        return {seed: self.evidence.counted(Unit(self.cell, seed)) for seed in self.seeds}

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The first success of each seed that has one."""
        return [attempt for attempt in self.outcomes.values() if attempt and attempt.status is Status.SUCCEEDED]

    @property
    def complete(self) -> bool:
        return len(self.attempts) == len(self.seeds)

    @property
    def gaps(self) -> str:
        """What keeps the panel from being complete, in words."""
        by_status: dict[Status, list[int]] = {}
        for seed, attempt in self.outcomes.items():
            by_status.setdefault(attempt.status if attempt else Status.MISSING, []).append(seed)
        by_status.pop(Status.SUCCEEDED, None)
        parts = []
        for status, seeds in by_status.items():
            named = ", ".join(map(str, seeds[:MOST_SEEDS_NAMED])) + (", …" if len(seeds) > MOST_SEEDS_NAMED else "")
            parts.append(f"{len(seeds)} of {len(self.seeds)} seeds {status} ({named})")
        return f"{self.cell.name}: {', and '.join(parts)}" if parts else ""


def panels(evidence: Evidence) -> list[Panel]:
    """Every cohort that was begun, with all the seeds that the protocol plans, and each cell's exploratory seeds.

    They come in the order in which they were first launched.
    """
    units: dict[tuple[str, str], list[Unit]] = {}
    for unit in evidence.units():
        units.setdefault((unit.cell.id, unit.cohort), []).append(unit)
    found = []
    for (_, cohort), members in units.items():
        cell = members[0].cell
        seeds = sorted(unit.seed for unit in members) if cohort == EXPLORATORY else cell.standing.cohorts[cohort]
        found.append(Panel(evidence, cell, cohort, seeds))
    return found
