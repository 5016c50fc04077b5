"""A line of the first screen: a claim, or a group of claims with one answer of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from replab.analysis.verdicts import Claim, Grade

WORST_FIRST = ("not_reproduced", "not_supported", "incomplete", "unverified", "supported", "reproduced")


class Answer:
    def __init__(self, heading: str, claims: Sequence[Claim]) -> None:
        self.heading, self.claims = heading, claims
        current = [claim for claim in claims if not claim.superseded] or claims
        self.counted = [claim for claim in current if not claim.amendment] or current
        #: The first of these is the group's verdict.
        self.tally = Counter(sorted((claim.verdict for claim in self.counted), key=WORST_FIRST.index))
        grades = [claim.grade for claim in self.counted if claim.grade]
        grades += [Grade.LOCAL] if grades and "incomplete" in self.tally else []
        self.grade = min(grades, key=list(Grade).index, default=None)
        deciding = [claim for claim in self.counted[1:] if claim.verdict == next(iter(self.tally))]
        #: The rows that show before the line is opened.
        self.leading = [self.counted[0], *deciding[:1], *(claim for claim in current if claim not in self.counted)]
        self.notes = list(dict.fromkeys(note for claim in claims for note in claim.notes))


def answers(groups: Mapping[str, Sequence[Claim]]) -> Iterator[Answer]:
    for heading, claims in groups.items():
        several = heading and sum(not claim.amendment for claim in claims) > 1
        yield from [Answer(heading, claims)] if several else (Answer("", [claim]) for claim in claims)
