"""A lock: a protocol as it was registered, with each arm's config and the code, and then a chain of amendments."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from replab.launchers.evidence.formats import locked_before_format_3, locks_arms_alone
from replab.launchers.model.attempt import AttemptRecord, Status
from replab.launchers.model.config import Config, differing, fingerprint, flatten, without
from replab.launchers.model.errors import InputError
from replab.launchers.model.protocol import TUNING, Entry, LockedArm, Protocol, arm_on_task
from replab.launchers.model.source import Code, same_meaning
from replab.launchers.model.units import ENV_SET, Cell, Standing


class Scope(NamedTuple):
    """What an entry holds and enforces, beyond its arms."""

    rules: bool
    variables: bool
    unseen_seeds: bool


def scope_of(entry: Mapping[str, Any]) -> Scope:
    return Scope(not locks_arms_alone(entry), *[not locked_before_format_3(entry)] * 2)


def digest(entry: Mapping[str, Any]) -> str:
    whole = {key: value for key, value in entry.items() if key != "sha256"}
    return fingerprint(whole if scope_of(entry).rules else entry["cells"])


def fixed_by(protocol: Protocol, settings: Config) -> Config:
    """The settings that a protocol fixes. The others may vary, though they are part of a unit's identity."""
    return without(settings, ["hardware", *protocol.get("free", ())])


def settings_key(settings: Config) -> str:
    return fingerprint(flatten(settings))


def locked_values(entry: Entry) -> Config:
    """An entry's rules and its arms' settings, by the dotted keys that an amendment names."""
    protocol = entry.get("protocol", {})
    claims = {claim["name"]: claim for claim in protocol.get("claims", [])}
    arms = {
        name: {**arm["settings"], "seeds": arm["cohorts"], "drawn_trials": arm.get("trials")}
        for name, arm in entry.get("cells", {}).items()
    }
    return flatten({**protocol, "claims": claims}) | flatten(arms, "arms.")


def variants_of(arm: LockedArm) -> list[Config]:
    """The settings of each of its trials, or else its own."""
    return [trial["settings"] for trial in arm.get("trials", [])] or [arm["settings"]]


def standing_of(entry: Entry, names: Iterable[str], settings: Config, budgets: Collection[str]) -> Standing:
    """How settings differ from the nearest of the named arms. They are a toy's if a `budgets` key is reduced."""
    given, standings = flatten(settings), []
    for arm in (entry["cells"][name] for name in names if name in entry["cells"]):
        for locked in map(flatten, variants_of(arm)):
            differs = differing(locked, given)
            toy = any(key in budgets and key in given and key in locked and given[key] < locked[key] for key in differs)
            standings.append(Standing(entry["sha256"], arm["cohorts"], differs, toy))
    return min(standings, key=lambda found: len(found.differs), default=Standing(entry["sha256"], differs=["protocol"]))


def seeds_to_keep_unseen(entry: Entry, cell: Cell) -> dict[str, set[int]]:
    """The arms that a result of this cell would reveal, each with its planned seeds.

    Those are the arms with equal settings on the keys that both have. So neither a new key nor another value of a
    tuned key makes a seen seed unseen.
    """
    given, found = flatten(cell.settings), {}
    for name, arm in entry["cells"].items():
        locked = flatten(arm["settings"])
        if all(given[key] == locked[key] for key in given.keys() & locked.keys()):
            found[name] = {seed for seeds in arm["cohorts"].values() for seed in seeds}
    return found


@dataclass(frozen=True)
class Lock:
    entries: list[Entry]

    @classmethod
    def load(cls, path: Path) -> "Lock":
        try:
            lock = cls(json.loads(path.read_bytes())["entries"])
            intact = lock.intact
        except (ValueError, KeyError, TypeError, AttributeError):
            intact = False
        if not intact:
            raise InputError(f"{path} was edited and no longer matches its hashes: restore it, and amend it instead")
        return lock

    @property
    def intact(self) -> bool:
        chained = [entry.get("previous") for entry in self.entries] == [None, *self.hashes[:-1]]
        return chained and list(map(digest, self.entries)) == self.hashes

    @cached_property
    def hashes(self) -> list[str]:
        return [entry["sha256"] for entry in self.entries]

    @property
    def last(self) -> Entry:
        return self.entries[-1]

    @property
    def protocol(self) -> Protocol:
        return self.protocol_at(-1)

    def protocol_at(self, index: int) -> Protocol:
        """An entry that locks the arms alone had its rules in code. The entry after it has the same ones as data."""
        return next((entry["protocol"] for entry in self.entries[index:] if scope_of(entry).rules), Protocol())

    def fixed(self, settings: Config, index: int = -1) -> Config:
        """Those of a cell's settings that an entry fixes."""
        if not scope_of(self.entries[index]).variables:
            settings = {key: value for key, value in settings.items() if not key.startswith(ENV_SET)}
        return fixed_by(self.protocol_at(index), settings)

    def locked_names(self, code: Code) -> dict[str, str]:
        """Each of an attempt's files that the lock covers, with the lock's name for it.

        One file has two names where it lies below two folders of the search path, as `model.py` and `src/model.py`.
        """
        entries = [entry.get("code", {}) for entry in self.entries]
        names = {name: name for name in code if any(name in locked for locked in entries)}
        for name in code.keys() - names.keys():
            for other, file in (item for locked in entries for item in locked.items()):
                same_place = other.endswith(f"/{name}") or name.endswith(f"/{other}")
                if same_place and other not in code and same_meaning(code[name], file):
                    names[name] = other
        return names

    def extends(self, other: "Lock") -> bool:
        return self.hashes[: len(other.hashes)] == other.hashes

    def standing(self, settings: Config, arm: str | None = None) -> Standing:
        """How a cell's settings relate to the named arm, or else to the nearest one."""
        cells = self.last["cells"]
        names = [name for name in cells if arm in (None, name) or name.startswith(arm_on_task(str(arm), ""))]
        cohorts: dict[str, list[int]] = {}
        for locked in (cells[name] for name in self.arms_of(settings) if name in names):
            cohorts |= locked["cohorts"] | ({TUNING: locked["tuning_seeds"]} if "trials" in locked else {})
        if cohorts:
            return Standing(self.hashes[-1], cohorts)
        return standing_of(self.last, names, self.fixed(settings), self.protocol.get("budgets", ()))

    def arms_of(self, settings: Config) -> list[str]:
        """The arms that have exactly these settings, or have a trial with them."""
        return self._arms_by_settings.get(settings_key(self.fixed(settings)), [])

    @cached_property
    def _arms_by_settings(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, arm in self.last["cells"].items():
            for settings in variants_of(arm):
                found.setdefault(settings_key(settings), []).append(name)
        return found

    def seen(self, entry: Entry, attempts: Iterable[AttemptRecord]) -> Iterator[tuple[str, AttemptRecord, bool]]:
        """Each result that reveals a seed of `entry`: the arm, the attempt, and whether this lock planned that seed
        when the attempt ran."""
        entries = dict(zip(self.hashes, self.entries, strict=True))

        @cache
        def revealed(cell: Cell) -> tuple[dict[str, set[int]], set[int]]:
            then = entries.get(cell.standing.protocol_hash)
            planned_then = seeds_to_keep_unseen(then, cell).values() if then else []
            return seeds_to_keep_unseen(entry, cell), set[int]().union(*planned_then)

        for attempt in (attempt for attempt in attempts if attempt.status is Status.SUCCEEDED or attempt.metrics):
            arms, planned = revealed(attempt.unit.cell)
            seed = attempt.unit.seed
            yield from ((name, attempt, seed in planned) for name, seeds in arms.items() if seed in seeds)

    def up_to_look(self, cohort: str, seeds: Sequence[int], launched: Collection[int]) -> Sequence[int]:
        """A cohort's seeds, up to the first look that holds all the launched ones. The later ones may never be due."""
        looks = [] if cohort == TUNING else self.protocol.get("looks", [])
        return next((seeds[:n] for n in looks if set(launched) <= set(seeds[:n])), seeds)
