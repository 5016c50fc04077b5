"""Serves the MLflow UI to this machine alone."""

import contextlib
import http.client
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from replab.launchers.execution.local.orphans import die_with_parent
from replab.launchers.model.errors import InputError, ReplabError, require
from replab.launchers.terminal import say, warn
from replab.launchers.tracking import location

HOST = "127.0.0.1"
#: The server's settings that `serve` makes itself.
SERVER_SETTINGS = "BACKEND_STORE_URI|DEFAULT_ARTIFACT_ROOT|SERVE_ARTIFACTS|ARTIFACTS_.*|STATIC_PREFIX|HOST|PORT|WORKERS"


def require_servable(port: int) -> None:
    require(
        not location.is_served(),
        f"the runs are on the server that MLFLOW_TRACKING_URI names. Open {location.address_of_ui()}",
    )
    for name in filter(re.compile(f"MLFLOW_({SERVER_SETTINGS})").fullmatch, os.environ):
        raise InputError(f"{name} is not supported. Unset it: `replab ui` takes only --output-dir and --port")
    try:
        socket.create_server((HOST, port or -1)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} ({error}); choose another with --port") from error


def serve(output_dir: Path, port: int, views: dict[str, tuple[str, str]], on_change: Callable[[Path], None]) -> int:
    """`views` gives each title its experiment's id and its key.

    `on_change` is given the output folder once the server answers, and again whenever its own store was written to.
    """
    store = location.external_uri() or location.sqlite_uri(location.database(output_dir))
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", store, "--no-serve-artifacts"]
    command += ["--default-artifact-root", location.artifact_folder(output_dir).as_uri()]
    # One worker and no job runner take 0.5 GB in place of 3.3 GB.
    command += ["--host", HOST, "--port", str(port), "--workers", "1"]
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "UVICORN_LOG_LEVEL": "warning"}
    environment |= location.quiet_environment()
    say("Starting the MLflow UI")
    server = subprocess.Popen(command, env=environment, preexec_fn=lambda: die_with_parent(signal.SIGTERM))
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise ReplabError(f"MLflow's server ended with code {server.returncode} before it answered")
            time.sleep(0.1)
        say(f"MLflow UI (Ctrl-C stops it): http://{HOST}:{port}/#/experiments?{location.TRAINING_PAGES}")
        for title, view in views.items():
            say(f"  {title}: http://{HOST}:{port}/{location.view_page(*view)}")
        if not location.external_uri():
            _follow_changes(server, output_dir, on_change)
        return server.wait()
    except KeyboardInterrupt:
        return 0
    finally:
        server.terminate()
        server.wait()


def _follow_changes(server: subprocess.Popen[bytes], output_dir: Path, on_change: Callable[[Path], None]) -> None:
    database, seen = location.database(output_dir), 0
    while server.poll() is None:
        began = time.monotonic()
        try:
            if database.exists() and (changed := database.stat().st_mtime_ns) != seen:
                seen = changed
                on_change(output_dir)
        except (ReplabError, OSError, sqlite3.Error) as error:
            warn(f"a sweep's figures are missing: {error}")
        time.sleep(min(10, max(1, 10 * (time.monotonic() - began))))


def _answers(port: int) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=5)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
