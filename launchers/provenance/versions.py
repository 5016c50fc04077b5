"""Which stored results rest on the same inputs, and which of them a spot check has carried over to other inputs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from itertools import combinations
from typing import NamedTuple

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import fingerprint
from replab.launchers.model.source import UNSETTLED, Code
from replab.launchers.model.units import Cell


class Kind(StrEnum):
    CODE = "code"
    #: The config as the unit got it, which has more to it than the unit's identity.
    CONFIG = "config"
    LIBRARY = "library"
    DATA = "data"
    UPSTREAM = "upstream"


#: No spot check can vouch for a change to these.
UNCHECKABLE = (Kind.DATA, Kind.UPSTREAM)


class Input(NamedTuple):
    kind: Kind
    name: str


#: All that a result depends on, each with its version.
Inputs = dict[Input, str]


def inputs_of(attempt: Attempt) -> Inputs:
    unit = attempt.unit
    by_kind = {
        Kind.CODE: {name: file["fingerprint"] for name, file in attempt.code.items()},
        Kind.CONFIG: {unit.cell.id: config_version(unit.cell)},
        Kind.LIBRARY: attempt.libraries,
        Kind.DATA: attempt.data,
        Kind.UPSTREAM: {f"{name} ({other['unit_id']})": other["attempt_id"] for name, other in unit.upstream.items()},
    }
    return {Input(kind, name): version for kind, versions in by_kind.items() for name, version in versions.items()}


def config_version(cell: Cell) -> str:
    return fingerprint(repr((cell.config if cell.delivery.exact is None else cell.delivery.exact, cell.added)))[:16]


def origin_of(attempt: Attempt) -> tuple[str, ...]:
    """Attempts with the same value have the same inputs. It is much quicker to get than they are."""
    upstream = (other["attempt_id"] for other in attempt.unit.upstream.values())
    return attempt.batch.id, attempt.unit.cell.id, attempt.code_id, attempt.data_id, attempt.libraries_id, *upstream


def accepted_in(plan: Plan) -> dict[Input, str | None]:
    """The new versions of the inputs, where a launch kept results that had others."""
    return {Input(Kind(kind), name): version for kind, name, version in plan.rulings.accepted}


def conflicting(one: Inputs, other: Inputs) -> list[Input]:
    """The inputs that both have, in another version."""
    return [key for key, version in one.items() if other.get(key, version) != version]


def other_metrics(stored: Attempt, repeat: Attempt) -> list[str]:
    """In words, what keeps a repetition from confirming a stored result. A new metric is no difference."""
    if repeat.status is not Status.SUCCEEDED:
        return [f"it now {repeat.status}: {repeat.cause}"]
    before, now = stored.steady_metrics(repeat.batch.plan.about.varying), repeat.metrics
    return [f"{key} was {value} and is {now.get(key)}" for key, value in before.items() if value != now.get(key)]


def other_data(old: Inputs, new: Inputs) -> list[str]:
    """The data in which a repetition differs. A file that has only moved is none."""
    before, now = ({v: key.name for key, v in side.items() if key.kind is Kind.DATA} for side in (old, new))
    replaced = [name for version, name in before.items() if version not in now] if now.keys() - before.keys() else []
    return list(dict.fromkeys([*(key.name for key in conflicting(old, new) if key.kind in UNCHECKABLE), *replaced]))


class Check(NamedTuple):
    """A repetition that gave a stored result again, with the inputs of both."""

    stored: Attempt
    old: Inputs
    new: Inputs

    def carry(self, inputs: Inputs) -> Inputs:
        """Another result's inputs, as this check vouches for them. Those that it did not use stay as they are."""
        gained = {key: version for key, version in self.new.items() if key in inputs or key not in self.old}
        kept = {key: version for key, version in inputs.items() if key not in self.old}
        return kept | {key: version for key, version in gained.items() if kept.get(key, version) == version}


class Versions:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        by_id = {attempt.id: attempt for attempt in evidence.attempts}
        #: For each cell, the checks that passed.
        self.checks: dict[str, list[Check]] = defaultdict(list)
        #: The stored attempts that some repetition did not give again.
        self.contradicted: set[Attempt] = set()
        for repeat in (attempt for batch in evidence.repeats for attempt in batch.attempts.values()):
            if not (stored := by_id.get(repeat.batch.plan.repeats[repeat.unit.id])) or not stored.code:
                continue
            check = Check(stored, inputs_of(stored), inputs_of(repeat))
            if other_metrics(stored, repeat) or other_data(check.old, check.new):
                self.contradicted.add(stored)
            elif stored.steady_metrics(repeat.batch.plan.about.varying):
                self.checks[stored.unit.cell.id].append(check)
        self._states: dict[tuple[str, ...], list[Inputs]] = {}

    def states(self, attempt: Attempt) -> list[Inputs]:
        """The attempt's inputs, and all that checks have carried it over to."""
        if (origin := origin_of(attempt)) not in self._states:
            found = self._states[origin] = [inputs_of(attempt)]
            for check in self.checks.get(attempt.unit.cell.id, []) if attempt.code else []:
                carried = [check.carry(inputs) for inputs in found if not conflicting(inputs, check.old)]
                found += [inputs for inputs in carried if inputs not in found]
        return self._states[origin]

    def equivalents(self, attempt: Attempt) -> list[Code]:
        """The code of each of the attempt's states, by fingerprint alone."""
        states = self.states(attempt)
        return [{key.name: {"fingerprint": v} for key, v in found.items() if key.kind is Kind.CODE} for found in states]

    def is_carried_over(self, attempt: Attempt) -> bool:
        """Whether it counts for other code, libraries or keys than its own, on the word of a spot check."""
        if not self.checks.get(attempt.unit.cell.id):
            return False
        own, *later = self.states(attempt)
        return any(conflicting(own, inputs) for inputs in later)

    def was_repeated(self, attempt: Attempt) -> bool:
        checks = self.checks.get(attempt.unit.cell.id, [])
        return any(check.stored is attempt and conflicting(check.old, check.new) for check in checks)

    def mixed(self, attempts: Iterable[Attempt]) -> list[str]:
        """The files of code that differ among attempts, where no check found the difference to be without effect."""
        distinct = {(attempt.unit.cell.id, attempt.code_id): attempt for attempt in attempts if attempt.code}
        if len(distinct) < 2:
            return []
        states = [[_only(Kind.CODE, inputs) for inputs in self.states(attempt)] for attempt in distinct.values()]
        names: set[str] = set()
        for ones, others in combinations({str(found): found for found in states}.values(), 2):
            if all(conflicting(one, other) for one in ones for other in others):
                names.update(key.name for key in conflicting(ones[0], others[0]))
        return sorted(names)


def in_several_versions(attempts: Iterable[Attempt], locked: Mapping[str, str] | None = None) -> dict[Input, list[str]]:
    """The data, libraries and upstream units that the attempts had in more than one version, with those versions.

    `locked` has the version of each file of data that a lock covers, which counts as one more.
    """
    seen: dict[Input, dict[str, None]] = defaultdict(dict)
    for attempt in {origin_of(attempt)[2:]: attempt for attempt in attempts}.values():
        for key, version in inputs_of(attempt).items():
            if key.kind is Kind.DATA and locked and key.name in locked:
                seen[key][locked[key.name]] = None
            if key.kind not in (Kind.CODE, Kind.CONFIG):
                seen[key][version] = None
    return {key: list(versions) for key, versions in sorted(seen.items()) if len(versions) > 1 or UNSETTLED in versions}


def _only(kind: Kind, inputs: Inputs) -> Inputs:
    return {key: version for key, version in inputs.items() if key.kind is kind}


def unrecorded(attempts: Collection[Attempt]) -> bool:
    """Whether any of them is too old to have recorded its code."""
    return not all(attempt.records_code for attempt in attempts)
