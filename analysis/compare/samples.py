"""Sorts a table with one row for each run into named groups, and into tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from replab.analysis.compare.columns import INDEX, find_name, listed, seed_column, status_column, statuses
from replab.analysis.compare.study_runs import is_from_study, study_notes, study_rows
from replab.launchers.model.errors import require
from replab.launchers.terminal import warn

MAX_GROUPS = 100_000
#: Larger values count as infinite: Welch's test overflows on them, and MLflow exports infinity as 1.797e308.
LARGEST = 1e75
#: What makes a run one of its kind.
RUN = ["group", "task", "seed"]


@dataclass(frozen=True)
class Samples:
    metric: str
    #: One row for each run, in the order of the groups: `group`, `task` (empty without tasks), `seed` (NaN if unknown),
    #: `status` and `value`, and a study's `unit_id`.
    units: pd.DataFrame
    #: Each group's value of the keys that make the groups.
    settings: pd.DataFrame
    #: The key of the task.
    across: str | None
    lower_is_better: bool
    notes: list[str]


def samples_of(
    frame: pd.DataFrame,
    metric: str | None = None,
    by: Sequence[str] | None = None,
    across: str | None = None,
    seed: str | None = None,
    status: str | None = None,
    worst: float | None = None,
) -> Samples:
    """The arguments are those of `replab.compare`. A study's frame has their defaults in its `attrs`."""
    about, from_study, notes = frame.attrs, is_from_study(frame), list(frame.attrs.get("notes", []))
    require(len(frame) and about.get("metrics") != [], "no unit has a result yet")
    frame = study_rows(_plain(frame), notes) if from_study else _plain(frame)
    metric = _metric(frame, metric, about.get("metrics", []))
    candidates = [name for name in frame if name != metric]
    keys = list(dict.fromkeys(find_name(key, candidates, "key") for key in by or about.get("by", [])))
    if not across and about.get("task") in candidates and about["task"] not in keys:
        across = about["task"] if frame[about["task"]].nunique() > 1 else None
    across = across and find_name(across, candidates, "key", " for --across")
    require(across not in keys, f"{across} cannot be both in --by and --across")
    taken = [metric, *keys, *filter(None, [across])]
    named_seed, seed, status = seed, seed_column(frame, seed, taken), status_column(frame, status, taken)
    # The settings that may differ between runs. In another tool's table, any column may be one.
    config = about.get("config", candidates[: candidates.index("cell")] if from_study else candidates)
    config = [key for key in config if key in candidates and key not in (seed, status) and not INDEX.fullmatch(key)]
    differing = [key for key in config if key != across and frame[key].nunique(dropna=False) > 1]
    if not keys and "config" in about:
        keys = naming_keys(frame, differing, across, about.get("tuned", []))
    keys = keys or ["cell"] * (from_study and not across)

    frame = frame.sort_values([*keys, *filter(None, [across])], key=_sortable, kind="stable")
    units = frame.filter(["unit_id"]).assign(
        group=group_names(frame[keys]),
        task=_texts(frame[across]) if across else "",
        seed=_texts(frame[seed]) if seed else None,
        status=statuses(frame[status]) if status else "succeeded",
        value=frame[metric].astype(float).mask(lambda values: values.abs() > LARGEST, math.inf),
    )
    require(units["task"].notna().all(), f"some runs have no {across}, so their task is unknown")
    count = units["group"].nunique()
    require(count <= MAX_GROUPS, f"{count} groups are over the limit of {MAX_GROUPS}; narrow them with --where")
    units["value"] = units["value"].where(units["status"] == "succeeded")
    if status and not from_study:
        notes += _status_notes(frame, units, status)
        # A run that failed and was tried again counts once.
        failed = units["status"] != "succeeded"
        again = pd.concat([units[~failed], units[failed]]).duplicated(RUN).reindex(units.index)
        units = units[~(failed & again & units["seed"].notna())]
    choices = [key for key in about.get("choices", []) if key in candidates]
    if (
        (repeated := _repeated_seed(frame, units, list(dict.fromkeys([*choices, *config]))))
        and seed != "seed"
        and not named_seed
    ):
        notes.append(f"{seed} does not pair the runs, because {repeated}.")
        units, seed = units.assign(seed=None), None
    else:
        require(not repeated, repeated)

    frame = frame.loc[units.index]
    _warn_of_likely_mistakes(frame, units, [] if across else [key for key in differing if key not in keys], notes)
    if from_study:
        notes += study_notes(frame, units, [*keys, *filter(None, [across])], differing if "config" in about else [])
    else:
        roles = {"results": metric, "groups": listed(keys), "tasks": across, "seeds": seed, "status": status}
        roles |= about.get("roles", {})
        taken_for = "; ".join(f"{role} from {names}" for role, names in roles.items() if names)
        notes.insert(0, f"Columns: {taken_for}{'' if seed else '; no seeds, so runs are not paired (see --seed)'}.")
        # In a file, an empty cell may be a lost run, or no run at all.
        units["status"] = units["status"].mask(units["value"].isna() & (units["status"] == "succeeded"), "empty")
    if worst is not None:
        units = _scored(units, worst, notes)
    settings = frame[keys].groupby(units["group"], sort=False).first() if keys else pd.DataFrame()
    return Samples(metric, units, settings, across, metric in about.get("lower_is_better", []), notes)


def group_names(settings: pd.DataFrame) -> list[str]:
    """Such as `lr=0.1 size=8`, without the keys that a row lacks."""
    if settings.columns.empty:
        return ["all"] * len(settings)
    prefixes = ["" if list(settings) == ["cell"] else f"{key}=" for key in settings]
    names = (
        " ".join(prefix + text for prefix, text in zip(prefixes, row, strict=True) if text is not None)
        for row in zip(*(_texts(settings[key]) for key in settings), strict=True)
    )
    return [name or f"{prefixes[0]}null" for name in names]


def naming_keys(
    frame: pd.DataFrame, keys: Sequence[str], across: str | None = None, tuned: Sequence[str] = ()
) -> list[str]:
    """The keys that the ones before them do not determine. Names come first, and tuned keys last."""

    def priority(key: str) -> tuple[int, ...]:
        # A setting that was chosen for each task has more values than the key that names the method.
        values = frame[key].nunique(dropna=False) if across else 0
        return key in tuned, key.split(".")[-1] != "name", values, frame[key].isna().any(), key.count(".")

    kept, count = ([across], frame[across].nunique()) if across else ([], 1)
    for key in sorted(keys, key=priority):
        if (finer := len(frame[[*kept, key]].drop_duplicates())) > count:
            kept, count = [*kept, key], finer
    return [key for key in kept if key != across]


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """With numbered rows, names that are text, and text in place of lists, which cannot be grouped by."""
    has_keys = any(name is not None and name not in frame for name in frame.index.names)
    frame = frame.reset_index(drop=not has_keys).rename(columns=str)
    require(frame.columns.is_unique, "two columns of the table have one name")
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        frame[name] = frame[name].map(lambda value: value if pd.api.types.is_hashable(value) else str(value))
    return frame


def _metric(frame: pd.DataFrame, metric: str | None, metrics: Sequence[str]) -> str:
    metric = metric or next((name for name in metrics if name in frame), None)
    numeric = [name for name in frame if pd.api.types.is_numeric_dtype(frame[name].infer_objects())]
    require(metric, f"name the column of results with --metric. Those with numbers are {listed(numeric, 8)}")
    return find_name(str(metric), numeric, "metric", " with numbers" * (metric in frame))


def _repeated_seed(frame: pd.DataFrame, units: pd.DataFrame, config: Sequence[str]) -> str:
    """Says which group has a seed twice, if one does, and what to do."""
    twice = units[units.duplicated(RUN, keep=False) & units["seed"].notna()]
    if twice.empty:
        return ""
    first = twice.iloc[0]
    rows = frame.loc[twice.index[(twice[RUN] == first[RUN]).all(axis=1)]]
    causes = naming_keys(rows, config) or naming_keys(rows, list(rows.filter(["cohort", "cell_id"])))
    advice = "add it to --by, pick one value with --where, or give it to --across if it names the task"
    return f"{first['group']} has seed {first['seed']} more than once, and those results are not independent; " + (
        f"{listed(causes)} also differs: {advice}" if causes else "remove the repeated rows"
    )


def _status_notes(frame: pd.DataFrame, units: pd.DataFrame, status: str) -> Iterator[str]:
    index = next(filter(INDEX.fullmatch, frame), None)
    for word, rows in frame[units["status"] != "succeeded"].groupby(status, sort=False, observed=True):
        counts = listed(f"{count} of {name}" for name, count in units["group"][rows.index].value_counts().items())
        which = f" ({index} {listed(rows[index].map(str), 8)})" if index else ""
        yield f"The {status} is {word} for {counts}{which}."


def _warn_of_likely_mistakes(frame: pd.DataFrame, units: pd.DataFrame, others: Sequence[str], notes: list[str]) -> None:
    for kind in ("group", "task"):
        names = units[kind].drop_duplicates()
        if len(alike := names[names.str.casefold().duplicated(keep=False)]):
            warn(f"{listed(alike)} differ only in letter case, and are counted as different {kind}s")
    for key in others if units["group"].nunique() > 1 else ():
        in_every_group = units["group"].groupby(frame[key], observed=True).nunique() == units["group"].nunique()
        shared = in_every_group.index[in_every_group]
        if len(shared) > 1 and frame[key].isin(shared).mean() > 0.5:
            warn(f"{key} splits every group alike. If it names the task or data set, give --across {key}")
            notes.append(f"Results with different values of {key} are pooled as if they shared a scale.")


def _scored(units: pd.DataFrame, worst: float, notes: list[str]) -> pd.DataFrame:
    """Give the runs that ended without a finite result the value `worst`. Those still to run stay missing."""
    lost = ~np.isfinite(units["value"]) & (units["status"] != "missing")
    if lost.any():
        counts = listed(f"{count} of {name}" for name, count in units["group"][lost].value_counts().items())
        notes.append(f"Runs without a result are scored as {worst:g}: {counts}.")
        if units["value"][~lost].min() < worst < units["value"][~lost].max():
            notes.append(f"Some runs that did finish have a worse result than {worst:g}.")
    return units.assign(value=units["value"].mask(lost, worst), status=units["status"].mask(lost, "succeeded"))


def _texts(column: pd.Series) -> pd.Series:
    """Each value as one would type it in an override, or None."""
    # pandas turns a column of integers into floats where some row lacks the key.
    whole = column.dtype.kind == "f" and column.hasnans and (column.dropna() % 1 == 0).all()

    def text(value: float) -> str:
        return str(value).lower() if isinstance(value, bool) else str(int(value) if whole else value)

    return pd.Series([None if pd.isna(value) else text(value) for value in column.tolist()], column.index, object)


def _sortable(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column.astype(str)
