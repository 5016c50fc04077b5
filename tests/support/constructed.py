"""Evidence with chosen numbers, written by the real writer, to test the rules that read it."""

import csv
from functools import cache
from unittest import mock

from replab.launchers import environment
from replab.launchers.evidence.batch import Status
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.store import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.planning.composer import Composer
from replab.launchers.planning.planner import plan_sweep
from replab.launchers.study import load_study

HERE = environment.detect() | {"gpus": [], "hf_job": ""}


@cache
def plan(study, *overrides):
    return plan_sweep(Composer(load_study(study)), overrides).units


def record(output_dir, study, units, outcome, **detected):
    """`outcome(attempt)` writes the attempt's files, and returns the fields of its record."""
    lock = load_study(study).registration.entries
    with mock.patch.object(environment, "detect", return_value=HERE | detected):
        writer = BatchWriter.create(
            StudyFolder(output_dir, study).raw, Plan(study, "constructed", list(units), lock=lock)
        )
    with writer:
        for unit in units:
            attempt = writer.start(unit)
            fields = outcome(attempt)
            writer.end(attempt, Status.FAILED if "cause" in fields else Status.SUCCEEDED, **fields)
        writer.seal()


def write_rows(path, columns, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
