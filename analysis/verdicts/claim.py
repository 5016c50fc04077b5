"""Verdicts and their grades."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from replab.analysis.statistics import PairedTest
from replab.analysis.tables.files import Table
from replab.analysis.verdicts.coverage import Panel
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.terminal.lists import abridged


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
    MIXED = "mixed"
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


@dataclass(frozen=True)
class Look:
    """A claim's test after the first `n` seeds. A look that was not taken has no `p`."""

    n: int
    level: float
    two_sided: bool
    p: float | None = None
    favourable: bool = True


@dataclass(frozen=True)
class Amendment:
    number: int
    time: str
    reason: str
    #: The keys and files that it changed, as `described_changes` gives them.
    changes: list[str]
    after_results: bool
    #: Whether it was made where no evidence was at hand, so that only this evidence says what came before it.
    made_elsewhere: bool

    @property
    def text(self) -> str:
        when = "after results existed" if self.after_results else "before any result"
        changed = abridged(self.changes) or "no rule, setting, code or data"
        doubt = " Results in other output folders are unknown." * (self.made_elsewhere and not self.after_results)
        reason = self.reason.rstrip(".")
        return f"Amendment {self.number}, made {when}: {reason}. On {self.time[:10]} it changed {changed}.{doubt}"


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
    #: The threshold that p was held against, the protocol's looks, and whether an early one decided.
    level: float | None = None
    looks: list[Look] = field(default_factory=list)
    early: bool = False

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
    return Table([*columns, "p", "t", "n", "notes", "amendment", "amendments", "level"], rows)
