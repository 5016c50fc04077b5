"""Reads each kind of log file into the same form."""

import csv
import io
import itertools
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from replab.launchers.execution.logs.event_files import read_events
from replab.launchers.execution.logs.files import MLFLOW_FILE
from replab.launchers.execution.logs.sources import LogFile

#: Steps, each with a value.
Series = list[tuple[float, float]]
#: The first of these that a table has says how far training was.
STEP_COLUMNS = ("step", "global_step", "time/total_timesteps", "iteration", "iter", "epoch")
#: A column of one of these names tells several runs in one table apart.
PART_COLUMNS = ("part", "fold")
#: These say where a value was logged, and are no metrics themselves.
PLACING = (*STEP_COLUMNS, *PART_COLUMNS)
#: `add_hparams` names its folder after the time.
TIME = re.compile(r"\d{9,}\.\d+")


@dataclass
class Log:
    """What one run wrote into one file, in the order written."""

    #: The run's folder. A run that has none is given one that says how it relates to the others.
    folder: str
    series: dict[str, Series] = field(default_factory=lambda: defaultdict(list))
    #: From this step on, what earlier files of the run hold is void.
    purge_step: int | None = None


def number_in(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def step_in(text: str, before: float) -> float:
    """Where the text is no step, the step before it."""
    step = number_in(text)
    if step is None or not math.isfinite(step):
        return before
    return int(step) if step.is_integer() else step


def read_tables(files: Iterable[LogFile]) -> list[Log]:
    return [log for file in files for log in _read_table(file)]


def _read_table(file: LogFile) -> list[Log]:
    rows, logs = _rows(file), dict[str, Log]()
    columns = {name.lower(): name for row in rows for name in row}
    step_column = _step_column(rows, columns)
    part_column = next((columns[name] for name in PART_COLUMNS if name in columns), "")
    if not (step_column or part_column or len(rows) == 1):  # It is some other table, such as scores by class.
        return []
    placing = {"", *(columns[name] for name in PLACING if name in columns)}
    step: float = 0
    for row in rows:
        step = step_in(row.get(step_column, "") if step_column else "", before=step)
        folder = file.folder
        if part_column and part_column in row:
            folder = posixpath.join(folder, f"{part_column}_{row[part_column]}")
        if folder not in logs:
            logs[folder] = Log(folder)
        for name, cell in row.items():
            if name not in placing and (value := number_in(cell)) is not None:
                logs[folder].series[name].append((step, value))
    return list(logs.values())


def _rows(file: LogFile) -> list[dict[str, str]]:
    """Each row's cells that are not blank."""
    rows, header, text = [], list[str](), file.text()
    separator = max(",;\t", key=text.partition("\n")[0].count)
    try:
        for cells in csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True):
            if not header or (cells and cells[0] in header and set(cells) & set(STEP_COLUMNS)):
                header = cells  # A run that appends to a table may begin with a header of its own.
            elif cells:
                rows.append({name: cell for name, cell in zip(header, cells, strict=False) if cell})
    except csv.Error as error:
        file.warn_of_damage(error)
    return rows


def _step_column(rows: Sequence[dict[str, str]], columns: dict[str, str]) -> str:
    """A step that starts anew in each epoch says less than the epoch does."""
    chosen = next((columns[name] for name in STEP_COLUMNS if name in columns), "")
    if epoch := columns.get("epoch"):
        both = [(step_in(row[epoch], 0), step_in(row[chosen], 0)) for row in rows if epoch in row and chosen in row]
        if any(later[0] > earlier[0] and later[1] < earlier[1] for earlier, later in itertools.pairwise(both)):
            return epoch
    return chosen


def read_event_files(files: Iterable[LogFile]) -> list[Log]:
    logs, timed = [], defaultdict(list)
    for file in files:
        events = read_events(file)
        log = Log(file.folder, purge_step=events.purge_step)
        for tag, step, value in events.scalars:
            # Lightning logs an `hp_metric` of -1 where it has no such metric.
            if tag not in PLACING and (tag, value) != ("hp_metric", -1):
                log.series[tag].append((step, value))
        parent, own = posixpath.split(file.folder)
        if events.has_hparams and TIME.fullmatch(own):
            timed[parent].append(log)
        logs.append(log)
    for parent, calls in timed.items():
        for number, log in enumerate(calls):
            log.folder = posixpath.join(parent, f"hparams_{number}" if len(calls) > 1 else "hparams")
    return logs


def read_mlflow_runs(files: Iterable[LogFile]) -> list[Log]:
    """Runs are numbered in the order in which they first logged, as `run_0` and, below it, `run_0/child_0`."""
    parents: dict[str, str] = {}
    timed: dict[str, list[tuple[int, str, int, float]]] = defaultdict(list)
    for file in files:
        match = MLFLOW_FILE.fullmatch(file.name)
        assert match
        if match["kind"] == "tags":
            parents[match["run"]] = file.path.read_text(errors="replace").strip()
        elif match["name"] not in PLACING:
            for line in re.finditer(r"^(\d+) (\S+) (-?\d+)", file.text(), re.MULTILINE):
                if (value := number_in(line[2])) is not None:
                    timed[match["run"]].append((int(line[1]), match["name"], int(line[3]), value))
    children: dict[str, list[str]] = defaultdict(list)

    def folder_of(run: str) -> str:
        parent = parents.get(run, "")
        if run not in children[parent]:
            children[parent].append(run)
        number = children[parent].index(run)
        return f"{folder_of(parent)}/child_{number}" if parent else f"run_{number}"

    logs = []
    for run in sorted(timed, key=lambda run: min(timed[run])[0]):
        logs.append(Log(folder_of(run)))
        for _, name, step, value in sorted(timed[run], key=lambda entry: entry[0]):
            logs[-1].series[name].append((step, value))
    return logs
