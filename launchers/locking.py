"""Locks a study's protocol, amends it, and holds each launch to it."""

import json
import shlex
from collections.abc import Collection
from datetime import UTC, datetime

from replab.launchers.code.tree import Tree, conflicts
from replab.launchers.errors import InputError, require
from replab.launchers.evidence.batch import PLAN, Status
from replab.launchers.evidence.files import move_into_place, write_json
from replab.launchers.evidence.store import Evidence
from replab.launchers.lock import Lock, digest, fixed_by
from replab.launchers.planning.composer import Composer
from replab.launchers.planning.planner import arm_overrides, arm_seeds, plan_cell
from replab.launchers.protocol import cohorts_of, read_protocol
from replab.launchers.study import Study
from replab.launchers.units import Config, Unit, differing, flatten

MOST_NAMED = 8
AMEND = 'amend the lock with `replab lock {} --amend "reason"`'


def lock(study: Study, evidence: Evidence, reason: str | None, results_exist: bool = False) -> Lock:
    """Write the first entry, or with a reason a further one. `results_exist` is for those that `evidence` lacks."""
    old, entry = study.registration, entry_of(study)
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


def require_locked(study: Study, evidence: Evidence, units: Collection[Unit]) -> None:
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


def require_same_history(study: Study, evidence: Evidence) -> None:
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


def entry_of(study: Study) -> Config:
    protocol, composer, cells = read_protocol(study.protocol_file), Composer(study), Config()
    for name, arm in protocol["arms"].items():
        try:
            axes = arm_overrides(composer, arm)
            require("seed" not in axes, "the protocol's `seeds` are every arm's")
            overrides = [override for axis in axes.values() for override in axis.overrides()]
            cohorts = {key: arm_seeds(composer, overrides, seeds) for key, seeds in cohorts_of(protocol).items()}
            (cell, _), *others = plan_cell(composer, overrides, [0, 1])
            require(not others, "its config depends on the seed")
        except InputError as error:
            raise InputError(f"{study.protocol_file}: arms.{name}: {error}") from error
        settings = fixed_by(protocol, cell.settings)
        twin = next((other for other in cells if cells[other]["settings"] == settings), None)
        require(twin is None, f"{study.protocol_file}: the arms {twin} and {name} have the same config")
        cells[name] = {"settings": settings, "cohorts": cohorts}
    source = study.source()
    code = Tree.of(source).reached_from([source["file"], *study.loaded_by_name])
    return json.loads(json.dumps({"protocol": protocol, "cells": cells, "code": code}))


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


def _amend(study: Study) -> str:
    source = study.source()
    in_package = "script" in source and "/" in source["file"]
    name = source["file"].removesuffix(".py").replace("/", ".") if in_package else source.get("script", study.name)
    return AMEND.format(shlex.quote(name))


def named(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else "")
