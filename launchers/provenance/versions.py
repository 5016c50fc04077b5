"""Which stored results rest on the same inputs, and which of them still count although their inputs have changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import Batch
from replab.launchers.evidence.plan import Kept
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.source import ABSENT, UNSETTLED, Code, file_of
from replab.launchers.model.units import Cell
from replab.launchers.provenance.data import IMPORT, PRESENCE, PRESENT, split
from replab.launchers.provenance.inputs import Input, Inputs, Kind, inputs_of, origin_of
from replab.launchers.provenance.tree import files_of

#: In place of an input's new version, where the unit was seen to need it no longer.
UNUSED = "no longer used"
#: The start of the name of an input that is one key of the config, and the versions of one that is in no identity.
KEY, NO_KEY, SET, IGNORED = "the key ", "absent", "set", "ignored"


class Change(NamedTuple):
    input: Input
    old: str
    #: None if it is gone.
    new: str | None


def key_changes(stored: Cell, cell: Cell) -> list[Change]:
    """Of two forms of one cell: the keys that it has gained, and those that are no longer part of it."""
    before, now = stored.texts, cell.texts
    if before == now:
        return []
    gained = [
        Change(Input(Kind.CONFIG, KEY + key), before.get(key, NO_KEY), text)
        for key, text in now.items()
        if before.get(key) != text
    ]
    return gained + [Change(Input(Kind.CONFIG, KEY + key), SET, IGNORED) for key in before if key not in now]


def other_metrics(stored: Attempt, repeat: Attempt) -> list[str]:
    """In words, what keeps a repetition from confirming a stored result. A new metric is no difference."""
    if repeat.status is not Status.SUCCEEDED:
        return [f"it now {repeat.status}: {repeat.cause}"]
    before, now = stored.steady_metrics(repeat.batch.plan.about.varying), repeat.metrics
    return [f"{key} was {value} and is {now.get(key)}" for key, value in before.items() if value != now.get(key)]


class Versions:
    """What the evidence's `Kept` records say about its attempts."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._records: dict[Input, list[Kept]] = defaultdict(list)
        for batch in evidence.all_batches:
            for kept in _kept_in(batch, evidence):
                self._records[Input(Kind(kept.kind), kept.name)].append(kept)
        self._applying: dict[tuple[str, ...], list[Kept]] = {}

    def counts_for(self, change: Change, cell: Cell) -> bool:
        """Whether a result of that cell still counts after this change."""
        return any(kept.new in (change.new, UNUSED) for kept in self._leading_on(change.input, change.old, cell))

    def inputs(self, attempt: Attempt) -> Inputs:
        """The attempt's own, and those that came with the changes which it was kept through."""
        brought = [item for kept in self.applying_to(attempt) for item in kept.brings]
        return {Input(Kind(kind), name): version for kind, name, version in brought} | inputs_of(attempt)

    def applying_to(self, attempt: Attempt) -> list[Kept]:
        """The records of changes that came after an attempt, and that it was kept through."""
        if not self._records:
            return []
        if (origin := origin_of(attempt)) not in self._applying:
            cell = attempt.unit.cell
            had = inputs_of(attempt)
            had |= {change.input: change.old for change in key_changes(cell, self.evidence.cells.get(cell.id, cell))}
            self._applying[origin] = [
                kept
                for key in self._records
                if key in had
                for kept in self._leading_on(key, had[key], cell)
                if kept.time > attempt.batch.plan.created
            ]
        return self._applying[origin]

    def is_carried_over(self, attempt: Attempt) -> bool:
        """Whether it counts for other inputs than its own, on the word of one repetition in its cell."""
        return any(kept.repeated and kept.new != UNUSED for kept in self.applying_to(attempt))

    def was_repeated(self, attempt: Attempt) -> bool:
        return any(kept.repeated == attempt.id and kept.new != UNUSED for kept in self.applying_to(attempt))

    def confirmed_code(self, attempt: Attempt) -> Code:
        """By fingerprint alone: the attempt's code, or the latest code that a repetition found to give the same."""
        code = {name: {"fingerprint": file["fingerprint"]} for name, file in attempt.code.items()}
        for kept in sorted(self.applying_to(attempt), key=lambda kept: kept.time):
            if not kept.repeated:
                continue
            code |= {name: {"fingerprint": version} for kind, name, version in kept.brings if kind == Kind.CODE}
            if kept.kind == Kind.CODE and kept.new == UNUSED:
                code.pop(kept.name, None)
            elif kept.kind == Kind.CODE and kept.new:
                code[kept.name] = {"fingerprint": kept.new}
        return code

    def mixed(self, attempts: Collection[Attempt]) -> list[str]:
        """The files of code that differ among attempts, where no repetition found that to be without effect."""
        if len({attempt.code_id for attempt in attempts}) < 2:
            return []
        names = set()
        for key, by_attempt in _differing(attempts).items():
            if key.kind is Kind.CODE:
                distinct = {
                    self._versions_for(a, key, version, by_repetition=True) for a, version in by_attempt.items()
                }
                if any(_are_apart(*pair) for pair in combinations(distinct, 2)):
                    names.add(file_of(key.name))
        return sorted(names)

    def unsettled(self, attempts: Collection[Attempt]) -> dict[Input, dict[Attempt, int]]:
        """The inputs that these attempts had in several versions, although nobody has said that both count.

        Each has a number for every attempt that had it. Equal numbers stand for versions that count as one.
        """
        found = {}
        for key, by_attempt in _differing(attempts).items():
            versions = {attempt: self._versions_for(attempt, key, version) for attempt, version in by_attempt.items()}
            versions = {attempt: own for attempt, own in versions.items() if UNUSED not in own}
            classes: list[frozenset[str | None]] = []
            for own in dict.fromkeys(versions.values()):
                joined = own.union(*(other for other in classes if other & own))
                classes = [*(other for other in classes if not other & own), joined]
            if len(classes) > 1:
                numbers = {version: number for number, members in enumerate(classes) for version in members}
                found[key] = {attempt: numbers[by_attempt[attempt]] for attempt in versions}
        return found

    def _versions_for(
        self, attempt: Attempt, key: Input, version: str, by_repetition: bool = False
    ) -> frozenset[str | None]:
        """Those versions of one input for which an attempt counts."""
        later = self._leading_on(key, version, attempt.unit.cell, by_repetition)
        versions = frozenset([version, *(kept.new for kept in later)])
        return versions | {PRESENT} if version == ABSENT and len(versions) > 1 else versions

    def _leading_on(self, key: Input, version: str, cell: Cell, by_repetition: bool = False) -> Iterator[Kept]:
        """The records that lead from one version of an input to later ones."""
        reached: set[str | None] = {version}
        for kept in sorted(self._records.get(key, []), key=lambda kept: kept.time):
            if kept.old in reached and kept.cell in ("", cell.id) and (kept.repeated or not by_repetition):
                reached.add(kept.new)
                yield kept


def _are_apart(one: frozenset[str | None], other: frozenset[str | None]) -> bool:
    return one.isdisjoint(other) and UNUSED not in one | other


def _sharing_inputs(attempts: Iterable[Attempt]) -> Collection[list[Attempt]]:
    """The attempts, in groups with the same inputs apart from their configs."""
    groups = defaultdict(list)
    for attempt in attempts:
        groups[origin_of(attempt)[2:]].append(attempt)
    return groups.values()


def _side_by_side(groups: Iterable[list[Attempt]]) -> list[Inputs]:
    """The inputs of each group. What one found absent is on record under another name where one found it there."""
    every = [inputs_of(group[0]) for group in groups]
    absent = {key for own in every for key, version in own.items() if version == ABSENT and key.kind is Kind.DATA}
    for key in absent if len(every) > 1 else ():
        signs = _signs_of_presence(key.name)
        for own in every:
            if key not in own and not signs.isdisjoint(own):
                own[key] = PRESENT
    return every


def _signs_of_presence(name: str) -> set[Input]:
    kind, place = split(name)
    if kind != IMPORT:
        return {Input(Kind.DATA, PRESENCE + name)}
    files = (Input(Kind.CODE, file) for file in files_of(place)[-2:])
    return {*files, Input(Kind.LIBRARY, place.lower().replace("_", "-"))}


def _differing(attempts: Iterable[Attempt]) -> dict[Input, dict[Attempt, str]]:
    """Each input, other than a config, that the attempts had in several versions, with the version of each."""
    if len(groups := _sharing_inputs(attempts)) < 2:
        return {}
    inputs = list(zip(_side_by_side(groups), groups, strict=True))
    first: Inputs = {}
    keys = {key for own, _ in inputs for key, version in own.items() if first.setdefault(key, version) != version}
    return {
        key: {attempt: own[key] for own, group in inputs if key in own for attempt in group}
        for key in sorted(keys)
        if key.kind is not Kind.CONFIG
    }


def in_several_versions(attempts: Iterable[Attempt], locked: Mapping[str, str] | None = None) -> dict[Input, list[str]]:
    """The data, libraries and upstream units that the attempts had in more than one version, with those versions.

    `locked` has the version of each file of data that a lock covers, which counts as one more.
    """
    groups = _sharing_inputs(attempts)
    if len(groups) == 1 and not locked and UNSETTLED not in next(iter(groups))[0].data.values():
        return {}
    seen: dict[Input, dict[str, None]] = defaultdict(dict)
    for inputs in _side_by_side(groups):
        for key, version in inputs.items():
            if key.kind is Kind.DATA and locked and key.name in locked:
                seen[key][locked[key.name]] = None
            if key.kind not in (Kind.CODE, Kind.CONFIG):
                seen[key][version] = None
    several = [key for key, versions in seen.items() if len(versions) > 1 or UNSETTLED in versions]
    return {key: list(seen[key]) for key in sorted(several)}


def _kept_in(batch: Batch, evidence: Evidence) -> Iterable[Kept]:
    """A batch's records. Where it does not list them, they follow from its attempts and from the earlier ones."""
    rulings = batch.plan.rulings
    if rulings.unlisted is None:
        return rulings.settled
    if batch.plan.repeats:
        by_id = {attempt.id: attempt for attempt in evidence.attempts}
        pairs = [(by_id.get(batch.plan.repeats[repeat.unit.id]), repeat) for repeat in batch.attempts.values()]
        return [kept for stored, repeat in pairs if stored for kept in _confirmed_by(repeat, stored)]
    return _kept_in_cells(batch, evidence) if rulings.unlisted["cells"] else []


def _confirmed_by(repeat: Attempt, stored: Attempt) -> list[Kept]:
    """The changes that a repetition vouches for in its cell: none, unless it read the same and gave the same."""
    old, new = inputs_of(stored), inputs_of(repeat)
    changed = [key for key, version in old.items() if new.get(key) != version]
    contents, contents_now = set(stored.data.values()), set(repeat.data.values())
    read_other = any(key.kind in (Kind.DATA, Kind.UPSTREAM) and key in new for key in changed) or (
        contents - contents_now and contents_now - contents
    )
    compared = stored.records_code and stored.steady_metrics(repeat.batch.plan.about.varying)
    if read_other or not compared or other_metrics(stored, repeat):
        return []
    brings = [(*key, version) for key, version in new.items() if key not in old]
    time, cell = repeat.batch.plan.created, stored.unit.cell.id
    return [Kept(*key, old[key], new.get(key, UNUSED), time, brings, cell, stored.id) for key in changed]


def _kept_in_cells(batch: Batch, evidence: Evidence) -> list[Kept]:
    """The batch names cells, whose earlier results count for the versions that it names or that its units had."""
    unlisted, time = batch.plan.rulings.unlisted or {}, batch.plan.created
    accepted: set[tuple[Input, str | None]] = {
        (Input(Kind(kind), name), new) for kind, name, new in unlisted["versions"]
    }
    accepted.update(item for group in _sharing_inputs(batch.attempts.values()) for item in inputs_of(group[0]).items())
    earlier = (a for a in evidence.attempts if a.unit.cell.id in unlisted["cells"] and a.batch.plan.created < time)
    found = []
    for attempt in {origin_of(attempt): attempt for attempt in earlier}.values():
        had = inputs_of(attempt)
        changes = [(key, new) for key, new in accepted if had.get(key, new) != new]
        found += [Kept(*key, had[key], new, time, cell=attempt.unit.cell.id) for key, new in changes]
    return found
