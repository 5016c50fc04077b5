"""Settings that cross one another: finds their keys, and averages over some of them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from replab.analysis.compare.columns import listed
from replab.analysis.statistics.examples import mean_of_runs
from replab.analysis.tables.measures import require_same_examples
from replab.launchers.model.errors import require

#: What makes a run one of its kind.
RUN = ["group", "task", "seed"]


def row_numbers(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Numbers from 0, in the order of first appearance, that are equal for rows which agree in these columns."""
    numbers = np.zeros(len(frame), int)
    for name in columns:
        numbers = _combined(numbers, pd.factorize(frame[name], use_na_sentinel=False)[0])
    return numbers


def telling_columns(
    frame: pd.DataFrame, fixed: Sequence[str], along: Sequence[str], candidates: Sequence[str]
) -> list[str]:
    """The candidates that tell apart the series in a table, such as a run's steps, where the `fixed` columns do not.

    A series has each value of `along` once. A column of settings splits the rows into whole series. A column of
    results cuts them into more, and is never chosen.
    """
    series, places = row_numbers(frame, fixed), row_numbers(frame, along)
    needed, chosen = _series_needed(series, places), []
    if needed == series.max(initial=-1) + 1:
        return []
    values = {name: row_numbers(frame, [name]) for name in candidates}
    for name in sorted(values, key=lambda name: values[name].max()):
        finer = _combined(series, values[name])
        if series.max() < finer.max() < needed and _series_needed(finer, places) <= needed:
            series = finer
            chosen.append(name)
    return chosen


def averaged(units: pd.DataFrame, settings: pd.Series, keys: Sequence[str]) -> pd.DataFrame:
    """One row for each group, task and seed, with its mean over the `settings` of those keys, which name each unit's.

    A seed that lacks the result of one setting has none.
    """
    every = dict.fromkeys(settings)
    _refuse_holes(units, settings, list(every), keys)
    rows = []
    for (group, task, seed), own in units.groupby(RUN, sort=False):
        worst_first = [status for status in ("failed", "missing", "empty") if status in set(own["status"])]
        status = worst_first[0] if worst_first else "succeeded" if len(own) == len(every) else "missing"
        value = own["value"].mean(skipna=False) if status == "succeeded" else math.nan
        row = {"group": group, "task": task, "seed": seed, "status": status, "value": value}
        if "reached" in own:
            row["reached"] = own["reached"].min()
        if "scores" in own:
            scores = own["scores"].tolist() if math.isfinite(value) else []
            for other in scores[1:]:
                require_same_examples(scores[0], other, f"on seed {seed}, the settings of {group}")
            row["scores"] = mean_of_runs(scores) if scores else None
        rows.append(row)
    return pd.DataFrame(rows)


def _refuse_holes(units: pd.DataFrame, settings: pd.Series, every: Sequence[str], keys: Sequence[str]) -> None:
    present = settings.groupby([units["group"], units["task"]], sort=False).unique()
    holes = [
        f"{group} {setting}{task and f' on {task}'}"
        for (group, task), own in present[present.map(len) < len(every)].head(20).items()
        for setting in sorted(set(every) - set(own))
    ]
    require(
        not holes,
        f"{listed(keys)} also differs, and cannot be averaged over, since the grid lacks {listed(holes, 8)}. Run "
        "those, add it to --by, pick one value with --where, or give it to --across if it names the task",
    )


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (second.max(initial=0) + 1) + second)[0]


def _series_needed(series: np.ndarray, places: np.ndarray) -> int:
    """The fewest series that these must be split into, so that none has a place twice."""
    pairs = _combined(series, places)
    most = np.zeros(series.max(initial=-1) + 1, int)
    np.maximum.at(most, series, np.bincount(pairs)[pairs])
    return int(most.sum())
