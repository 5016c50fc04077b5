"""Verdicts and their grades."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from replab.analysis.coverage import Panel
from replab.analysis.tables import Table
from replab.launchers.evidence.batch import Attempt
from replab.launchers.terminal import print_table, say


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not_reproduced"
    INCOMPLETE = "incomplete"
    UNVERIFIED = "unverified"

    @classmethod
    def of(cls, holds: bool) -> "Verdict":
        return cls.REPRODUCED if holds else cls.NOT_REPRODUCED


class Grade(StrEnum):
    TOY = "toy"
    LOCAL = "local"
    FULL = "full"


def grade_of(panels: Sequence[Panel], on_named_hardware: Callable[[Attempt], bool]) -> Grade | None:
    """The grade that the weakest evidence allows, or None if there is no evidence."""
    if any(panel.cell.standing.toy for panel in panels):
        return Grade.TOY
    attempts = [attempt for panel in panels for attempt in panel.attempts]
    if not attempts:
        return None
    whole = all(panel.complete and panel.declared for panel in panels)
    return Grade.FULL if whole and all(map(on_named_hardware, attempts)) else Grade.LOCAL


@dataclass
class Claim:
    claim: str
    statement: str
    claim_source: str
    paper_version: str
    reported: float | str | None
    measured: float | str | None
    verdict: Verdict
    grade: Grade | None
    #: The rule that was applied, or what is missing.
    reason: str
    assumptions: list[str] = field(default_factory=list)
    deviations: list[str] = field(default_factory=list)
    #: The function that decided it.
    code: Callable[..., object] | None = None
    #: For each table, the column values that pick out the rows behind the claim.
    rows: list[tuple[str, dict[str, object]]] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def code_name(self) -> str:
        return f"{self.code.__module__}.{self.code.__qualname__.partition('.<locals>')[0]}" if self.code else ""


def claims_table(claims: Sequence[Claim]) -> Table:
    columns = ["claim", "claim_source", "paper_version", "reported", "measured", "verdict", "grade", "statement"]
    rows = [
        vars(claim)
        | {
            "assumptions": " | ".join(claim.assumptions),
            "deviations": " | ".join(claim.deviations),
            "code": claim.code_name,
            "batch_ids": " ".join(sorted({attempt.batch.id for attempt in claim.attempts})),
        }
        for claim in claims
    ]
    return Table([*columns, "reason", "assumptions", "deviations", "code", "batch_ids"], rows)


def print_claims(claims: Sequence[Claim]) -> None:
    rows = [(c.claim, c.reported, c.measured, c.verdict, c.grade) for c in claims]
    print_table("Verdicts", ["claim", "reported", "measured", "verdict", "grade"], rows)
    reasons = (claim.reason for claim in claims if claim.verdict is Verdict.INCOMPLETE)
    for gap in dict.fromkeys(gap for reason in reasons for gap in reason.split("; ")):
        say(f"incomplete: {gap}")
    if any(claim.grade is Grade.LOCAL for claim in claims):
        say("Grade local: not on the hardware that the protocol names, so not a full reproduction.")
    say("claims.csv gives each verdict's rule, assumptions and deviations.")
