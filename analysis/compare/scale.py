"""Puts the scores of different tasks on one scale."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from replab.analysis.compare.cells import decimal_mark, numbers
from replab.analysis.compare.columns import find_name, listed
from replab.analysis.compare.csv_text import read_table
from replab.launchers.model.errors import require

#: A file or a frame with the task, `low` and `high`, or "none" for scores that share a scale already.
Scale: TypeAlias = str | PathLike[str] | pd.DataFrame


def reference_scores(scale: Scale | None, across: str, tasks: Sequence[str], lower_is_better: bool) -> pd.DataFrame:
    """Each task's `low` and `high`. Without a reference they are 0 and 1, which leaves the scores as they are."""
    if scale is None or (isinstance(scale, str) and scale == "none"):
        return pd.DataFrame({"low": 0.0, "high": 1.0}, index=tasks)
    if isinstance(scale, pd.DataFrame):
        source = "the frame for normalise"
        table = pd.concat({source: scale.reset_index(drop=scale.shape[1] > 2).map(str)})
        table = table.rename(columns={find_name(end, table, "column", f" in {source}"): end for end in ("low", "high")})
    else:
        source = str(scale)
        table = pd.concat({source: read_table(Path(scale).expanduser(), named=["low", "high"])})
    others = list(table.columns.drop(["low", "high"]))
    require(others, f"{source} needs a column of tasks, beside low and high")
    names = table[max(others, key=lambda name: (name == across, table[name].isin(tasks).sum()))]
    absent = [task for task in tasks if task not in set(names)]
    require(not absent, f"{source} has no row for {listed(absent)}: add it, or leave that task out with --where")
    table, names = table[names.isin(tasks)], names[names.isin(tasks)]
    require(names.is_unique, f"{source} has more than one row for {listed(names[names.duplicated()])}")
    mark = decimal_mark(table[["low", "high"]])
    ends = pd.DataFrame({end: numbers(table[end], mark) for end in ("low", "high")}).set_axis(names).loc[list(tasks)]
    spans = ends["high"] - ends["low"]
    # Where lower is better, `high` may be the good score, as a human's is, and so lie below `low`.
    wrong = ~np.isfinite(spans) | (spans >= 0 if lower_is_better and spans.iloc[0] < 0 else spans <= 0)
    advice = "high must be a number above low, or with --lower-is-better one below it for every task"
    require(not wrong.any(), f"{source} has no usable range for {listed(ends.index[wrong])}: {advice}")
    return ends
