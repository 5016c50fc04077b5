"""Sorts a table of results into named groups, and into tasks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from replab.analysis.compare import grids
from replab.analysis.compare.columns import (
    EXAMPLE,
    FOLD,
    INDEX,
    STEP,
    find_name,
    listed,
    seed_column,
    status_column,
    statuses,
)
from replab.analysis.compare.grids import RUN
from replab.analysis.compare.names import group_names, naming_keys, new_names, relabelled, sortable, texts
from replab.analysis.compare.request import Request
from replab.analysis.compare.runs import Runs, numeric_columns, runs_of_study, runs_of_table
from replab.analysis.compare.study_runs import is_from_study, study_notes, study_rows
from replab.analysis.tables.measures import Measured, shortfall_note
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.metric_names import CurveSummary, curve_summary, is_better_lower, is_summary
from replab.launchers.terminal import warn

MAX_GROUPS = 100_000
#: Larger values count as infinite: Welch's test overflows on them, and MLflow exports infinity as 1.797e308.
LARGEST = 1e75

#: The `attrs` of a frame that replab made: a study's defaults, or what the reader of a file found.
Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Samples:
    #: As it is shown. So are the names of groups, keys and tasks.
    metric: str
    #: One row for each observation, in the order of the groups: `group`, `task` (empty without tasks), `seed` (None if
    #: unknown), `status` and `value`. `steps_to` adds `reached`, and a metric with examples their `scores`.
    units: pd.DataFrame
    #: The same for each run, with its `unit_id` and `attempt_id`, if any. It differs where keys are averaged over.
    runs: pd.DataFrame
    #: Each group's value of the keys that make the groups, as text or None.
    settings: pd.DataFrame
    #: The key of the task.
    across: str | None
    lower_is_better: bool
    notes: list[str]
    #: The options that would give another view. Only those who can type them are shown these.
    advice: list[str]
    #: The curves that the metric comes from, or would.
    summary: CurveSummary
    #: Those of a table of curves, in the form of `load_curves`.
    curves: pd.DataFrame | None
    #: What the curves' steps are called.
    step: str
    folds: int | None
    #: The new name of each thing that has one.
    labels: Mapping[str, str]
    #: The inputs that the runs had in several versions, with each attempt's version.
    unsettled: Mapping[str, Mapping[str, int]]

    @property
    def has_examples(self) -> bool:
        return "scores" in self.units


@dataclass(frozen=True)
class Roles:
    """What the columns of a table with one row for each run are taken for."""

    keys: list[str]
    across: str | None
    seed: str | None
    status: str | None
    fold: str | None
    #: The settings that may differ between runs, and those of them that do. In another tool's table, any column may.
    config: list[str]
    differing: list[str]

    @property
    def fixed(self) -> list[str]:
        return [*self.keys, *filter(None, [self.across])]


def samples_of(frame: pd.DataFrame, request: Request) -> Samples:
    about, from_study = frame.attrs, is_from_study(frame)
    notes, advice = list(about.get("notes", [])), list[str]()
    require(len(frame) and (about.get("metrics") != [] or about.get("metric")), "no unit has a result yet")
    frame = study_rows(_plain(frame), about, notes) if from_study else _plain(frame)
    metric = request.metric or _default_metric(frame, about)
    declared = _directions(metric, request, about)
    request = replace(request, metric=metric, by=request.by or about.get("by", ()))
    request = replace(request, across=request.across or about.get("across"))
    if from_study:
        found = runs_of_study(frame, request, declared, recompute=metric in about.get("capped", []))
    else:
        found = runs_of_table(frame, request, declared)
    request, metric = found.request, str(found.request.metric)
    require(not (request.folds and "scores" in found.results), "--folds is not needed where examples are counted")
    notes += found.notes
    advice += filter(None, [about.get("last_values", {}).get(metric)])

    roles = _roles(found.frame, request, about, from_study)
    frame = found.frame.sort_values(roles.fixed, key=sortable, kind="stable")
    runs = _sorted_in(frame, found, roles)
    first = runs["group"].drop_duplicates()
    require(len(first) <= MAX_GROUPS, f"{len(first):,} groups are over the limit of {MAX_GROUPS:,}; use --where")
    settings = pd.DataFrame({key: texts(frame[key])[first.index] for key in roles.keys}, first.index, dtype=object)
    settings = settings.set_axis(pd.Index(first, dtype=object, name=None))
    logged = [*about.get("metrics", []), *_summary(metric).names, request.step or "step"]
    labels = new_names(request.label, settings, [metric, *logged, *runs["task"].unique()])
    settings = relabelled(settings, labels)
    renamed = dict(zip(first, settings.index, strict=True))
    runs["group"] = runs["group"].map(renamed)

    if roles.status and not from_study:
        notes += _status_notes(frame, runs, roles.status)
        runs = _without_retried(runs)
    if roles.seed not in (None, "seed") and not request.seed and (twice := _repeated_seed(frame, runs, roles, about)):
        notes.append(f"{roles.seed} does not pair the runs, because {twice}.")
        runs, roles = runs.assign(seed=None), replace(roles, seed=None)
    frame = frame.loc[runs.index]
    averaged_over = _keys_to_average(frame, runs, roles, request, about)
    if from_study:
        differing = roles.differing if "config" in about else []
        notes += study_notes(frame, runs, [*roles.fixed, *averaged_over], differing, [*averaged_over, roles.fold])
    else:
        notes.insert(0, _columns_note(roles, request, about))
        # In a file, an empty cell may be a lost run, or no run at all.
        runs["status"] = runs["status"].mask(runs["value"].isna() & (runs["status"] == "succeeded"), "empty")
    _warn_of_likely_mistakes(frame, runs, roles, averaged_over, notes)
    if "reached" in runs:
        runs = _capped(runs, found.goal, notes)
    if request.worst is not None:
        runs = _scored(runs, request.worst, notes)
    units = runs
    if averaged_over:
        units = grids.averaged(runs, pd.Series(group_names(frame[averaged_over]), frame.index), averaged_over)
        notes.append(f"Each seed's result is its mean over the values of {listed(averaged_over, 8)}.")
        advice.append(f"If {averaged_over[0]} names tasks with scales of their own, give --across {averaged_over[0]}.")
    if request.folds:
        notes.append(f"Intervals and tests allow for the training data that {request.folds} folds share.")
    elif folds := next(filter(FOLD.fullmatch, [*averaged_over, roles.seed or ""]), None):
        advice.append(f"If {folds} numbers the folds of a cross-validation, which are not independent, give --folds.")

    return Samples(
        metric=labels.get(metric, metric),
        units=units,
        runs=runs,
        settings=settings,
        across=roles.across,
        lower_is_better=is_better_lower(metric, _directions(metric, request, about)),
        notes=notes,
        advice=advice,
        summary=_summary(metric),
        curves=found.curves,
        step=request.step or "step",
        folds=request.folds,
        labels={old: new for old, new in {**labels, **renamed}.items() if old != new},
        unsettled=about.get("unsettled", {}),
    )


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """With numbered rows, names that are text, and text in place of lists, which cannot be grouped by."""
    has_keys = any(name is not None and name not in frame for name in frame.index.names)
    frame = frame.reset_index(drop=not has_keys).rename(columns=str)
    frame.attrs = {}  # pandas would copy them at every step.
    require(frame.columns.is_unique, "two columns of the table have one name")
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        if pd.api.types.infer_dtype(frame[name]).startswith("mixed"):
            frame[name] = frame[name].map(lambda value: value if pd.api.types.is_hashable(value) else str(value))
    return frame


def _default_metric(frame: pd.DataFrame, about: Attributes) -> str:
    if is_summary(main := about.get("metric", "")):
        return main
    if found := [name for name in about.get("metrics", []) if name in frame]:
        return found[0]
    numeric = listed(numeric_columns(frame), 8)
    raise InputError(f"name the column of results with --metric. Those with numbers are {numeric}")


def _summary(metric: str) -> CurveSummary:
    return (is_summary(metric) and curve_summary(metric)) or CurveSummary("last", metric)


def _directions(metric: str, request: Request, about: Attributes) -> dict[str, str]:
    """Fewer steps are always better, so for `steps_to` the direction that is asked for is that of its curve."""
    declared = {name: better for better in ("higher", "lower") for name in about.get(f"{better}_is_better", [])}
    if request.lower_is_better is None:
        return declared
    return {_summary(metric).name: "lower" if request.lower_is_better else "higher"}


def _roles(frame: pd.DataFrame, request: Request, about: Attributes, from_study: bool) -> Roles:
    columns = list(frame)
    keys = list(dict.fromkeys(find_name(key, columns, "key") for key in request.by))
    across, task = request.across, about.get("task")
    if not across and task in columns and task not in keys and frame[task].nunique() > 1:
        across = task
    across = across and find_name(across, columns, "key", " for --across")
    require(across not in keys, f"{across} cannot be both in --by and --across")
    taken = [*keys, *filter(None, [across])]
    seed, status = seed_column(frame, request.seed, taken), status_column(frame, request.status, taken)
    config = about.get("config", columns[: columns.index("cell")] if from_study else columns)
    config = [key for key in config if key in columns and key not in (seed, status, "unit_id")]
    fold = next((key for key in config if request.folds and key not in taken and FOLD.fullmatch(key)), None)
    config = [key for key in config if key != fold and not INDEX.fullmatch(key)]
    differing = [key for key in config if key != across and frame[key].nunique(dropna=False) > 1]
    if not keys and "config" in about:
        keys = naming_keys(frame, differing, list(filter(None, [across])), about.get("tuned", []))
    if not keys and from_study and not (across or fold):
        keys = ["cell"]
    return Roles(keys, across, seed, status, fold, config, differing)


def _sorted_in(frame: pd.DataFrame, found: Runs, roles: Roles) -> pd.DataFrame:
    """Each run's group, task, seed, status and result. A fold of a seed stands for a seed."""
    seeds = texts(frame[roles.seed]) if roles.seed else None
    if roles.fold:
        seeds = texts(frame[roles.fold]) if seeds is None else seeds + ", fold " + texts(frame[roles.fold])
    runs = frame.filter(["unit_id", "attempt_id"]).assign(
        group=pd.Series(group_names(frame[roles.keys]), frame.index, object),
        task=texts(frame[roles.across]) if roles.across else "",
        seed=seeds,
        status=statuses(frame[roles.status]) if roles.status else "succeeded",
    )
    require(runs["task"].notna().all(), f"some runs have no {roles.across}, so their task is unknown")
    runs = runs.join(found.results)
    runs["value"] = runs["value"].mask(runs["value"].abs() > LARGEST, math.inf).where(runs["status"] == "succeeded")
    return runs


def _without_retried(runs: pd.DataFrame) -> pd.DataFrame:
    """A run that failed and was tried again counts once."""
    failed = runs["status"] != "succeeded"
    again = pd.concat([runs[~failed], runs[failed]]).duplicated(RUN).reindex(runs.index)
    return runs[~(failed & again & runs["seed"].notna())].copy()


def _keys_to_average(
    frame: pd.DataFrame, runs: pd.DataFrame, roles: Roles, request: Request, about: Attributes
) -> list[str]:
    """The other keys, where --by gives a group one seed twice. Raises InputError if they do not account for that."""
    if not (twice := _repeated_seed(frame, runs, roles, about)):
        return []
    require(request.by and runs["seed"].notna().all(), twice)
    others = [key for key in roles.differing if key not in roles.keys]
    if "config" in about:
        choices = [key for key in about.get("choices", []) if key in frame and key not in roles.fixed]
        keys = naming_keys(frame, list(dict.fromkeys([*choices, *others])), roles.fixed)
    else:
        table = pd.concat([frame[others], runs[RUN].add_prefix(" ")], axis=1)
        keys = grids.telling_columns(table, [" group", " task"], [" seed"], others)
        for key in keys:
            require(not STEP.fullmatch(key), f"each seed has a row for each {key}: give --step {key} for curves")
            require(not EXAMPLE.fullmatch(key), f"each seed has a row for each {key}: give --example {key}")
    settings = runs[RUN].assign(setting=grids.row_numbers(frame, keys))
    require(not settings.duplicated().any(), twice)
    return keys


def _repeated_seed(frame: pd.DataFrame, runs: pd.DataFrame, roles: Roles, about: Attributes) -> str:
    """Says which group has a seed twice, if one does, and what to do."""
    seeded = runs[runs["seed"].notna()]
    twice = seeded[seeded.duplicated(RUN, keep=False)]
    if twice.empty:
        return ""
    first = twice.iloc[0]
    rows = frame.loc[twice.index[(twice[RUN] == first[RUN]).all(axis=1)]]
    config = list(dict.fromkeys([*(key for key in about.get("choices", []) if key in frame), *roles.config]))
    causes = naming_keys(rows, config) or naming_keys(rows, list(rows.filter(["cohort", "cell_id"])))
    advice = "add it to --by, pick one value with --where, or give it to --across if it names the task"
    return f"{first['group']} has seed {first['seed']} more than once, and those results are not independent; " + (
        f"{listed(causes)} also differs: {advice}" if causes else "remove the repeated rows"
    )


def _columns_note(roles: Roles, request: Request, about: Attributes) -> str:
    columns = {
        "results": request.metric,
        "groups": listed(roles.keys),
        "tasks": roles.across,
        "seeds": roles.seed,
        "folds": roles.fold,
        "status": roles.status,
        "steps": request.step,
        "examples": request.example,
        "clusters": request.cluster,
    } | about.get("roles", {})
    taken_for = "; ".join(f"{role} from {names}" for role, names in columns.items() if names)
    paired = roles.seed or roles.fold or request.example
    return f"Columns: {taken_for}{'' if paired else '; no seeds, so runs are not paired (see --seed)'}."


def _status_notes(frame: pd.DataFrame, runs: pd.DataFrame, status: str) -> Iterator[str]:
    index = next(filter(INDEX.fullmatch, frame), None)
    for word, rows in frame[runs["status"] != "succeeded"].groupby(status, sort=False, observed=True):
        which = f" ({index} {listed(rows[index].map(str), 8)})" if index else ""
        yield f"The {status} is {word} for {_counts(runs['group'][rows.index])}{which}."


def _warn_of_likely_mistakes(
    frame: pd.DataFrame, runs: pd.DataFrame, roles: Roles, averaged_over: Sequence[str], notes: list[str]
) -> None:
    for kind in ("group", "task"):
        names = runs[kind].drop_duplicates()
        if len(alike := names[names.str.casefold().duplicated(keep=False)]):
            warn(f"{listed(alike)} differ only in letter case, and are counted as different {kind}s")
    groups = runs["group"].nunique()
    if roles.across or averaged_over or groups < 2:
        return
    for key in (key for key in roles.differing if key not in roles.keys):
        in_every_group = runs["group"].groupby(frame[key], observed=True).nunique() == groups
        shared = in_every_group.index[in_every_group]
        if len(shared) > 1 and frame[key].isin(shared).mean() > 0.5:
            kind, option = ("examples", "--example") if EXAMPLE.fullmatch(key) else ("task or data set", "--across")
            warn(f"{key} splits every group alike. If it names the {kind}, give {option} {key}")
            notes.append(f"Results with different values of {key} are pooled as if they shared a scale.")


def _capped(runs: pd.DataFrame, goal: str, notes: list[str]) -> pd.DataFrame:
    """The results of `steps_to`, made comparable on each task."""
    values, said = runs["value"].copy(), []
    for task, own in runs.groupby("task", sort=False):
        found = Measured(own["value"].to_numpy(), own["reached"].to_numpy() == 1, goal)
        values[own.index] = found.comparable
        said.append((f"On {task}: " if task else "") + shortfall_note(found))
    notes += said if len(said) <= 3 else [f"Where runs never get to {goal}, a task's steps end where the first does."]
    return runs.assign(value=values)


def _scored(runs: pd.DataFrame, worst: float, notes: list[str]) -> pd.DataFrame:
    """Give the runs that ended without a finite result the value `worst`. Those still to run stay missing."""
    lost = ~np.isfinite(runs["value"]) & (runs["status"] != "missing")
    if not lost.any():
        return runs
    notes.append(f"Runs without a result are scored as {worst:g}: {_counts(runs['group'][lost])}.")
    if runs["value"][~lost].min() < worst < runs["value"][~lost].max():
        notes.append(f"Some runs that did finish have a worse result than {worst:g}.")
    if "scores" in runs:
        runs = runs.assign(scores=_with_worst_scores(runs, lost, worst))
    return runs.assign(value=runs["value"].mask(lost, worst), status=runs["status"].mask(lost, "succeeded"))


def _with_worst_scores(runs: pd.DataFrame, lost: pd.Series, worst: float) -> pd.Series:
    """A lost run gets that score on the examples of another run, if possible of one with its seed."""
    known, scores = runs[np.isfinite(runs["value"])], runs["scores"].copy()
    on_task = dict(zip(known["task"], known["scores"], strict=True))
    on_seed = dict(zip(zip(known["task"], known["seed"], strict=True), known["scores"], strict=True))
    for index, task, seed in runs.loc[lost, ["task", "seed"]].itertuples():
        require(task in on_task, "--worst cannot score a task on which no run has examples")
        like = on_seed.get((task, seed)) or on_task[task]
        scores[index] = replace(like, values=np.full(len(like.values), float(worst)))
    return scores


def _counts(groups: pd.Series) -> str:
    return listed(f"{count} of {name}" for name, count in groups.value_counts().items())
