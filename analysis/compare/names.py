"""The names of groups: by the keys that make them, and as --label changes them."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from replab.analysis.compare.columns import find_name
from replab.analysis.compare.grids import row_numbers
from replab.analysis.compare.request import Labels
from replab.launchers.model.errors import require


def texts(column: pd.Series) -> pd.Series:
    """Each value as one would type it in an override, or None."""
    # pandas turns a column of integers into floats where some row lacks the key.
    whole = column.dtype.kind == "f" and column.hasnans and (column.dropna() % 1 == 0).all()

    def text(value: float) -> str:
        return str(value).lower() if isinstance(value, bool) else str(int(value) if whole else value)

    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pd.Series([None if absent else text(value) for value, absent in pairs], column.index, object)


def group_names(settings: pd.DataFrame) -> list[str]:
    """Such as `lr=0.1 size=8`, without the keys that a row lacks."""
    if settings.columns.empty:
        return ["all"] * len(settings)
    prefixes = ["" if list(settings) == ["cell"] else f"{key}=" for key in settings]
    names = (
        " ".join(prefix + text for prefix, text in zip(prefixes, row, strict=True) if text is not None)
        for row in zip(*(texts(settings[key]) for key in settings), strict=True)
    )
    return [name or f"{prefixes[0]}null" for name in names]


def short_name(settings: pd.DataFrame, group: str) -> str:
    """`PPO` for `method=PPO`. A number or a truth value would say too little without its key."""
    value = group.removeprefix(f"{settings.columns[0]}=") if len(settings.columns) == 1 else ""
    return value if re.match(r"(?i)(?!(true|false|null)$)[^\W\d]", value) else group


def naming_keys(
    frame: pd.DataFrame, keys: Sequence[str], fixed: Sequence[str] = (), tuned: Sequence[str] = ()
) -> list[str]:
    """The keys that the `fixed` ones and those before them do not determine. Names come first, and tuned keys last."""

    def priority(key: str) -> tuple[int, ...]:
        # A setting that was chosen for each task has more values than the key that names the method.
        values = frame[key].nunique(dropna=False) if fixed else 0
        return key in tuned, key.split(".")[-1] != "name", values, frame[key].isna().any(), key.count(".")

    kept, count = list[str](), row_numbers(frame, fixed).max()
    for key in sorted(keys, key=priority):
        if (finer := row_numbers(frame, [*fixed, *kept, key]).max()) > count:
            kept.append(key)
            count = finer
    return kept


def new_names(labels: Labels, settings: pd.DataFrame, others: Collection[str]) -> dict[str, str]:
    """Each label by its old name. That is a group of `settings`, a key, a value, a `key=value`, or one of `others`."""
    if not labels:
        return {}
    values = [(key, value) for key in settings for value in settings[key].dropna().unique()]
    known = {*settings.index, *settings, *others, *(value for _, value in values), *map("=".join, values)}
    if isinstance(labels, Mapping):
        pairs = [(str(old).lower() if isinstance(old, bool) else str(old), str(new)) for old, new in labels.items()]
    else:
        pairs = [_split(text, known) for text in ([labels] if isinstance(labels, str) else labels)]
    for old, new in pairs:
        require(new.strip(), f"--label gives {old} an empty name")
    return {find_name(old, sorted(known), "group, key, value or metric", " for --label"): new for old, new in pairs}


def relabelled(settings: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    """The same rows, with the labels in their index, their keys and their values."""
    if not labels:
        return settings
    columns = {
        labels.get(key, key): [labels.get(f"{key}={value}", labels.get(value, value)) for value in settings[key]]
        for key in settings
    }
    require(len(columns) == len(settings.columns), "--label gives two keys one name")
    renamed = pd.DataFrame(columns, range(len(settings)), dtype=object)
    names = [labels.get(old, new) for old, new in zip(settings.index, group_names(renamed), strict=True)]
    require(len(set(names)) == len(names), "--label gives two groups one name")
    return renamed.set_axis(pd.Index(names, dtype=object))


def sortable(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    codes, values = pd.factorize(column, use_na_sentinel=False)
    numbers = pd.to_numeric(pd.Series(values), errors="coerce")
    if numbers.count() == pd.Series(values).count():
        return pd.Series(np.take(numbers.to_numpy(float, na_value=np.nan), codes), column.index)
    return column.astype(str)


def _split(text: str, known: Collection[str]) -> tuple[str, str]:
    """A group's name has = in it too, so the old name is the longest start that is known."""
    splits = [(text[:place], text[place + 1 :]) for place, character in enumerate(text) if character == "="]
    require(splits, f"--label takes OLD=NEW, not {text!r}")
    return next((pair for pair in reversed(splits) if pair[0] in known), splits[-1])
