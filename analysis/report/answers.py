"""The verdicts as a reader meets them first: one line for each claim, or for each group of claims."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from replab.analysis.verdicts.claim import Claim, Grade, Verdict
from replab.launchers.terminal import say

WORST_FIRST = ("not_reproduced", "not_supported", "incomplete", "unverified", "supported", "reproduced")
MOST_CHECKS_SHOWN, MOST_AMENDMENTS_PRINTED = 3, 2


class Answer:
    """A claim with no `heading`, or the claims of one group, which are then called its checks."""

    def __init__(self, heading: str, claims: Sequence[Claim], sentence: str = "") -> None:
        self.heading, self.claims = heading, claims
        current = [claim for claim in claims if not claim.superseded] or claims
        self.counted = [claim for claim in current if not claim.amendment] or current
        self.tally = Counter(sorted((claim.verdict for claim in self.counted), key=WORST_FIRST.index))
        self.verdict = next(iter(self.tally))
        grades = [claim.grade for claim in self.counted if claim.grade]
        grades += [Grade.LOCAL] if grades and Verdict.INCOMPLETE in self.tally else []
        self.grade = min(grades, key=list(Grade).index, default=None)
        #: The study's own summary of the group. It replaces the checks that were decided, so it has to name the misses.
        self.sentence = "" if Verdict.INCOMPLETE in self.tally else sentence
        deciding = sorted((c for c in self.counted if c.verdict == self.verdict), key=_relative_miss, reverse=True)
        deciding = [] if self.sentence and self.verdict is not Verdict.UNVERIFIED else deciding[:MOST_CHECKS_SHOWN]
        #: The checks that show before the line is opened.
        self.leading = [*deciding, *(claim for claim in current if claim not in self.counted)]
        self.notes = list(dict.fromkeys(note for claim in claims for note in claim.notes))


def grade_text(grade: Grade) -> str:
    """The word `full` would read as praise of the claim."""
    return "every planned seed ran" if grade is Grade.FULL else f"grade {grade}"


def grouped(claims: Sequence[Claim]) -> dict[str, list[Claim]]:
    groups: dict[str, list[Claim]] = {}
    for claim in claims:
        groups.setdefault(claim.group, []).append(claim)
    return groups


def answers(groups: Mapping[str, Sequence[Claim]], sentences: Mapping[str, str] | None = None) -> list[Answer]:
    found = []
    for heading, claims in groups.items():
        if heading and sum(not claim.amendment for claim in claims) > 1:
            found.append(Answer(heading, claims, (sentences or {}).get(heading, "")))
        else:
            found += [Answer("", [claim]) for claim in claims]
    return found


def print_claims(claims: Sequence[Claim], sentences: Mapping[str, str] | None = None) -> None:
    say("")
    for answer in answers(grouped(claims), sentences):
        _print_answer(answer)
    incomplete = (claim for claim in claims if claim.verdict is Verdict.INCOMPLETE)
    for gap in dict.fromkeys(gap for claim in incomplete for gap in claim.gaps or [claim.reason]):
        say(f"incomplete: {gap}")
    print_notes(claims)
    amendments = claims[0].amendments if claims else []
    many = [f"The protocol has {len(amendments)} amendments, which claims.csv and the report describe."]
    for text in many if len(amendments) > MOST_AMENDMENTS_PRINTED else amendments:
        say(text)
    if any(claim.grade is Grade.LOCAL and not claim.gaps for claim in claims):
        say("Grade local: not on the hardware that the protocol names, so not a full reproduction.")


def print_notes(claims: Sequence[Claim]) -> None:
    for note in dict.fromkeys(note for claim in claims for note in claim.notes):
        say(note, style="yellow")


def _print_answer(answer: Answer) -> None:
    verdict, first = answer.verdict.replace("_", " "), answer.claims[0]
    if answer.heading:
        verdict += f" in {answer.tally[answer.verdict]} of {len(answer.counted)} checks"
    named = first.claim if first.claim.startswith(first.statement) else f"{first.claim}: {first.statement}"
    say(answer.heading or named, style="bold")
    lines = [f"Verdict: {verdict}" + (f"; {grade_text(answer.grade)}." if answer.grade else ".")]
    for claim in (claim for claim in answer.leading if claim.verdict is not Verdict.INCOMPLETE):
        check = f"{claim.claim} is {claim.verdict.replace('_', ' ')}. " if answer.heading else ""
        lines.append(check if answer.sentence else check + claim.reason)
    width = max(shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns, 40)
    for text in [" ".join([lines[0], answer.sentence]), *lines[1:]]:
        say(textwrap.indent(textwrap.fill(text, width - 3), "   "))


def _relative_miss(claim: Claim) -> float:
    if isinstance(claim.measured, int | float) and isinstance(claim.reported, int | float):
        return abs(claim.measured - claim.reported) / (max(abs(claim.measured), abs(claim.reported)) or 1)
    return 0
