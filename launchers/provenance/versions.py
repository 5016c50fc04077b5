"""Which stored results came from one version of the code, and which from other code than the working tree's."""

from collections.abc import Collection, Iterable
from itertools import combinations

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.source import Code, conflicts
from replab.launchers.provenance.tree import Tree


def other_metrics(stored: Attempt, repeat: Attempt) -> list[str]:
    """In words, the metrics in which a repetition differs."""
    if repeat.status is not Status.SUCCEEDED:
        return [f"it now {repeat.status}: {repeat.cause}"]
    before, now = stored.metrics, repeat.metrics
    return [
        f"{key} was {before.get(key)} and is {now.get(key)}" for key in before | now if before.get(key) != now.get(key)
    ]


class Versions:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        by_id = {attempt.id: attempt for attempt in evidence.attempts}
        #: For each cell, pairs of code that gave a unit the same metrics.
        self.checked: dict[str, list[tuple[Code, Code]]] = {}
        for repeat in (attempt for batch in evidence.repeats for attempt in batch.attempts.values()):
            stored = by_id.get(repeat.batch.plan.repeats[repeat.unit.id])
            if stored and stored.code and not other_metrics(stored, repeat):
                self.checked.setdefault(stored.unit.cell.id, []).append((stored.code, repeat.code))

    def equivalents(self, attempt: Attempt) -> list[Code]:
        """The attempt's code, and all that checks have led on to."""
        found = [attempt.code]
        for code in found:
            pairs = self.checked.get(attempt.unit.cell.id, [])
            found += [new for old, new in pairs if not conflicts(code, old) and new not in found]
        return found

    def mixed(self, attempts: Iterable[Attempt]) -> list[str]:
        """The files that differ among attempts, where no check found the difference to be without effect."""
        distinct = {(attempt.unit.cell.id, attempt.code_id): attempt for attempt in attempts if attempt.code}
        versions = {str(found): found for found in map(self.equivalents, distinct.values())}
        names: set[str] = set()
        for ones, others in combinations(versions.values(), 2):
            if all(conflicts(one, other) for one in ones for other in others):
                names.update(conflicts(ones[0], others[0]))
        return sorted(names)

    def outdated(self, cell_id: str, tree: Tree, memo: dict[str, list[str]]) -> list[tuple[Attempt, list[str]]]:
        """The cell's results that came from other code than the working tree's, each with the changed files."""

        def changed(code: Code) -> list[str]:
            key = str(code)
            return memo[key] if key in memo else memo.setdefault(key, tree.changed(code))

        results = [attempt for attempt in self.evidence.results.get(cell_id, []) if attempt.code]
        if any(cell_id in attempt.batch.plan.kept and not changed(attempt.code) for attempt in results):
            return []
        current = {
            a.code_id: not all(map(changed, self.equivalents(a))) for a in {a.code_id: a for a in results}.values()
        }
        return [(attempt, changed(attempt.code)) for attempt in results if not current[attempt.code_id]]


def unrecorded(attempts: Collection[Attempt]) -> bool:
    return any(attempt.batch.plan.format == 1 for attempt in attempts)
