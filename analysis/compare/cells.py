"""What the text in a table's cells means. A column's index has each row's file first, and an empty cell is NaN."""

import math
import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pandas as pd

from replab.launchers.model.errors import InputError

NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "none")
NUMBER = re.compile(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
#: A number whose comma cannot be a thousands separator.
DECIMAL_COMMA = re.compile(r"(?i)[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+(e[+-]?\d+)?")
#: What follows a mean, as in 0.91 ± 0.02 or 0.91 (0.02).
SPREAD = re.compile(r"(?i)(?<=[\d%]) ?((±|\+/?-|\\pm) ?[\d.,]+(e[+-]?\d+)? ?%?|\((± ?)?[\d.,]+%?\))$")
TRUTH_VALUES = {"true": True, "false": False}
DECIMAL_POINT = {".": str.maketrans("−", "-"), ",": str.maketrans("−,.", "-.,")}


def decimal_mark(cells: pd.DataFrame) -> str:
    """A comma where some number can be read in no other way."""
    with_comma = (text for name in cells for text in _distinct(cells[name]) if "," in text)
    return "," if any(DECIMAL_COMMA.fullmatch(SPREAD.sub("", text).rstrip(" %")) for text in with_comma) else "."


def has_spreads(column: pd.Series) -> bool:
    texts = _distinct(column)
    return not _are_plain(texts) and any(map(SPREAD.search, texts))


def numbers(column: pd.Series, decimal: str, advice: str = "") -> pd.Series:
    """True and false are 1 and 0, and 91% is 91, if the whole column is written so. Raises InputError for any text."""
    codes, distinct = pd.factorize(column)
    texts = distinct.tolist()
    if decimal == "." and _are_plain(texts):
        try:
            return _spread_over(column, codes, list(map(float, texts)))
        except ValueError:
            pass  # The slower way below names the cell.
    plain = [
        None if text.lower() in NO_VALUE else SPREAD.sub("", text).translate(DECIMAL_POINT[decimal]) for text in texts
    ]
    given = [text for text in plain if text is not None]
    if all(text.lower() in TRUTH_VALUES for text in given):
        plain = [text and str(int(TRUTH_VALUES[text.lower()])) for text in plain]
    elif all(text.endswith("%") for text in given):
        plain = [text and text.removesuffix("%").rstrip() for text in plain]
    bad = [
        original for original, text in zip(texts, plain, strict=True) if text is not None and not NUMBER.fullmatch(text)
    ]
    marks = [text for text in bad if re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?", text)]
    reason = "has another decimal mark or a thousands separator: --decimal names the mark; remove any other"
    refuse(column[column.isin(marks)], reason)
    refuse(column[column.isin(bad)], f"is not a number{advice}")
    return _spread_over(column, codes, [math.nan if text is None else float(text) for text in plain])


def typed(column: pd.Series, decimal: str) -> pd.Series:
    """Numbers or truth values where every cell is one, for --where."""
    given = [text for text in _distinct(column) if text.lower() not in NO_VALUE]
    if all(NUMBER.fullmatch(text.translate(DECIMAL_POINT[decimal])) for text in given):
        return numbers(column, decimal)
    if all(text.lower() in TRUTH_VALUES for text in given):
        return _each(column, lambda text: TRUTH_VALUES.get(text.lower(), math.nan)).infer_objects()
    return column.where(column.notna(), "")


def seeds(column: pd.Series, must_be_whole: bool) -> pd.Series:
    """As text, with one spelling of each whole number."""

    def plain(text: str) -> object:
        if whole := re.fullmatch(r"(-?\d+)([.,]0)?", text):
            return str(int(whole[1]))
        if must_be_whole and text.lower() not in NO_VALUE:
            refuse(column[column == text], "is not a whole number")
        return math.nan if text.lower() in NO_VALUE else text

    return _each(column, plain)


def one_spelling(column: pd.Series, decimal: str) -> tuple[pd.Series, list[str]]:
    """Each number in the shortest spelling that the column has of it. Also those spellings, where it has several."""
    spellings: dict[Decimal, list[str]] = {}
    for text in sorted(_distinct(column), key=lambda text: (len(text), text)):
        if NUMBER.fullmatch(number := text.translate(DECIMAL_POINT[decimal])):
            spellings.setdefault(Decimal(number), []).append(text)
    several = [texts for texts in spellings.values() if len(texts) > 1]
    shortest = {text: texts[0] for texts in several for text in texts}
    return _each(column, lambda text: shortest.get(text, text)) if several else column, list(map(" = ".join, several))


def refuse(cells: pd.Series, reason: str) -> None:
    """Raises InputError for the first of these cells, if there is one."""
    if len(cells):
        raise InputError(f"{cells.index[0][0]}: {cells.iloc[0][:40]!r} in the column {cells.name!r} {reason}")


def _are_plain(texts: list[str]) -> bool:
    """Whether they have only the characters of numbers as programs write them."""
    return not re.search(r"[^0-9.eE+-]", "".join(texts))


def _distinct(column: pd.Series) -> list[str]:
    return pd.factorize(column)[1].tolist()


def _each(column: pd.Series, meaning: Callable[[str], object]) -> pd.Series:
    """Asks for the meaning of each distinct text once."""
    codes, texts = pd.factorize(column)
    meanings = np.array([*map(meaning, texts), math.nan], object)
    return pd.Series(meanings[codes], column.index, object, column.name)


def _spread_over(column: pd.Series, codes: np.ndarray, values: list[float]) -> pd.Series:
    """An empty cell has the code -1."""
    return pd.Series(np.array([*values, math.nan])[codes], column.index, name=column.name)
