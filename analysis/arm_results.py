"""Which stored results speak for each arm of a lock."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from replab.analysis.coverage import Panel
from replab.analysis.tuning import searches
from replab.analysis.verdicts import Grade, grade_of
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.lock import Lock, locked_before_format_3
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Config, differing, fingerprint, flatten
from replab.launchers.model.protocol import Protocol, arms_on_tasks

#: An arm on its task, by its name in the lock, and a cohort.
Need = tuple[str, str]


def on_named_hardware(protocol: Protocol, attempt: Attempt) -> bool:
    """By what the attempt observed, and never by its config. Any will do for a protocol that names none."""
    environment = attempt.batch.environment

    def observed(key: str, wanted: object) -> bool:
        if key == "gpu":
            return any(str(wanted) in gpu.split() for gpu in environment["gpus"])
        return bool(environment["hf_job"]) == wanted if key == "hf_job" else attempt.facts.get(key) == wanted

    return "hardware" not in protocol or all(observed(*item) for item in protocol["hardware"]["observed"].items())


class ArmResults:
    """Under one entry of a lock, by default the last."""

    def __init__(self, evidence: Evidence, lock: Lock, index: int = -1) -> None:
        self.evidence, self.lock, self.index = evidence, lock, index % len(lock.entries)
        self.entry, self.protocol = lock.entries[self.index], lock.protocol_at(self.index)
        self.arms, self.locked_by_a_release = self.entry["cells"], locked_before_format_3(self.entry)
        self.versions = evidence.versions_under(lock.hashes[: self.index + 1])
        self.searches = searches(evidence, self.entry, self.versions)
        self._rivals: dict[tuple[str, str, int | None], list[Panel]] = {}

    @property
    def chosen(self) -> dict[str, int | None]:
        """The trial that each tuned arm chose, or None."""
        return {name: search.chosen for name, search in self.searches.items()}

    def grade(self, panels: Sequence[Panel]) -> Grade | None:
        return grade_of(panels, lambda attempt: on_named_hardware(self.protocol, attempt))

    def rank(self, panels: Sequence[Panel]) -> tuple[int, bool, int]:
        """An arm may have run more than once, say on two kinds of hardware. The verdict uses the run that is complete,
        then the one with the best grade, the most seeds, and the earliest. Results play no part in that choice."""
        full = self.grade(panels) is Grade.FULL
        return sum(panel.complete for panel in panels), full, sum(len(panel.attempts) for panel in panels)

    def rivals(self, arm: str, cohort: str, count: int | None = None) -> list[Panel]:
        """An arm's first `count` seeds, under each of the free settings that it ran with."""
        if (arm, cohort, count) not in self._rivals:
            settings, seeds = self._settings(arm), self.arms[arm]["cohorts"][cohort][:count]
            seen = {seed for name, seed in self._seen if name == arm}
            self._rivals[arm, cohort, count] = [
                Panel(self.evidence, self.evidence.cells[key], cohort, seeds, self.versions.get(key, 0), seen)
                for key, (fixed, planned) in self._launched.items()
                if not planned.isdisjoint(seeds)
                and settings is not None
                and fixed == settings
                and not differing(fixed, settings)
            ]
        return self._rivals[arm, cohort, count]

    def panel(self, arm: str, cohort: str) -> Panel | None:
        return max(self.rivals(arm, cohort), key=lambda panel: self.rank([panel]), default=None)

    def together(self, needs: Sequence[Need], count: int | None) -> dict[Need, Panel | None]:
        """Arms are compared only under the same free settings."""
        by_free_settings: dict[str, dict[Need, Panel]] = {}
        for need, panel in ((wanted, rival) for wanted in needs for rival in self.rivals(*wanted, count)):
            fixed = self._launched[panel.cell.id][0]
            free = {key: value for key, value in flatten(panel.cell.settings).items() if key not in fixed}
            by_free_settings.setdefault(fingerprint(free), {})[need] = panel
        best = max(by_free_settings.values(), key=lambda found: self.rank([*found.values()]), default={})
        return {need: best.get(need) for need in needs}

    def toys(self, arm: str) -> list[Panel]:
        """The cells that are this arm but for reduced budgets and other small changes."""
        cells = [cell for cell in self.evidence.cells.values() if cell.standing.toy]
        settings = flatten(self.arms[arm]["settings"])
        near = [cell for cell in cells if differing(settings, self._launched[cell.id][0]) == cell.standing.differs]
        return [Panel(self.evidence, cell, "", []) for cell in near]

    def absence(self, arm: str) -> str:
        """Why an arm has no results."""
        if arm in self.searches and self.searches[arm].chosen is None:
            return self.searches[arm].gap
        return f"{arm} has no result under the protocol" + (" (a toy run supports no claim)" if self.toys(arm) else "")

    def assumptions(self, arm: str) -> list[str]:
        return self.protocol.get("assumptions", {}).get(arms_on_tasks(self.protocol)[arm][0], [])

    def _settings(self, arm: str) -> Config | None:
        """None while its tuning has made no choice."""
        if not (search := self.searches.get(arm)):
            return flatten(self.arms[arm]["settings"])
        return None if search.chosen is None else flatten(search.locked["trials"][search.chosen]["settings"])

    @cached_property
    def _launched(self) -> dict[str, tuple[Config, set[int]]]:
        """For each cell, the settings that the protocol would fix, and the seeds that were planned."""
        cells = self.evidence.cells
        found = {key: (flatten(self.lock.fixed(cell.settings, self.index)), set[int]()) for key, cell in cells.items()}
        for unit in self.evidence.units():
            found[unit.cell.id][1].add(unit.seed)
        return found

    @cached_property
    def _seen(self) -> set[tuple[str, int]]:
        """The arms and seeds that had a result before they were locked, which a lock made elsewhere could not know."""
        if self.locked_by_a_release:
            return set()
        locked_at = datetime.fromisoformat(self.entry["time"]).timestamp() + 1  # The time is in whole seconds.
        seen = self.lock.seen(
            self.entry, (attempt for attempt in self.evidence.attempts if attempt.started < locked_at)
        )
        return {(arm, attempt.unit.seed) for arm, attempt, planned in seen if not planned}
