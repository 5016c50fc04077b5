"""Where the mirror lives, and the settings that any process using MLflow runs under."""

import os
from pathlib import Path
from urllib.parse import quote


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


def database(output_dir: Path) -> Path:
    return output_dir.resolve() / "mlflow.db"


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path), safe='/ ')}"


def artifact_root(output_dir: Path) -> str:
    return (output_dir.resolve() / "mlflow-artifacts").as_uri()
