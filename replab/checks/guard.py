"""What a launch does about stored results from other code."""

import math
from dataclasses import dataclass, field, replace

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.files import sha256_of
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.batches import plan_for
from replab.launchers.execution.repeat import outcome, repeat
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance import machine
from replab.launchers.provenance.recorder import stored_in
from replab.launchers.provenance.tree import Tree, digests
from replab.launchers.provenance.versions import Versions, other_metrics, unrecorded
from replab.launchers.terminal import say, warn

LONGEST_CHECK_SECONDS = 60.0


@dataclass(frozen=True)
class Decision:
    #: The cells that start anew, each with its new version.
    versions: dict[str, int] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)

    def view(self, evidence: Evidence) -> Evidence:
        """The evidence as this launch sees it: a cell that starts anew has no results yet."""
        evidence.require_intact()
        evidence.versions |= self.versions
        return evidence

    def complete(self, plan: Plan, study: BaseStudy, evidence: Evidence) -> Plan:
        """The plan of a batch that counts, with all that was decided about its units."""
        cells = {cell.id for cell in plan.cells}
        versions = {cell: version for cell, version in evidence.versions.items() if cell in cells}
        return replace(
            plan, versions=versions, kept=self.kept, checkpoints=usable_checkpoints(study, evidence, plan.units)
        )


def decide(study: BaseStudy, sweep: Sweep, evidence: Evidence) -> Decision:
    """Raises InputError if the launch may not go on."""
    cells, key = {unit.cell.id: unit.cell for unit in sweep.units}, sweep.key("code")
    tree, versions, memo = Tree.of(study.source()), Versions(evidence), dict[str, list[str]]()
    outdated = {key: found for key in cells if (found := versions.outdated(key, tree, memo))}
    unknown = [key for key in cells if unrecorded(evidence.results.get(key, []))]
    if unknown and sweep.options.code != "rerun":
        warn("some stored results are of format 1, which did not record their code, so a change to it cannot be seen")
    files = ", ".join(sorted({name for found in outdated.values() for _, names in found for name in names}))
    if sweep.options.code == "check":
        if outdated:
            _check(
                study,
                sweep,
                evidence,
                [[attempt for attempt, _ in found] for found in outdated.values()],
                files,
            )
        return Decision()

    mixed = [key for key in cells if versions.mixed(evidence.results.get(key, []))]
    affected = list(dict.fromkeys([*outdated, *([*unknown, *mixed] if sweep.options.code == "rerun" else [])]))
    for attempt in (attempt for found in outdated.values() for attempt, _ in found if not attempt.unit.exploratory):
        require(
            not study.registration or attempt.unit.cell.standing.protocol_hash != study.registration.hashes[-1],
            f"{key}={sweep.options.code} needs an amendment first, since {attempt.unit.name} ran under this very "
            f'lock and {files} changed: use `replab lock --amend "reason"`',
        )
    if sweep.options.code == "rerun":
        return Decision({key: evidence.versions.get(key, 0) + 1 for key in affected})
    if affected:
        warn(f"keeping the results of {len(affected)} cells from other code ({files})")
    return Decision(kept=affected)


def _check(
    study: BaseStudy,
    sweep: Sweep,
    evidence: Evidence,
    cells: list[list[Attempt]],
    files: str,
) -> None:
    here, key = machine.before_loading(), sweep.key("code")
    # One unit for each cell and version of the code: the quickest of those from this kind of machine.
    seconds = {attempt: _seconds_from_scratch(evidence, attempt) for cell in cells for attempt in cell}
    ranked = [sorted(cell, key=lambda a: (bool(machine.differences(a.machine, here)), seconds[a])) for cell in cells]
    stored = [a for cell in ranked for a in {attempt.code_id: attempt for attempt in reversed(cell)}.values()]
    cause = f"stored results came from other code: {files} changed"
    ways = f"Use {key}=rerun to run them again as a new version, or {key}=keep to mix versions"
    if slow := [attempt for attempt in stored if seconds[attempt] >= LONGEST_CHECK_SECONDS]:
        raise InputError(f"{cause}, and {slow[0].unit.name} takes too long to repeat as a check. {ways}")
    say(
        f"{cause}. {'A launch would repeat' if sweep.options.dry_run else 'Repeating'} {len(stored)} stored units as a check"
    )
    if sweep.options.dry_run:
        return
    present = {unit.cell.id: unit.cell for unit in sweep.units}
    units = [replace(attempt.unit, cell=present[attempt.unit.cell.id]) for attempt in stored]
    for unit in units:
        study.prepare(unit.cell)
    for before, again in zip(stored, repeat(evidence.folder, plan_for(study, sweep, units), stored), strict=True):
        require(
            not other_metrics(before, again),
            f"{cause}. Repeated, {again.unit.name} is {outcome(before, again)}. {ways}",
        )
    say("the metrics are equal, and the check is on record")


def _seconds_from_scratch(evidence: Evidence, attempt: Attempt) -> float:
    """A repetition gets no checkpoint, so the attempts that led up to this one count too. A killed one has no time."""
    if not attempt.resumed_from:
        return attempt.wall_seconds or 0
    earlier = next((a for a in evidence.attempts_of(attempt.unit) if a.id == attempt.resumed_from), None)
    if not earlier or earlier.wall_seconds is None:
        return math.inf
    return (attempt.wall_seconds or 0) + _seconds_from_scratch(evidence, earlier)


def usable_checkpoints(study: BaseStudy, evidence: Evidence, units: list[Unit]) -> dict[str, str]:
    """For each unit that has one, the folder of the latest checkpoint that the present code saved."""
    found = {}
    for unit in units:
        version = evidence.versions.get(unit.cell.id, 0)
        for attempt in evidence.attempts_of(unit):
            name = f"attempts/{attempt.id}/{checkpoints.FILE}"
            if attempt.version == version and (sealed := (attempt.batch.manifest or {}).get("files", {}).get(name)):
                if cause := _against_checkpoint(study, attempt, sealed):
                    warn(f"{unit.name} does not go on from the checkpoint of attempt {attempt.id}: {cause}")
                else:
                    found[unit.id] = str(attempt.folder.relative_to(evidence.folder.raw))
    return found


def _against_checkpoint(study: BaseStudy, attempt: Attempt, sealed: str) -> str:
    path = attempt.folder / checkpoints.FILE
    if not path.exists() or sha256_of(path) != sealed:
        return "it was changed or removed"
    stored, saved = stored_in(attempt.batch.folder.parent), checkpoints.header(attempt.folder)["code"]
    if not set(saved.values()) <= set(stored):
        return "its code is not on record"
    changed = Tree.of(study.source()).changed({name: digests(stored[sha].read_bytes()) for name, sha in saved.items()})
    return f"{', '.join(changed)} changed since" if changed else ""
