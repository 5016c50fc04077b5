"""Verdicts and their grades."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from replab.analysis.coverage import Panel
from replab.analysis.statistics import PairedTest
from replab.analysis.tables import Table
from replab.launchers.evidence.batch import Attempt
from replab.launchers.terminal import print_table, say

MOST_REASONS_SHOWN = 3


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not_reproduced"
    SUPPORTED = "supported"
    NOT_SUPPORTED = "not_supported"
    INCOMPLETE = "incomplete"
    UNVERIFIED = "unverified"

    @classmethod
    def of(cls, holds: bool, repeats: bool = True) -> "Verdict":
        """`repeats` says whether the claim is someone's earlier result."""
        if not repeats:
            return cls.SUPPORTED if holds else cls.NOT_SUPPORTED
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
    #: What keeps it incomplete.
    gaps: list[str] = field(default_factory=list)
    #: What weakens its evidence, such as mixed code or a removed batch.
    notes: list[str] = field(default_factory=list)
    test: PairedTest | None = None
    #: As the protocol writes it, with the endpoints that it names.
    rule: dict[str, Any] = field(default_factory=dict)
    #: The amendment that gave this further verdict, and every amendment of the lock in words.
    amendment: int | None = None
    amendments: list[str] = field(default_factory=list)
    group: str = ""
    #: Whether its source has since replaced the claimed value.
    superseded: bool = False
    panels: list[Panel] = field(default_factory=list)
    #: How the measured value stands to the claimed one, such as "better than claimed".
    side: str = ""

    @property
    def code_name(self) -> str:
        return f"{self.code.__module__}.{self.code.__qualname__.partition('.<locals>')[0]}" if self.code else ""


def claims_table(claims: Sequence[Claim]) -> Table:
    columns = ["claim", "claim_source", "paper_version", "reported", "measured", "verdict", "grade", "statement"]
    rows = [
        vars(claim)
        | {
            **{key: " | ".join(getattr(claim, key)) for key in ("assumptions", "deviations", "notes", "amendments")},
            **({"p": claim.test.p_value, "t": claim.test.t, "n": claim.test.n} if claim.test else {}),
            "code": claim.code_name,
            "batch_ids": " ".join(sorted({attempt.batch.id for attempt in claim.attempts})),
        }
        for claim in claims
    ]
    columns += ["reason", "assumptions", "deviations", "code", "batch_ids"]
    return Table([*columns, "p", "t", "n", "notes", "amendment", "amendments"], rows)


def print_claims(claims: Sequence[Claim]) -> None:
    rows = [
        {"claim": c.claim, "reported": c.reported, "measured": c.measured}
        | {"p": f"{c.test.p_value:.2g}" if c.test and c.test.p_value is not None else None}
        | {"verdict": c.verdict, "grade": c.grade}
        for c in claims
    ]
    columns = [column for column in (rows[0] if rows else []) if any(row[column] is not None for row in rows)]
    print_table("Verdicts", columns, [[row[column] for column in columns] for row in rows])
    # A study of the first release gives its gaps as the reason.
    gaps = (gap for claim in claims if claim.verdict is Verdict.INCOMPLETE for gap in claim.gaps or [claim.reason])
    for gap in dict.fromkeys(gaps):
        say(f"incomplete: {gap}")
    for claim in claims if len(claims) <= MOST_REASONS_SHOWN else []:
        if claim.verdict is not Verdict.INCOMPLETE:
            say(claim.reason)
    print_notes(claims)
    for amendment in claims[0].amendments if claims else []:
        say(amendment)
    if any(claim.grade is Grade.LOCAL and not claim.gaps for claim in claims):
        say("Grade local: not on the hardware that the protocol names, so not a full reproduction.")
    say("claims.csv gives each verdict's rule, assumptions and deviations.")


def print_notes(claims: Sequence[Claim]) -> None:
    for note in dict.fromkeys(note for claim in claims for note in claim.notes):
        say(note, style="yellow")
