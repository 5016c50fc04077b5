"""Reads what an application logged into its attempt's folder: with Lightning, SB3, TensorBoard or MLflow."""

import contextlib
import csv
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from replab.launchers.evidence.files import files_under
from replab.launchers.provenance.installation import require_library
from replab.launchers.terminal import warn

#: A `step`, and the values that were logged at it.
Point = dict[str, float]
#: In an attempt's folder: the store of the application's own MLflow calls.
MLFLOW_FOLDER = "mlruns"
#: One thing that was logged to that store. MLflow keeps each in a file, below the ids of its experiment and its run.
MLFLOW_FILE = re.compile(rf"{MLFLOW_FOLDER}/\d+/[0-9a-f]{{32}}/(?P<kind>metrics|params|tags|artifacts)/(?P<name>.+)")
#: The first of these that a table has says how far training was.
STEP_COLUMNS = ("step", "time/total_timesteps", "epoch")


def mlflow_variables(folder: Path) -> dict[str, str | None]:
    """The environment variables that send a unit's own MLflow calls to its folder. None removes a variable.

    Each unit has a store of its own, so parallel units cannot collide. MLflow makes it at the first call.
    """
    variables: dict[str, str | None] = {"MLFLOW_DISABLE_TELEMETRY": os.environ.get("MLFLOW_DISABLE_TELEMETRY", "true")}
    # MLflow cannot find a run that lies below any folder named `artifacts`.
    if os.environ.get("MLFLOW_TRACKING_URI") or "artifacts" in folder.resolve().parts:
        return variables
    return variables | {
        "MLFLOW_TRACKING_URI": (folder.resolve() / MLFLOW_FOLDER).as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        # A `set_experiment` at the top of the script has left this in the launch. It is an id in another store.
        "MLFLOW_EXPERIMENT_ID": None,
    }


def logged_points(folder: Path) -> list[Point]:
    """Every number that was logged below a folder, in order. A damaged file gives what comes before the damage."""
    names = sorted(files_under(folder), key=_in_natural_order)
    tables = [name for name in names if Path(name).name in ("metrics.csv", "progress.csv")]
    events = [name for name in names if "tfevents" in Path(name).name]
    points: list[Point] = []
    # Where two loggers have the same name, the more exact one gives it. TensorBoard keeps only seven digits.
    for found in (_read(folder, tables, _table), _mlflow_points(folder, names), _read(folder, events, _events)):
        taken = {name for point in points for name in point} - {"step"}
        fresh = ({name: value for name, value in point.items() if name not in taken} for point in found)
        points += [point for point in fresh if len(point) > 1]
    return points


def _in_natural_order(name: str) -> str:
    """So that Lightning's `version_10` follows `version_9`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _read(folder: Path, names: list[str], reader: Callable[[Path], Iterator[Point]]) -> list[Point]:
    """A name that several folders have gets the folder's name in front, as in `train/loss` and `validation/loss`."""
    by_folder: dict[str, list[Point]] = defaultdict(list)
    for name in (name for name in names if not name.startswith(f"{MLFLOW_FOLDER}/")):
        place = "/".join(part for part in Path(name).parent.parts if not re.fullmatch(r"version_\d+", part))
        try:
            by_folder[place].extend(reader(folder / name))
        except Exception as error:  # The readers raise errors of many kinds, and a log never fails a unit.
            warn(f"{name} could not be read to its end, so some logged values are left out: {error}")
    logged = {place: {name for point in points for name in point} for place, points in by_folder.items()}
    merged: list[Point] = []
    for place, points in by_folder.items():
        renamed = {}
        for name in logged[place] - {"step"}:
            shared = os.path.commonpath([other for other in logged if name in logged[other]])
            renamed[name] = f"{place.removeprefix(shared).lstrip('/')}/{name}" if place != shared else name
        merged += [{renamed.get(name, name): value for name, value in point.items()} for point in points]
    return merged


def _table(path: Path) -> Iterator[Point]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        step_column = next((name for name in STEP_COLUMNS if name in (rows.fieldnames or ())), None)
        for row in rows if step_column else ():  # Without one it is some other table, such as scores by class.
            numbers = {}
            for name, cell in row.items():
                with contextlib.suppress(TypeError, ValueError):  # It is blank, or text.
                    numbers[name] = float(cell)
            if step_column in numbers:
                values = {name: value for name, value in numbers.items() if name and name not in STEP_COLUMNS}
                yield {"step": int(numbers[step_column]), **values}


def _events(path: Path) -> Iterator[Point]:
    require_library("tensorboard", "Reading TensorBoard's events")
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    scalars = set()
    for event in EventFileLoader(str(path)).Load():
        for value in event.summary.value:
            if value.metadata.plugin_data.plugin_name == "scalars":  # Only a tag's first value has to say so.
                scalars.add(value.tag)
            if value.tag in scalars and value.tag not in STEP_COLUMNS:
                number = float(make_ndarray(value.tensor).item())
                if (value.tag, number) != ("hp_metric", -1):  # Lightning logs this where it has no such metric.
                    yield {"step": event.step, value.tag: number}


def _mlflow_points(folder: Path, names: list[str]) -> list[Point]:
    timed: list[tuple[int, Point]] = []
    for match in filter(None, map(MLFLOW_FILE.fullmatch, names)):
        if match["kind"] == "metrics" and match["name"] not in STEP_COLUMNS:
            with contextlib.suppress(OSError, ValueError):
                for line in (folder / match[0]).read_text().splitlines():
                    milliseconds, value, step, *_ = line.split(" ")
                    timed.append((int(milliseconds), {"step": int(step), match["name"]: float(value)}))
    return [point for _, point in sorted(timed, key=lambda entry: entry[0])]
