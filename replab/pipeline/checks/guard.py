"""What a launch does about stored results whose inputs have changed since."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.plan import Plan, Rulings, version_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.batches import plan_for
from replab.launchers.execution.repeat import put_on_record
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance.versions import (
    UNCHECKABLE,
    Input,
    Kind,
    Versions,
    accepted_in,
    inputs_of,
    origin_of,
    unrecorded,
)
from replab.launchers.terminal import print_table, say, warn, working
from replab.launchers.terminal.lists import abridged
from replab.pipeline.checks import spot_check
from replab.pipeline.checks.defaults import with_new_defaults as with_new_defaults
from replab.pipeline.checks.present import Changes, Present
from replab.pipeline.checks.resuming import usable_checkpoints

LONGEST_CHECK_SECONDS = 60.0
AMEND = 'use `replab lock --amend "reason"`'
WORDS = {
    Kind.CODE: "code",
    Kind.CONFIG: "config",
    Kind.DATA: "data",
    Kind.LIBRARY: "libraries",
    Kind.UPSTREAM: "upstream results",
}
#: Results that came from other inputs than today's, each with what has changed.
Outdated = dict[Attempt, Changes]


@dataclass(frozen=True)
class Decision:
    #: The units that start anew, each with its new version.
    versions: dict[str, int] = field(default_factory=dict)

    def view(self, evidence: Evidence) -> Evidence:
        """The evidence as this launch sees it: a unit that starts anew has no result yet."""
        evidence.require_intact()
        return evidence.with_versions(self.versions)

    def complete(self, plan: Plan, study: BaseStudy, evidence: Evidence) -> Plan:
        """The plan of a batch that counts, with all that was decided about its units."""
        versions = {unit.id: version for unit in plan.units if (version := version_of(unit, evidence.versions))}
        return replace(
            plan, versions=self.versions | versions, checkpoints=usable_checkpoints(study, evidence, plan.units)
        )


def decide(study: BaseStudy, sweep: Sweep, evidence: Evidence) -> Decision:
    """Raises InputError if the launch may not go on."""
    with working("reading the inputs of stored results"):
        guard = Guard(study, sweep, evidence)
        guard.require_locked_data()
        anew = guard.to_start_anew()
        outdated = guard.outdated([attempt for attempt in guard.results if attempt.unit.id not in anew])
    guard.warn_of_unknowns([attempt for attempt in guard.results if attempt.unit.id not in anew])
    if outdated and sweep.options.code == "keep":
        guard.require_amendment(f"{sweep.key('code')}=keep", list(outdated))
        guard.keep(outdated, "as asked")
    elif outdated:
        guard.check(outdated)
    return Decision({key: version_of(unit, evidence.versions) + 1 for key, unit in anew.items()})


class Guard:
    def __init__(self, study: BaseStudy, sweep: Sweep, evidence: Evidence) -> None:
        self.study, self.sweep, self.evidence, self.lock = study, sweep, evidence, study.registration
        self.present, self.versions = Present(study, evidence, sweep.units), Versions(evidence)
        #: All results of the sweep's cells, also of seeds that it does not name: a table would show them together.
        self.results = [attempt for key in self.present.cells for attempt in evidence.results.get(key, [])]
        self.keepers = [batch for batch in evidence.batches if batch.plan.rulings.kept]

    def outdated(self, attempts: list[Attempt], as_stored: bool = False) -> Outdated:
        """`as_stored` passes over whatever a check or `code=keep` has said since."""
        by_origin: dict[object, Changes] = {}
        found: Outdated = {}
        for attempt in attempts:
            if (origin := origin_of(attempt)) not in by_origin or attempt.unit.upstream:
                states = [inputs_of(attempt)] if as_stored else reversed(self.versions.states(attempt))
                changes = (self.present.changes(attempt, inputs) for inputs in states)
                by_origin[origin] = min((c if as_stored else self._unaccepted(attempt, c) for c in changes), key=len)
            found |= {attempt: by_origin[origin]} if by_origin[origin] and attempt.code else {}
        return found

    def _unaccepted(self, attempt: Attempt, changes: Changes) -> Changes:
        for batch in self.keepers if changes else ():
            if attempt.unit.cell.id in batch.plan.rulings.kept and attempt.batch.plan.created < batch.plan.created:
                newer = (item for later in batch.attempts.values() for item in inputs_of(later).items())
                accepted = {*accepted_in(batch.plan).items(), *newer}
                changes = {key: version for key, version in changes.items() if (key, version) not in accepted}
        return changes

    def named(self, outdated: Outdated) -> str:
        firsts = {change: attempt for attempt, changes in outdated.items() for change in changes.items()}
        ordered = sorted(firsts, key=lambda change: (change[0].kind not in UNCHECKABLE, change[0]))
        return abridged(self.present.describe(*change, firsts[change]) for change in ordered)

    def require_locked_data(self) -> None:
        """A lock fixes the data that it lists, and whatever its units have read first, also in its other arms."""
        if not self.lock or not (cells := {unit.cell for unit in self.sweep.units if not unit.exploratory}):
            return
        locked, views = self.lock.last.get("data", {}), {self.present.files(cell) for cell in cells}
        now = {(name, self.present.data(name, files)) for files in views for name in locked}
        names = sorted(name for name, version in now if version not in (None, locked[name]))
        results = [a for a in self.evidence.all_results if a.data and self._is_locked(a)]
        for attempt, changes in self.outdated(results, as_stored=True).items():
            changed = (change for change in changes.items() if change[0].kind is Kind.DATA and change[1])
            names += [] if names else [self.present.describe(*change, attempt) for change in changed]
        cause = f"the lock covers other data: {abridged(names)} changed. Put it back, or {AMEND}"
        if names and self.sweep.options.dry_run:
            say(f"A launch would stop, since {cause}")
        require(not names or self.sweep.options.dry_run, cause)

    def _is_locked(self, attempt: Attempt) -> bool:
        """Whether it ran under the lock as it is now, with no amendment since."""
        unit = attempt.unit
        return bool(self.lock and not unit.exploratory and unit.cell.standing.protocol_hash == self.lock.hashes[-1])

    def require_amendment(self, setting: str, attempts: list[Attempt]) -> None:
        if locked := [attempt for attempt in attempts if self._is_locked(attempt)]:
            changed = self.named(self.outdated(locked, as_stored=True))
            raise InputError(
                f"{setting} needs an amendment first, since {locked[0].unit.name} ran under this very lock"
                + (f" and {changed} changed: {AMEND}" if changed else f": {AMEND}")
            )

    def to_start_anew(self) -> dict[str, Unit]:
        """By their ids, the units that `force=true` or `code=rerun` runs again."""
        options, again = self.sweep.options, list[Attempt]()
        if options.force:
            again = [attempt for unit in self.sweep.units if (attempt := self.evidence.counted(unit))]
            self.require_amendment(
                f"{self.sweep.key('force')}=true", [a for a in again if a.status is Status.SUCCEEDED]
            )
        if options.code == "rerun":
            tried = (self.evidence.counted(unit) for unit in self.sweep.units)
            attempts = [*self.results, *(a for a in tried if a and a.status is Status.FAILED)]
            outdated = self.outdated(attempts, as_stored=True)
            self.require_amendment(f"{self.sweep.key('code')}=rerun", [a for a in self.results if a in outdated])
            # Other code starts its whole cell anew, also a unit that was killed and so has no record of its inputs.
            cells = {a.unit.cell.id for a, changes in outdated.items() if any(k.kind is Kind.CODE for k in changes)}
            cells |= {attempt.unit.cell.id for attempt in self.results if unrecorded([attempt])}
            again += [attempt for attempt in attempts if attempt in outdated or attempt.unit.cell.id in cells]
            if outdated and options.dry_run:
                self._show(outdated)
            if left_out := [attempt for attempt in again if attempt.unit.id not in self.present.units]:
                warn(f"{len(left_out)} outdated results of seeds that this sweep does not name no longer count")
        return {attempt.unit.id: attempt.unit for attempt in again}

    def warn_of_unknowns(self, results: list[Attempt]) -> None:
        renew = f"{self.sweep.key('force')}=true runs them again"
        if unrecorded(results):
            warn(f"some stored results are of format 1, which did not record their code or data. {renew}")
        elif not all(attempt.records_data for attempt in results):
            warn(f"the data of some stored results is unknown, since an earlier release did not record it. {renew}")
        if back := [u for u in self.sweep.units if u.id in self.evidence.marks and not self.evidence.counted(u)]:
            say(f"{len(back)} of these units were discarded, so they run anew. `replab discard --undo` restores them")

    def check(self, outdated: Outdated) -> None:
        """Carries the results over by a spot check, or raises InputError."""
        key, dry_run = self.sweep.key("code"), self.sweep.options.dry_run
        kinds = {key.kind for changes in outdated.values() for key in changes}
        what = " and ".join(word for kind, word in WORDS.items() if kind in kinds)
        cause = f"stored results came from other {what}: {self.named(outdated)} changed"
        ways = f"Use {key}=rerun to run them again as a new version, or {key}=keep to mix versions"
        if dry_run:
            self._show(outdated)
        try:
            drawn, unchecked = self._draw(outdated)
        except InputError as error:
            refusal = f"{cause}{f', and {error}' if str(error) else ''}. {ways}"
            require(dry_run, refusal)
            say(f"A launch would stop, since {refusal}")
            return
        if drawn:
            say(f"{'A launch would repeat' if dry_run else f'{cause}. Repeating'} {_units(len(drawn))} as a check")
        if drawn and not dry_run and (objection := spot_check.objection(drawn, self.present, self.sweep)):
            raise InputError(f"{cause}. {objection}. {ways}")
        if unchecked:
            self.keep(unchecked, f"since no check is possible ({key}=rerun runs them again)")

    def _draw(self, outdated: Outdated) -> tuple[list[Attempt], Outdated]:
        """One result for each cell and set of changes, and those with other libraries of which none can be repeated."""
        groups: dict[object, list[Attempt]] = defaultdict(list)
        for attempt, changes in outdated.items():
            # A file that is gone may have moved, which a repetition shows.
            require(not any(key.kind in UNCHECKABLE and now is not None for key, now in changes.items()), "")
            then = self.versions.states(attempt)[-1]
            groups[attempt.unit.cell.id, frozenset((key, then.get(key)) for key in changes)].append(attempt)
        drawn, unchecked = [], Outdated()
        for group in groups.values():
            try:
                drawn.append(spot_check.draw(group, self.present, self.versions, LONGEST_CHECK_SECONDS))
            except spot_check.NoCheckError:
                if any(key.kind is not Kind.LIBRARY for key in outdated[group[0]]):
                    raise
                unchecked |= {attempt: outdated[attempt] for attempt in group}
        return drawn, unchecked

    def keep(self, outdated: Outdated, reason: str) -> None:
        """Puts on record that these results go on counting, so that tables and verdicts can say so."""
        warn(f"keeping {len(outdated)} results {reason}, although {self.named(outdated)} changed")
        if not self.sweep.options.dry_run:
            accepted = {(*key, now): None for changes in outdated.values() for key, now in changes.items()}
            cells = sorted({attempt.unit.cell.id for attempt in outdated})
            plan = replace(plan_for(self.study, self.sweep, []), rulings=Rulings(cells, list(accepted)))
            put_on_record(self.evidence.folder, plan)

    def _show(self, outdated: Outdated) -> None:
        affected: dict[tuple[Input, str | None], list[Attempt]] = defaultdict(list)
        for attempt, changes in outdated.items():
            for change in changes.items():
                affected[change].append(attempt)
        rows = [(key.kind, self.present.describe(key, now, a[0]), len(a)) for (key, now), a in affected.items()]
        print_table("Changed since the stored results", ["kind", "input", "units"], rows)
        seconds = sum(attempt.wall_seconds or 0 for attempt in outdated)
        time = f"{seconds:.1f} s" if seconds < 60 else f"{timedelta(seconds=round(seconds))} (h:min:s)"
        say(f"Running {_units(len(outdated))} again would take about {time}, one at a time.")


def _units(count: int) -> str:
    return f"{count} stored unit{'s' * (count > 1)}"
