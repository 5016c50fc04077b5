"""How a bundle's tables differ from those that its raw rows give today, and whether a correction can explain it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from replab.launchers.evidence.files import sha256_of
from replab.launchers.terminal.lists import abridged

CLAIMS = "claims.csv"
#: Another release may word these differently.
PROSE = {
    *("reason", "assumptions", "deviations", "code", "notes"),
    *("amendments", "gaps", "cell", "treated", "machine_kind"),
}
#: In the table of claims, what a verdict is decided on.
FIGURES = ("measured", "p", "t", "n", "level")


class Difference(NamedTuple):
    text: str
    #: Whether better statistics could have caused it. They change no observation, and no verdict without its figures.
    may_be_corrected: bool = False


def differences(claimed: Path, derived: Path) -> Iterator[Difference]:
    """Of the tables that both folders have."""
    for path in sorted(derived.glob("*.csv")):
        theirs = claimed / path.name
        if not theirs.exists() or sha256_of(theirs) == sha256_of(path):
            continue
        try:
            old, new = (pd.read_csv(file, dtype=str, keep_default_na=False) for file in (theirs, path))
        except ValueError:
            yield Difference(f"{path.name} is not a readable table")
            continue
        yield from _in_claims(old, new) if path.name == CLAIMS else _in_table(path.name, old, new)


def _in_claims(old: pd.DataFrame, new: pd.DataFrame) -> Iterator[Difference]:
    said, got = (list(table.get("claim", [])) for table in (old, new))
    if said != got:
        yield Difference(f"{CLAIMS} has the claims {abridged(said)}, and the raw rows give {abridged(got)}")
        return
    changes = _changes(old, new)
    for row, claim in enumerate(got):
        columns = [column for column, changed in changes.items() if changed[row]]
        if columns:
            values = "; ".join(_both_values(column, old[column][row], new[column][row]) for column in columns)
            yield Difference(f"{claim}: {values}", any(column in FIGURES for column in columns))


def _in_table(name: str, old: pd.DataFrame, new: pd.DataFrame) -> Iterator[Difference]:
    is_derived = "attempt_id" not in new
    if len(old) != len(new):
        yield Difference(f"{name} has {len(old)} rows, and the raw rows give {len(new)}", is_derived)
        return
    for column, changed in _changes(old, new).items():
        if changed.any():
            row = int(changed.argmax())
            values = _both_values(column, old[column][row], new[column][row])
            yield Difference(f"{name} differs in {changed.sum()} rows. In row {row + 1}, {values}", is_derived)


def _changes(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each column, which rows differ. Another SciPy may round the last digits of a statistic differently."""
    changes = {}
    for column in (name for name in old if name in new and name not in PROSE):
        before, now = (pd.to_numeric(table[column], errors="coerce").to_numpy(float) for table in (old, new))
        changes[column] = (old[column] != new[column]).to_numpy() & ~np.isclose(before, now, rtol=1e-9, atol=0)
    return changes


def _both_values(column: str, before: str, now: str) -> str:
    return f"{column} is {before or 'empty'} in the bundle, and {now or 'empty'} by its raw rows"
