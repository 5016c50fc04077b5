"""Where the copy in MLflow lives, and which of MLflow's settings it can follow."""

import contextlib
import os
import re
import sqlite3
import sys
from pathlib import Path

from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import ReplabError, require

DEFAULT_PORT = 5000
#: Without this, a link opens MLflow's pages for generative AI.
TRAINING_PAGES = "workflowType=machine_learning"
#: What marks a database as ours, as SQLite's `application_id`, and a folder of artifacts, as a file in it.
DATABASE_MARK, FOLDER_MARK = b"RPLB", ".made-by-replab"
OWN_RUNS = "replab makes one run for each sweep and each attempt, from the evidence"
#: For each `MLFLOW_` variable: the values that ask for what is done anyway, and why others cannot be followed.
REFUSED = {
    "EXPERIMENT_ID": ("", "an id does not survive a rebuild, so use MLFLOW_EXPERIMENT_NAME"),
    "TRACKING_DIR": ("", "name a store with MLFLOW_TRACKING_URI"),
    **dict.fromkeys(["RUN_ID", "RUN_CONTEXT", "ACTIVE_MODEL_ID"], ("", OWN_RUNS)),
    "ENABLE_SYSTEM_METRICS_LOGGING": ("false|0", OWN_RUNS),
    "ENABLE_ASYNC_LOGGING": ("false|0", "a run is marked as ended only once its values are stored"),
    "TRUNCATE_LONG_VALUES": ("true|1", "long values are always cut, and stay whole in the evidence"),
    "DISABLE_TELEMETRY": ("true|1", "telemetry is always off"),
}
REFUSED_WHEN_EMBEDDED = {
    "WORKSPACE": ("default", "workspaces need a server, named by MLFLOW_TRACKING_URI"),
    "ENABLE_WORKSPACES": ("false|0", "workspaces need a server, named by MLFLOW_TRACKING_URI"),
}


def require_supported_settings() -> None:
    uri, advice = external_uri(), "Unset it, or sweep with mlflow=false"
    require(len(experiment_name("")) <= 250, "MLFLOW_EXPERIMENT_NAME has over 250 characters. Choose a shorter name")
    on_databricks = re.match("(databricks(-uc)?|uc)(:|$)", uri)
    require(not on_databricks, f"MLFLOW_TRACKING_URI names Databricks, which replab cannot write to. {advice}")
    if "mlflow" in sys.modules:  # The script uses MLflow itself, and its own calls set and follow the other variables.
        return
    for name, (harmless, reason) in (REFUSED | ({} if uri else REFUSED_WHEN_EMBEDDED)).items():
        fits = re.fullmatch(f"|{harmless}", os.environ.get(f"MLFLOW_{name}", ""), re.IGNORECASE)
        require(fits, f"MLFLOW_{name} is not supported: {reason}. {advice}")
    is_folder = uri and (uri.startswith("file:") or ":" not in uri)
    allowed = os.environ.get("MLFLOW_ALLOW_FILE_STORE", "").lower() in ("true", "1")
    require(not is_folder or allowed, "MLFLOW_TRACKING_URI names a folder, which needs MLFLOW_ALLOW_FILE_STORE=true")


def quiet_environment() -> dict[str, str]:
    # MLflow's own patience with an unreachable server is several minutes for each call.
    defaults = {
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    }
    return defaults | dict(os.environ) | {"MLFLOW_DISABLE_TELEMETRY": "true"}


def external_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def is_served() -> bool:
    return external_uri().startswith(("http:", "https:"))


def experiment_name(study: str) -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or study


def database(output_dir: Path) -> Path:
    """`mlflow.db`, or `replab-mlflow.db` where that name is taken by a file that is not ours."""
    paths = [output_dir.resolve() / name for name in ("mlflow.db", "replab-mlflow.db")]
    for path in (*filter(_is_our_database, paths), *(path for path in paths if not os.path.lexists(path))):
        return path
    raise ReplabError(f"{paths[1]} is not a store that replab made. Move it, or choose another output_dir")


def _is_our_database(path: Path) -> bool:
    """Reads a file without locking it or leaving anything beside it."""
    with contextlib.suppress(OSError, sqlite3.Error):
        with path.open("rb") as file:
            if file.read(72)[68:] == DATABASE_MARK:
                return True
        # Releases up to 2f69128 left no mark. In a store that one of them made, the first run is a sweep's.
        query = "SELECT key FROM tags WHERE run_uuid = (SELECT run_uuid FROM runs ORDER BY rowid LIMIT 1)"
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as unmarked:
            return {"kind", "sweep", "command"} <= {key for (key,) in unmarked.execute(query)}
    return False


def sqlite_uri(path: Path) -> str:
    """SQLAlchemy decodes escapes only from 2.1 on, so none is used that is not needed."""
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def artifact_folder(output_dir: Path) -> Path:
    """`mlflow-artifacts`, or `replab-mlflow-artifacts` where that name is taken. Each other store has its own."""
    output_dir = output_dir.resolve()
    if external_uri():
        return output_dir / f"mlflow-artifacts-{fingerprint(external_uri())[:8]}"
    usual, spare = output_dir / "mlflow-artifacts", output_dir / "replab-mlflow-artifacts"
    # Releases up to 2f69128 left no mark, but their folders hold runs under the name of a study.
    released = (any((usual / raw.parts[-3]).glob("*/artifacts")) for raw in output_dir.glob("*/runs/raw"))
    is_free = not os.path.lexists(usual) or (usual / FOLDER_MARK).exists() or any(released)
    return usual if is_free and not spare.exists() else spare


def address_of_ui() -> str:
    without_password = re.sub(r"//[^/]*@", "//", external_uri()).rstrip("/")
    return without_password if is_served() else f"http://127.0.0.1:{DEFAULT_PORT}"


def view_page(experiment_id: str, view: str) -> str:
    """This and `run_page` are links within the UI. Put its address and a slash before one to link from outside."""
    return f"#/experiments/{experiment_id}/runs?viewStateShareKey={view}&{TRAINING_PAGES}"


def run_page(experiment_id: str, run_id: str) -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}?{TRAINING_PAGES}"
