"""Writes the rows of `mlflow.db` that MLflow's client would, without the seconds that importing it takes."""

import contextlib
import math
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from replab.launchers.errors import ReplabError
from replab.launchers.evidence.files import flush_to_disk, move_into_place
from replab.launchers.tracking import location
from replab.launchers.tracking.runs import EXPERIMENT_TAGS, Content, StoredRun
from replab.launchers.units import Config, fingerprint

#: MLflow's name for the layout of its tables. A test holds these rows against those of its client.
SCHEMA = "f4a9b2c7d1e6"


class EmbeddedStore:
    """Nothing is stored before `commit`, so a kill leaves no half of a run."""

    def __init__(self, output_dir: Path, study: str) -> None:
        path, self.artifacts = location.database(output_dir), location.artifact_folder(output_dir)
        if not path.exists():
            _create(path, self.artifacts)
        self.database = sqlite3.connect(path, timeout=60)
        self.commit, self.close, run = self.database.commit, self.database.close, self.database.execute
        if run("SELECT version_num FROM alembic_version").fetchall() != [(SCHEMA,)]:
            raise ReplabError(f"{path} was made by another version of MLflow")
        # MLflow stores absolute paths, and the output folder may have moved.
        [old], root = run("SELECT artifact_location FROM experiments ORDER BY experiment_id").fetchone(), self.artifacts
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            if old != root.as_uri():
                run(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, root.as_uri()))
        name, now = location.experiment_name(study), int(time.time() * 1000)
        query = "SELECT experiment_id, artifact_location FROM experiments WHERE name = ? AND workspace = 'default'"
        number = int(fingerprint(name)[:7], 16)  # Ids follow from names, so that links outlive a rebuild.
        while not (found := run(query, (name,)).fetchone()):
            row = (number, name, (root / study).as_uri(), now, now)
            if run("INSERT OR IGNORE INTO experiments VALUES (?, ?, ?, 'active', ?, ?, 'default')", row).rowcount:
                self._put("experiment_tags", [(*tag, number) for tag in EXPERIMENT_TAGS.items()])
            number += 1
        self.experiment_id, self.artifact_uri = str(found[0]), found[1]
        restore = "SET lifecycle_stage = 'active' WHERE experiment_id = ? AND lifecycle_stage != 'active'"
        if run(f"UPDATE experiments {restore}", found[:1]).rowcount:
            run(f"UPDATE runs {restore}", found[:1])

    def runs(self) -> list[StoredRun]:
        columns = "run_uuid, status, lifecycle_stage = 'active', artifact_uri, key, value"
        query = f"SELECT {columns} FROM runs JOIN tags USING (run_uuid) WHERE experiment_id = ?"
        runs: dict[str, StoredRun] = {}
        for run_id, status, active, uri, key, value in self.database.execute(query, (self.experiment_id,)):
            runs[run_id] = run = runs.get(run_id) or StoredRun(run_id, status, active, uri, {})
            run.tags[key] = value
        return list(runs.values())

    def write(self, key: str, run: StoredRun | None, content: Content) -> StoredRun:
        if run is None:
            run_id = fingerprint([self.experiment_id, key])[:32]
            run = StoredRun(run_id, "RUNNING", True, f"{self.artifact_uri}/{run_id}/artifacts", {})
            fixed = "'', 'UNKNOWN', '', '', 'unknown', 'RUNNING', ?, NULL, '', 'active'"
            row = (run.id, int(content.started * 1000), run.artifact_uri, self.experiment_id)
            self.database.execute(f"INSERT INTO runs VALUES (?, {fixed}, ?, ?, NULL)", row)
            self.tag(run, {"mlflow.runName": content.name})
        else:  # Points from during the run give way to those with their recorded times.
            stale = {(point.key, run.id) for point in content.points}
            self.database.executemany("DELETE FROM metrics WHERE key = ? AND run_uuid = ?", stale)
        rows = [
            (p.key, p.step, p.milliseconds, *((0, 1) if math.isnan(p.value) else (p.value, 0))) for p in content.points
        ]
        latest = {row[0]: row for row in sorted(rows)}.values()
        self._put("metrics", [(name, value, at, run.id, step, nan) for name, step, at, value, nan in rows])
        self._put("latest_metrics", [(name, value, at, step, nan, run.id) for name, step, at, value, nan in latest])
        self._put("params", [(*param, run.id) for param in content.params.items()])
        self.tag(run, content.tags)
        for name, data in content.files.items():
            path = Path(unquote(run.artifact_uri.removeprefix("file://"), errors="surrogateescape"), name)
            self._make_folder(path.parent)
            path.write_bytes(data)
        run.status, ended = content.status, content.ended and int(content.ended * 1000)
        self.database.execute(
            "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", (run.status, ended, run.id)
        )
        return run

    def tag(self, run: StoredRun, tags: Config) -> None:
        self._put("tags", [(*tag, run.id) for tag in tags.items()])
        if name := tags.get("mlflow.runName"):
            self.database.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", (name, run.id))
        run.tags |= tags

    def tag_experiment(self, key: str, value: str) -> None:
        self._put("experiment_tags", [(key, value, self.experiment_id)])

    def _put(self, table: str, rows: Iterable[tuple[object, ...]]) -> None:
        if rows := list(rows):
            self.database.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def _make_folder(self, path: Path) -> None:
        """But never the output folder, which may have been renamed."""
        if path != self.artifacts and not path.parent.is_dir():
            self._make_folder(path.parent)
        path.mkdir(exist_ok=True)


def _create(path: Path, artifacts: Path) -> None:
    """MLflow takes seconds to create a database, and one cut short never opens: copy a finished one into place."""
    cache = platformdirs.user_cache_path("replab", ensure_exists=True)
    template = cache / f"empty-mlflow-{metadata.version('mlflow')}.db"
    if not template.exists():
        from replab.launchers.tracking.mlflow_store import create_database

        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            create_database(Path(scratch, path.name))
            flush_to_disk(Path(scratch, path.name))
            move_into_place(Path(scratch, path.name), template)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(artifacts)
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    draft = shutil.copyfile(template, path.with_name(".mlflow.db.draft"))
    flush_to_disk(draft)
    move_into_place(draft, path)
