"""Evidence with chosen numbers, written by the real writer, to test the rules that read it."""

import csv
from functools import cache

from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.plan import Plan
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.model.attempt import Status
from replab.launchers.planning.arms import protocol_sweep
from replab.launchers.planning.study import load_study
from replab.launchers.provenance import environment
from replab.studies.finding import planner_for

HERE = environment.detect() | {"gpus": [], "hf_job": ""}


def sweep(study, *overrides):
    planner = planner_for(study)
    given = planner.read([override for override in overrides if override != "experiment=protocol"])
    return protocol_sweep(planner, given) if "experiment=protocol" in overrides else planner.sweep(given)


@cache
def plan(study, *overrides):
    return sweep(study, *overrides).units


def record(output_dir, study, units, outcome, **detected):
    """`outcome(attempt)` writes the attempt's files, and returns the fields of its record."""
    lock = load_study(study).registration.entries
    planned = Plan(study, "constructed", list(units), lock=lock)
    writer = BatchWriter.create(StudyFolder(output_dir, study).raw, planned, HERE | detected)
    with writer:
        for unit in units:
            attempt = writer.start(unit)
            fields = outcome(attempt)
            writer.end(attempt, Status.FAILED if "cause" in fields else Status.SUCCEEDED, **fields)
        writer.seal()


def write_rows(path, columns, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
