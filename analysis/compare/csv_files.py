"""Reads results from CSV files, as people save them and tools export them. What is ambiguous is refused."""

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd

from replab.analysis.compare.columns import INDEX, find_name, listed, seed_column, status_column
from replab.analysis.compare.conditions import where
from replab.launchers.model.errors import InputError, require

MAX_MEGABYTES = 5
MAX_VALUES = 100_000
MAX_COLUMNS = 1000
NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "none")
NUMBER = r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)"
#: A number whose comma cannot be a thousands separator.
DECIMAL_COMMA = r"(?i)[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+(e[+-]?\d+)?"
STEP = re.compile(r"(?i)(.*[/_])?(step|timesteps|epoch|iteration)")


def read_runs(
    paths: Sequence[Path],
    metric: str | None,
    by: Sequence[str] = (),
    across: str | None = None,
    seed: str | None = None,
    status: str | None = None,
    condition: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """One row for each run. A long file has that already. A wide one, with no `metric`, has a column for each group."""
    require(metric or not by, "--by needs --metric, the column of results. A wide file needs neither")
    require(len({path.resolve() for path in paths}) == len(paths), "a file is given twice")
    size = sum(path.stat().st_size for path in paths if path.is_file())
    require(size <= MAX_MEGABYTES * 1e6, f"the files hold {size:,} bytes, and the limit is {MAX_MEGABYTES} MB")
    named = [name for name in (metric, *by, across, seed, status) if name and name != "none"]
    files = {str(path): read_table(path, separator, named) for path in paths}
    table = pd.concat(files)
    seeds = seed_column(table, seed, named)
    labels = [name for name in (across, seeds, status_column(table, status, named)) if name]
    results = [metric] if metric else [name for name in table if name not in labels and not INDEX.fullmatch(name)]
    require(results, "the files have no column of results")
    count = table[results].count().sum()
    require(count <= MAX_VALUES, f"the files hold {count:,} values, and the limit is {MAX_VALUES:,}")
    decimal = decimal or decimal_mark(table[results])
    if condition:
        table = table[where(table.apply(_typed, decimal=decimal), condition, [metric or ""])]
    if not by:
        _refuse_curves(table, named)
    if seeds:
        text = (
            table[seeds].mask(table[seeds].str.lower().isin(NO_VALUE)).dropna().str.replace(r"[.,]0$", "", regex=True)
        )
        whole = text.str.fullmatch(r"-?\d+")
        _refuse(text[~whole & (seeds == "seed") & (not seed)], "is not a whole number")
        table = table.assign(**{seeds: text.mask(whole, text[whole].map(lambda digits: str(int(digits))))})
    if metric:
        return table.assign(**{metric: numbers(table[metric], decimal)}).reset_index(drop=True)
    # Where the files have different columns, a group has no run in the rows of those that lack it.
    groups = {name: table[name][[name in files[file] for file, _ in table.index]] for name in results}
    return _long(groups, table[labels], decimal)


def _long(columns: Mapping[str, pd.Series], labels: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """A wide file's columns of results below one another, each beside its rows' seeds, tasks and status."""
    advice, groups = ". A file with a row for each run needs --metric and --by", list(columns)
    runs = pd.concat(
        labels.loc[column.index].assign(cell=name, value=numbers(column, decimal, advice))
        for name, column in columns.items()
    )
    if "seed" in labels:
        twice = runs.duplicated(["cell", *labels]) & runs["seed"].notna()
        _refuse(runs["seed"][twice.to_numpy()], f"comes twice, and those results are not independent{advice}")
    runs = runs.assign(cell=pd.Categorical(runs["cell"], groups)).reset_index(drop=True)
    first = runs["value"][runs["cell"] == groups[0]]
    counts_rows = len(first) > 2 and (first.diff().iloc[1:] == 1).all()
    notes = [f"{groups[0]} is read as a group. If it only counts the rows, name it index."] if counts_rows else []
    runs.attrs = {"metrics": ["value"], "by": ["cell"], "notes": notes}
    runs.attrs["roles"] = {"results": listed(groups, 8), "groups": None}
    return runs


def read_table(path: Path, separator: str | None = None, named: Sequence[str] = ()) -> pd.DataFrame:
    """Every cell as text, or NaN where it is empty. The file must have the `named` columns, in any letter case."""
    header, *rows = _rows(path, separator)
    line = ",".join(header)[:60]
    cells = pd.DataFrame(rows, columns=header, dtype=object)
    cells = cells.loc[:, (cells != "").any().to_numpy() | (cells.columns != "")]
    names = ["seed" if name.lower() == "seed" else name for name in cells]
    require(rows, f"{path} has no rows below a header")
    require(all(names[1:]), f"{path}: a column has no name in {line!r}; name it, or remove a title above the header")
    only_numbers = all(map(_is_number, names))
    require(not only_numbers, f"{path} has no header: {line!r} holds only numbers. Name a group lr=0.1, not 0.1")
    names[0] = names[0] or "Unnamed: 0"
    require(len(set(names)) == len(names), f"{path}: two columns have one name in {line!r}")
    # Outside an index, `mean` or `sum` may well be a group.
    summary = "total|sum|mean|average|median|std" if INDEX.fullmatch(names[0]) else "total"
    require(
        not cells.iloc[:, 0].str.fullmatch(f"(?i){summary}").any(), f"{path} has a row of totals or means; remove it"
    )
    renamed = {find_name(name, names, "column", f" in the first line of {path}"): name for name in named}
    return cells.where(cells != "").set_axis(names, axis=1).rename(columns=renamed)


def _rows(path: Path, separator: str | None) -> list[list[str]]:
    """The header and the rows below it, all of one length."""
    require(path.is_file(), f"{path} is not a file")
    require(path.stat().st_size <= MAX_MEGABYTES * 1e6, f"{path} is over the limit of {MAX_MEGABYTES} MB")
    try:
        lines = [f"{line}\n" for line in path.read_text("utf-8-sig").split("\n")]
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    require(len(lines) <= MAX_VALUES + 2, f"{path} is over the limit of {MAX_VALUES:,} rows")
    start = _header_line(lines)
    separator = separator or max(",;\t|", key=re.sub('"[^"]*"', "", lines[start]).count)
    require(len(separator) == 1, f"--separator must be one character or 'tab', not {separator!r}")
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=separator != " ", strict=True)
    rows: list[list[str]] = []
    try:
        for cells in reader:
            # Names that look the same must be one group.
            row = [unicodedata.normalize("NFC", re.sub(r"[\s\x00-\x1f]+", " ", cell).strip()) for cell in cells]
            require(len(row) <= MAX_COLUMNS, f"{path} is over the limit of {MAX_COLUMNS:,} columns")
            if any(row) and rows and len(row) != len(rows[0]):
                causes = "a missing cell" if len(row) < len(rows[0]) else "a title above the header or a decimal comma"
                raise InputError(
                    f"{path}: line {start + reader.line_num} has {len(row)} cells, and the header has {len(rows[0])}. "
                    f"Look for {causes}, or give another --separator"
                )
            rows += [row] if any(row) else []
    except csv.Error as error:
        raise InputError(
            f"{path}: line {start + reader.line_num} cannot be read ({error}); look for a stray quote"
        ) from error
    require(rows, f"{path} is empty")
    return rows


def _header_line(lines: Sequence[str]) -> int:
    """The first line that is no comment. A line with # is the header itself if the one below it holds numbers."""
    filled = [number for number, line in enumerate(lines) if line.strip()] or [0]
    for number, below in pairwise(filled):
        has_numbers = not lines[below].startswith("#") and any(map(_is_number, re.split("[,;\t|]", lines[below])))
        if has_numbers or not lines[number].startswith(("#", '"#', "sep=")):
            return number
    return filled[-1]


def _refuse_curves(table: pd.DataFrame, named: Sequence[str]) -> None:
    steps = [name for name in table if STEP.fullmatch(name) and name not in named]
    counts = [pd.to_numeric(table[name], errors="coerce").dropna() for name in steps]
    rising = any(count.nunique() > 2 and count.is_monotonic_increasing for count in counts)
    require(
        not rising and not any(name.endswith(("__MIN", "__MAX")) for name in table),
        f"{table.index[0][0]} holds curves, and not results: its rows are steps of the same runs. "
        "Export a table with one row for each run",
    )


def decimal_mark(cells: pd.DataFrame) -> str:
    """A comma where some number can be read in no other way."""
    return "," if any(cells[name].dropna().str.fullmatch(DECIMAL_COMMA).any() for name in cells) else "."


def numbers(column: pd.Series, decimal: str, advice: str = "") -> pd.Series:
    text = _with_decimal_point(column, decimal).dropna()
    bad = column[text.index][~text.str.fullmatch(NUMBER)]
    marks = bad[bad.str.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?")]
    _refuse(marks, "has another decimal mark or a thousands separator: --decimal names the mark; remove any other")
    _refuse(bad, f"is not a number{advice}")
    return text.astype(float).reindex(column.index)


def _typed(column: pd.Series, decimal: str) -> pd.Series:
    """Numbers or truth values where every cell is one, for --where."""
    text = _with_decimal_point(column, decimal)
    if text.dropna().str.fullmatch(NUMBER).all():
        return text.astype(float)
    if text.dropna().str.fullmatch("(?i)true|false").all():
        return text.str.lower().map({"true": True, "false": False})
    return column.fillna("")


def _with_decimal_point(column: pd.Series, decimal: str) -> pd.Series:
    marks = str.maketrans("−,.", "-.,") if decimal == "," else str.maketrans("−", "-")
    return column.map(lambda cell: None if cell.lower() in NO_VALUE else cell.translate(marks), "ignore").astype(object)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(NUMBER, text.strip(' "\n').replace(",", ".")))


def _refuse(cells: pd.Series, reason: str) -> None:
    if len(cells):
        raise InputError(f"{cells.index[0][0]}: {cells.iloc[0][:40]!r} in the column {cells.name!r} {reason}")
