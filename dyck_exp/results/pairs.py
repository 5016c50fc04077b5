"""Pairs the arms: two panels make a comparison when their settings differ in p alone."""

from dataclasses import dataclass
from functools import cached_property

from dyck_exp import outputs
from replab.analysis.coverage import Panel, panels
from replab.analysis.verdicts import Grade, grade_of
from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.store import Evidence
from replab.launchers.units import fingerprint, flatten

DISCOVERY, REPLICATION, POOLED = "discovery", "replication", "pooled"

#: Of one attempt: the row of `scores.csv` for each predictor and bucket.
Scores = dict[tuple[str, str], dict[str, str]]


def on_named_hardware(attempt: Attempt) -> bool:
    return (attempt.facts.get("device"), attempt.facts.get("precision")) == ("mps", "bfloat16")


def scores_of(attempt: Attempt) -> Scores:
    return {(row["predictor"], row["bucket"]): row for row in attempt.rows(outputs.SCORES)}


@dataclass(eq=False)
class Comparison:
    cohort: str
    #: An arm that was never launched has no panel.
    control: Panel | None = None
    treated: Panel | None = None

    @property
    def panels(self) -> list[Panel]:
        return [panel for panel in (self.control, self.treated) if panel]

    @property
    def name(self) -> str:
        return self.panels[-1].cell.name

    @property
    def hardware(self) -> str:
        return self.panels[0].cell.labels["hardware"]

    @property
    def declared(self) -> bool:
        return self.panels[0].declared

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for panel in self.panels for attempt in panel.attempts]

    @cached_property
    def pairs(self) -> dict[int, tuple[Scores, Scores]]:
        """Control and treated, for each seed that succeeded in both."""
        control, treated = (
            {attempt.unit.seed: attempt for attempt in (panel.attempts if panel else [])}
            for panel in (self.control, self.treated)
        )
        return {seed: (scores_of(control[seed]), scores_of(treated[seed])) for seed in control if seed in treated}

    @property
    def complete(self) -> bool:
        return len(self.panels) == 2 and all(panel.complete for panel in self.panels)

    @property
    def settled(self) -> bool:
        """Whether every planned run has either succeeded or failed."""
        outcomes = [attempt for panel in self.panels for attempt in panel.outcomes.values()]
        ended = (Status.SUCCEEDED, Status.FAILED)
        return len(self.panels) == 2 and all(attempt and attempt.status in ended for attempt in outcomes)

    @property
    def gaps(self) -> str:
        arms = {"p0": self.control, "p05": self.treated}
        return "; ".join(filter(None, (panel.gaps if panel else f"{arm} was not run" for arm, panel in arms.items())))

    @property
    def grade(self) -> Grade | None:
        grade = grade_of(self.panels, on_named_hardware)
        return Grade.LOCAL if grade is Grade.FULL and not self.complete else grade


def comparisons(evidence: Evidence) -> list[Comparison]:
    groups: dict[tuple[str, str], dict[float, Panel]] = {}
    for panel in panels(evidence):
        settings = flatten(panel.cell.config)
        p = settings.pop("model.p")
        groups.setdefault((fingerprint(settings), panel.cohort), {})[p] = panel
    found = []
    for (_, cohort), arms in groups.items():
        control = arms.pop(0.0, None)
        found += [Comparison(cohort, control, treated) for treated in arms.values()] or [Comparison(cohort, control)]
    return found


def counted(found: list[Comparison], cohort: str) -> Comparison | None:
    """A cohort may have run on several kinds of hardware. Coverage, grade and launch order choose; no result does."""
    candidates = [comparison for comparison in found if comparison.cohort == cohort]
    return max(candidates, key=lambda c: (c.complete, c.grade is Grade.FULL, len(c.attempts)), default=None)
