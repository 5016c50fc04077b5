"""From the lock that the evidence holds to its verdicts. It needs nothing of the study."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from replab.analysis.statistics.examples import ExampleScores
from replab.analysis.statistics.means import exact_mean
from replab.analysis.statistics.sequential import Course, Hypothesis, take_looks
from replab.analysis.tables.measures import (
    Measured,
    example_scores,
    examples_column,
    has_examples,
    measured,
    only_seeds_note,
    require_same_examples,
    shortfall_note,
)
from replab.analysis.tables.metrics import locked_directions
from replab.analysis.verdicts import rules
from replab.analysis.verdicts.arm_results import ArmCohort, ArmResults
from replab.analysis.verdicts.claim import Amendment, Claim, Grade, Look, Verdict
from replab.analysis.verdicts.coverage import Panel
from replab.analysis.verdicts.notes import VerdictNotes
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.errors import InputError
from replab.launchers.model.metric_names import is_summary
from replab.launchers.model.protocol import Protocol, Rule, arm_on_task, tasks_of
from replab.launchers.registration.amendments import described_changes
from replab.launchers.registration.protocol import (
    DESCRIPTIVE,
    ONE_SIDED,
    cohort_of,
    endpoints_of,
    expressions_of,
    rules_of,
    sharing_note,
    tests_of,
    unfit_for_examples,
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
        found.append(Amendment(number, entry["time"], entry["reason"], described_changes(lock, number), after, unknown))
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
class Assessment:
    """One rule, applied to the results of each arm's first `seeds`. None stands for all the seeds."""

    rule: Rule
    seeds: int | None
    panels: dict[ArmCohort, Panel | None]
    finding: rules.Finding | None
    #: What keeps the rule from being decided.
    gaps: list[str]
    level: float | None = None
    looks: list[Look] = field(default_factory=list)

    @property
    def p(self) -> float | None:
        """None while results are missing. A test that is undefined rejects nothing."""
        if not (self.finding and self.finding.test):
            return None
        return 1.0 if self.finding.test.p_value is None else self.finding.test.p_value


@dataclass(frozen=True)
class ArmValues:
    """What a test of two arms is given of one task."""

    control: list[float]
    treated: list[float]
    #: For each seed, the differences on its examples.
    examples: list[ExampleScores]
    note: str


class Judge(ArmResults):
    """Gives the verdicts under one entry of a lock, by default the last."""

    def claims(self) -> Iterator[Claim]:
        return map(self._claim, self.protocol["claims"])

    def seeds_needed(self) -> int:
        """Of a protocol with looks: how many seeds of each arm the claims need, as far as the results can tell."""
        decidable = (claim for claim in self.protocol["claims"] if claim["test"] != "unverified")
        assessments = (self._assessment(rule) for claim in decidable for rule in rules_of(claim))
        return max((assessment.seeds or self.protocol["looks"][-1] for assessment in assessments), default=0)

    @cached_property
    def _notes(self) -> VerdictNotes:
        return VerdictNotes(self)

    def _assessment(self, rule: Rule) -> Assessment:
        return self._tests[id(rule)] if "alpha" in rule else self._assess(rule, None)

    @cached_property
    def _tests(self) -> dict[int, Assessment]:
        """Each test at the look that decides it, or at the first for which it lacks results, by the rule's `id`."""
        looks, tests = self.protocol.get("looks", []), tests_of(self.protocol)
        at_looks = [[self._assess(rule, seeds) for seeds in looks] or [self._assess(rule, None)] for rule in tests]
        hypotheses = [
            Hypothesis(rule["alpha"], rule["test"] not in ONE_SIDED, [assessment.p for assessment in assessments])
            for rule, assessments in zip(tests, at_looks, strict=True)
        ]
        # Under Holm's correction one test's level depends on the others, so it is decided only where no result that
        # is still missing could matter.
        at_worst, at_best = (
            take_looks(hypotheses, tuple(looks or [1]), "correction" in self.protocol, p) for p in (1, 0)
        )
        return dict(zip(map(id, tests), map(self._conclude, at_looks, at_worst, at_best), strict=True))

    def _conclude(self, assessments: list[Assessment], course: Course, at_best: Course) -> Assessment:
        taken = assessments[: course.look + 1]
        assessment = next((assessment for assessment in taken if assessment.gaps), taken[-1])
        rule, level = assessment.rule, course.levels[taken.index(assessment)]
        if not assessment.gaps and (course.look, course.rejected) != (at_best.look, at_best.rejected):
            assessment = replace(
                assessment, gaps=["under Holm's correction, a test waits for another's missing results"]
            )
        elif not assessment.gaps and level != rule["alpha"]:
            assessment = self._assess(rule, assessment.seeds, level)
        two_sided = rule["test"] not in ONE_SIDED
        looks = [
            Look(at.seeds, bound, two_sided, *((at.p, at.finding.favourable) if at in taken and at.finding else ()))
            for at, bound in zip(assessments, course.levels, strict=True)
            if at.seeds
        ]
        return replace(assessment, level=level, looks=looks)

    def _assess(self, rule: Rule, seeds: int | None, level: float | None = None) -> Assessment:
        found: dict[ArmCohort, Panel | None] = {}
        if "treated" in rule:
            for pair in self._pairs(rule):
                found |= self.together(pair, seeds)
        else:
            found = {need: self.panel(*need) for need in map(self._need, endpoints_of(self.protocol, rule).values())}
        gaps = [gap for (arm, _), panel in found.items() if (gap := panel.gaps if panel else self.absence(arm))]
        try:
            finding = None if gaps else self._finding(rule, {need: p for need, p in found.items() if p}, level)
        except (LackingError, InputError) as error:
            finding, gaps = None, [str(error)]
        return Assessment(rule, seeds, found, finding, gaps)

    def _need(self, rule: Rule) -> ArmCohort:
        return arm_on_task(rule["arm"], rule.get("task")), cohort_of(self.protocol, rule)

    def _pairs(self, rule: Rule) -> list[list[ArmCohort]]:
        """The control and the treated arm, on each task that the test covers."""
        tasks = [rule["task"]] if "task" in rule else tasks_of(self.protocol)
        cohort, arms = cohort_of(self.protocol, rule), (rule["control"], rule["treated"])
        return [[(arm_on_task(arm, task), cohort) for arm in arms] for task in tasks]

    def _arms(self, rule: Rule, pair: list[ArmCohort], panels: Mapping[ArmCohort, Panel]) -> list[list[Attempt]]:
        """The control's attempts and the treated arm's, with their seeds in one order where the test pairs them."""
        control, treated = ({attempt.unit.seed: attempt for attempt in panels[need].attempts} for need in pair)
        if rule["test"] == "welch_t":
            return [list(control.values()), list(treated.values())]
        if control.keys() != treated.keys():
            raise LackingError(f"{pair[0][0]} and {pair[1][0]} have different seeds, so they cannot be paired")
        return [list(control.values()), [treated[seed] for seed in control]]

    def _on_task(self, rule: Rule, pair: list[ArmCohort], panels: Mapping[ArmCohort, Panel]) -> ArmValues:
        control, treated = self._arms(rule, pair, panels)
        attempts, count = [*control, *treated], len(control)
        found = _measure(self.protocol, attempts, rule)
        values, examples = found.comparable.tolist(), []
        if column := examples_column(attempts, rule["metric"], values):
            if unfit := unfit_for_examples(rule):
                raise LackingError(unfit)
            scores = example_scores(attempts, column, values)
            for attempt, first, second in zip(control, scores[:count], scores[count:], strict=True):
                require_same_examples(first, second, f"on seed {attempt.unit.seed}, {pair[0][0]} and {pair[1][0]}")
                examples.append(second.minus(first))
        is_unexpected = not examples and any(map(has_examples, attempts)) and not is_summary(rule["metric"])
        note = only_seeds_note(rule["metric"]) if is_unexpected else shortfall_note(found)
        return ArmValues(values[:count], values[count:], examples, note)

    def _finding(self, rule: Rule, panels: dict[ArmCohort, Panel], level: float | None) -> rules.Finding:
        if "treated" in rule:
            tasks = [self._on_task(rule, pair, panels) for pair in self._pairs(rule)]
            if rule["test"] == "improvement":
                finding = rules.improvement(rule, [t.control for t in tasks], [t.treated for t in tasks], level)
            else:
                finding = rules.ON_ARMS[rule["test"]](
                    rule, tasks[0].control, tasks[0].treated, level, tasks[0].examples
                )
            return replace(finding, reason=" ".join([finding.reason, *(task.note for task in tasks if task.note)]))
        endpoints = endpoints_of(self.protocol, rule)
        values = {
            name: _value(self.protocol, endpoint, panels[self._need(endpoint)]) for name, endpoint in endpoints.items()
        }
        if rule["test"] == "unverified":
            shown = " to ".join(f"{rules.evaluate(expression, values):.2f}" for expression in expressions_of(rule))
            return rules.Finding(False, shown or None, "")
        return rules.ON_ENDPOINTS[rule["test"]](rule, values)

    def _claim(self, written: Rule) -> Claim:
        assessments = [self._assessment(rule) for rule in rules_of(written)]
        # Where two rules read one arm at different looks, the later look has all the attempts.
        by_look = sorted(assessments, key=lambda assessment: assessment.seeds or math.inf)
        needs = {need: panel for assessment in by_look for need, panel in assessment.panels.items()}
        gaps = list(dict.fromkeys(gap for assessment in assessments for gap in assessment.gaps))
        findings = [assessment.finding for assessment in assessments]
        present = [panel for panel in needs.values() if panel]
        toys = [toy for (arm, _), panel in needs.items() if not panel for toy in self.toys(arm)]
        grade, first, attempts = self.grade([*present, *toys]), findings[0], [a for p in present for a in p.attempts]
        if grade is not Grade.TOY and self._notes.caveats.mixed_inputs(attempts, self.entry.get("data")):
            grade = Grade.MIXED
        reason = "; ".join(gaps) or " ".join(finding.reason for finding in findings if finding)
        verdict = Verdict.INCOMPLETE
        if written["test"] == "unverified":
            verdict, reason, gaps, grade, present = Verdict.UNVERIFIED, written["reason"], [], None, []
        elif not gaps:
            repeats = "claim_source" in written or "value" in written
            verdict = Verdict.of(all(finding and finding.holds for finding in findings), repeats)
        assumed = [text for arm, _ in needs for text in self.assumptions(arm) if present]
        order = " > ".join(written.get("order", [])) or None
        early = [r for r in assessments if not gaps and r.looks and r.seeds != r.looks[-1].n]
        notes = self._notes.on(written, present) + [_early_note(written, assessment) for assessment in early]
        notes += [note for arm, _ in needs if arm in self.searches for note in self.searches[arm].notes]
        if any(assessment.level for assessment in assessments) and (note := sharing_note(self.protocol)):
            notes.append(note)
        endpoints = {
            name: end for r in assessments for name, end in endpoints_of(self.protocol, r.rule).items() if name
        }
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
            level=assessments[0].level,
            looks=assessments[0].looks,
            early=bool(early),
        )


def _early_note(claim: Rule, assessment: Assessment) -> str:
    bias = "too close to zero" if assessment.rule["test"] == "equivalent" else "too large"
    return (
        f"{claim['name']} was decided at an early look, on {assessment.seeds} of {assessment.looks[-1].n} seeds. Its "
        f"estimate is likely {bias}, because a lucky start makes an early decision more likely."
    )


def _value(protocol: Protocol, endpoint: Rule, panel: Panel) -> float:
    def values_of(attempts: Sequence[Attempt], rule: Rule) -> list[float]:
        found = _measure(protocol, attempts, rule)
        if found.reached is not None and not found.reached.all():
            raise LackingError(f"{attempts[int(found.reached.argmin())].unit.name} never gets to its {rule['metric']}")
        return found.values.tolist()

    if endpoint.get("over", "mean") == "mean":
        return exact_mean(values_of(panel.attempts, endpoint))
    by: Rule = {"metric": endpoint["select_by"]} if "select_by" in endpoint else endpoint
    attempts = sorted(panel.attempts, key=lambda attempt: attempt.unit.seed)  # Of seeds that tie, the lowest wins.
    scores = values_of(attempts, by)
    best = scores.index(min(scores) if endpoint.get("better") == "lower" else max(scores))
    return values_of([attempts[best]], endpoint)[0]


def _measure(protocol: Protocol, attempts: Sequence[Attempt], rule: Rule) -> Measured:
    """A metric, or with `file` the mean of a column that each unit wrote. All the values are finite."""
    metric, file = rule["metric"], rule.get("file")
    if file:
        found = Measured(np.array([_column_mean(attempt, file, metric) for attempt in attempts]))
    else:
        found = measured(attempts, metric, locked_directions(protocol, attempts))
    for attempt, value in zip(attempts, found.values, strict=True):
        if not math.isfinite(value):
            raise LackingError(f"{attempt.unit.name} has no {f'numbers in {file} for' if file else 'metric'} {metric}")
    return found


def _column_mean(attempt: Attempt, file: str, column: str) -> float:
    try:
        return exact_mean(float(row[column]) for row in attempt.rows(file) if row[column])
    except (KeyError, ValueError):
        return math.nan
