"""What replab cannot vouch for about some results. Verdicts, comparisons and tables say it in the same words."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.store import Evidence
from replab.launchers.provenance.inputs import Kind
from replab.launchers.provenance.versions import KEY, Versions, in_several_versions
from replab.launchers.terminal.lists import abridged

COLUMNS = ("carried_over", "mixed_inputs", "conflicts")


class Caveats:
    """Each method takes the results that count, such as those behind one verdict."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.versions = evidence, Versions(evidence)
        self._cell_columns: dict[str, dict[str, str]] = {}

    def mixed_inputs(self, results: Iterable[Attempt], locked_data: Mapping[str, str] | None = None) -> list[str]:
        """The data, libraries and upstream results that come in two versions. Any of them makes a grade `mixed`."""
        return [
            f"{key.name} {' and '.join(versions)}" if key.kind is Kind.LIBRARY else key.name
            for key, versions in in_several_versions(results, locked_data).items()
        ]

    def unsettled(self, results: Collection[Attempt]) -> dict[str, dict[str, int]]:
        """For `differing_inputs`: each input that has several versions with no `code=keep` between them, by name."""
        return {
            key.name: {attempt.id: version for attempt, version in versions.items()}
            for key, versions in self.versions.unsettled(results).items()
        }

    def carried_over(self, results: Collection[Attempt]) -> str:
        """Such as "carried over; 1 of 10 repeated", or else empty."""
        carried = list(filter(self.versions.is_carried_over, results))
        repeated = sum(map(self.versions.was_repeated, carried))
        return f"carried over; {repeated} of {len(carried)} repeated" if carried else ""

    def columns(self, attempt: Attempt | None) -> dict[str, str]:
        """The `COLUMNS` of an attempt's row in a table. They are empty for one that does not count."""
        if not attempt or self.evidence.result_of(attempt.unit) is not attempt:
            return dict.fromkeys(COLUMNS, "")
        if (cell := attempt.unit.cell.id) not in self._cell_columns:
            results = self.evidence.results[cell]
            mixed = abridged(self.mixed_inputs(results))
            self._cell_columns[cell] = {"carried_over": self.carried_over(results), "mixed_inputs": mixed}
        found = self._cell_columns[cell] | {"conflicts": " ".join(a.id for a in self.evidence.conflicts_with(attempt))}
        return found if self.versions.is_carried_over(attempt) else found | {"carried_over": ""}

    def notes(self, results: Collection[Attempt], locked_data: Mapping[str, str] | None = None) -> list[str]:
        """Whole sentences about the results' inputs. `locked_data` has the version of each file that a lock covers."""
        notes = []
        if mixed := self.mixed_inputs(results, locked_data):
            notes.append(f"The units did not all have the same version of {abridged(mixed)}.")
        if carried := self.carried_over(results):
            notes.append(f"Results from earlier code or libraries were {carried}.")
        if kept := self._kept(results):
            notes.append(f"Results were kept without a check, although {abridged(kept)} changed after they ran.")
        if contested := [attempt.unit.name for attempt in results if self.evidence.conflicts_with(attempt)]:
            notes.append(f"Other batches hold conflicting results for {abridged(contested)}; the earliest one counts.")
        if readers := sorted({name for attempt in results for name in attempt.unseen_readers}):
            notes.append(f"The units loaded {abridged(readers)} and named no input, so they may have read data unseen.")
        if count := sum(not attempt.records_code for attempt in results):
            share = _share(count, results)
            notes.append(f"{share} are of evidence format 1, which recorded neither their code nor their kernels.")
        if count := sum(not attempt.records_data for attempt in results):
            notes.append(f"{_share(count, results)} come from an earlier release, so their data is unknown.")
        return notes

    def failed_attempts(self, results: Collection[Attempt]) -> list[str]:
        """For each arm, a sentence on the attempts that failed before its results came. Retrying can select luck."""
        tries = ((result, other) for result in results for other in self.evidence.attempts_of(result.unit))
        counts = Counter(result.unit.cell.brief_name for result, other in tries if other.status is Status.FAILED)
        return [f"{cell} had {count} failed attempt{'s' * (count > 1)}." for cell, count in counts.items()]

    def _kept(self, results: Collection[Attempt]) -> list[str]:
        records = (kept for attempt in results for kept in self.versions.applying_to(attempt) if not kept.repeated)
        names = ("the config" if k.kind == Kind.CONFIG and not k.name.startswith(KEY) else k.name for k in records)
        return list(dict.fromkeys(names))


def differing_inputs(unsettled: Mapping[str, Mapping[str, int]], one: Iterable[str], other: Iterable[str]) -> list[str]:
    """The inputs of which two groups of attempts, given by their ids, did not have one and the same version."""
    groups = list(one), list(other)
    names = []
    for name, versions in unsettled.items():
        first, second = ({versions[key] for key in group if key in versions} for group in groups)
        if first and second and len(first | second) > 1:
            names.append(name)
    return names


def _share(count: int, results: Collection[Attempt]) -> str:
    return "All results" if count == len(results) else f"{count} of {len(results)} results"
