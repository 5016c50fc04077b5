"""Pairs the arms: two panels make a comparison when their settings differ in p alone."""

from dataclasses import dataclass
from functools import cached_property

from dyck_exp import outputs
from replab.packaged import Attempt, Evidence, Status, fingerprint, flatten
from replab.results import Grade, Judge, Panel, panels, statistics

DISCOVERY, REPLICATION, POOLED = "discovery", "replication", "pooled"

#: Of one attempt: the row of `scores.csv` for each predictor and bucket.
Scores = dict[tuple[str, str], dict[str, str]]


def scores_of(attempt: Attempt) -> Scores:
    return {(row["predictor"], row["bucket"]): row for row in attempt.rows(outputs.SCORES)}


@dataclass(eq=False)
class Comparison:
    judge: Judge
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
    def perturbed(self) -> bool:
        """Whether it only repeats runs with their initial weights moved by a rounding error."""
        return bool(self.panels[0].cell.config.get("perturbation"))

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
        return {
            seed: (scores_of(a), scores_of(b)) for seed, (a, b) in statistics.pair_by_seed(control, treated).items()
        }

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
    def grade(self) -> Grade | None:
        grade = self.judge.grade(self.panels)
        return Grade.LOCAL if grade is Grade.FULL and not self.complete else grade


def comparisons(evidence: Evidence) -> list[Comparison]:
    assert evidence.lock
    judge = Judge(evidence, evidence.lock)
    groups: dict[tuple[str, str], dict[str, Panel]] = {}
    for panel in panels(evidence):
        settings = flatten(panel.cell.config)
        p = repr(settings.pop("model.p"))  # Format 1 may hold a cell with -0.0, which is not the control.
        groups.setdefault((fingerprint(settings), panel.cohort), {})[p] = panel
    found = []
    for (_, cohort), arms in groups.items():
        control = arms.pop("0.0", None)
        found += [Comparison(judge, cohort, control, arm) for arm in arms.values()] or [
            Comparison(judge, cohort, control)
        ]
    return found


def counted(found: list[Comparison], cohort: str) -> Comparison | None:
    candidates = [comparison for comparison in found if comparison.cohort == cohort]
    return max(candidates, key=lambda comparison: comparison.judge.rank(comparison.panels), default=None)
