"""From a CSV file to a table of text: its header, its separator and its cells."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from replab.analysis.compare.cells import NUMBER
from replab.analysis.compare.columns import INDEX, find_name
from replab.launchers.model.errors import InputError, require

MAX_MEGABYTES = 250
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1000
#: A header is looked for in so many lines.
MAX_TITLE_LINES = 20
SEPARATORS = ",;\t|"


def read_table(path: Path, separator: str | None = None, named: Sequence[str] = ()) -> pd.DataFrame:
    """Every cell as text, or NaN where it is empty. The file must have the `named` columns, in any letter case."""
    lines = _lines(path)
    require(separator is None or len(separator) == 1, f"--separator must be one character or 'tab', not {separator!r}")
    first = _first_after_comments(lines)
    start = _first_after_title(lines, first, separator, named)
    header, columns = _columns(path, lines, start, separator or _separator_of(lines[start]))
    line = ",".join(header)[:60]
    kept = [(name, column) for name, column in zip(header, columns, strict=True) if name or column.notna().any()]
    names = ["seed" if name.lower() == "seed" else name for name, _ in kept]
    table = pd.DataFrame(dict(enumerate(column for _, column in kept))).dropna(how="all").reset_index(drop=True)
    require(len(table), f"{path} has no rows below a header")
    require(all(names[1:]), f"{path}: a column has no name in {line!r}; name it, or remove a title above the header")
    only_numbers = all(map(_is_number, names))
    require(not only_numbers, f"{path} has no header: {line!r} holds only numbers. Name a group lr=0.1, not 0.1")
    names[0] = names[0] or "Unnamed: 0"
    require(len(set(names)) == len(names), f"{path}: two columns have one name in {line!r}")
    # Outside an index, `mean` or `sum` may well be a group.
    sums = {"total", "sum", "mean", "average", "median", "std"} if INDEX.fullmatch(names[0]) else {"total"}
    has_sums = not sums.isdisjoint(map(str.lower, table[0].dropna().unique()))
    require(not has_sums, f"{path} has a row of totals or means; remove it")
    renamed = {find_name(name, names, "column", f" in the header of {path}"): name for name in named}
    table = table.set_axis(names, axis=1).rename(columns=renamed)
    table.attrs["notes"] = [f"{path}: the header is line {start + 1}, below a title."] if start > first else []
    return table


def _lines(path: Path) -> list[str]:
    require(path.is_file(), f"{path} is not a file")
    require(path.stat().st_size <= MAX_MEGABYTES * 1e6, f"{path} is over the limit of {MAX_MEGABYTES} MB")
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    require(any(map(_has_cells, lines)), f"{path} is empty")
    require(len(lines) <= MAX_ROWS + MAX_TITLE_LINES, f"{path} is over the limit of {MAX_ROWS:,} rows")
    return lines


def _columns(path: Path, lines: list[str], start: int, separator: str) -> tuple[list[str], list[pd.Series]]:
    """The header, and the cells below each of its names."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=separator != " ", strict=True)
    cells: list[str] = []
    try:
        header = next(reader)
        require(len(header) <= MAX_COLUMNS, f"{path} is over the limit of {MAX_COLUMNS:,} columns")
        width = len(header)
        for row in reader:
            if len(row) == width:
                cells += row
            elif any(map(_tidy, row)):
                causes = "a missing cell" if len(row) < width else "a title above the header or a decimal comma"
                raise InputError(
                    f"{path}: line {start + reader.line_num} has {len(row)} cells, and the header has {width}. "
                    f"Look for {causes}, or give another --separator"
                )
    except csv.Error as error:
        line = start + reader.line_num
        raise InputError(f"{path}: line {line} cannot be read ({error}); look for a stray quote") from error
    return list(map(_tidy, header)), [_column(cells[place::width]) for place in range(width)]


def _column(cells: list[str]) -> pd.Series:
    """Each distinct text is tidied once, since a long table has few of them in most columns."""
    texts = dict.fromkeys(cells)
    joined = "".join(texts)
    if joined.isascii() and joined.isprintable() and " " not in joined:
        tidied = {text: text or np.nan for text in texts}
    else:
        tidied = {text: _tidy(text) or np.nan for text in texts}
    return pd.Series(list(map(tidied.__getitem__, cells)), dtype=object)


def _tidy(cell: str) -> str:
    """Names that look the same must be one group."""
    return unicodedata.normalize("NFC", re.sub(r"[\s\x00-\x1f]+", " ", cell).strip())


def _first_after_comments(lines: Sequence[str]) -> int:
    """The first line that is no comment. A line with # is the header itself if the one below it holds numbers."""
    filled = (number for number, line in enumerate(lines) if _has_cells(line))
    last = next(number for number, line in enumerate(lines) if _has_cells(line))
    for number, last in pairwise(filled):
        has_numbers = not lines[last].startswith("#") and any(map(_is_number, re.split(f"[{SEPARATORS}]", lines[last])))
        if has_numbers or not lines[number].startswith(("#", '"#', "sep=")):
            return number
    return last


def _first_after_title(lines: Sequence[str], first: int, separator: str | None, named: Sequence[str]) -> int:
    """The first line with all the `named` columns, or else the first without numbers that is as wide as the next."""

    def cells(number: int, like: int) -> list[str]:
        delimiter = separator or _separator_of(lines[like])
        return list(map(_tidy, next(csv.reader([lines[number][:100_000]], delimiter=delimiter))))

    filled = [number for number in range(first, min(first + MAX_TITLE_LINES, len(lines))) if _has_cells(lines[number])]
    wanted = {name.casefold() for name in named}
    for number in filled if wanted else ():
        if wanted <= {cell.casefold() for cell in cells(number, number)}:
            return number
    for number, below in pairwise(filled):
        row = cells(number, number)
        if len(list(filter(None, row))) > 1 and len(row) == len(cells(below, number)):
            return first if any(map(_is_number, row)) else number
    return first


def _separator_of(line: str) -> str:
    return max(SEPARATORS, key=re.sub('"[^"]*"', "", line).count)


def _has_cells(line: str) -> bool:
    return bool(_tidy(line).strip(f' "{SEPARATORS}'))


def _is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text.strip(' "\n').replace(",", ".")))
