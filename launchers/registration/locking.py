"""Locks a study's protocol, amends it, and holds each launch to it."""

import shlex
import typing
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from replab.launchers.evidence.batch import PLAN
from replab.launchers.evidence.files import replacing, write_json
from replab.launchers.evidence.lock import Lock, digest, locked_values, scope_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import differing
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
    @property
    def typed_name(self) -> str: ...
    def source(self) -> Source: ...


def lock(
    study: Lockable,
    entry: Entry,
    evidence: Evidence,
    reason: str | None,
    results_exist: bool = False,
    other_inputs: Collection[str] = (),
) -> Lock:
    """Writes the first entry, or with a reason appends one.

    `results_exist` is for results that `evidence` lacks. `other_inputs` names what has changed for the results under
    the last entry, also where that entry does not list it.
    """
    old = study.registration
    require_same_history(study, evidence)
    changed = []
    if old:
        last = old.last.copy()
        last["code"] = Tree.of(study.source()).renamed(last.get("code", {}))
        changed = list(dict.fromkeys([*changes(last, entry), *other_inputs]))
    if old and reason is None:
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
        # A lock that holds no rules was published with its results.
        existed = results_exist or ran or revealing or old.last.get("results_existed", not scope_of(old.last).rules)
        known = True if existed else False if evidence.batches else None
        entry |= {"reason": reason, "changes": changed, "results_existed": known}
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
    scope = scope_of(old)
    if not scope.rules:
        new = {"cells": new["cells"]}
    keys = differing(locked_values(old), locked_values(new))
    keys = [key for key in keys if scope.variables or ENV_SET not in key]
    code, other = old.get("code", {}), new.get("code", {})
    data = [name for name, sha256 in old.get("data", {}).items() if new["data"].get(name, sha256) != sha256]
    return [*keys, *data, *sorted({*conflicts(code, other), *(code.keys() ^ other.keys())})]


def typed_name(study: Lockable) -> str:
    return shlex.quote(study.typed_name)


def how_to_amend(study: Lockable) -> str:
    return f'amend the lock with `replab lock {typed_name(study)} --amend "reason"`'
