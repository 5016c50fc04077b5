"""The lines of the first screen: a claim, or a group of claims with one answer of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from replab.analysis.verdicts import Claim, Grade, Verdict

WORST_FIRST = ("not_reproduced", "not_supported", "incomplete", "unverified", "supported", "reproduced")


@dataclass
class Answer:
    #: Empty for a claim that stands alone.
    heading: str
    claims: Sequence[Claim]

    @property
    def current(self) -> list[Claim]:
        return [claim for claim in self.claims if not claim.superseded] or list(self.claims)

    @property
    def counted(self) -> list[Claim]:
        """The first verdicts stay, whatever an amendment makes of them."""
        return [claim for claim in self.current if not claim.amendment] or self.current

    @property
    def tally(self) -> list[tuple[Verdict, int]]:
        """The first is the group's verdict, which is its worst row's."""
        counts = Counter(claim.verdict for claim in self.counted)
        return sorted(counts.items(), key=lambda item: WORST_FIRST.index(item[0]))

    @property
    def grade(self) -> Grade | None:
        grades = [claim.grade for claim in self.counted if claim.grade]
        unfinished = grades and any(claim.verdict == Verdict.INCOMPLETE for claim in self.counted)
        return min([*grades, Grade.LOCAL] if unfinished else grades, key=list(Grade).index, default=None)

    @property
    def leading(self) -> list[Claim]:
        """The first row, the next that decides the verdict, and what amendments changed."""
        first, *others = self.counted
        deciding = [claim for claim in others if claim.verdict == self.tally[0][0]]
        return [first, *deciding[:1], *(claim for claim in self.current if claim not in self.counted)]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for claim in self.claims for note in claim.notes))


def answers(groups: Mapping[str, Sequence[Claim]]) -> Iterator[Answer]:
    for heading, claims in groups.items():
        if heading and sum(not claim.amendment for claim in claims) > 1:
            yield Answer(heading, claims)
        else:
            yield from (Answer("", [claim]) for claim in claims)
