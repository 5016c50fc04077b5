"""The conditions of --where, in pandas' query syntax. Dotted names need no backticks."""

import ast
import keyword
import math
import re
from collections.abc import Collection, Iterator
from itertools import pairwise, product

import pandas as pd

from replab.analysis.compare.columns import find_name
from replab.launchers.model.errors import InputError, require
from replab.launchers.terminal import warn

#: Quoted text, an operator that pandas reads as a word, a name in backticks, or a bare name, which may have dots.
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[&|]|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*)""")
WORDS = {"true": "True", "false": "False", "&": " and ", "|": " or "}


def where(frame: pd.DataFrame, condition: str, results: Collection[str] = ()) -> pd.Series:
    """Which rows meet the condition. Choosing rows by one of the `results` gets a warning."""
    columns: dict[str, pd.Series] = {}

    def as_python(token: re.Match[str]) -> str:
        name = token[1] or token[2]
        if name is None or (name not in frame and keyword.iskeyword(WORDS.get(name, name))):
            return WORDS.get(token[0], token[0])
        name = find_name(name, frame, "column", " (text in --where needs quotes)")
        if name in results:
            warn(f"--where picks runs by their {name}, which biases the comparison")
        columns[variable := f"column_{len(columns)}"] = frame[name]
        return variable

    expression = TOKEN.sub(as_python, condition).strip()
    try:
        for node in ast.walk(ast.parse(expression, mode="eval")):
            _check(node, columns)
        chosen = pd.DataFrame(columns).eval(expression, engine="python", local_dict={}, global_dict={})
    except Exception as error:  # pandas raises a dozen kinds.
        cause = "it is not a condition, such as 'size == 3'" if isinstance(error, SyntaxError) else error
        raise InputError(f"--where {condition!r} cannot be evaluated: {cause}") from error
    is_condition = isinstance(chosen, pd.Series) and pd.api.types.is_bool_dtype(chosen)
    require(is_condition, f"--where {condition!r} is not a condition, such as 'size == 3'")
    require(chosen.any(), f"nothing meets --where {condition!r}")
    return chosen.fillna(False)


def _check(node: ast.AST, columns: dict[str, pd.Series]) -> None:
    """Refuse what pandas would answer wrongly, or never."""
    if isinstance(node, ast.Compare):
        for left, right in pairwise([node.left, *node.comparators]):
            for first, second in product(_kinds(left, columns), _kinds(right, columns)):
                advice = "it compares a number with text. Put quotes around text, and none around numbers"
                require(not first or not second or first & second, advice)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Pow):
        parts = list(ast.walk(node))
        repeats = any(isinstance(part, ast.List | ast.Tuple) or {"text"} in _kinds(part, columns) for part in parts)
        require(not repeats, "only numbers can be multiplied")
        if isinstance(node.op, ast.Pow):
            single = sum(isinstance(part, ast.Pow) for part in parts) == 1
            exponent = math.prod(getattr(part, "value", 0) + 1 for part in ast.walk(node.right))
            require(single and exponent < 10_000, "that power is too large; write a number such as 1e9")


def _kinds(node: ast.AST, columns: dict[str, pd.Series]) -> Iterator[set[str]]:
    """Whether an operand holds numbers, text or both. A list gives one answer for each of its items."""
    values = []
    match node:
        case ast.List(items) | ast.Tuple(items):
            yield from (kinds for item in items for kinds in _kinds(item, columns))
        case ast.UnaryOp(operand=operand) | ast.BinOp(left=operand):
            yield from _kinds(operand, columns)
        case ast.Name(name) if name in columns:
            values = columns[name].dropna().tolist()
        case ast.Constant(value) if value is not None:
            values = [value]
    yield {"text" if isinstance(value, str) else "number" for value in values}
