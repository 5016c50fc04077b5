"""Writes to any store through MLflow's client. This is the only module that imports MLflow."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from replab.launchers.model.errors import ReplabError
from replab.launchers.tracking import location
from replab.launchers.tracking.runs import DESCRIPTION, EXPERIMENT_KIND, Content, StoredRun
from replab.launchers.tracking.views import VIEW, study_view

os.environ.update(location.quiet_environment())  # MLflow reads these as it is imported.

import mlflow
from mlflow.entities import Metric, Param, RunTag, ViewType

PAGE_SIZE = 1000


class MlflowStore:
    def __init__(self, uri: str, output_dir: Path, study: str) -> None:
        self.client, name = mlflow.MlflowClient(uri), location.experiment_name(study)
        experiment = self.client.get_experiment_by_name(name)
        self.has_description = experiment is not None and DESCRIPTION in experiment.tags
        if not experiment:
            place = None if location.is_served() else (location.artifact_folder(output_dir) / study).as_uri()
            self.experiment_id = self.client.create_experiment(name, place, dict([EXPERIMENT_KIND]))
            return
        self.experiment_id = experiment.experiment_id
        if experiment.lifecycle_stage != "active":
            if VIEW + study_view(study) not in experiment.tags:  # It never held this study.
                raise ReplabError(f"the experiment {name} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME")
            self.client.restore_experiment(self.experiment_id)

    def runs(self) -> list[StoredRun]:
        runs, token = [], None
        while True:
            page = self.client.search_runs([self.experiment_id], "", ViewType.ALL, PAGE_SIZE, page_token=token)
            runs += [_stored(run) for run in page]
            if not (token := page.token):
                return runs

    def write(self, key: str, run: StoredRun | None, content: Content) -> StoredRun:
        """The status comes last, and no point is sent twice, so a run that was cut short can be completed."""
        client, started = self.client, int(content.started * 1000)
        keys = {point.key for point in content.points}
        sent = {(m.key, m.step, str(m.value)) for name in keys if run for m in client.get_metric_history(run.id, name)}
        fresh = [point for point in content.points if (point.key, point.step, str(point.value)) not in sent]
        try:
            run = run or _stored(client.create_run(self.experiment_id, started, content.tags, content.name))
            metrics = [Metric(point.key, point.value, point.milliseconds, point.step) for point in fresh]
            client.log_batch(run.id, metrics, [Param(*param) for param in content.params.items()], synchronous=True)
            self.tag(run, {name: value for name, value in content.tags.items() if run.tags.get(name) != value})
            self._attach(run, content.files)
        except mlflow.MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            raise ReplabError(f"the run of {key} was refused: {error}") from error
        if content.ended or run.status != content.status:
            client.set_terminated(run.id, content.status, int((content.ended or content.started) * 1000))
        run.status = content.status
        return run

    def tag(self, run: StoredRun, tags: Mapping[str, str]) -> None:
        self.client.log_batch(run.id, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True)
        run.tags |= tags

    def set_active(self, run: StoredRun, active: bool) -> None:
        (self.client.restore_run if active else self.client.delete_run)(run.id)
        run.active = active

    def tag_experiment(self, key: str, value: str) -> None:
        self.client.set_experiment_tag(self.experiment_id, key, value)

    def commit(self) -> None:
        """Each call has stored its own changes."""

    close = commit

    def _attach(self, run: StoredRun, files: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, data in files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(data)
            if files:
                self.client.log_artifacts(run.id, scratch)


def _stored(run: mlflow.entities.Run) -> StoredRun:
    info = run.info
    return StoredRun(info.run_id, info.status, info.lifecycle_stage == "active", run.data.tags)
