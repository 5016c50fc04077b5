"""Locks a study's protocol, amends it, and holds each launch to it."""

import shlex
import typing
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from replab.launchers.evidence.batch import PLAN, Status
from replab.launchers.evidence.files import replacing, write_json
from replab.launchers.evidence.formats import locked_before_format_3, locks_arms_alone
from replab.launchers.evidence.lock import Lock, digest
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Config, differing, flatten
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.protocol import Entry
from replab.launchers.model.source import Source, conflicts
from replab.launchers.model.units import ENV_SET, Unit
from replab.launchers.provenance.tree import Tree
from replab.launchers.registration.protocol import read_protocol
from replab.launchers.terminal.lists import abridged


class Lockable(typing.Protocol):
    """What locking needs of a study."""

    name: str

    @property
    def protocol_file(self) -> Path: ...
    @property
    def lock_file(self) -> Path: ...
    @property
    def registration(self) -> Lock | None: ...
    def source(self) -> Source: ...


def lock(study: Lockable, entry: Entry, evidence: Evidence, reason: str | None, results_exist: bool = False) -> Lock:
    """Writes the first entry, or with a reason appends one. `results_exist` is for results that `evidence` lacks."""
    old = study.registration
    require_same_history(study, evidence)
    if old and reason is None:
        changed = changes(old.last, entry)
        require(not changed, f"{study.lock_file} exists, and {abridged(changed)} changed since: {how_to_amend(study)}")
        return old
    require(old or reason is None, f"there is no {study.lock_file} to amend: lock the protocol first")
    require(reason is None or reason.strip(), "--amend needs a reason")
    revealing = list((old or Lock([])).seen(entry, [*evidence.attempts, *evidence.discarded]))
    if seen := [attempt.unit.name for _, attempt, planned in revealing if not planned]:
        raise InputError(f"a protocol needs unseen seeds, but these have results: {abridged(seen)}. Choose other seeds")
    entry = entry.copy()
    if old and reason:
        ran = any(not a.unit.exploratory and a.status is not Status.RUNNING for a in evidence.attempts)
        # Every lock of the first release has had results since.
        existed = results_exist or ran or revealing or old.last.get("results_existed", locks_arms_alone(old.last))
        known = True if existed else False if evidence.batches else None
        entry |= {"reason": reason, "changes": changes(old.last, entry), "results_existed": known}
    entry |= {"time": datetime.now(UTC).isoformat(timespec="seconds"), "previous": old.hashes[-1] if old else None}
    entry["sha256"] = digest(entry)
    entries = [*(old.entries if old else []), entry]
    with replacing(study.lock_file) as draft:
        write_json(draft, {"entries": entries})
    return Lock(entries)


def require_locked(study: Lockable, evidence: Evidence, units: Collection[Unit]) -> None:
    """Exploratory units may run on other code than the lock's. Nothing runs beside another protocol than the lock's."""
    require_same_history(study, evidence)
    if not (registered := study.registration):
        return
    changed = changes({"protocol": registered.protocol}, {"protocol": read_protocol(study.protocol_file)})
    require(
        not changed,
        f"{study.protocol_file} differs from its lock in {abridged(changed)}: restore it, or {how_to_amend(study)}",
    )
    if not all(unit.exploratory for unit in units):
        changed = Tree.of(study.source()).changed(registered.last["code"])
        require(
            not changed, f"the code differs from its lock in {abridged(changed)}: restore it, or {how_to_amend(study)}"
        )


def require_same_history(study: Lockable, evidence: Evidence) -> None:
    if evidence.lock and not (study.registration and study.registration.extends(evidence.lock)):
        copy = next(batch for batch in evidence.batches if batch.plan.lock == evidence.lock.entries).folder / PLAN
        raise InputError(
            f"{study.lock_file} is not the lock that the stored results ran under, nor an amendment of it. "
            f"Restore it (its entries are under `lock` in {copy}), or use another output_dir"
        )


def changes(old: Entry, new: Entry) -> list[str]:
    """The keys and files in which two entries differ, as far as the older one covers them."""
    if locks_arms_alone(old):
        new = {"cells": new["cells"]}
    keys = differing(_flat(old), _flat(new))
    keys = [key for key in keys if not (ENV_SET in key and locked_before_format_3(old))]
    code, other = old.get("code", {}), new.get("code", {})
    data = [name for name, sha256 in old.get("data", {}).items() if new["data"].get(name, sha256) != sha256]
    return [*keys, *data, *sorted({*conflicts(code, other), *(code.keys() ^ other.keys())})]


def _flat(entry: Entry) -> Config:
    protocol = entry.get("protocol", {})
    claims = {claim["name"]: claim for claim in protocol.get("claims", [])}
    arms = {
        name: {**arm["settings"], "seeds": arm["cohorts"], "drawn_trials": arm.get("trials")}
        for name, arm in entry.get("cells", {}).items()
    }
    return flatten({**protocol, "claims": claims}) | flatten(arms, "arms.")


def typed_name(study: Lockable) -> str:
    """The study as `replab lock` and `replab run` take it."""
    source = study.source()
    in_package = source.script and "/" in source.file
    return shlex.quote(source.file.removesuffix(".py").replace("/", ".") if in_package else source.script or study.name)


def how_to_amend(study: Lockable) -> str:
    return f'amend the lock with `replab lock {typed_name(study)} --amend "reason"`'
