"""From the lock that the evidence holds to its verdicts. It needs nothing of the study."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from replab.analysis import statistics
from replab.analysis.statistics.sequential import Course, Hypothesis, decide
from replab.analysis.verdicts import rules
from replab.analysis.verdicts.arm_results import ArmResults, Need
from replab.analysis.verdicts.claim import Amendment, Claim, Grade, Look, Verdict
from replab.analysis.verdicts.coverage import Panel
from replab.analysis.verdicts.notes import Notes
from replab.launchers.evidence.batch import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.protocol import Rule, arm_on_task, tasks_of
from replab.launchers.registration.protocol import (
    DESCRIPTIVE,
    ONE_SIDED,
    cohort_of,
    endpoints_of,
    expressions_of,
    rules_of,
    sharing_note,
    tests_of,
)


class LackingError(Exception):
    """A complete panel lacks what an endpoint measures."""


def amendments(evidence: Evidence) -> list[Amendment]:
    """The evidence has the last word on whether results existed, since an amendment may be made far from it."""
    if not (lock := evidence.lock):
        return []
    planned = [attempt for attempt in evidence.attempts if not attempt.unit.exploratory]
    found: list[Amendment] = []
    for number, entry in enumerate(lock.entries[1:], start=1):
        unknown = entry["results_existed"] is None
        revealing = [attempt for _, attempt, _ in lock.seen(entry, evidence.attempts)] if unknown else []
        ran_under = {attempt.unit.cell.standing.protocol_hash for attempt in (*planned, *revealing)}
        since = [entry["results_existed"], ran_under.intersection(lock.hashes[:number])]
        after = any([*since, *(earlier.after_results for earlier in found)])
        found.append(Amendment(number, entry["time"], entry["reason"], entry["changes"], after, unknown))
    return found


def claims(evidence: Evidence) -> list[Claim]:
    """The first verdicts, each followed by any other that an amendment gives once results existed."""
    if not (lock := evidence.lock):
        return []
    amended = amendments(evidence)
    first = sum(not amendment.after_results for amendment in amended)
    histories = {claim.claim: [claim] for claim in Judge(evidence, lock, first).claims()}
    for index in range(first + 1, len(lock.entries)):
        for claim in Judge(evidence, lock, index).claims():
            history = histories.setdefault(claim.claim, [])
            if not history or _substance(history[-1]) != _substance(claim):
                history.append(replace(claim, claim=f"{claim.claim} (amendment {index})", amendment=index))
    texts = [amendment.text for amendment in amended]
    return [replace(claim, amendments=texts) for history in histories.values() for claim in history]


def _substance(claim: Claim) -> object:
    return claim.rule, claim.verdict, claim.measured


@dataclass(frozen=True, eq=False)
class Reading:
    """One rule, applied to the results of each arm's first `seeds`. None stands for all the seeds."""

    rule: Rule
    seeds: int | None
    panels: dict[Need, Panel | None]
    outcome: rules.Outcome | None
    #: What keeps the rule from being decided.
    gaps: list[str]
    level: float | None = None
    looks: list[Look] = field(default_factory=list)

    @property
    def p(self) -> float | None:
        """None while results are missing. A test that is undefined rejects nothing."""
        if not (self.outcome and self.outcome.test):
            return None
        return 1.0 if self.outcome.test.p_value is None else self.outcome.test.p_value


class Judge(ArmResults):
    """Gives the verdicts under one entry of a lock, by default the last."""

    def claims(self) -> Iterator[Claim]:
        return map(self._claim, self.protocol["claims"])

    def seeds_needed(self) -> int:
        """Of a protocol with looks: how many seeds of each arm the claims need, as far as the results can tell."""
        decidable = (claim for claim in self.protocol["claims"] if claim["test"] != "unverified")
        readings = (self._reading(rule) for claim in decidable for rule in rules_of(claim))
        return max((reading.seeds or self.protocol["looks"][-1] for reading in readings), default=0)

    @cached_property
    def _notes(self) -> Notes:
        return Notes(self)

    def _reading(self, rule: Rule) -> Reading:
        return self._tests[id(rule)] if "alpha" in rule else self._read(rule, None)

    @cached_property
    def _tests(self) -> dict[int, Reading]:
        """Each test at the look that decides it, or at the first for which it lacks results, by the rule's `id`."""
        looks, tests = self.protocol.get("looks", []), tests_of(self.protocol)
        at_looks = [[self._read(rule, seeds) for seeds in looks] or [self._read(rule, None)] for rule in tests]
        hypotheses = [
            Hypothesis(rule["alpha"], rule["test"] not in ONE_SIDED, [reading.p for reading in readings])
            for rule, readings in zip(tests, at_looks, strict=True)
        ]
        # Under Holm's correction one test's level depends on the others, so it is decided only where no result that
        # is still missing could matter.
        at_worst, at_best = (decide(hypotheses, tuple(looks or [1]), "correction" in self.protocol, p) for p in (1, 0))
        return dict(zip(map(id, tests), map(self._conclude, at_looks, at_worst, at_best), strict=True))

    def _conclude(self, readings: list[Reading], course: Course, at_best: Course) -> Reading:
        taken = readings[: course.look + 1]
        reading = next((reading for reading in taken if reading.gaps), taken[-1])
        rule, level = reading.rule, course.levels[taken.index(reading)]
        if not reading.gaps and (course.look, course.rejected) != (at_best.look, at_best.rejected):
            reading = replace(reading, gaps=["under Holm's correction, a test waits for another's missing results"])
        elif not reading.gaps and level != rule["alpha"]:
            reading = self._read(rule, reading.seeds, level)
        two_sided = rule["test"] not in ONE_SIDED
        looks = [
            Look(at.seeds, bound, two_sided, *((at.p, at.outcome.favourable) if at in taken and at.outcome else ()))
            for at, bound in zip(readings, course.levels, strict=True)
            if at.seeds
        ]
        return replace(reading, level=level, looks=looks)

    def _read(self, rule: Rule, seeds: int | None, level: float | None = None) -> Reading:
        found: dict[Need, Panel | None] = {}
        if "treated" in rule:
            for pair in self._pairs(rule):
                found |= self.together(pair, seeds)
        else:
            found = {need: self.panel(*need) for need in map(self._need, endpoints_of(self.protocol, rule).values())}
        gaps = [gap for (arm, _), panel in found.items() if (gap := panel.gaps if panel else self.absence(arm))]
        try:
            outcome = None if gaps else self._outcome(rule, {need: p for need, p in found.items() if p}, level)
        except LackingError as error:
            outcome, gaps = None, [str(error)]
        return Reading(rule, seeds, found, outcome, gaps)

    def _need(self, rule: Rule) -> Need:
        return arm_on_task(rule["arm"], rule.get("task")), cohort_of(self.protocol, rule)

    def _pairs(self, rule: Rule) -> list[list[Need]]:
        """The control and the treated arm, on each task that the test covers."""
        tasks = [rule["task"]] if "task" in rule else tasks_of(self.protocol)
        cohort, arms = cohort_of(self.protocol, rule), (rule["control"], rule["treated"])
        return [[(arm_on_task(arm, task), cohort) for arm in arms] for task in tasks]

    def _samples(self, rule: Rule, panels: Mapping[Need, Panel | None]) -> Iterator[list[list[float]]]:
        """For each task, the control's results and the treated arm's."""
        for pair in self._pairs(rule):
            arms = [panel.attempts for panel in map(panels.get, pair) if panel]
            control, treated = ({attempt.unit.seed: _measure(attempt, rule) for attempt in arm} for arm in arms)
            pairs = statistics.pair_by_seed(control, treated).values()
            if rule["test"] == "welch_t":
                yield [list(control.values()), list(treated.values())]
            elif len(pairs) == len(control) == len(treated):
                yield [list(arm) for arm in zip(*pairs, strict=True)]
            else:
                raise LackingError(f"{pair[0][0]} and {pair[1][0]} have different seeds, so they cannot be paired")

    def _outcome(self, rule: Rule, panels: dict[Need, Panel], level: float | None) -> rules.Outcome:
        if rule["test"] == "improvement":
            control, treated = zip(*self._samples(rule, panels), strict=True)
            return rules.improvement(rule, control, treated, level)
        if "treated" in rule:
            return rules.ON_ARMS[rule["test"]](rule, *next(self._samples(rule, panels)), level)
        endpoints = endpoints_of(self.protocol, rule)
        values = {name: _value(endpoint, panels[self._need(endpoint)]) for name, endpoint in endpoints.items()}
        if rule["test"] == "unverified":
            shown = " to ".join(f"{rules.evaluate(expression, values):.2f}" for expression in expressions_of(rule))
            return rules.Outcome(False, shown or None, "")
        return rules.ON_ENDPOINTS[rule["test"]](rule, values)

    def _claim(self, written: Rule) -> Claim:
        readings = [self._reading(rule) for rule in rules_of(written)]
        # Where two rules read one arm at different looks, the later look has all the attempts.
        by_look = sorted(readings, key=lambda reading: reading.seeds or math.inf)
        needs = {need: panel for reading in by_look for need, panel in reading.panels.items()}
        gaps = list(dict.fromkeys(gap for reading in readings for gap in reading.gaps))
        outcomes = [reading.outcome for reading in readings]
        present = [panel for panel in needs.values() if panel]
        toys = [toy for (arm, _), panel in needs.items() if not panel for toy in self.toys(arm)]
        grade, first, attempts = self.grade([*present, *toys]), outcomes[0], [a for p in present for a in p.attempts]
        if grade is not Grade.TOY and self._notes.caveats.mixed_inputs(attempts, self.entry.get("data")):
            grade = Grade.MIXED
        reason = "; ".join(gaps) or " ".join(outcome.reason for outcome in outcomes if outcome)
        verdict = Verdict.INCOMPLETE
        if written["test"] == "unverified":
            verdict, reason, gaps, grade, present = Verdict.UNVERIFIED, written["reason"], [], None, []
        elif not gaps:
            repeats = "claim_source" in written or "value" in written
            verdict = Verdict.of(all(outcome and outcome.holds for outcome in outcomes), repeats)
        assumed = [text for arm, _ in needs for text in self.assumptions(arm) if present]
        order = " > ".join(written.get("order", [])) or None
        early = [r for r in readings if not gaps and r.looks and r.seeds != r.looks[-1].n]
        notes = self._notes.on(written, present) + [_early_note(written, reading) for reading in early]
        notes += [note for arm, _ in needs if arm in self.searches for note in self.searches[arm].notes]
        if any(reading.level for reading in readings) and (note := sharing_note(self.protocol)):
            notes.append(note)
        endpoints = {name: end for r in readings for name, end in endpoints_of(self.protocol, r.rule).items() if name}
        return Claim(
            claim=written["name"],
            statement=written.get("statement") or written["name"],
            claim_source=written.get("claim_source", ""),
            paper_version=written.get("paper_version", ""),
            reported=written.get("value", written.get("reported", order)),
            measured=first.measured if first and first.measured == first.measured else None,
            verdict=verdict,
            grade=Grade.LOCAL if gaps and grade is Grade.FULL else grade,
            reason=reason,
            assumptions=list(dict.fromkeys([*written.get("assumptions", []), *assumed])),
            deviations=self._notes.deviations(present),
            code=(rules.ON_ENDPOINTS | rules.ON_ARMS).get(written["test"]),
            rows=[("training_runs.csv", {"cell": panel.cell.name, "cohort": panel.cohort}) for panel in present],
            attempts=attempts,
            gaps=gaps,
            notes=list(dict.fromkeys(notes)),
            test=first.test if first else None,
            rule={key: value for key, value in written.items() if key not in DESCRIPTIVE} | {"endpoints": endpoints},
            group=written.get("group", ""),
            superseded=written.get("superseded", False),
            panels=present,
            side=first.side if first else "",
            level=readings[0].level,
            looks=readings[0].looks,
            early=bool(early),
        )


def _early_note(claim: Rule, reading: Reading) -> str:
    bias = "too close to zero" if reading.rule["test"] == "equivalent" else "too large"
    return (
        f"{claim['name']} was decided at an early look, on {reading.seeds} of {reading.looks[-1].n} seeds. Its "
        f"estimate is likely {bias}, because a lucky start makes an early decision more likely."
    )


def _value(endpoint: Rule, panel: Panel) -> float:
    if endpoint.get("over", "mean") == "mean":
        return fmean(_measure(attempt, endpoint) for attempt in panel.attempts)
    sign = -1 if endpoint.get("better") == "lower" else 1
    by: Rule = {"metric": endpoint["select_by"]} if "select_by" in endpoint else endpoint
    # Of seeds that tie, the lowest.
    best = max(panel.attempts, key=lambda attempt: (sign * _measure(attempt, by), -attempt.unit.seed))
    return _measure(best, endpoint)


def _measure(attempt: Attempt, endpoint: Rule) -> float:
    """A metric, or with `file` the mean of a column that the unit wrote."""
    metric, file = endpoint["metric"], endpoint.get("file")
    try:
        value = (
            fmean(float(row[metric]) for row in attempt.rows(file) if row[metric]) if file else attempt.metrics[metric]
        )
    except (KeyError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise LackingError(f"{attempt.unit.name} has no {f'numbers in {file} for' if file else 'metric'} {metric}")
    return value
