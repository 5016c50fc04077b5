"""A unit's scores on single examples. Units load this, so it needs only the standard library."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from replab.launchers.model.errors import ReplabError

EXAMPLES_FILE = "examples.csv"
EXAMPLE, CLUSTER = "example", "cluster"
TRUTH_VALUES = {"true": "1", "false": "0"}

#: Offsets and factors. A metric may be a column's mean or, as an error rate, one less that, and either in per cent.
SCALES = ((0, 1), (0, 100), (1, -1), (100, -100))
#: A metric this close to that is that, perhaps in single precision.
SAME_MEAN = 1e-6

#: The cells of each column, as text.
Columns = dict[str, tuple[str, ...]]


def append_examples(folder: Path, given: Mapping[str, Any]) -> None:
    """Adds a row for each of `given["example"]`. Each value is a sequence, or one value that holds for all the rows."""
    examples = _cells(given[EXAMPLE], 1)
    columns = {name: _cells(values, len(examples)) for name, values in given.items() if values is not None}
    columns[EXAMPLE] = examples
    for name, cells in columns.items():
        if len(cells) != len(examples):
            raise ReplabError(f"log_examples got {len(examples)} examples, but {len(cells)} values of {name}")
    if "" in examples:
        raise ReplabError("log_examples got an example without an id")
    scores = [name for name in columns if name not in (EXAMPLE, CLUSTER)]
    if not scores:
        raise ReplabError("log_examples needs a column of scores, as in log_examples(example=ids, correct=scores)")
    for name in scores:
        _note_once(_logged(folder, name), examples, name)

    path = folder / EXAMPLES_FILE
    header = _header_with(path, [EXAMPLE, *columns])
    blank = [""] * len(examples)
    _write(path, "a", zip(*(columns.get(name, blank) for name in header), strict=True))


def example_means(folder: Path) -> dict[str, float]:
    """The mean of each column of numbers in the folder's examples. It is NaN where a score is not finite."""
    path = folder / EXAMPLES_FILE
    columns = read_examples(path.read_bytes()) if path.is_file() else {}
    means = {}
    for name, cells in columns.items():
        if name and name not in (EXAMPLE, CLUSTER) and (scores := scores_in(filter(None, cells))):
            means[name] = math.fsum(scores) / len(scores) if all(map(math.isfinite, scores)) else math.nan
    return means


def are_means(values: Sequence[float], means: Sequence[float], perhaps_rounded: bool = True) -> bool:
    """Whether several runs' values of a metric are their means of a column, on one of the `SCALES`."""
    decimals = next((n for n in range(7) if perhaps_rounded and all(round(v, n) == v for v in values)), None)
    for offset, factor in SCALES:
        # Rounded to less than whole per cent, any two metrics might look alike.
        slack = 0 if decimals is None or 10**decimals * abs(factor) < 100 else 0.501 / 10**decimals
        pairs = zip(values, (offset + factor * mean for mean in means), strict=True)
        if all(math.isclose(*pair, rel_tol=SAME_MEAN, abs_tol=slack + SAME_MEAN * offset) for pair in pairs):
            return True
    return False


def columns_in(folder: Path) -> list[str]:
    """The names of the columns of the folder's examples, if it has any."""
    header = _header(folder / EXAMPLES_FILE)
    return header if EXAMPLE in header else []


def read_examples(content: bytes) -> Columns:
    """Empty for a file without the column `example`, which is one of the user's that only has this name."""
    text = content.decode("utf-8-sig", "replace")
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # A cell may hold a whole prompt.
    rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    header = [name.strip() for name in next(rows, [])]
    if EXAMPLE not in header:
        return {}
    return dict(zip(header, zip_longest(*filter(None, rows), fillvalue=""), strict=False))


def scores_in(cells: Iterable[str]) -> list[float]:
    """Empty if some cell is neither a number nor a truth value."""
    cells = list(cells)
    try:
        numbers = {cell: float(TRUTH_VALUES.get(cell.lower(), cell)) for cell in set(cells)}
    except ValueError:
        return []
    return list(map(numbers.__getitem__, cells))


def _cells(values: Any, count: int) -> list[str]:
    values = _plain(values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values] * count
    return ["" if value is None else str(_plain(value)) for value in values]


def _plain(value: Any) -> Any:
    """An array or a tensor as a list, and one of its elements as a number. A column vector's rows are numbers too."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [item[0] if isinstance(item, list) and len(item) == 1 else item for item in value]
    return int(value) if isinstance(value, bool) else value


@cache
def _logged(folder: Path, column: str) -> set[str]:
    """The examples that this process has logged a value of that column for."""
    return set()


def _note_once(logged: set[str], examples: Iterable[str], column: str) -> None:
    for example in examples:
        if example in logged:
            raise ReplabError(
                f"log_examples got {column} twice for the example {example}. Log only the final scores. Several "
                "answers to one question need ids of their own, and the question as their cluster"
            )
        logged.add(example)


def _header(path: Path) -> list[str]:
    if not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return [name.strip() for name in next(csv.reader(file, skipinitialspace=True), [])]


def _header_with(path: Path, names: Iterable[str]) -> list[str]:
    """The file's header, after any of these names that it lacked were added to it."""
    header = _header(path)
    wider = list(dict.fromkeys([*header, *names]))
    if wider != header:
        earlier = read_examples(path.read_bytes()) if header else {}
        _write(path, "w", [wider, *zip_longest(*(earlier.get(name, ()) for name in wider), fillvalue="")])
    return wider


def _write(path: Path, mode: str, rows: Iterable[Iterable[str]]) -> None:
    with path.open(mode, encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows(rows)
