"""From any table of results to one with a row for each run. Its rows may be examples, steps or settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from replab.analysis.compare.columns import STEP, find_name, seed_column, status_column
from replab.analysis.compare.grids import row_numbers, telling_columns
from replab.analysis.compare.request import Request
from replab.analysis.tables import measures
from replab.analysis.tables.measures import ExampleNumbering, Measured
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import read_batch
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.metric_names import CurveSummary, curve_summary

#: The columns that tell the parts of a unit's curve apart, in what `load_curves` returns.
UNIT_AND_PART = {"unit_id", "part"}


@dataclass(frozen=True)
class Runs:
    #: A row for each run, with its settings, seed and status.
    frame: pd.DataFrame
    #: With the same index: `value`, and where they apply `reached` for `steps_to` and the examples' `scores`.
    results: pd.DataFrame
    #: With the metric's full name, and whatever else the table has settled.
    request: Request
    #: Of `steps_to`, what it waits for.
    goal: str = ""
    #: Those of a table of curves, in the form of `load_curves`.
    curves: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def runs_of_study(frame: pd.DataFrame, request: Request, declared: Mapping[str, str], recompute: bool) -> Runs:
    """Reads curves and examples from the attempts' folders. `recompute` does so for a summary that is a column too."""
    advice = "need a table. A study's examples and curves are found by themselves"
    require(not (request.example or request.cluster or request.step), f"--example, --cluster and --step {advice}")
    metric, succeeded = str(request.metric), frame["status"] == "succeeded"
    if (recompute or metric not in frame) and curve_summary(metric):
        attempts = _attempts(frame[succeeded], f"{metric} needs the curves")
        found = measures.measured(attempts, metric, declared)
        if attempts:
            measures.require_curves(attempts, metric, found)
        results = _results(found, frame.index[succeeded]).reindex(frame.index)
        runs = Runs(frame, results, request, found.goal, notes=_notes_on(found))
    else:
        runs = _as_given(frame, request)
    if "has_examples" not in frame:
        return runs
    usable = runs.results["value"][succeeded & np.isfinite(runs.results["value"])]
    attempts = _attempts(frame.loc[usable.index], "the examples are needed (drop has_examples to count only seeds)")
    if column := measures.examples_column(attempts, str(runs.request.metric), usable.tolist()):
        scores = pd.Series(measures.example_scores(attempts, column, usable.tolist()), usable.index, object)
        return replace(runs, results=runs.results.assign(scores=scores))
    return replace(runs, notes=[*runs.notes, measures.only_seeds_note(str(runs.request.metric))])


def runs_of_table(frame: pd.DataFrame, request: Request, declared: Mapping[str, str]) -> Runs:
    metric = str(request.metric)
    require(request.example or not request.cluster, "--cluster needs --example, the column that names the examples")
    require(not (request.example and request.step), "a table has rows of examples or of steps: give only one of them")
    summary = None if metric in frame else curve_summary(metric)
    if summary or request.step:
        require(not request.example, f"{metric} sums up a curve, which a table of examples does not have")
        request = replace(request, metric=metric if summary else f"last({metric})", step=_step_column(frame, request))
        return _from_steps(frame, request, summary or CurveSummary("last", metric), declared)
    if request.example:
        return _from_examples(frame, request)
    if splits := split_columns(frame, metric):
        return _from_splits(frame, request, splits)
    return _as_given(frame, request)


def split_columns(frame: pd.DataFrame, metric: str) -> list[str]:
    """Those of scikit-learn's `cv_results_` that a column such as `mean_test_score` is the mean of."""
    pattern = rf"split\d+_{re.escape(metric.removeprefix('mean_'))}"
    found = [name for name in frame if metric.startswith("mean_") and re.fullmatch(pattern, name)]
    return found if len(found) > 1 else []


def _as_given(frame: pd.DataFrame, request: Request) -> Runs:
    metric = _numeric(frame, str(request.metric))
    results = pd.DataFrame({"value": frame[metric].astype(float)})
    return Runs(frame.drop(columns=metric), results, replace(request, metric=metric))


def _from_splits(frame: pd.DataFrame, request: Request, splits: list[str]) -> Runs:
    require(not request.seed, f"{splits[0]} and the like are folds, which pair the results: give no --seed")
    parameters = [name for name in frame if name.startswith("param_")]
    settings = frame[[name for name in frame if name in parameters or name in request.columns]]
    folds = pd.concat([settings.assign(seed=number) for number in range(len(splits))], ignore_index=True)
    results = pd.DataFrame({"value": frame[splits].astype(float).to_numpy().ravel(order="F")})
    by = request.by or [name for name in parameters if frame[name].nunique(dropna=False) > 1]
    note = f"The results are the {len(splits)} columns from {splits[0]} to {splits[-1]}, each taken as a seed."
    return Runs(folds, results, replace(request, by=by, folds=request.folds or len(splits)), notes=[note])


def _from_examples(frame: pd.DataFrame, request: Request) -> Runs:
    metric = _numeric(frame, str(request.metric))
    example = find_name(str(request.example), frame, "column", " for --example")
    cluster = request.cluster and find_name(request.cluster, frame, "column", " for --cluster")
    request = replace(request, metric=metric, example=example, cluster=cluster)
    for name in filter(None, [example, cluster]):
        require(frame[name].notna().all(), f"some rows have no {name}")
    values = frame[metric].to_numpy(float, na_value=np.nan)
    runs, rows_of_runs = _grouped(frame, request, example, ~np.isnan(values), [metric])
    # Each task numbers its examples itself.
    tasks = frame[find_name(request.across, frame, "key")].to_numpy() if request.across else np.zeros(len(frame))
    numberings = {task: ExampleNumbering() for task in tasks[[rows[0] for rows in rows_of_runs]]}
    ids, clusters = frame[example].to_numpy(), frame[cluster].to_numpy() if cluster else None
    scores = []
    for number, all_rows in enumerate(rows_of_runs):
        rows, numbering = all_rows[~np.isnan(values[all_rows])], numberings[tasks[all_rows[0]]]
        own_clusters = [] if clusters is None else clusters[rows].tolist()
        found = numbering.scores(_run_name(runs, number), ids[rows].tolist(), values[rows], own_clusters)
        scores.append(found if len(rows) else None)
    means = [found.values.mean() if found else np.nan for found in scores]
    notes = [f"{empty:,} rows have no {metric}, and are left out."] if (empty := np.isnan(values).sum()) else []
    return Runs(runs, pd.DataFrame({"value": means, "scores": pd.Series(scores, dtype=object)}), request, notes=notes)


def _from_steps(frame: pd.DataFrame, request: Request, summary: CurveSummary, declared: Mapping[str, str]) -> Runs:
    step = _numeric(frame, str(request.step))
    columns = {name: frame[_numeric(frame, name)].to_numpy(float, na_value=np.nan) for name in summary.names}
    steps = frame[step].to_numpy(float, na_value=np.nan)
    logged = ~np.isnan(columns[summary.name])
    require(np.isfinite(steps[logged]).all(), f"some rows have {summary.name}, but no {step}")
    used = [_numeric(frame, name) for name in summary.names]
    runs, rows_of_runs = _grouped(frame, request, step, logged, used)
    parts = frame["part"].astype(object).where(frame["part"].notna(), None) if set(frame) >= UNIT_AND_PART else None
    curves, owners = [], np.empty(len(frame), int)
    for number, rows in enumerate(rows_of_runs):
        owners[rows] = number
        by_part = {None: rows} if parts is None else _by_value(rows, parts.to_numpy()[rows])
        curves.append({part: measures.curves_in(steps[own], columns, own) for part, own in by_part.items()})
    found = measures.summed_up(curves, summary, declared)
    points = pd.DataFrame({"unit_id": owners, "step": steps, **columns, "part": parts})
    runs = runs.assign(unit_id=range(len(runs)))
    return Runs(runs, _results(found, runs.index), request, found.goal, points, _notes_on(found))


def _grouped(
    frame: pd.DataFrame, request: Request, along: str, filled: np.ndarray, results: Sequence[str]
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The runs, and the numbers of each one's rows. Of the `filled` rows of a run, no two agree in `along`."""
    taken = [*results, *request.columns]
    named = [find_name(name, frame, "key") for name in (*request.by, request.across) if name]
    seed, status = seed_column(frame, request.seed, taken), status_column(frame, request.status, taken)
    names = list(dict.fromkeys([*named, *filter(None, [seed])]))
    others = [name for name in frame if name not in (*names, *results, along, status, request.cluster)]
    within = [along, "part"] if set(frame) >= UNIT_AND_PART else [along]
    telling = telling_columns(frame[filled], names, within, [name for name in others if name not in within])
    numbers = row_numbers(frame, [*names, *telling])
    order = np.argsort(numbers, kind="stable")
    rows_of_runs = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    runs = frame.iloc[[rows[-1] for rows in rows_of_runs]][[*names, *telling, *filter(None, [status])]]
    runs, places = runs.reset_index(drop=True), row_numbers(frame, [*names, *telling, *within])[filled]
    if len(places) and np.bincount(places).max() > 1:
        row = np.flatnonzero(filled)[(np.bincount(places)[places] > 1).argmax()]
        raise InputError(
            f"{_run_name(runs, numbers[row])} has the {along} {frame[along].iloc[row]} more than once. Name the "
            "column that tells its runs apart with --seed or --by, or remove the repeated rows"
        )
    return runs, rows_of_runs


def _by_value(rows: np.ndarray, values: np.ndarray) -> dict[object, np.ndarray]:
    return {value: rows[values == value] for value in dict.fromkeys(values)}


def _run_name(runs: pd.DataFrame, number: int) -> str:
    return " ".join(f"{key}={runs[key].iloc[number]}" for key in runs) or "the table"


def _step_column(frame: pd.DataFrame, request: Request) -> str:
    if request.step:
        return find_name(request.step, frame, "column", " for --step")
    found = ["step"] if "step" in frame else [name for name in frame if STEP.fullmatch(name)]
    require(len(found) == 1, f"{request.metric} sums up a curve: name the column of its steps with --step")
    return found[0]


def _numeric(frame: pd.DataFrame, name: str) -> str:
    """The column of numbers that has this name, if need be in another letter case."""
    alike = [column for column in frame if column.casefold() == name.casefold()]
    return find_name(
        name, numeric_columns(frame[alike]) or numeric_columns(frame), "metric", " with numbers" * bool(alike)
    )


def numeric_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if pd.api.types.is_numeric_dtype(frame[name].infer_objects())]


def _results(found: Measured, index: pd.Index) -> pd.DataFrame:
    results = pd.DataFrame({"value": found.values}, index)
    return results if found.reached is None else results.assign(reached=found.reached.astype(float))


def _notes_on(found: Measured) -> list[str]:
    return list(filter(None, [measures.uneven_ends_note(found)]))


def _attempts(frame: pd.DataFrame, need: str) -> list[Attempt]:
    require("attempt_folder" in frame, f"{need}, and the table has lost its column attempt_folder")
    folders = list(map(Path, frame["attempt_folder"]))
    batches = {}
    for path in {folder.parents[1] for folder in folders}:
        require(path.is_dir(), f"{need}, and {path} is gone: load the runs again")
        batches[path] = read_batch(path)
    return [batches[folder.parents[1]].attempts[folder.name] for folder in folders]
