"""Runs a locked protocol to its verdicts: first the trials, then the chosen settings, one look after another."""

from dataclasses import replace

from replab.analysis.tables.measures import logged_names
from replab.analysis.verdicts.claim import Verdict
from replab.analysis.verdicts.judging import Judge
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.lock import Lock
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.attempt import Status
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.metric_names import curve_summary
from replab.launchers.model.sweep import Sweep
from replab.launchers.planning.arms import claim_parts, lock_of, protocol_sweep, trial_parts
from replab.launchers.planning.overrides import Axis
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study import BaseStudy
from replab.launchers.registration.locking import how_to_amend
from replab.launchers.registration.protocol import metrics_needed, require_fit_for_examples
from replab.launchers.terminal import say
from replab.launchers.terminal.lists import abridged
from replab.pipeline.checks.examples import with_examples
from replab.pipeline.steps import Result, run_sweep


def run_protocol(planner: Planner, given: dict[str, Axis]) -> Result:
    """`given` has the rest of the command line: the launcher's keys, and any that the protocol leaves free.

    No stage leaves a mark of its own. Each is derived from the evidence, so a launch can resume at any point.
    """
    study, lock = planner.study, lock_of(planner)
    trials, looks = trial_parts(lock), lock.protocol.get("looks", [])
    sweep = protocol_sweep(planner, given, trials or None)
    evidence = Evidence(StudyFolder(sweep.output_dir, study.name))
    check = _MetricCheck(study, lock, evidence)
    if not (trials or looks):
        return run_sweep(study, sweep, on_ended=check)
    require(not sweep.options.force, f"{sweep.key('force')}=true cannot renew a protocol with tuning or looks")
    if sweep.options.dry_run:
        return _dry_run(planner, given, Judge(evidence, lock))

    chosen: dict[str, int | None] = {}
    if trials:
        say(f"Tuning: {len(trials)} trials")
        sweep = _without_late_retries(sweep, Judge(evidence, lock))
        result = run_sweep(study, sweep, lambda now: None in Judge(now, lock).chosen.values(), check)
        judge = Judge(result.evidence, lock)
        if None in (chosen := judge.chosen).values():
            return result
        for search in judge.searches.values():
            say(f"{search.name}: chose {' '.join(f'{key}={value}' for key, value in search.values.items())}")
    if not looks:
        return run_sweep(study, protocol_sweep(planner, given, claim_parts(lock, chosen)), on_ended=check)

    seeds = looks[0]

    def decided(now: Evidence) -> bool:
        return Judge(now, lock).seeds_needed() <= seeds

    while True:
        say(f"Look {looks.index(seeds) + 1} of {len(looks)}: the first {seeds} seeds")
        result = run_sweep(study, protocol_sweep(planner, given, claim_parts(lock, chosen, seeds)), decided, check)
        if (needed := Judge(result.evidence, lock).seeds_needed()) <= seeds:
            return result
        seeds = needed


def _without_late_retries(sweep: Sweep, judge: Judge) -> Sweep:
    """Once the protocol's seeds have begun, the choice is final, and a failed trial is not worth running again."""
    begun = any(search.final for search in judge.searches.values())
    return replace(sweep, options=replace(sweep.options, retry=False)) if begun else sweep


def _dry_run(planner: Planner, given: dict[str, Axis], judge: Judge) -> Result:
    lock = judge.lock
    decided = "looks" in lock.protocol and all(claim.verdict is not Verdict.INCOMPLETE for claim in judge.claims())
    parts = [*trial_parts(lock), *claim_parts(lock, judge.chosen, judge.seeds_needed() if decided else None)]
    result = run_sweep(planner.study, protocol_sweep(planner, given, parts))
    waiting = claim_parts(lock, dict.fromkeys(judge.chosen, 0))
    later = sum(len(seeds) for name, _, seeds in waiting if judge.chosen.get(name, 0) is None)
    cost = f"At most {len(result.due) + later} units will run"
    cost += f": {len(result.due)} of those above, and then {later} with the settings that tuning chooses" * bool(later)
    cost += ". The run stops earlier if a look decides every claim" * ("looks" in lock.protocol and not decided)
    return replace(result, summary=f"{cost}.\n{result.summary}")


class _MetricCheck:
    """Stops a launch at an arm's first result, if that shows that the protocol cannot be decided."""

    def __init__(self, study: BaseStudy, lock: Lock, evidence: Evidence) -> None:
        self.study, self.lock = study, lock
        #: For each arm, the metrics that none of its results has had yet.
        self.lacking = metrics_needed(lock.protocol)
        self.checked: set[str] = set()
        for attempt in evidence.attempts:
            if attempt.unit.cell.standing.protocol_hash == lock.hashes[-1]:
                self._add(attempt)

    def _add(self, attempt: Attempt) -> list[str]:
        arms = self.lock.arms_of(attempt.unit.cell.settings) if attempt.status is Status.SUCCEEDED else []
        for arm in arms:
            self.lacking[arm] = {metric for metric in self.lacking[arm] if not _has(attempt, metric)}
        return arms

    def __call__(self, attempt: Attempt) -> None:
        for arm in self._add(attempt):
            try:
                if self.lacking[arm]:
                    metric = min(self.lacking[arm])
                    raise InputError(
                        f"the protocol needs the metric {metric} of {arm}, which {_offers(attempt, metric)}. "
                        "Correct the name or the code"
                    )
                if arm not in self.checked:
                    self.checked.add(arm)
                    require_fit_for_examples(self.lock.protocol, with_examples(attempt))
            except InputError as error:
                raise InputError(f"{error}, and then {how_to_amend(self.study)}") from None


def _has(attempt: Attempt, metric: str) -> bool:
    if metric in attempt.metrics:
        return True
    summary = curve_summary(metric)
    return summary is not None and set(summary.names) <= {"step", *logged_names(attempt)}


def _offers(attempt: Attempt, metric: str) -> str:
    if curve_summary(metric):
        return f"logs {abridged(logged_names(attempt)) or 'no curve'}"
    return f"returns {abridged(sorted(attempt.metrics)) or 'none'}"
