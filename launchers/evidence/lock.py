"""A lock: a protocol as it was registered, with each arm's config and the code, and then a chain of amendments."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from replab.launchers.model.config import Config, differing, fingerprint, flatten, without
from replab.launchers.model.errors import InputError
from replab.launchers.model.units import Standing


def digest(entry: Config) -> str:
    """The first release locked the arms alone, and hashed them alone."""
    whole = {key: value for key, value in entry.items() if key != "sha256"}
    return fingerprint(whole if "protocol" in entry else entry["cells"])


def standing_of(entry: Config, arm: str | None, settings: Config, budgets: Collection[str]) -> Standing:
    """Compare settings with an arm's. They are a toy's if one of the `budgets` keys is reduced."""
    if arm not in entry["cells"]:
        return Standing(entry["sha256"], differs=["protocol"])
    frozen, given = flatten(entry["cells"][arm]["settings"]), flatten(settings)
    differs = differing(frozen, given)
    toy = any(key in budgets and key in given and key in frozen and given[key] < frozen[key] for key in differs)
    return Standing(entry["sha256"], entry["cells"][arm]["cohorts"], differs, toy)


@dataclass(frozen=True)
class Lock:
    #: Each has `protocol`, `cells` (each arm's `settings` and `cohorts`), `code`, `time`, `previous` and `sha256`.
    #: An amendment also has its `reason`, and whether `results_existed`.
    entries: list[Config]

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
    def last(self) -> Config:
        return self.entries[-1]

    @property
    def protocol(self) -> Config:
        return self.last.get("protocol", {})

    def protocol_at(self, index: int) -> Config:
        """An entry of the first release had its rules in code. The entry after it has the same ones as data."""
        return next(entry["protocol"] for entry in self.entries[index:] if "protocol" in entry)

    def extends(self, other: "Lock") -> bool:
        return self.hashes[: len(other.hashes)] == other.hashes

    def standing(self, settings: Config, arm: str | None = None) -> Standing:
        """Against the named arm, or else the nearest one."""
        fixed, budgets = fixed_by(self.protocol, settings), self.protocol.get("budgets", ())
        standings = [standing_of(self.last, name, fixed, budgets) for name in ([arm] if arm else self.last["cells"])]
        return min(standings, key=lambda standing: len(standing.differs))


def fixed_by(protocol: Config, settings: Config) -> Config:
    """The settings that a protocol fixes. The others may vary, though they are part of a unit's identity."""
    return without(settings, ["hardware", *protocol.get("free", ())])
