"""From a frame of units to named groups of values."""

import keyword
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import pandas as pd

from replab.launchers.errors import InputError, require, warn

MAX_GROUPS = 500
#: Larger values count as infinite: Welch's test overflows on them, and MLflow exports infinity as 1.797e308.
LARGEST = 1e75
#: Quoted text, a name in backticks, or a bare name, which may have dots.
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*)""")
CONSTANTS = {"true": "True", "false": "False"}


@dataclass
class Samples:
    """`units` has `group`, `seed` (NaN if unknown), `status` and `value`. Groups keep the order of their first rows."""

    metric: str
    units: pd.DataFrame
    lower_is_better: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        count = self.units["group"].nunique()
        require(count <= MAX_GROUPS, f"{count} groups are over the limit of {MAX_GROUPS}; narrow them with --where")
        self.units = self.units.assign(value=self.units["value"].mask(self.units["value"].abs() > LARGEST, math.inf))


def samples_of(frame: pd.DataFrame, metric: str | None = None, by: Sequence[str] | None = None) -> Samples:
    """Of a frame of planned units. The defaults are the study's main metric and the keys that differ."""
    metrics, config = frame.attrs["metrics"], [key for key in frame.attrs["config"] if key != "seed"]
    require(len(frame) and metrics, "no unit has a result yet")
    metric = metric or metrics[0]
    require_among(metric, metrics, "metric")
    for key in by or ():
        require_among(key, [column for column in frame if column not in metrics], "key")
    cells = frame.drop_duplicates("cell_id")
    differing = differing_keys(cells, config)
    keys = list(by or naming_keys(cells, differing) or ["cell"])
    units = grouped(frame, keys, config)
    if keys == ["cell"]:
        units["group"] = frame["cell"]
    units = units.join(frame[["status", "unit_id"]]).assign(value=frame[metric].astype(float))

    used = frame[frame[metric].notna()]
    by_group = used.groupby(units["group"], sort=False)
    # The options of one choice, such as `algo.name`, differ in their own keys as a matter of course.
    choices = tuple(key.removesuffix("name") for key in keys if key.endswith(".name"))
    unnamed = [key for key in differing if key not in keys and not key.startswith(choices)]
    notes = [f"The units also differ in {listed(unnamed)}."] if unnamed else []
    for text, found in {
        "Several cells are pooled in {}.": by_group["cell_id"].nunique() > 1,
        "Exploratory, so it tests no locked claim: {}.": by_group["exploratory"].any(),
        "Versions of the code are mixed within {}.": by_group["mixed_code"].any(),
    }.items():
        if found.any():
            notes.append(text.format("every group" if found.all() and len(found) > 1 else listed(found.index[found])))
    for column, kinds in {"code_version": "versions of the code", "machine_kind": "kinds of CPU"}.items():
        if (count := len(set(used[column]) - {""})) > 1:
            notes.append(f"The units ran on {count} {kinds}, which may account for a difference.")
    return Samples(metric, units, metric in frame.attrs["lower_is_better"], notes)


def grouped(frame: pd.DataFrame, keys: Sequence[str], others: Sequence[str]) -> pd.DataFrame:
    """Each row's `group` and `seed`, sorted by the keys. `others` may explain why a group has a seed twice."""
    keys = list(dict.fromkeys(keys))
    frame = frame.sort_values(keys, key=_sortable, kind="stable")
    parts = zip(*(_assignments(frame[key]) for key in keys), strict=True)
    names = [" ".join(filter(None, part)) or f"{keys[0]}=null" for part in parts]
    units = pd.DataFrame({"group": names, "seed": frame["seed"]}, index=frame.index)
    twice = units[units.duplicated(keep=False) & units["seed"].notna()]
    if len(twice):
        group, seed = twice.iloc[0]
        rows = frame[(units["group"] == group) & (units["seed"] == seed)]
        causes = naming_keys(rows, others) or naming_keys(rows, list(rows.filter(["cohort", "cell_id"])))
        advice = f"{listed(causes)} also differs: add it to --by, or pick one value with --where"
        raise InputError(
            f"{group} has seed {seed} more than once, and those results are not independent; "
            + (advice if causes else "remove the repeated rows")
        )
    return units


def differing_keys(frame: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [key for key in keys if frame[key].nunique(dropna=False) > 1]


def naming_keys(frame: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Those that the ones before them do not determine. Names come first, then keys that every row has."""
    kept: list[str] = []
    count = 1
    for key in sorted(keys, key=lambda key: (key.split(".")[-1] != "name", frame[key].isna().any(), key.count("."))):
        if (finer := len(frame[[*kept, key]].drop_duplicates())) > count:
            kept, count = [*kept, key], finer
    return kept


def where(frame: pd.DataFrame, condition: str, results: Sequence[str] = ()) -> pd.Series:
    """Which rows meet a condition in pandas' query syntax, in which dotted names need no backticks."""

    def quote(token: re.Match[str]) -> str:
        name = token[1] or token[2]
        if name is None or (name not in frame and keyword.iskeyword(CONSTANTS.get(name, name))):
            return CONSTANTS.get(token[0], token[0])
        require_among(name, frame.columns, "column", " (text in --where needs quotes)")
        if name in results:
            warn(f"--where picks units by their {name}, which biases the comparison")
        return f"`{name}`"

    expression = TOKEN.sub(quote, condition)
    try:
        chosen = frame.eval(expression, engine="python", local_dict={}, global_dict={})
    except Exception as error:  # pandas raises a dozen kinds.
        raise InputError(f"--where {condition!r} cannot be evaluated: {error}") from error
    is_condition = isinstance(chosen, pd.Series) and pd.api.types.is_bool_dtype(chosen)
    require(is_condition, f"--where {condition!r} is not a condition, such as 'degree == 3'")
    require(chosen.any(), f"nothing meets --where {condition!r}")
    return chosen.fillna(False)


def require_among(name: str, known: Iterable[str], kind: str, advice: str = "") -> None:
    names = list(known)
    if name not in names:
        closest = get_close_matches(name, names, n=8, cutoff=0)
        raise InputError(f"there is no {kind} {name!r}{advice}; the closest are {', '.join(closest)}")


def listed(names: Iterable[str], most: int = 3) -> str:
    shown = list(names)
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _assignments(column: pd.Series) -> list[str]:
    # pandas turns a column of integers into floats where some cell lacks the key.
    whole = column.dtype.kind == "f" and column.hasnans and (column.dropna() % 1 == 0).all()

    def text(value: float) -> str:
        return str(value).lower() if isinstance(value, bool) else str(int(value) if whole else value)

    return ["" if pd.isna(value) else f"{column.name}={text(value)}" for value in column.tolist()]


def _sortable(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column.astype(str)
