"""The sentence that closes a comparison. It says what the tests allow, and no more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from replab.analysis.compare.columns import listed
from replab.analysis.compare.samples import Samples
from replab.analysis.statistics import ALPHA, NO_SPREAD

LEFT_OUT = {"failed": "Failed", "missing": "Missing", "not_finite": "Without a finite value"}
MOST_LOSSES_NAMED = 6


class Contrast(NamedTuple):
    """How one group fares against another."""

    group: str
    other: str
    #: Positive where `group` did better.
    advantage: float
    significant: bool
    figures: str
    #: What the pair lacks for a test, if anything.
    lacks: str = ""
    #: The inputs of which the two had different versions, if any.
    other_inputs: str = ""


def conclusion(
    samples: Samples,
    groups: pd.DataFrame,
    contrasts: Sequence[Contrast],
    baseline: str | None,
    leader: str,
    lead: str,
    scope: str,
    evidence: str,
) -> str:
    """Speaks of the baseline, or else of the leader.

    `lead` says in what that leads, `scope` what the tests count, and `evidence` is a noun for it, such as "seeds".
    """
    measured = groups["group"][groups["n"] > 0]
    if not contrasts:
        who = f"Only {measured.iloc[0]} has" if len(measured) else "No group has"
        who = "There is one group of" if list(measured) == ["all"] else who
        return f"{who} results for {samples.metric}, so there is nothing to compare."
    subject = baseline or leader
    own = sorted((each for each in contrasts if each.group == subject), key=lambda each: abs(each.advantage))
    beaten = [each for each in own if each.significant and each.advantage > 0]
    clauses = {
        "is worse than": [each for each in own if each.significant and each.advantage < 0][::-1],
        "is better than": beaten,
    }
    for each in (each for each in own if not each.significant):
        if each.other_inputs:
            verb = f"ran on another version of {each.other_inputs}, and so is called neither better nor worse, than"
        elif each.lacks:
            verb = f"cannot be tested, for lack of {each.lacks}, against"
        else:
            verb = f"cannot be told by these {evidence} from"
        clauses.setdefault(verb, []).append(each)
    said = [
        f"{verb} {listed([f'{found[0].other} ({found[0].figures})', *(each.other for each in found[1:])])}"
        for verb, found in clauses.items()
        if found
    ]
    if baseline:
        subject = f"the baseline {subject}"
    elif len(beaten) == len(groups) - 1 > 1 and not samples.across:  # Over tasks, measures may disagree on the leader.
        subject += " is best: it"
    elif len(own) > 1 and lead:
        subject += f" {lead}, and"
    lost = groups[list(LEFT_OUT)].to_numpy().sum()
    rest = f", not counting {lost} of {lost + groups['n'].sum()} runs with no result" if lost else ""
    flattered = _flattered(groups, contrasts)
    but = f" But {listed(flattered, MOST_LOSSES_NAMED)}, which may account for that lead." if flattered else ""
    opening = f"Taking {'lower' if samples.lower_is_better else 'higher'} {samples.metric} as better, {scope}"
    return f"{opening}{subject} {'; and '.join(said)}{rest}.{but}"


def advice(groups: pd.DataFrame, contrasts: Sequence[Contrast]) -> list[str]:
    """What would settle a doubt that the conclusion names."""
    lines = []
    if _flattered(groups, contrasts):
        lines.append("--worst VALUE scores the runs that were lost.")
    if any(each.other_inputs for each in contrasts):
        lines.append("To compare groups whose inputs differ, launch the older ones again, or do so with code=keep.")
    return lines


def lead_of(scores: pd.Series, is_leader: pd.Series, measure: str) -> str:
    """Such as "has the highest mean". It is empty unless the leader has the highest of the scores."""
    first = is_first(scores)
    if not (first & is_leader).any():
        return ""
    return f"{'has' if first.sum() == 1 else 'shares'} {measure}"


def is_first(scores: pd.Series) -> pd.Series:
    """Which scores are the highest, but for rounding."""
    return pd.Series(np.isclose(scores, scores.max(), rtol=NO_SPREAD, atol=0), scores.index)


def left_out_notes(groups: pd.DataFrame) -> list[str]:
    notes = []
    for column, text in LEFT_OUT.items():
        if counts := [f"{count} of {name}" for name, count in groups[["group", column]].to_numpy() if count]:
            notes.append(f"{text}, and left out: {listed(counts)}.")
    return notes


def p_text(p: float) -> str:
    """Never rounded up to ALPHA or down to it."""
    return "-" if pd.isna(p) else f"{p:.5g}" if float(f"{p:.2g}") == ALPHA else f"{p:.2g}"


def _flattered(groups: pd.DataFrame, contrasts: Sequence[Contrast]) -> list[str]:
    """A group may look better only because its worst runs gave no result."""
    lost = dict(zip(groups["group"], groups[list(LEFT_OUT)].sum(axis=1), strict=True))
    runs = {name: lost[name] + n for name, n in zip(groups["group"], groups["n"], strict=True)}
    found = {
        a: f"{a} lost more seeds than {b} ({lost[a]} of {runs[a]} against {lost[b]} of {runs[b]})"
        for a, b, advantage, significant, *_ in contrasts
        if significant and advantage > 0 and (lost[a] > lost[b] or lost[a] * runs[b] > lost[b] * runs[a])
    }
    return list(found.values())
