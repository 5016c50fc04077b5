"""Which stored results speak for each arm of a lock."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from replab.analysis.verdicts.claim import Grade, grade_of
from replab.analysis.verdicts.coverage import Panel
from replab.analysis.verdicts.tuning import Search
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.lock import Lock, scope_of, settings_key
from replab.launchers.evidence.plan import version_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Config, differing, fingerprint, flatten
from replab.launchers.model.protocol import Protocol, arms_on_tasks
from replab.launchers.model.source import code_versions
from replab.launchers.model.units import Cell
from replab.launchers.provenance.inputs import Input, Kind, inputs_of, origin_of
from replab.launchers.provenance.versions import Change, Versions

#: An arm on its task, by its name in the lock, and a cohort.
ArmCohort = tuple[str, str]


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
        self.lock, self.index = lock, index % len(lock.entries)
        self.evidence = evidence.under(lock.hashes[: self.index + 1])
        self.entry, self.protocol = lock.entries[self.index], lock.protocol_at(self.index)
        self.arms = self.entry["cells"]
        self._superseded: dict[tuple[str, ...], bool] = {}
        self._rivals: dict[tuple[str, str, int | None], list[Panel]] = {}

    @cached_property
    def searches(self) -> dict[str, Search]:
        """The tuning of each tuned arm."""
        ended, found = defaultdict(list), {}
        for attempt in self.evidence.attempts if "tuning" in self.protocol else []:
            current = attempt.version == version_of(attempt.unit, self.evidence.versions)
            if current and attempt.status in (Status.SUCCEEDED, Status.FAILED):
                ended[attempt.unit.cell.id].append(attempt)
        for name, (arm, task) in arms_on_tasks(self.protocol).items():
            if "trials" in (locked := self.arms[name]):
                cells = (self._cells_with(trial["settings"]) for trial in locked["trials"])
                attempts = [[attempt for cell in trial for attempt in ended[cell.id]] for trial in cells]
                found[name] = Search(name, arm, task, self.protocol["tuning"], locked, attempts)
        return found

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
            seeds = self.arms[arm]["cohorts"][cohort][:count]
            seen = {seed for name, seed in self._seen if name == arm}
            cells = [cell for cell in self._cells_of(arm) if not self._launched[cell.id].isdisjoint(seeds)]
            panels = [Panel(self.evidence, cell, cohort, seeds, seen, self._is_superseded) for cell in cells]
            self._rivals[arm, cohort, count] = panels
        return self._rivals[arm, cohort, count]

    def panel(self, arm: str, cohort: str) -> Panel | None:
        return max(self.rivals(arm, cohort), key=lambda panel: self.rank([panel]), default=None)

    def together(self, needs: Sequence[ArmCohort], count: int | None) -> dict[ArmCohort, Panel | None]:
        """Arms are compared only under the same free settings."""
        by_free_settings: dict[str, dict[ArmCohort, Panel]] = {}
        for need, panel in ((wanted, rival) for wanted in needs for rival in self.rivals(*wanted, count)):
            fixed = self._fixed(panel.cell)
            free = {key: value for key, value in flatten(panel.cell.settings).items() if key not in fixed}
            by_free_settings.setdefault(fingerprint(free), {})[need] = panel
        best = max(by_free_settings.values(), key=lambda found: self.rank([*found.values()]), default={})
        return {need: best.get(need) for need in needs}

    def toys(self, arm: str) -> list[Panel]:
        """The cells that are this arm but for reduced budgets and other small changes."""
        cells = [cell for cell in self.evidence.cells.values() if cell.standing.toy]
        settings = flatten(self.arms[arm]["settings"])
        near = [cell for cell in cells if differing(settings, self._fixed(cell)) == cell.standing.differs]
        return [Panel(self.evidence, cell, "", []) for cell in near]

    def absence(self, arm: str) -> str:
        """Why an arm has no results."""
        if arm in self.searches and self.searches[arm].chosen is None:
            return self.searches[arm].gap
        return f"{arm} has no result under the protocol" + (" (a toy run supports no claim)" if self.toys(arm) else "")

    def assumptions(self, arm: str) -> list[str]:
        return self.protocol.get("assumptions", {}).get(arms_on_tasks(self.protocol)[arm][0], [])

    def _is_superseded(self, attempt: Attempt) -> bool:
        """Whether an amendment up to this entry has replaced one of its inputs, and nobody has said `code=keep`."""
        cell = attempt.unit.cell
        if cell.standing.protocol_hash not in self.lock.hashes[: self.index] or not self._waits_for_results:
            return False
        if (origin := origin_of(attempt)) not in self._superseded:
            since = self.lock.entries[self.lock.hashes.index(cell.standing.protocol_hash) + 1 : self.index + 1]
            amended = {name for entry in since for name in entry["changes"]}
            names = self.lock.locked_names(attempt.code)
            code = {name: self.entry["code"][names[name]] for name in names if names[name] in self.entry["code"]}
            code = {name: file for name, file in code.items() if names[name] in amended}
            data = {name: version for name, version in self.entry.get("data", {}).items() if name in amended}
            locked = {Input(Kind.CODE, name): version for name, version in code_versions(code).items()}
            locked |= {Input(Kind.DATA, name): version for name, version in data.items()}
            had = inputs_of(attempt)
            changes = [
                Change(key, had[key], version) for key, version in locked.items() if had.get(key, version) != version
            ]
            self._superseded[origin] = not all(self._versions.counts_for(change, cell) for change in changes)
        return self._superseded[origin]

    @cached_property
    def _waits_for_results(self) -> bool:
        """Only an entry that was launched does, and only where all that its first launch kept is on record."""
        plans = (batch.plan for batch in self.evidence.all_batches)
        first = next((plan for plan in plans if plan.lock and plan.lock[-1]["sha256"] == self.entry["sha256"]), None)
        return first is not None and first.rulings.unlisted is None

    @cached_property
    def _versions(self) -> Versions:
        return Versions(self.evidence)

    def _fixed(self, cell: Cell) -> Config:
        return flatten(self.lock.fixed(cell.settings, self.index))

    def _cells_of(self, arm: str) -> list[Cell]:
        """A tuned arm's are those of its chosen trial."""
        if not (search := self.searches.get(arm)):
            return self._cells_with(self.arms[arm]["settings"])
        return [] if search.chosen is None else self._cells_with(search.locked["trials"][search.chosen]["settings"])

    def _cells_with(self, settings: Config) -> list[Cell]:
        return list(self._by_settings[settings_key(settings)].values())

    @cached_property
    def _by_settings(self) -> dict[str, dict[str, Cell]]:
        """A cell that has gained a key with a default is listed with that key and without it."""
        found: dict[str, dict[str, Cell]] = defaultdict(dict)
        for cell in (cell for b in self.evidence.all_batches for cell in (*b.plan.cells, *b.plan.reformed)):
            if cell.id in self.evidence.cells:
                found[settings_key(self._fixed(cell))][cell.id] = self.evidence.cells[cell.id]
        return found

    @cached_property
    def _launched(self) -> dict[str, set[int]]:
        """The seeds that were planned for each cell."""
        found = defaultdict(set)
        for unit in self.evidence.units():
            found[unit.cell.id].add(unit.seed)
        return found

    @cached_property
    def _seen(self) -> set[tuple[str, int]]:
        """The arms and seeds that had a result before they were locked, which a lock made elsewhere could not know."""
        if not scope_of(self.entry).unseen_seeds:
            return set()
        locked_at = datetime.fromisoformat(self.entry["time"]).timestamp() + 1  # The time is in whole seconds.
        seen = self.lock.seen(
            self.entry,
            (attempt for attempt in (*self.evidence.attempts, *self.evidence.discarded) if attempt.started < locked_at),
        )
        return {(arm, attempt.unit.seed) for arm, attempt, planned in seen if not planned}
