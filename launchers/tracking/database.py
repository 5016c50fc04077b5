"""Makes the output folder's own store, and marks it as ours."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import platformdirs

from replab.launchers.evidence.files import flush_to_disk, move_into_place, replacing
from replab.launchers.model.errors import ReplabError
from replab.launchers.tracking import location

CREATE = "import sys, mlflow; mlflow.MlflowClient(sys.argv[1]).search_experiments()"


def prepare(output_dir: Path) -> str:
    """Makes sure that the database is there and marked as ours. Returns the revision of its schema."""
    path, artifacts = location.database(output_dir), location.artifact_folder(output_dir)
    if not path.exists():
        _create(path)
    artifacts.mkdir(exist_ok=True)
    (artifacts / location.FOLDER_MARK).touch()
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        _mark(database)
        return database.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def _mark(database: sqlite3.Connection) -> None:
    mark = int.from_bytes(location.DATABASE_MARK)
    if database.execute("PRAGMA application_id").fetchone() != (mark,):
        database.execute(f"PRAGMA application_id = {mark}")


def _create(path: Path) -> None:
    """MLflow takes seconds to create a database, and one cut short never opens. So a finished one is copied."""
    cache = platformdirs.user_cache_path("replab")
    with contextlib.suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    cache = cache if os.access(cache, os.W_OK) else path.parent.absolute()  # A container may have no home to write to.
    template = cache / f"empty-mlflow-{metadata.version('mlflow')}.db"
    if not template.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            # In a process of its own, since importing MLflow would change the caller's logging.
            command = [sys.executable, "-c", CREATE, location.sqlite_uri(Path(scratch, path.name))]
            made = subprocess.run(command, cwd=scratch, env=location.quiet_environment(), capture_output=True)
            if made.returncode:
                cause = made.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise ReplabError(f"MLflow could not create a store: {cause}")
            flush_to_disk(Path(scratch, path.name))
            move_into_place(Path(scratch, path.name), template)
    with replacing(path) as draft, contextlib.closing(sqlite3.connect(shutil.copyfile(template, draft))) as database:
        _mark(database)
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)  # SQLite would apply it to the new file.
