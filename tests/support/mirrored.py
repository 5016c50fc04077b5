"""A store as MLflow's own client reads it."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

from mlflow import MlflowClient

from replab.launchers.tracking.location import sqlite_uri


class Store:
    def __init__(self, database, experiment="mine"):
        self.client = MlflowClient(sqlite_uri(database))
        self.experiment = self.client.get_experiment_by_name(experiment)

    def runs(self, search="", order="attributes.start_time"):
        return self.client.search_runs([self.experiment.experiment_id], search, order_by=[order])

    def view(self, output):
        """The runs behind the link that a sweep printed, in the order shown, and the columns."""
        experiment_id, key = re.search(r"experiments/(\d+)/runs\?viewStateShareKey=([\w-]+)", output).groups()
        tags = self.client.get_experiment(experiment_id).tags
        state = json.loads(tags[f"mlflow.sharedViewState.{key}"])
        order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
        return self.runs(state["searchFilter"], order), state["selectedColumns"]

    def history(self, run, key):
        points = self.client.get_metric_history(run.info.run_id, key)
        return sorted((point.step, point.timestamp, point.value) for point in points)

    def files(self, run):
        folder = Path(unquote(run.info.artifact_uri.removeprefix("file://")))
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def everything(self):
        """All that the store says, with its own ids replaced."""
        runs = self.runs()
        said = [sorted(self.experiment.tags.items())]
        for run in runs:
            info = {key: value for key, value in run.info if key != "artifact_uri"}
            histories = {key: sorted(map(str, self.history(run, key))) for key in run.data.metrics}
            tags = {key: value for key, value in run.data.tags.items() if key != "description_hash"}  # It covers an id.
            parts = (info, tags, run.data.params, run.data.metrics, histories, self.files(run))
            said += [sorted(part.items()) for part in parts]
        ids = {run.info.run_id: f"run {number}" for number, run in enumerate(runs)}
        ids |= {form.format(self.experiment.experiment_id): "experiment" for form in ("_id', '{}'", "experiments/{}/")}
        return [re.sub("|".join(ids), lambda match: ids[match[0]], repr(part)) for part in said]
