"""Anyone's results. What could be read in two ways is refused, with the cause."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from replab.analysis.compare.samples import Samples, grouped, require_among, where
from replab.launchers.errors import InputError, require

MAX_MEGABYTES = 5
MAX_VALUES = 100_000
MAX_COLUMNS = 1000
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none")
#: In a wide file these columns count the rows, and are no groups.
INDEX = re.compile(r"unnamed: \d+|index|id|#|row|run|run[_ ]id|trial|repeat|repetition", re.IGNORECASE)
NUMBER = r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"


def read_samples(
    paths: Sequence[Path],
    metric: str | None = None,
    by: Sequence[str] | None = None,
    condition: str | None = None,
    separator: str = ",",
    decimal: str = ".",
) -> Samples:
    """Long files have a `metric` column and `by` columns. Wide ones have a column for each group."""
    require(bool(metric) == bool(by), "a long file needs both --metric and --by, and a wide file neither")
    require(len(separator) == 1, f"--separator must be one character or 'tab', not {separator!r}")
    for path in paths:
        require(path.is_file() and path.stat().st_size, f"{path} is not a file, or is empty")
    require(len({path.resolve() for path in paths}) == len(paths), "a file is given twice")
    size = sum(path.stat().st_size for path in paths)
    require(size <= MAX_MEGABYTES * 1e6, f"the files hold {size:,} bytes, and the limit is {MAX_MEGABYTES} MB")
    tables = {str(path): _read(path, separator) for path in paths}
    for name, table in tables.items():
        for column in [metric, *by] if metric and by else []:
            require_among(column, table.columns, "column", f" in the first line of {name}")
    table = pd.concat(tables)
    if condition:
        table = table[where(table.apply(_typed, decimal=decimal), condition, [metric or ""])]
    columns = [metric] if metric else [name for name in table if name != "seed" and not INDEX.fullmatch(name)]
    require(columns, "the files have no column of results")
    count = table[columns].count().sum()
    require(count <= MAX_VALUES, f"the files hold {count:,} values, and the limit is {MAX_VALUES:,}")
    if "seed" in table:
        seeds = table["seed"].dropna().str.replace(r"[.,]0$", "", regex=True)
        _refuse(seeds[~seeds.str.fullmatch(r"-?\d+")], "is not a whole number")
        table["seed"] = seeds.map(int).astype(str)
    else:
        table["seed"] = np.nan

    if metric and by:
        for key in by:
            _refuse(table.loc[table[key] == "", key], "names no group")
        others = [name for name in table if name != metric and not INDEX.fullmatch(name)]
        units = grouped(table, by, others).assign(value=_numbers(table[metric], decimal))
    else:
        advice = ". A long file needs --metric and --by"
        values = {name: _numbers(table[name].dropna(), decimal, advice) for name in columns}
        units = pd.concat(
            pd.DataFrame({"group": name, "seed": table["seed"].reindex(value.index), "value": value})
            for name, value in values.items()
        )
        twice = units.duplicated(["group", "seed"]) & units["seed"].notna()
        _refuse(units["seed"][twice.to_numpy()], f"comes twice, and those results are not independent{advice}")
    units["status"] = np.where(units["value"].isna(), "missing", "succeeded")
    first = units["value"][(units["group"] == columns[0]).to_numpy()]
    counts_rows = not metric and len(first) > 2 and (first.diff().iloc[1:] == 1).all()
    notes = [f"{columns[0]} is read as a group. If it only counts the rows, name it index."] if counts_rows else []
    return Samples(metric or "value", units.reset_index(drop=True), notes=notes)


def _read(path: Path, separator: str) -> pd.DataFrame:
    """Every cell as text, under the names in the first line."""
    try:
        text = path.read_text("utf-8-sig")
        lines = text.split("\n")
        small = len(lines) <= MAX_VALUES + 2 and max(line.count(separator) for line in lines) < MAX_COLUMNS
        require(small, f"{path} is over the limit of {MAX_VALUES:,} rows or {MAX_COLUMNS:,} columns")
        # The Python engine refuses broken quotes, which the C engine reads as something else.
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
            engine="python",
        )
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except ValueError as error:
        causes = "a title above the header, another separator (--separator), a decimal comma or a stray quote"
        raise InputError(f"{path} is not one table ({error}): look for {causes}") from error
    line = separator.join(cells.iloc[0].fillna(""))[:60]
    if len(cells.columns) == 1 and (other := re.search(r"[;,\t|]", line)):
        fix = "tab" if other[0] == "\t" else repr(other[0])
        raise InputError(f"{path} starts with {line!r}: give --separator {fix}, or remove a title above the header")
    # Names that look the same must be one group.
    cells = cells.fillna("").replace(r"[\s\x00-\x1f]+", " ", regex=True)
    cells = cells.apply(lambda column: column.str.strip().str.normalize("NFC"))
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any()]
    require(len(cells) > 1, f"{path} has no rows below a header")
    names = ["seed" if name.lower() == "seed" else name for name in cells.iloc[0]]
    require(all(names[1:]), f"{path}: a column has no name in {line!r}; name it, or remove a title above the header")
    is_number = pd.Series(names).str.replace(",", ".").str.fullmatch(NUMBER)
    require(not is_number.all(), f"{path} has no header: {line!r} holds only numbers. Name a group lr=0.1, not 0.1")
    names[0] = names[0] or "Unnamed: 0"
    require(len(set(names)) == len(names), f"{path}: two columns have one name in {line!r}")
    table = cells.iloc[1:].set_axis(names, axis=1)
    first = table[names[0]]
    # Outside an index, `mean` or `sum` may well be a group.
    summary = "total|sum|mean|average|median|std" if INDEX.fullmatch(names[0]) else "total"
    require(not first.str.fullmatch(f"(?i){summary}").any(), f"{path} has a row of totals or means; remove it")
    return table


def _numbers(column: pd.Series, decimal: str, advice: str = "") -> pd.Series:
    text = _with_decimal_point(column, decimal)
    bad = column[text.notna() & ~text.str.fullmatch(NUMBER)]
    marks = bad[bad.str.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?")]
    _refuse(marks, "has a decimal comma or a thousands separator: --decimal names the decimal mark; remove any other")
    _refuse(bad, f"is not a number{advice}")
    return text.astype(float)


def _typed(column: pd.Series, decimal: str) -> pd.Series:
    """Numbers or truth values where every cell is one, for --where."""
    text = _with_decimal_point(column, decimal)
    if text.str.fullmatch("(?i)true|false").all():
        return text.str.lower() == "true"
    return text.astype(float) if text.dropna().str.fullmatch(NUMBER).all() else column


def _with_decimal_point(column: pd.Series, decimal: str) -> pd.Series:
    text = column.mask(column.str.lower().isin(NO_VALUE)).str.replace("−", "-")
    return text.str.translate(str.maketrans(",.", ".,")) if decimal == "," else text


def _refuse(cells: pd.Series, reason: str) -> None:
    if len(cells):
        raise InputError(f"{cells.index[0][0]}: {cells.iloc[0][:40]!r} in the column {cells.name!r} {reason}")
