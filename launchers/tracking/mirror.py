"""Copies evidence into MLflow: one run for each sweep, and under it one for each attempt."""

import contextlib
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from filelock import Timeout

from replab.launchers.environment import describe_hardware
from replab.launchers.evidence.batch import Attempt, Batch, Status
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.local.worker import RESULT_FILE
from replab.launchers.study import CURVE_FILE
from replab.launchers.tracking.mlflow_store import MirroredRun, MlflowStore
from replab.launchers.units import flatten

RUN_STATUS = {Status.SUCCEEDED: "FINISHED", Status.FAILED: "FAILED", Status.INTERRUPTED: "KILLED"}
MOST_CURVE_POINTS = 50
#: Larger files, and tables and arrays, stay in the raw folder that the run's `raw_folder` tag names.
LARGEST_ARTIFACT = 64_000


class SweepMirror:
    """The caller holds the sweep's mirror lock, so that no run is created twice."""

    def __init__(self, store: MlflowStore, batch: Batch) -> None:
        self.store = store
        self.plan = plan = batch.plan
        self.runs = store.find("sweep_id", plan.sweep_id, "attempt_id")
        words = [word for word in plan.command.split() if "=" in word and "dir=" not in word]
        name = f"{' '.join(words) or 'defaults'} ({datetime.fromtimestamp(plan.created, UTC):%b %d %H:%M} UTC)"
        tags = {"kind": "sweep", "sweep": plan.sweep_id, "command": plan.command}
        known = store.find("sweep", plan.sweep_id, "sweep")
        self.run = known.get(plan.sweep_id) or store.create(name, plan.created, tags, None)

    def update(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            for attempt in batch.attempts.values():
                self._update(attempt)

    def finish(self, batches: Sequence[Batch]) -> None:
        self.update(batches)
        if self.run.finished:
            return
        attempts = [attempt for batch in batches for attempt in batch.attempts.values()]
        statuses = [attempt.status for attempt in attempts]
        unfinished = Status.FAILED if Status.FAILED in statuses else Status.INTERRUPTED
        status = Status.SUCCEEDED if statuses.count(Status.SUCCEEDED) == len(self.plan.units) else unfinished
        ended = max((attempt.ended or attempt.started for attempt in attempts), default=self.plan.created)
        self.store.finish(self.run, RUN_STATUS[status], ended)

    def _update(self, attempt: Attempt) -> None:
        outcome = {"outcome": attempt.status.value, "cause": attempt.cause, **attempt.facts}
        if attempt.id not in self.runs:
            # Tags are cheaper to set with the run than after it.
            self.runs[attempt.id] = self.store.create(
                _name(attempt), attempt.started, _tags(attempt) | outcome, self.run
            )
            outcome = {}
        run = self.runs[attempt.id]
        if run.finished:
            return
        points = _fresh_points(attempt, run)
        params = flatten(attempt.unit.config)
        if attempt.status is Status.RUNNING:
            if points:
                self.store.log(run, attempt.started, points, params, {})
            return
        usage = {"wall_seconds": attempt.wall_seconds, "peak_memory_mb": attempt.peak_memory_mb}
        final = {"step": 0, **attempt.metrics, **{name: value for name, value in usage.items() if value is not None}}
        self.store.log(run, attempt.started, [final, *points], params, outcome)
        files = [attempt.folder / name for name in attempt.files if name not in (RESULT_FILE, CURVE_FILE)]
        self.store.attach(
            run,
            [
                path
                for path in files
                if path.suffix not in (".csv", ".npy") and 0 < path.stat().st_size <= LARGEST_ARTIFACT
            ],
        )
        self.store.finish(run, RUN_STATUS[attempt.status], attempt.ended or attempt.started)


def catch_up(store: MlflowStore, folder: StudyFolder, skip: Collection[str] = (), thorough: bool = False) -> None:
    """Mirror the sweeps that have ended. One that is finished in MLflow is complete there, unless `thorough`."""
    finished = {sweep for sweep, run in store.find("kind", "sweep", "sweep").items() if run.finished and not thorough}
    passed = (*finished, *skip)
    if all(path.name.startswith(passed) for path in folder.batch_folders()):
        return
    evidence = Evidence(folder)
    running = {batch.plan.sweep_id for batch in evidence.live}
    sweeps: dict[str, list[Batch]] = {}
    for batch in evidence.batches:
        sweeps.setdefault(batch.plan.sweep_id, []).append(batch)
    for sweep_id, batches in sweeps.items():
        if sweep_id not in passed and sweep_id not in running:
            # Whoever holds the lock is mirroring this sweep already.
            with contextlib.suppress(Timeout), folder.lock(f"mirror-{sweep_id}").acquire(timeout=0):
                SweepMirror(store, batches[0]).finish(batches)


def _name(attempt: Attempt) -> str:
    """The UI's name column shows some 18 characters, so the method and the seed come first."""
    first, _, rest = attempt.unit.cell.name.partition(" ")
    return f"{first} seed={attempt.unit.seed} {rest}".strip()


def _tags(attempt: Attempt) -> dict[str, str]:
    unit, batch = attempt.unit, attempt.batch
    return {
        **unit.cell.labels,
        "kind": "attempt",
        "cohort": unit.cohort,
        "differs": " ".join(unit.differs),
        "job": unit.job,
        "sweep_id": batch.plan.sweep_id,
        "batch_id": batch.id,
        "attempt_id": attempt.id,
        "unit_id": unit.id,
        "protocol_hash": unit.cell.standing.protocol_hash,
        "raw_folder": f"{batch.plan.study}/runs/raw/{batch.id}/attempts/{attempt.id}",
        "hardware_detected": describe_hardware(batch.environment),
        "mlflow.source.git.commit": batch.environment["git_commit"],
    }


def _fresh_points(attempt: Attempt, run: MirroredRun) -> list[dict[str, float]]:
    """The unsent points of a curve, thinned by a rule that picks the same ones during a run and after it."""
    curve = attempt.curve()
    stride = max(1, attempt.unit.cell.steps // MOST_CURVE_POINTS)
    last = len(curve) - 1 if attempt.status is not Status.RUNNING else None
    kept = [
        point
        for index, point in enumerate(curve)
        if index in (0, last) or point["step"] // stride != curve[index - 1]["step"] // stride
    ]
    fresh, run.points = kept[run.points :], len(kept)
    return fresh
