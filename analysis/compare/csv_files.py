"""Reads results from CSV files, as people keep them and tools export them. What is ambiguous is refused."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from replab.analysis.compare import cells
from replab.analysis.compare.columns import INDEX, STEP, find_name, listed, seed_column, status_column
from replab.analysis.compare.conditions import where
from replab.analysis.compare.csv_text import MAX_MEGABYTES, MAX_ROWS, read_table
from replab.analysis.compare.request import Request
from replab.analysis.compare.runs import split_columns
from replab.launchers.model.errors import require
from replab.launchers.model.metric_names import curve_summary, is_summary

#: The column that has each row's file name, in a table that has none of that name.
FILE = "file"
#: Beside the tasks, such a column sums them up.
OVER_TASKS = re.compile(r"(?i)(mean|average|avg\.?|median|total|sum|std|overall|((mean|average|avg\.?)[ _])?rank)")


def read_runs(
    paths: Sequence[Path],
    request: Request,
    condition: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A table for `compare`. Without a `metric`, the files have a column for each group, or with `by` for each task."""
    long_rows = request.step or request.example
    require(request.metric or not request.step, "--step needs --metric, such as 'max(accuracy)'")
    plain_metric = [] if not request.metric or is_summary(request.metric) else [request.metric]
    named = [*plain_metric, *(name for name in request.columns if name != FILE)]
    files = _read_files(paths, separator, named)
    table, notes = pd.concat(files), [note for file in files.values() for note in file.attrs["notes"]]
    table.attrs = {}
    wants_file = FILE in request.columns or re.search(rf"\b{FILE}\b", condition or "") or (long_rows and len(paths) > 1)
    if wants_file and FILE not in table:
        table[FILE] = table.index.get_level_values(0).map(_file_names(paths)).astype(object)
    seeds = seed_column(table, request.seed, named)
    roles = [*request.columns, *filter(None, [seeds, status_column(table, request.status, named)])]
    results = _result_columns(table, request, roles, notes)
    decimal = decimal or cells.decimal_mark(table[results])
    if condition:
        table = table[where(table.apply(cells.typed, decimal=decimal), condition, [request.metric or ""])]
    if not (request.by or long_rows or is_summary(request.metric or "")):
        _refuse_curves(table, named)
    table = _with_plain_keys(table, request, seeds, decimal, notes)
    if any(cells.has_spreads(table[name]) for name in results):
        notes.append("A cell with a spread, such as 0.91 ± 0.02, is read as its mean, and as one result.")

    if request.metric:
        runs = table.assign(**{name: cells.numbers(table[name], decimal) for name in results}).reset_index(drop=True)
    else:
        # Where the files have different columns, a group has no run in the rows of those that lack it.
        in_file = {name: [path for path, file in files.items() if name in file] for name in results}
        columns = {name: table[name][table.index.get_level_values(0).isin(in_file[name])] for name in results}
        labels = table[[name for name in table if name in roles]]
        if request.by:
            runs = _tasks_below_one_another(columns, labels, request, decimal)
        else:
            runs = _groups_below_one_another(columns, labels, decimal, notes)
    runs.attrs["notes"] = notes
    return runs


def _read_files(paths: Sequence[Path], separator: str | None, named: Sequence[str]) -> dict[str, pd.DataFrame]:
    require(len({path.resolve() for path in paths}) == len(paths), "a file is given twice")
    size = sum(path.stat().st_size for path in paths if path.is_file())
    require(size <= MAX_MEGABYTES * 1e6, f"the files hold {size:,} bytes, and the limit is {MAX_MEGABYTES} MB")
    files, rows = {}, 0
    for path in paths:
        files[str(path)] = read_table(path, separator, named)
        rows += len(files[str(path)])
        require(rows <= MAX_ROWS, f"the files are over the limit of {MAX_ROWS:,} rows")
    return files


def _file_names(paths: Sequence[Path]) -> dict[str, str]:
    """Where two files have one name, they are named by their paths below the folder that they share."""
    if len({path.name for path in paths}) == len(paths):
        return {str(path): path.name for path in paths}
    shared = os.path.commonpath([path.absolute().parent for path in paths])
    return {str(path): os.path.relpath(path, shared) for path in paths}


def _result_columns(table: pd.DataFrame, request: Request, roles: Sequence[str], notes: list[str]) -> list[str]:
    """The columns that have to hold numbers."""
    if not request.metric:
        results = [name for name in table if name not in (*roles, FILE) and not INDEX.fullmatch(name)]
        if request.by and len(results) > 1 and (sums := list(filter(OVER_TASKS.fullmatch, results))):
            notes.append(f"{listed(sums)} is taken to sum up the tasks, and is left out.")
            results = [name for name in results if name not in sums]
        require(results, "the files have no column of results")
        return results
    summary = None if request.metric in table else curve_summary(request.metric)
    names = [find_name(name, table, "column") for name in (summary.names if summary else [request.metric])]
    steps = [request.step] if request.step else list(filter(STEP.fullmatch, table)) if summary else []
    return list(dict.fromkeys([*names, *steps, *split_columns(table, request.metric)]))


def _with_plain_keys(
    table: pd.DataFrame, request: Request, seeds: str | None, decimal: str, notes: list[str]
) -> pd.DataFrame:
    """With one spelling of each seed, and of each number among the keys."""
    plain = {}
    for name in filter(table.__contains__, [*request.by, request.across]):
        plain[name], merged = cells.one_spelling(table[name], decimal)
        if merged:
            notes.append(f"In {name}, these are one value: {listed(merged)}.")
    if seeds:
        plain[seeds] = cells.seeds(table[seeds], must_be_whole=seeds == "seed" and not request.seed)
    return table.assign(**plain)


def _stacked(
    columns: Mapping[str, pd.Series], labels: pd.DataFrame, kind: str, decimal: str, advice: str
) -> pd.DataFrame:
    """The columns below one another as `value`, with their names as `kind`, each beside its rows' labels."""
    runs = pd.concat(
        labels.loc[column.index].assign(**{kind: name, "value": cells.numbers(column, decimal, advice)})
        for name, column in columns.items()
    )
    return runs.assign(**{kind: pd.Categorical(runs[kind], list(columns))})


def _groups_below_one_another(
    columns: Mapping[str, pd.Series], labels: pd.DataFrame, decimal: str, notes: list[str]
) -> pd.DataFrame:
    advice, groups = ". A file with a row for each run needs --metric and --by", list(columns)
    runs = _stacked(columns, labels, "cell", decimal, advice)
    if "seed" in labels:
        twice = runs.duplicated(["cell", *labels]) & runs["seed"].notna()
        cells.refuse(runs["seed"][twice.to_numpy()], f"comes twice, and those results are not independent{advice}")
    runs = runs.reset_index(drop=True)
    first = runs["value"][runs["cell"] == groups[0]]
    if len(first) > 2 and (first.diff().iloc[1:] == 1).all():
        notes.append(f"{groups[0]} is read as a group. If it only counts the rows, name it index.")
    runs.attrs = {"metrics": ["value"], "by": ["cell"], "roles": {"results": listed(groups, 8), "groups": None}}
    return runs


def _tasks_below_one_another(
    columns: Mapping[str, pd.Series], labels: pd.DataFrame, request: Request, decimal: str
) -> pd.DataFrame:
    advice, tasks = (
        ". Without --metric, the columns beside --by are the tasks: name the column of results",
        list(columns),
    )
    if len(tasks) == 1:
        runs = labels.assign(**{tasks[0]: cells.numbers(columns[tasks[0]], decimal, advice)}).reset_index(drop=True)
        runs.attrs = {"metrics": tasks}
        return runs
    require(not request.across, f"--across needs --metric, the column of results, such as {listed(tasks)}")
    require({"task", "value"}.isdisjoint(labels), f"a key cannot be named task or value{advice}")
    runs = _stacked(columns, labels, "task", decimal, advice).reset_index(drop=True)
    runs.attrs = {"metrics": ["value"], "across": "task", "roles": {"results": None, "tasks": listed(tasks, 8)}}
    return runs


def _refuse_curves(table: pd.DataFrame, named: Sequence[str]) -> None:
    path, advice = table.index[0][0], "holds curves, and not results: its rows are steps of the same runs"
    require(not any(name.endswith(("__MIN", "__MAX")) for name in table), f"{path} {advice}. Give --step and --metric")
    for name in (name for name in table if STEP.fullmatch(name) and name not in named):
        steps = pd.to_numeric(table[name], errors="coerce").dropna()
        rising = steps.nunique() > 2 and steps.is_monotonic_increasing
        require(not rising, f"{path} {advice}. Give --step {name}, with a summary as --metric, such as 'max(accuracy)'")
