"""What a launch does about stored results whose inputs have changed since."""

import contextlib
import io
import math
import re
import shlex
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import Enum, auto
from typing import Any

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.plan import Plan, Rulings, version_of
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.batches import plan_for
from replab.launchers.execution.repeat import put_on_record
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import InputError
from replab.launchers.model.options import LONG_FORM, About
from replab.launchers.model.sweep import Sweep
from replab.launchers.model.units import Unit
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance.inputs import Kind
from replab.launchers.registration.locking import how_to_amend
from replab.launchers.terminal import print_table, say, warn, working
from replab.launchers.terminal.lists import abridged
from replab.pipeline.checks.defaults import twins_of
from replab.pipeline.checks.outdated import Inspector, Outdated, by_change, is_missing, seconds_from_scratch
from replab.pipeline.checks.resuming import usable_checkpoints

#: Outdated units run again unasked if their stored times add up to less than this.
UNASKED_SECONDS = 300.0
MOST_LINES_OF_DIFF = 20
OVERRIDE = re.compile(r"[+~]*\w[\w./@]*=")
WORDS = {
    Kind.CODE: "code",
    Kind.CONFIG: "config",
    Kind.DATA: "data",
    Kind.LIBRARY: "libraries",
    Kind.UPSTREAM: "upstream results",
}


class Action(Enum):
    RERUN = auto()
    KEEP = auto()
    #: Stop, and let the user choose between the two above.
    ASK = auto()
    #: Stop, since neither is allowed without an amendment.
    AMEND = auto()


def action_for(code: str, *, seconds: float, missing: bool, on_cluster: bool, locked: bool) -> Action:
    """What to do about outdated results.

    Args:
        code: The value of the launcher's key `code`.
        seconds: The sum of their stored times.
        missing: Whether one of their inputs is gone, as when a drive is not mounted.
        on_cluster: Whether the launcher is a cluster's.
        locked: Whether one of them ran under the lock's last entry.
    """
    if locked:
        return Action.AMEND
    if code == "keep":
        return Action.KEEP
    if code == "rerun" or (seconds < UNASKED_SECONDS and not missing and not on_cluster):
        return Action.RERUN
    return Action.ASK


@dataclass(frozen=True)
class Decision:
    #: The units that start anew, each with its new version.
    versions: dict[str, int] = field(default_factory=dict)
    #: Those among them that have to run although the sweep does not name their seeds.
    others: list[Unit] = field(default_factory=list)

    def view(self, evidence: Evidence) -> Evidence:
        """The evidence as this launch sees it: a unit that starts anew has no result yet."""
        evidence.require_intact()
        return evidence.with_versions(self.versions) if self.versions else evidence

    def complete(self, plan: Plan, study: BaseStudy, evidence: Evidence) -> Plan:
        """The plan of a batch that counts, with all that was decided about its units."""
        versions = {unit.id: version for unit in plan.units if (version := version_of(unit, evidence.versions))}
        return replace(
            plan, versions=self.versions | versions, checkpoints=usable_checkpoints(study, evidence, plan.units)
        )


def decide(study: BaseStudy, sweep: Sweep, evidence: Evidence) -> Decision:
    """Puts on record what the launch changes about stored results. Raises InputError if it may not go on."""
    if not evidence.batches and not study.registration:
        return Decision()
    with working("reading the inputs of stored results"):
        return Guard(study, sweep, evidence).decide()


class Guard:
    def __init__(self, study: BaseStudy, sweep: Sweep, evidence: Evidence) -> None:
        self.study, self.sweep, self.evidence, self.options = study, sweep, evidence, sweep.options
        self.inspector = Inspector(study, evidence, sweep.units)
        self.cells = {cell.id: cell for cell in sweep.cells}
        self.named = {unit.id for unit in sweep.units}
        #: All results of the sweep's cells, also of seeds that it does not name: a table would show them together.
        self.results = [attempt for key in self.cells for attempt in evidence.results.get(key, [])]
        self.tried = [attempt for unit in sweep.units if (attempt := evidence.counted(unit))]

    def decide(self) -> Decision:
        self._require_locked_data()
        forced = self._forced()
        candidates = [attempt for attempt in (*self.results, *self._failures()) if attempt not in forced]
        outdated = self.inspector.outdated(candidates, as_stored=self.options.code == "rerun")
        stale = [*outdated, *self._of_unknown_origin(candidates, outdated)]
        action = self._action(stale, outdated)
        if action in (Action.ASK, Action.AMEND):
            self._stop(action, stale, outdated)
            return Decision()
        again = stale if action is Action.RERUN else []
        others = self._announce(again, outdated)
        anew = {attempt.unit.id: attempt.unit for attempt in (*forced, *again)}
        decision = Decision({key: version_of(unit, self.evidence.versions) + 1 for key, unit in anew.items()}, others)
        self._warn_of_unknowns([attempt for attempt in self.results if attempt.unit.id not in anew])
        self._record(decision, self._to_keep(outdated) if action is Action.KEEP else {})
        return decision

    def _forced(self) -> set[Attempt]:
        if not self.options.force:
            return set()
        if locked := self.inspector.under_last_entry(a for a in self.tried if a.status is Status.SUCCEEDED):
            raise InputError(
                f"{self.sweep.key('force')}=true needs an amendment first, since {locked[0].unit.name} ran under this "
                f"very lock: {how_to_amend(self.study)}"
            )
        return set(self.tried)

    def _failures(self) -> list[Attempt]:
        """Those that other inputs would make outdated. `retry` runs all anyway, and under a lock only it may."""
        failed = [attempt for attempt in self.tried if attempt.status is Status.FAILED]
        if self.options.code == "rerun":
            return failed
        locked = set(self.inspector.under_last_entry(failed))
        return [] if self.options.retry else [attempt for attempt in failed if attempt not in locked]

    def _of_unknown_origin(self, candidates: list[Attempt], outdated: Outdated) -> list[Attempt]:
        """The attempts with no record of their code that count as outdated.

        A failed one does if its cell's code has changed. A result does only for `code=rerun`.
        """
        cells = {a.unit.cell.id for a, changes in outdated.items() if any(c.input.kind is Kind.CODE for c in changes)}
        return [
            attempt
            for attempt in candidates
            if not attempt.records_code
            and (attempt.unit.cell.id in cells if attempt.status is Status.FAILED else self.options.code == "rerun")
        ]

    def _action(self, stale: list[Attempt], outdated: Outdated) -> Action:
        if not stale:
            return Action.KEEP if self.options.code == "keep" else Action.RERUN
        return action_for(
            self.options.code,
            seconds=self._seconds(stale),
            missing=any(map(is_missing, by_change(outdated))),
            on_cluster=self._on_cluster,
            locked=bool(self._locked(outdated)),
        )

    @property
    def _on_cluster(self) -> bool:
        return self.sweep.backend["name"] != "local"

    def _locked(self, attempts: Collection[Attempt]) -> list[Attempt]:
        return self.inspector.under_last_entry(a for a in attempts if a.status is Status.SUCCEEDED)

    def _seconds(self, attempts: Collection[Attempt]) -> float:
        return sum(seconds_from_scratch(attempt, self.evidence.attempts_of(attempt.unit)) for attempt in attempts)

    def _require_locked_data(self) -> None:
        """A lock fixes the data that it lists, and whatever its units have read first, also in its other arms."""
        lock, present = self.study.registration, self.inspector.present
        if not lock or not (cells := {unit.cell for unit in self.sweep.units if not unit.exploratory}):
            return
        locked, views = lock.last.get("data", {}), {present.files(cell) for cell in cells}
        now = {(name, present.data(name, files)) for files in views for name in locked}
        names = sorted(name for name, version in now if version not in (None, locked[name]))
        if not names:
            results = self.inspector.under_last_entry(attempt for attempt in self.evidence.all_results if attempt.data)
            of_data = {
                attempt: [change for change in changes if change.input.kind is Kind.DATA and change.new]
                for attempt, changes in self.inspector.outdated(results, as_stored=True).items()
            }
            names = self.inspector.names(of_data)
        if names:
            self._refuse(
                f"the lock covers other data: {abridged(names)} changed. Put it back, or {how_to_amend(self.study)}"
            )

    def _refuse(self, cause: str) -> None:
        if not self.options.dry_run:
            raise InputError(cause)
        say(f"A launch would stop, since {cause}")

    def _cause(self, outdated: Outdated) -> str:
        kinds = {change.input.kind for change in by_change(outdated)}
        what = " and ".join(word for kind, word in WORDS.items() if kind in kinds)
        return f"stored results came from other {what}: {self.inspector.named(outdated)} changed"

    def _stop(self, action: Action, stale: list[Attempt], outdated: Outdated) -> None:
        """Raises InputError, except in a dry run."""
        if self.options.dry_run:
            self._show(outdated)
        lines = self.inspector.diff(outdated)
        if len(lines) > MOST_LINES_OF_DIFF:
            lines[MOST_LINES_OF_DIFF:] = [f"… and {len(lines) - MOST_LINES_OF_DIFF} more lines"]
        if lines:
            say("\n".join(lines))
        if action is Action.AMEND:
            name = self._locked(outdated)[0].unit.name
            self._refuse(
                f"{self._cause(outdated)}. That needs an amendment first, since {name} ran under this very lock: "
                f"restore it, or {how_to_amend(self.study)}"
            )
            return
        say(self._cost(stale))
        say(f"To run them again as a new version:\n  {self._command_with('rerun')}")
        say(f"To keep them, if the change cannot affect a result:\n  {self._command_with('keep')}")
        self._take_in_amendment()
        if any(map(is_missing, by_change(outdated))):
            reason = "What is gone may only be out of reach"
        else:
            reason = "That takes a cluster's time" if self._on_cluster else "That takes too long to start unasked"
        key = self.sweep.key("code")
        self._refuse(f"{self._cause(outdated)}, and would have to run again. {reason}: add {key}=rerun or {key}=keep")

    def _command_with(self, choice: str) -> str:
        program, *words = shlex.split(self.sweep.command) or [""]
        if program.endswith(".sweep"):
            return f'{program}(..., code="{choice}")'
        return shlex.join([program, *with_override(words, self.sweep.key("code"), choice)])

    def _cost(self, stale: list[Attempt]) -> str:
        seconds = self._seconds(stale)
        if math.isinf(seconds):
            duration = "an unknown time"
        elif seconds < 60:
            duration = f"about {seconds:.1f} s"
        else:
            duration = f"about {timedelta(seconds=round(seconds))} (h:min:s)"
        unnamed = sum(attempt.unit.id not in self.named for attempt in stale)
        aside = f" Of those, this command names {len(stale) - unnamed}." if unnamed else ""
        return f"Running {_units(len(stale))} again would take {duration}, one at a time.{aside}"

    def _show(self, outdated: Outdated) -> None:
        rows = [
            (change.input.kind, self.inspector.describe(change, attempts[0]), len(attempts))
            for change, attempts in by_change(outdated).items()
        ]
        print_table("Changed since the stored results", ["kind", "input", "units"], rows)

    def _announce(self, again: list[Attempt], outdated: Outdated) -> list[Unit]:
        """Says what starts anew. Returns the units among those that run although the sweep does not name them."""
        if not again:
            return []
        unnamed = [attempt.unit for attempt in again if attempt.unit.id not in self.named]
        # A protocol runs its seeds in its own order, and only the units that a sweep names get their upstream results.
        free = [unit for unit in unnamed if unit.exploratory and not unit.upstream and self.options.code != "rerun"]
        others = [replace(unit, cell=self.cells[unit.cell.id], link="") for unit in free]
        count = len(again) - len(unnamed) + len(others)
        if outdated and self.options.dry_run:
            self._show(outdated)
            say(self._cost(again))
        elif outdated:
            say(self._cause(outdated) + (f". Running {_units(count)} again" if count else ""))
        if left_out := sum(unit.exploratory for unit in unnamed) - len(others):
            warn(f"{left_out} outdated results of seeds that this sweep does not name no longer count")
        return others

    def _warn_of_unknowns(self, results: list[Attempt]) -> None:
        renew = f"{self.sweep.key('force')}=true runs them again"
        if not all(attempt.records_code for attempt in results):
            warn(f"some stored results are of format 1, which did not record their code or data. {renew}")
        elif not all(attempt.records_data for attempt in results):
            warn(f"the data of some stored results is unknown, since an earlier release did not record it. {renew}")
        if back := [u for u in self.sweep.units if u.id in self.evidence.marks and not self.evidence.counted(u)]:
            say(f"{len(back)} of these units were discarded, so they run anew. `replab discard --undo` restores them")

    def _to_keep(self, outdated: Outdated) -> Outdated:
        """Where nothing has ever changed for the sweep's own settings, `code=keep` speaks of the study's others."""
        if not self.inspector.outdated(self.results, as_stored=True) and not outdated:
            locked = set(self.inspector.under_last_entry(self.evidence.all_results))
            outdated = self.inspector.outdated(a for a in self.evidence.all_results if a not in locked)
        if outdated:
            warn(f"keeping {len(outdated)} results as asked, although {self.inspector.named(outdated)} changed")
        return outdated

    def _record(self, decision: Decision, kept: Outdated) -> None:
        """Stores what no batch of units will: kept changes, new keys, new versions and how to read the metrics."""
        if self.options.dry_run or not self.evidence.batches:
            return
        stored = self.evidence.cells
        reformed = [cell for key, cell in self.cells.items() if key in stored and cell.texts != stored[key].texts]
        twins = twins_of(reformed, self.evidence)
        if twins:
            warn(f"{len(twins)} units differ from others only in ignored keys, so they are discarded")
        is_news = decision.versions or _reading(self.study.about) != _reading(self.evidence.about)
        runs = decision.others or decision.view(self.evidence).to_run(self.sweep.units, self.options.retry)
        if kept or reformed or (is_news and not runs):
            why = "they differ from others only in ignored keys" if twins else ""
            rulings = Rulings(self.inspector.records(kept, time.time()), [unit.id for unit in twins], why=why)
            self._put_on_record(rulings=rulings, reformed=reformed, versions=decision.versions)

    def _take_in_amendment(self) -> None:
        """So that the tables show the amended verdict as incomplete while the launch waits for the user."""
        lock, stored = self.study.registration, self.evidence.lock
        if lock and stored and lock.hashes != stored.hashes and not self.options.dry_run:
            from replab.analysis.report.publish import publish  # Few launches need the analysis this early.

            self._put_on_record()
            with contextlib.redirect_stdout(io.StringIO()):
                publish(self.evidence.folder, self.study, report=False)

    def _put_on_record(self, **fields: Any) -> None:
        put_on_record(self.evidence.folder, replace(plan_for(self.study, self.sweep, []), **fields))


def with_override(words: list[str], key: str, value: str) -> list[str]:
    """A command's words with that override beside its others, since a parser may take none after a flag or `--`."""
    end = words.index("--") if "--" in words else len(words)
    own = [word for word in words[:end] if word.partition("=")[0] not in (key, LONG_FORM + key)]
    after_overrides = [place for place, word in enumerate(own, 1) if OVERRIDE.match(word)]
    own.insert(max(after_overrides, default=len(own)), f"{key}={value}")
    return [*own, *words[end:]]


def _reading(about: About) -> object:
    return about.metric, about.lower_is_better, about.varying


def _units(count: int) -> str:
    return f"{count} stored unit{'s' * (count > 1)}"
