"""The only module that imports MLflow."""

import contextlib
import math
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from replab.launchers.evidence.files import flush_to_disk, move_into_place
from replab.launchers.tracking import location

os.environ.update(location.quiet_environment())  # MLflow reads these as it is imported.

import mlflow
import sqlalchemy
from mlflow.entities import Metric, Param, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

PAGE_SIZE = 1000
LONGEST_VALUE = 5000


@dataclass
class MirroredRun:
    id: str
    artifact_uri: str
    finished: bool = False
    #: How many points of its curve have been sent.
    points: int = 0


class MlflowStore:
    def __init__(self, output_dir: Path, study: str) -> None:
        with FileLock(output_dir / ".mlflow.lock"):
            self.client = mlflow.MlflowClient(location.external_uri() or _embedded_uri(output_dir))
            served = location.external_uri().startswith(("http", "databricks"))
            artifacts = None if served else f"{location.artifact_root(output_dir)}/{study}"
            if experiment := self.client.get_experiment_by_name(study):
                self.experiment_id = experiment.experiment_id
                if experiment.lifecycle_stage != "active":
                    self.client.restore_experiment(self.experiment_id)
            else:
                tags = {"mlflow.experimentKind": "custom_model_development"}
                self.experiment_id = self.client.create_experiment(study, artifacts, tags)

    def find(self, tag: str, value: str, key: str) -> dict[str, MirroredRun]:
        """The runs with a tag, by their `key` tag. A run that a user deleted counts as finished, and stays deleted."""
        if not re.fullmatch(r"[\w-]+", value):
            raise ValueError(f"{value!r} is not an id")
        return {
            run.data.tags[key]: MirroredRun(
                run.info.run_id,
                run.info.artifact_uri,
                run.info.status != "RUNNING" or run.info.lifecycle_stage != "active",
            )
            for run in self._search(f"tags.{tag} = '{value}'")
        }

    def create(self, name: str, started: float, tags: Mapping[str, str], parent: MirroredRun | None) -> MirroredRun:
        nesting = {"mlflow.parentRunId": parent.id} if parent else {}
        short = {key: value[:LONGEST_VALUE] for key, value in tags.items() if value}
        run = self.client.create_run(self.experiment_id, int(started * 1000), short | nesting, name[:250])
        return MirroredRun(run.info.run_id, run.info.artifact_uri)

    def log(
        self,
        run: MirroredRun,
        time: float,
        points: Iterable[Mapping[str, float]],
        params: Mapping[str, object],
        tags: Mapping[str, str],
    ) -> None:
        """Sending the same values again changes nothing, so a run that was cut short can be completed."""
        metrics = [
            # MLflow would store infinity as the largest float.
            Metric(_key(name), value if math.isfinite(value) else math.nan, int(time * 1000), int(point["step"]))
            for point in points
            for name, value in point.items()
            if name != "step"
        ]
        self.client.log_batch(
            run.id,
            metrics,
            [Param(_key(name), str(value)[:LONGEST_VALUE]) for name, value in params.items()],
            [mlflow.entities.RunTag(_key(name), value[:LONGEST_VALUE]) for name, value in tags.items() if value],
        )

    def attach(self, run: MirroredRun, files: Iterable[Path]) -> None:
        # The client's own log_artifact would first read the whole run back.
        repository = get_artifact_repository(run.artifact_uri, tracking_uri=self.client.tracking_uri)
        for path in files:
            repository.log_artifact(str(path))

    def finish(self, run: MirroredRun, status: str, ended: float) -> None:
        self.client.set_terminated(run.id, status, int(ended * 1000))
        run.finished = True

    def _search(self, query: str) -> Iterator[mlflow.entities.Run]:
        token = None
        while True:
            page = self.client.search_runs([self.experiment_id], query, ViewType.ALL, PAGE_SIZE, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _key(name: str) -> str:
    return re.sub(r"[^\w. /-]", "_", name)


def _embedded_uri(output_dir: Path) -> str:
    path = location.database(output_dir)
    if not path.exists():
        # MLflow takes seconds to create a database, and one cut short never opens: copy a finished one into place.
        draft = path.with_name(".mlflow.db.draft")
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        shutil.copyfile(_empty_database(), draft)
        flush_to_disk(draft)
        move_into_place(draft, path)
    _point_artifacts_at(location.artifact_root(output_dir), path)
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", _skip_flushes)
    return location.sqlite_uri(path)


def _skip_flushes(connection: sqlite3.Connection, _: object) -> None:
    """Waiting for the disk was most of a run's cost. A kill stays harmless, and after a power cut it can be rebuilt."""
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("PRAGMA journal_mode = TRUNCATE")


def _empty_database() -> Path:
    cache = platformdirs.user_cache_path("replab", ensure_exists=True)
    template = cache / f"empty-mlflow-{mlflow.__version__}.db"
    if not template.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "mlflow.db")
            mlflow.MlflowClient(location.sqlite_uri(draft)).search_experiments()
            flush_to_disk(draft)
            move_into_place(draft, template)
    return template


def _point_artifacts_at(root: str, path: Path) -> None:
    """MLflow stores absolute paths, and has no call to change them after the output folder has moved."""
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection, connection:
        default = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        [old] = connection.execute(default).fetchone()
        if old != root:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, root))
