"""The MLflow UI: its saved views, and a server on loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from replab.launchers.execution.local.orphans import die_with_parent
from replab.launchers.model.config import fingerprint, flatten
from replab.launchers.model.errors import InputError, ReplabError, require
from replab.launchers.model.units import Unit
from replab.launchers.terminal import say
from replab.launchers.tracking import location
from replab.launchers.tracking.runs import keys_for

HOST = "127.0.0.1"
MOST_KEYS_SHOWN = 6
WIDTHS = {"attributes.`Run Name`": 300, "runDateAndNestInfo": 60}
#: The server's settings that `serve` makes itself.
SERVER_SETTINGS = "BACKEND_STORE_URI|DEFAULT_ARTIFACT_ROOT|SERVE_ARTIFACTS|ARTIFACTS_.*|STATIC_PREFIX|HOST|PORT|WORKERS"


def study_view(study: str) -> str:
    return fingerprint(study)[:8]


def saved_view(title: str, created: float, search: str, summary: Any, units: Sequence[Unit]) -> str:
    """The runs that a search finds, best first, with the main metric and the varied keys."""
    values: dict[str, set[str]] = {"seed": set()}
    for cell in {unit.cell for unit in units}:
        for name, value in flatten(cell.settings).items():
            values.setdefault(name, set()).add(str(value))
    varied = sorted((not name.endswith("name"), name.count("."), name) for name in values if len(values[name]) > 1)
    keys = keys_for(values)
    columns = [f"metrics.`{keys_for(summary.metrics)[name]}`" for name in summary.metrics[:1]]
    columns += [*(f"params.`{keys[name]}`" for *_, name in varied[:MOST_KEYS_SHOWN]), "params.`seed`"]
    state = {"searchFilter": search, "orderByKey": columns[0], "orderByAsc": summary.lower_is_better}
    state |= {"selectedColumns": columns, "columnOrder": ["0", *WIDTHS, *columns], "columnWidths": WIDTHS}
    return json.dumps({"name": title, "createdAt": int(created * 1000), "state": json.dumps(state)})


def require_servable(port: int) -> None:
    require(not location.is_served(), "MLFLOW_TRACKING_URI names a server, which has its own UI; unset it for ours")
    for name in filter(re.compile(f"MLFLOW_({SERVER_SETTINGS})").fullmatch, os.environ):
        raise InputError(f"{name} is not supported: `replab ui` takes --output-dir and --port")
    try:
        socket.create_server((HOST, port or -1)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} ({error}); choose another with --port") from error


def serve(output_dir: Path, port: int, views: dict[str, tuple[str, str]]) -> int:
    """`views` gives each title its experiment's id and its key."""
    store = location.external_uri() or location.sqlite_uri(location.database(output_dir))
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", store, "--no-serve-artifacts"]
    command += ["--default-artifact-root", location.artifact_folder(output_dir).as_uri()]
    # One worker and no job runner take 0.5 GB in place of 3.3 GB.
    command += ["--host", HOST, "--port", str(port), "--workers", "1", "--uvicorn-opts", "--log-level warning"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | location.quiet_environment()
    say("Starting the MLflow UI")
    server = subprocess.Popen(command, env=environment, preexec_fn=lambda: die_with_parent(signal.SIGTERM))
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise ReplabError(f"MLflow's server ended with code {server.returncode} before it answered")
            time.sleep(0.1)
        say(f"MLflow UI (Ctrl-C stops it): http://{HOST}:{port}")
        for title, view in views.items():
            say(f"  {title}: {location.view_link(*view, f'http://{HOST}:{port}')}")
        return server.wait()
    except KeyboardInterrupt:
        return 0
    finally:
        server.terminate()
        server.wait()


def _answers(port: int) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=5)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
