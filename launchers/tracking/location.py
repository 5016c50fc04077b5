"""Where the mirror lives, and which of MLflow's settings it can follow."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import require

DEFAULT_PORT = 5000
OWN_RUNS = "each sweep and each attempt gets a run of its own, made from the evidence"
#: For each `MLFLOW_` variable: the values that ask for nothing else than what is done anyway, and why others fail.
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
    uri = external_uri()
    for name, (harmless, reason) in (REFUSED | ({} if uri else REFUSED_WHEN_EMBEDDED)).items():
        fits = re.fullmatch(f"|{harmless}", os.environ.get(f"MLFLOW_{name}", ""), re.IGNORECASE)
        require(fits, f"MLFLOW_{name} is not supported: {reason}. Unset it, or sweep with mlflow=false")
    require(len(experiment_name("")) <= 250, "MLFLOW_EXPERIMENT_NAME has over 250 characters")
    require(not re.match("(databricks(-uc)?|uc)(:|$)", uri), "MLFLOW_TRACKING_URI: Databricks is not supported")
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
    return output_dir.resolve() / "mlflow.db"


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path), safe='/ ')}"


def artifact_folder(output_dir: Path) -> Path:
    """One for each store, so that rebuilding one leaves the others whole."""
    return output_dir.resolve() / ("mlflow-artifacts" + (external_uri() and f"-{fingerprint(external_uri())[:8]}"))


def view_link(experiment_id: str, view: str, address: str = "") -> str:
    server = re.sub(r"//[^/]*@", "//", external_uri()).rstrip("/")  # Less any password.
    address = address or (server if is_served() else f"http://127.0.0.1:{DEFAULT_PORT}")
    return f"{address}/#/experiments/{experiment_id}/runs?viewStateShareKey={view}&workflowType=machine_learning"
