"""Finds the columns of a table by name, and those of seeds and status under the names that other tools give them."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

import pandas as pd

from replab.launchers.model.errors import InputError, require

#: Columns that only number or name the rows.
INDEX = re.compile(r"(?i)unnamed: \d+|index|id|#|row|run|run[_ ]id|trial|repeat|repetition|number")
#: As MLflow, Optuna, Ray Tune and Weights & Biases export them.
SEED = re.compile(r"(?i)((params|config|tags|user_attrs)[._/])?(.+[./])?(seed|random[_ ]seed|random_state)")
STATUS = re.compile(r"(?i)status|state")
STEP = re.compile(r"(?i)(.*[/_])?(step|timesteps|epoch|iteration)")
EXAMPLE = re.compile(r"(?i)(example|question|sample|item|doc|instance|problem)([_ ]?(id|idx|index))?|qid")
FOLD = re.compile(r"(?i)(.*[._/])?fold([_ ]?(id|idx|index))?")
SUCCEEDED = ("succeeded", "success", "finished", "complete", "completed", "done", "ok", "true")
UNFINISHED = ("missing", "interrupted", "running", "scheduled", "waiting", "pending", "queued")
FAILED = ("failed", "fail", "error", "crashed", "killed", "pruned")


def find_name(name: str, known: Iterable[str], kind: str, advice: str = "") -> str:
    """The known name that equals this one, if need be in another letter case."""
    names = list(known)
    found = [name] if name in names else [other for other in names if other.casefold() == name.casefold()]
    if len(found) != 1:
        closest = get_close_matches(name, names, n=8, cutoff=0)
        raise InputError(f"there is no {kind} {name!r}{advice}; the closest are {', '.join(closest)}")
    return found[0]


def seed_column(table: pd.DataFrame, named: str | None, taken: Collection[str] = ()) -> str | None:
    """The column that --seed names, or else the one whose name says that it holds seeds."""
    if named:
        return None if named == "none" else find_name(named, table, "column", " for --seed")
    if "seed" in table:
        return "seed"
    found = [name for name in table if name not in taken and SEED.fullmatch(name) and table[name].nunique() > 1]
    require(len(found) < 2, f"{listed(found)} may each hold the seeds: name one with --seed, or give --seed none")
    return found[0] if found else None


def status_column(table: pd.DataFrame, named: str | None, taken: Collection[str] = ()) -> str | None:
    """The column that --status names, or else one whose name and values say how each run ended."""
    if named:
        return None if named == "none" else find_name(named, table, "column", " for --status")
    found = (name for name in table if name not in taken and STATUS.fullmatch(name))
    return next((name for name in found if _words(table[name]).isin(SUCCEEDED + UNFINISHED + FAILED).any()), None)


def statuses(column: pd.Series) -> pd.Series:
    """`succeeded`, `missing` or `failed` for each row. An unknown word is a failure, and an empty cell is none."""
    words = _words(column)
    unknown = words[words.notna() & ~words.isin(SUCCEEDED + UNFINISHED + FAILED)].unique()
    require(
        words.isin(SUCCEEDED).any() or not len(unknown),
        f"the column {column.name} has {listed(map(repr, unknown))}, and no word that means success "
        f"({', '.join(SUCCEEDED)}): give --status none, and pick the rows with --where",
    )
    meanings = dict.fromkeys(unknown, "failed") | dict.fromkeys(FAILED, "failed") | dict.fromkeys(UNFINISHED, "missing")
    return words.map(lambda word: meanings.get(word, "succeeded"))


def listed(names: Iterable[str], most: int = 3) -> str:
    """Such as "a, b, c and 4 more"."""
    shown = list(names)
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _words(column: pd.Series) -> pd.Series:
    values = column.astype(object)
    return values.map({value: str(value).lower().strip(" .") for value in values.dropna().unique()})
