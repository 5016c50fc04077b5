"""Writes the rows of our own `mlflow.db` that MLflow's client would, without the seconds that importing it takes."""

import itertools
import math
import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from replab.launchers.model.config import fingerprint
from replab.launchers.tracking import location
from replab.launchers.tracking.runs import DESCRIPTION, EXPERIMENT_KIND, TAGS_READ, Content, StoredRun

#: The schemas of MLflow 3.1, 3.18 and 3.19, with which the tests run. Any other is left to MLflow's client.
TESTED_REVISIONS = {"6953534de441", "f4a9b2c7d1e6", "a8f7c2d654e9"}
#: The columns that are written. A test holds these rows against those of MLflow's client.
COLUMNS = {
    "experiments": "experiment_id, name, artifact_location, lifecycle_stage, creation_time, last_update_time",
    "experiment_tags": "key, value, experiment_id",
    "runs": "run_uuid, experiment_id, start_time, artifact_uri, lifecycle_stage, user_id, source_type, "
    "source_name, entry_point_name, source_version",
    **dict.fromkeys(["tags", "params"], "key, value, run_uuid"),
    **dict.fromkeys(["metrics", "latest_metrics"], "key, step, timestamp, value, is_nan, run_uuid"),
}


class EmbeddedStore:
    """Nothing is stored before `commit`, so a kill leaves no half of a run."""

    def __init__(self, path: Path, study: str) -> None:
        root = location.artifact_folder(path.parent)
        self.database, self.artifacts = sqlite3.connect(path, timeout=60), root / study
        self.commit, self.close, run = self.database.commit, self.database.close, self.database.execute
        [old] = run("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        if old != root.as_uri():  # MLflow stores absolute paths, and the output folder has moved.
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                run(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, root.as_uri()))
        name, now = location.experiment_name(study), int(time.time() * 1000)
        known = dict(run("SELECT name, experiment_id FROM experiments").fetchall())
        # Ids follow from names, so that links outlive a rebuild.
        free = (number for number in itertools.count(int(fingerprint(name)[:7], 16)) if number not in known.values())
        self.experiment_id = str(known[name] if name in known else next(free))
        if name not in known:
            self._put("experiments", [(self.experiment_id, name, self.artifacts.as_uri(), "active", now, now)])
            self.tag_experiment(*EXPERIMENT_KIND)
        described = "SELECT 1 FROM experiment_tags WHERE experiment_id = ? AND key = ?"
        self.has_description = bool(run(described, (self.experiment_id, DESCRIPTION)).fetchall())
        restore = "lifecycle_stage = 'active' WHERE experiment_id = ? AND lifecycle_stage != 'active'"
        if run(f"UPDATE experiments SET {restore}", (self.experiment_id,)).rowcount:
            run(f"UPDATE runs SET deleted_time = NULL, {restore}", (self.experiment_id,))

    def runs(self) -> list[StoredRun]:
        columns = "run_uuid, status, lifecycle_stage = 'active', key, value"
        wanted = f"experiment_id = ? AND key IN {TAGS_READ}"
        query = f"SELECT {columns} FROM runs JOIN tags USING (run_uuid) WHERE {wanted}"
        runs: dict[str, StoredRun] = {}
        for run_id, status, active, key, value in self.database.execute(query, (self.experiment_id,)):
            runs[run_id] = run = runs.get(run_id) or StoredRun(run_id, status, active, {})
            run.tags[key] = value
        return list(runs.values())

    def write(self, key: str, run: StoredRun | None, content: Content) -> StoredRun:
        if run is None:
            run_id = fingerprint([self.experiment_id, key])[:32]
            run = StoredRun(run_id, "", True, {})
            folder = self.artifacts / run_id / "artifacts"
            row = (run.id, self.experiment_id, int(content.started * 1000), folder.as_uri(), "active")
            self._put("runs", [(*row, "unknown", "UNKNOWN", "", "", "")])
            self.tag(run, {"mlflow.runName": content.name})
        elif run.status == "RUNNING":  # Points from during the run give way to those with their recorded times.
            for table in ("metrics", "latest_metrics"):
                self.database.execute(f"DELETE FROM {table} WHERE run_uuid = ?", (run.id,))
        else:
            stale = {(point.key, run.id) for point in content.points}
            self.database.executemany("DELETE FROM metrics WHERE key = ? AND run_uuid = ?", stale)
        rows = [(*point, 0, 1, run.id) if math.isnan(v) else (*point, v, 0, run.id) for *point, v in content.points]
        self._put("metrics", rows)
        self._put("latest_metrics", list({row[0]: row for row in sorted(rows)}.values()))
        self._put("params", [(*param, run.id) for param in content.params.items()])
        self.tag(run, content.tags)
        for name, data in content.files.items():
            path = self.artifacts / run.id / "artifacts" / name
            self._make_folder(path.parent)
            path.write_bytes(data)
        run.status, ended = content.status, content.ended and int(content.ended * 1000)
        update = "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?"
        self.database.execute(update, (run.status, ended, run.id))
        return run

    def tag(self, run: StoredRun, tags: Mapping[str, str]) -> None:
        self._put("tags", [(*tag, run.id) for tag in tags.items()])
        if name := tags.get("mlflow.runName"):
            self.database.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", (name, run.id))
        run.tags |= tags

    def set_active(self, run: StoredRun, active: bool) -> None:
        stage = ("active", None) if active else ("deleted", int(time.time() * 1000))
        update = "UPDATE runs SET lifecycle_stage = ?, deleted_time = ? WHERE run_uuid = ?"
        self.database.execute(update, (*stage, run.id))
        run.active = active

    def tag_experiment(self, key: str, value: str) -> None:
        self._put("experiment_tags", [(key, value, self.experiment_id)])

    def _put(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        slots = ", ".join("?" for _ in COLUMNS[table].split(","))
        self.database.executemany(f"INSERT OR REPLACE INTO {table} ({COLUMNS[table]}) VALUES ({slots})", rows)

    def _make_folder(self, path: Path) -> None:
        """But never the output folder, which may have been renamed."""
        if path != self.artifacts.parent and not path.parent.is_dir():
            self._make_folder(path.parent)
        path.mkdir(exist_ok=True)
