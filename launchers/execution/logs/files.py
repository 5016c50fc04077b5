"""Which files are logs, and where a unit's own MLflow calls go. A worker imports this, so it has to stay light."""

import os
import re
from pathlib import Path

TABLES = ("metrics.csv", "progress.csv")
#: In an attempt's folder: what the unit added to logs elsewhere, and the store of its own MLflow calls.
COPIES_FOLDER, MLFLOW_FOLDER = "copied-logs", "mlruns"
#: One thing that was logged to a store of files. MLflow keeps each in a file, below its experiment's and its run's id.
MLFLOW_FILE = re.compile(
    r"(?P<store>(?:.*?/)??)\d+/(?P<run>[0-9a-f]{32})/(?P<kind>metrics|params|tags|artifacts)/(?P<name>.+)"
)
PARENT_TAG = "mlflow.parentRunId"


def kind_of_log(path: str) -> str:
    """`table`, `mlflow` or `events`, by the path alone. It is empty for a file that is not read."""
    if match := MLFLOW_FILE.fullmatch(path):
        is_read = match["kind"] == "metrics" or (match["kind"], match["name"]) == ("tags", PARENT_TAG)
        return "mlflow" if is_read else ""
    name = path.rpartition("/")[2]
    if name in TABLES:
        return "table"
    return "events" if "tfevents" in name else ""


def is_log(path: str) -> bool:
    """Whether a file of this path is read for metrics."""
    return bool(kind_of_log(path))


def mlflow_variables(folder: Path) -> dict[str, str | None]:
    """The environment variables that send a unit's own MLflow calls to its folder. None removes a variable.

    Each unit has a store of its own, so parallel units cannot collide. MLflow makes it at the first call.
    `folder` is resolved already.
    """
    variables: dict[str, str | None] = {"MLFLOW_DISABLE_TELEMETRY": os.environ.get("MLFLOW_DISABLE_TELEMETRY", "true")}
    # MLflow cannot find a run that lies below any folder named `artifacts`.
    if os.environ.get("MLFLOW_TRACKING_URI") or "artifacts" in folder.parts:
        return variables
    return variables | {
        "MLFLOW_TRACKING_URI": (folder / MLFLOW_FOLDER).as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        # A `set_experiment` at the top of the script has left this in the launch. It is an id in another store.
        "MLFLOW_EXPERIMENT_ID": None,
    }
