"""Locks a study's protocol, amends it, and holds each launch to it."""

import shlex
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from replab.launchers.evidence.batch import PLAN, Status
from replab.launchers.evidence.files import move_into_place, write_json
from replab.launchers.evidence.lock import Lock, digest
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Config, differing, flatten
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.source import Source, conflicts
from replab.launchers.model.units import Unit
from replab.launchers.provenance.tree import Tree
from replab.launchers.registration.protocol import read_protocol

MOST_NAMED = 8
AMEND = 'amend the lock with `replab lock {} --amend "reason"`'


class Lockable(Protocol):
    """What locking needs of a study."""

    name: str

    @property
    def protocol_file(self) -> Path: ...
    @property
    def lock_file(self) -> Path: ...
    @property
    def registration(self) -> Lock | None: ...
    def source(self) -> Source: ...


def lock(study: Lockable, entry: Config, evidence: Evidence, reason: str | None, results_exist: bool = False) -> Lock:
    """Write the first entry, or with a reason a further one. `results_exist` is for those that `evidence` lacks."""
    old = study.registration
    require_same_history(study, evidence)
    if old and reason is None:
        changed = changes(old.last, entry)
        require(not changed, f"{named(changed)} differ from {study.lock_file}: {_amend(study)}")
        return old
    require(old or reason is None, f"there is no {study.lock_file} to amend: lock the protocol first")
    require(reason is None or reason.strip(), "--amend needs a reason")
    if seen := _seen(evidence, entry, old):
        raise InputError(f"a pre-registration needs unseen seeds, and these have results already: {named(seen)}")
    if old:
        ended = [attempt for attempt in evidence.attempts if attempt.status is not Status.RUNNING]
        # The first release's locks have had results since.
        existed = old.last.get("results_existed", "protocol" not in old.last) or any(
            not attempt.unit.exploratory for attempt in ended
        )
        entry |= {
            "reason": reason,
            "changes": changes(old.last, entry),
            "results_existed": bool(existed or results_exist),
        }
    entry |= {"time": datetime.now(UTC).isoformat(timespec="seconds"), "previous": old and old.hashes[-1]}
    entries = [*(old.entries if old else []), entry | {"sha256": digest(entry)}]
    write_json(draft := study.lock_file.with_suffix(".draft"), {"entries": entries})
    move_into_place(draft, study.lock_file)
    return Lock(entries)


def require_locked(study: Lockable, evidence: Evidence, units: Collection[Unit]) -> None:
    """Exploratory units may run on other code than the lock's. Nothing runs beside another protocol than the lock's."""
    require_same_history(study, evidence)
    if not (registered := study.registration):
        return
    changed = changes({"protocol": registered.protocol}, {"protocol": read_protocol(study.protocol_file)})
    require(
        not changed, f"{study.protocol_file} differs from its lock in {named(changed)}: restore it, or {_amend(study)}"
    )
    if not all(unit.exploratory for unit in units):
        changed = Tree.of(study.source()).changed(registered.last["code"])
        require(not changed, f"the code differs from its lock in {named(changed)}: restore it, or {_amend(study)}")


def require_same_history(study: Lockable, evidence: Evidence) -> None:
    if evidence.lock and not (study.registration and study.registration.extends(evidence.lock)):
        copy = next(batch for batch in evidence.batches if batch.plan.lock == evidence.lock.entries).folder / PLAN
        raise InputError(
            f"{study.lock_file} is not the lock that the stored results ran under, nor an amendment of it. "
            f"Restore it (its entries are under `lock` in {copy}), or use another output_dir"
        )


def changes(old: Config, new: Config) -> list[str]:
    """The keys and files in which two entries differ."""
    if "protocol" not in old:  # It fixed the arms alone.
        new = {"cells": new["cells"]}
    flats = [_flat(entry) for entry in (old, new)]
    code, other = old.get("code", {}), new.get("code", {})
    return [*differing(*flats), *sorted({*conflicts(code, other), *(code.keys() ^ other.keys())})]


def _flat(entry: Config) -> Config:
    protocol = entry.get("protocol", {})
    claims = {claim["name"]: claim for claim in protocol.get("claims", [])}
    resolved = {name: {**cell["settings"], "seeds": cell["cohorts"]} for name, cell in entry.get("cells", {}).items()}
    return flatten(protocol | {"claims": claims}) | flatten(resolved, "arms.")


def _seen(evidence: Evidence, entry: Config, old: Lock | None) -> list[str]:
    """The units that this entry plans, and that ran while no entry did."""
    new = Lock([entry | {"sha256": ""}])
    standings = {key: new.standing(cell.settings) for key, cell in evidence.cells.items()}
    seen = []
    for attempt in (attempt for attempt in evidence.attempts if attempt.status is Status.SUCCEEDED):
        unit, standing = attempt.unit, standings[attempt.unit.cell.id]
        planned = not standing.differs and any(unit.seed in seeds for seeds in standing.cohorts.values())
        if planned and not (old and unit.cell.standing.protocol_hash in old.hashes and not unit.exploratory):
            seen.append(unit.name)
    return seen


def _amend(study: Lockable) -> str:
    source = study.source()
    in_package = source.script and "/" in source.file
    name = source.file.removesuffix(".py").replace("/", ".") if in_package else source.script or study.name
    return AMEND.format(shlex.quote(name))


def named(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "")
