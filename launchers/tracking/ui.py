"""Starts the MLflow UI on loopback."""

import os
import socket
import sys
from pathlib import Path
from typing import NoReturn

from replab.launchers.errors import InputError
from replab.launchers.tracking import location

HOST = "127.0.0.1"
#: Sorted by date, as it is by default, the UI folds attempts under their sweeps and its charts are empty.
FLAT_VIEW = "orderByKey=tags.%60sweep_id%60&workflowType=machine_learning"


def require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} ({error}); choose another with --port") from error


def serve(output_dir: Path, port: int, experiments: dict[str, str]) -> NoReturn:
    store = location.external_uri() or location.sqlite_uri(location.database(output_dir))
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", store, "--no-serve-artifacts"]
    command += ["--default-artifact-root", location.artifact_root(output_dir), "--host", HOST, "--port", str(port)]
    # One worker and no job runner take 0.5 GB in place of 3.3 GB.
    environment = location.quiet_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    print(f"MLflow UI (Ctrl-C stops it): http://{HOST}:{port}", flush=True)
    for study, experiment_id in experiments.items():
        view = f"#/experiments/{experiment_id}/runs?{FLAT_VIEW}"
        print(f"  {study}, attempt by attempt: http://{HOST}:{port}/{view}", flush=True)
    os.execve(sys.executable, [*command, "--workers", "1"], environment)
