"""Panels: a planned set of seeds of one cell, and which of them the evidence covers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.status import begun_cohorts
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.source import conflicts
from replab.launchers.model.units import EXPLORATORY, Cell, Unit

MOST_SEEDS_NAMED = 6


@dataclass(eq=False)
class Panel:
    evidence: Evidence
    cell: Cell
    cohort: str
    seeds: Sequence[int]
    #: The seeds that had a result before the lock, with these settings or with fewer or more keys.
    seen: Collection[int] = ()
    #: Whether a result came from code or data that an amendment has replaced since.
    is_superseded: Callable[[Attempt], bool] | None = None

    @property
    def declared(self) -> bool:
        """Whether the frozen protocol declares it. Only such a panel can support a claim."""
        return self.cohort != EXPLORATORY

    @cached_property
    def outcomes(self) -> dict[int, Attempt | None]:
        return {seed: self.evidence.counted(Unit(self.cell, seed)) for seed in self.seeds}

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The first success of each seed that has one which counts."""
        return [attempt for seed, attempt in self.outcomes.items() if attempt and not self._shortfalls[seed]]

    @cached_property
    def _shortfalls(self) -> dict[int, str]:
        return {seed: self._shortfall(attempt) for seed, attempt in self.outcomes.items()}

    @property
    def complete(self) -> bool:
        return len(self.attempts) == len(self.seeds)

    @property
    def gaps(self) -> str:
        """What keeps the panel from being complete, in words."""
        by_cause: dict[str, list[int]] = {}
        for seed, cause in self._shortfalls.items():
            by_cause.setdefault(cause, []).append(seed)
        by_cause.pop("", None)
        parts = []
        for cause, seeds in by_cause.items():
            named = ", ".join(map(str, seeds[:MOST_SEEDS_NAMED])) + (", …" if len(seeds) > MOST_SEEDS_NAMED else "")
            parts.append(f"{len(seeds)} of {len(self.seeds)} seeds {cause} ({named})")
        return f"{self.cell.brief_name}: {', and '.join(parts)}" if parts else ""

    def _shortfall(self, attempt: Attempt | None) -> str:
        if attempt is None or attempt.status is not Status.SUCCEEDED:
            return attempt.status if attempt else Status.MISSING
        lock, ran_under = self.evidence.lock, attempt.unit.cell.standing.protocol_hash
        if not (lock and self.declared):
            return ""
        if ran_under and ran_under not in lock.hashes:
            return "ran under another lock"
        if attempt.unit.exploratory or attempt.unit.seed in self.seen:
            return "ran before the lock planned them"
        if self.is_superseded and self.is_superseded(attempt):
            return "ran on the code or data of before the amendment"
        later = lock.entries[lock.hashes.index(ran_under) :]
        if all(conflicts(attempt.code, entry.get("code", {})) for entry in later):
            return "ran other code than the lock's"
        return ""


def panels(evidence: Evidence) -> list[Panel]:
    """One for each cohort that was begun, and for each cell's exploratory seeds, in the order of their launch."""
    return [Panel(evidence, *begun) for begun in begun_cohorts(evidence)]
