"""What replab cannot vouch for about some results. Verdicts, comparisons and tables say it in the same words."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.provenance.inputs import Kind
from replab.launchers.provenance.versions import KEY, Versions, in_several_versions
from replab.launchers.terminal.lists import abridged

COLUMNS = ("carried_over", "mixed_inputs", "conflicts")


class Caveats:
    """Each method takes the results that count, such as those behind one verdict."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.versions = evidence, Versions(evidence)
        #: By each cell's id, its columns.
        self._mixed: dict[str, str] = {}
        self._carried: dict[str, str] = {}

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
        results = self.evidence.results[attempt.unit.cell.id]
        if (cell := attempt.unit.cell.id) not in self._mixed:
            self._mixed[cell] = abridged(self.mixed_inputs(results))
        is_carried_over = self.versions.is_carried_over(attempt)
        if is_carried_over and cell not in self._carried:
            self._carried[cell] = self.carried_over(results)
        return {
            "carried_over": self._carried[cell] if is_carried_over else "",
            "mixed_inputs": self._mixed[cell],
            "conflicts": " ".join(other.id for other in self.evidence.conflicts_with(attempt)),
        }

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


def data_in_several_versions(attempts: Iterable[Attempt]) -> list[str]:
    return [key.name for key in in_several_versions(attempts) if key.kind is Kind.DATA]


def versions_read(attempt: Attempt, names: Iterable[str]) -> str:
    """Which version an attempt had of each of those data, such as "test.txt (6b86b273ff34fce1)"."""
    return abridged(f"{name} ({short_version(attempt.data[name])})" for name in names if name in attempt.data)


def short_version(version: str) -> str:
    return version[:16] if re.fullmatch("[0-9a-f]{64}", version) else version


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
