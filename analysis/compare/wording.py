"""What a comparison allows one to say, and what limits it."""

import pandas as pd

from replab.analysis.compare.interval import estimate_text
from replab.analysis.compare.samples import listed
from replab.analysis.statistics import ALPHA

FEW_SEEDS = 5
LEFT_OUT = {"failed": "Failed", "missing": "Missing", "not_finite": "Without a finite value"}


def leader(groups: pd.DataFrame, sign: int) -> str:
    """The best mean. A lone result, such as a fixed policy's, does not lead groups that can be tested."""
    several = groups["n"] > 1
    return groups["group"][(sign * groups["mean"][several | (several.sum() < 2)]).idxmax()]


def conclusion(metric: str, groups: pd.DataFrame, pairs: pd.DataFrame, baseline: str | None, sign: int) -> str:
    """One sentence. A group is better than another only where Holm's p is under ALPHA."""
    measured = groups[groups["n"] > 0]
    if pairs.empty:
        who = f"Only {measured['group'].iloc[0]}" if len(measured) else "No group"
        return f"{who} has results for {metric}, so there is nothing to compare."
    pivot = baseline or leader(groups, sign)
    flipped = pairs.assign(a=pairs["b"], b=pairs["a"], mean_difference=-pairs["mean_difference"])
    both = pd.concat([pairs, flipped.assign(ci_low=-pairs["ci_high"], ci_high=-pairs["ci_low"])], ignore_index=True)
    own = both[both["a"] == pivot].sort_values("mean_difference", key=abs, kind="stable")
    sure, ahead, untested = own["p_holm"] < ALPHA, sign * own["mean_difference"] > 0, own["p"].isna()
    alone = own[["n_a", "n_b"]].min(axis=1) < 2
    clauses = {
        "is worse than": own[sure & ~ahead][::-1],
        "is better than": own[sure & ahead],
        "cannot be told by these seeds from": own[~sure & ~untested],
        "cannot be tested, for lack of seeds, against": own[alone],
        "cannot be tested, for lack of any spread, against": own[untested & ~alone],
    }
    said = [f"{verb} {_against(rows)}" for verb, rows in clauses.items() if len(rows)]
    if baseline:
        subject = f"the baseline {pivot}"
    elif len(groups) > 2 and len(measured) == len(groups) and (sure & ahead).all():
        subject = f"{pivot} is best: it"
    elif len(own) > 1 and pivot == groups["group"][(sign * groups["mean"]).idxmax()]:
        subject = f"{pivot} has the {'highest' if sign > 0 else 'lowest'} mean, and"
    else:
        subject = pivot
    left_out = groups[list(LEFT_OUT)].to_numpy().sum()
    rest = f", not counting {left_out} of {left_out + groups['n'].sum()} runs with no result" if left_out else ""
    return f"Taking {'higher' if sign > 0 else 'lower'} {metric} as better, {subject} {'; and '.join(said)}{rest}."


def caveats(groups: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    notes = []
    for column, text in LEFT_OUT.items():
        if counts := [f"{count} of {name}" for name, count in groups[["group", column]].to_numpy() if count]:
            notes.append(f"{text}, and left out: {listed(counts)}.")
    if len(small := groups["group"][groups["n"].between(1, FEW_SEEDS - 1)]):
        notes.append(f"Too small to trust an interval, with under {FEW_SEEDS} results: {listed(small)}.")
    sizes = groups.set_index("group")["n"]
    unmatched = pairs["shared_seeds"].lt(pairs["a"].map(sizes)) | pairs["shared_seeds"].lt(pairs["b"].map(sizes))
    for text, rows in {
        "Paired on the seeds that both have, without the others": pairs[pairs["paired"] & unmatched],
        "Tested as independent, since too few seeds are shared": pairs[
            ~pairs["paired"] & pairs["p"].notna() & (pairs["shared_seeds"] > 0)
        ],
    }.items():
        if len(rows):
            notes.append(f"{text}: {listed(f'{row.a} with {row.b}' for row in rows.itertuples())}.")
    return notes


def p_text(p: float) -> str:
    """Never rounded up to ALPHA or down to it."""
    return "-" if pd.isna(p) else f"{p:.5g}" if float(f"{p:.2g}") == ALPHA else f"{p:.2g}"


def _against(rows: pd.DataFrame) -> str:
    """The groups, with the figures of the first."""
    first = rows.iloc[0]
    difference, interval = estimate_text(*first[["mean_difference", "ci_low", "ci_high"]])
    figures = f"difference {difference}"
    if pd.notna(first["p"]):
        test = "paired t-test" if first["paired"] else "Welch's test"
        figures += f", 95% interval {interval}, {test}, Holm p = {p_text(first['p_holm'])}"
    return listed([f"{first['b']} ({figures})", *rows["b"].iloc[1:]])
