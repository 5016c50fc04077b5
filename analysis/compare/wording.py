"""The sentence that closes a comparison. It says what the tests allow, and no more."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from replab.analysis.compare.columns import listed
from replab.analysis.statistics import ALPHA

LEFT_OUT = {"failed": "Failed", "missing": "Missing", "not_finite": "Without a finite value"}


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


def conclusion(
    metric: str,
    lower_is_better: bool,
    groups: pd.DataFrame,
    contrasts: Sequence[Contrast],
    baseline: str | None,
    leader: str,
    lead: str,
    scope: str = "",
) -> str:
    """Speaks of the baseline, or else of the leader. `lead` says in what it leads, and `scope` on which tasks."""
    measured = groups["group"][groups["n"] > 0]
    if not contrasts:
        who = f"Only {measured.iloc[0]} has" if len(measured) else "No group has"
        who = "There is one group of" if list(measured) == ["all"] else who
        return f"{who} results for {metric}, so there is nothing to compare."
    subject = baseline or leader
    own = sorted((each for each in contrasts if each.group == subject), key=lambda each: abs(each.advantage))
    beaten = [each for each in own if each.significant and each.advantage > 0]
    clauses = {
        "is worse than": [each for each in own if each.significant and each.advantage < 0][::-1],
        "is better than": beaten,
        "cannot be told by these results from" if scope else "cannot be told by these seeds from": [
            each for each in own if not each.significant and not each.lacks
        ],
    }
    for lacks in ("seeds", "any spread"):
        clauses[f"cannot be tested, for lack of {lacks}, against"] = [each for each in own if each.lacks == lacks]
    said = [
        f"{verb} {listed([f'{found[0].other} ({found[0].figures})', *(each.other for each in found[1:])])}"
        for verb, found in clauses.items()
        if found
    ]
    if baseline:
        subject = f"the baseline {subject}"
    elif len(beaten) == len(groups) - 1 > 1 and not scope:  # Over tasks, another measure may have another leader.
        subject += " is best: it"
    elif len(own) > 1 and lead:
        subject += f" {lead}, and"
    lost = groups[list(LEFT_OUT)].sum(axis=1).set_axis(groups["group"])
    runs = lost + groups.set_index("group")["n"]
    rest = f", not counting {lost.sum()} of {runs.sum()} runs with no result" if lost.any() else ""
    opening = f"Taking {'lower' if lower_is_better else 'higher'} {metric} as better, {scope}"
    return f"{opening}{subject} {'; and '.join(said)}{rest}.{_survivors(contrasts, lost, runs)}"


def left_out_notes(groups: pd.DataFrame) -> list[str]:
    notes = []
    for column, text in LEFT_OUT.items():
        if counts := [f"{count} of {name}" for name, count in groups[["group", column]].to_numpy() if count]:
            notes.append(f"{text}, and left out: {listed(counts)}.")
    return notes


def p_text(p: float) -> str:
    """Never rounded up to ALPHA or down to it."""
    return "-" if pd.isna(p) else f"{p:.5g}" if float(f"{p:.2g}") == ALPHA else f"{p:.2g}"


def _survivors(contrasts: Sequence[Contrast], lost: pd.Series, runs: pd.Series) -> str:
    """A group may look better only because its worst runs gave no result."""
    flattered = {
        a: f"{a} lost more seeds than {b} ({lost[a]} of {runs[a]} against {lost[b]} of {runs[b]})"
        for a, b, advantage, significant, *_ in contrasts
        if significant and advantage > 0 and (lost[a] > lost[b] or lost[a] * runs[b] > lost[b] * runs[a])
    }
    advice = "which may account for that lead; --worst VALUE scores the lost ones"
    return f" But {listed(flattered.values(), len(flattered))}, {advice}." if flattered else ""
