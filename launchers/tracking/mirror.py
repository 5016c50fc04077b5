"""Copies evidence into MLflow: one run for each sweep, and under it one for each attempt."""

import contextlib
import fcntl
import json
import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE, flock
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import flatten
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.units import Unit, name_cells
from replab.launchers.provenance.environment import describe_hardware
from replab.launchers.terminal import say
from replab.launchers.tracking import location
from replab.launchers.tracking.embedded import EmbeddedStore
from replab.launchers.tracking.runs import LONGEST_KEY, Content, keys_for, points_of, series_of, text, texts
from replab.launchers.tracking.sweeps import Sweep, sweeps_of
from replab.launchers.tracking.ui import saved_view, study_view

if TYPE_CHECKING:
    from replab.launchers.tracking.mlflow_store import MlflowStore

RUN_STATUS = {"succeeded": "FINISHED", "failed": "FAILED", "running": "RUNNING"}
#: Larger files, and tables and arrays, stay in the raw folder that the run's `raw_folder` tag names.
LARGEST_ARTIFACT = 64_000
CONFIG = "resolved_config.json"
VIEW = "mlflow.sharedViewState."
PROGRESS_SECONDS = 2.0
#: Says what some units found. If its last argument is true, it says only what they are ranked by.
SumUp = Callable[[Evidence, Sequence[Unit], bool], Any]


def update(evidence: Evidence, sum_up: SumUp, final: bool = True) -> str:
    """Returns the experiment's id. Only a final pass sums up the sweeps that have ended."""
    folder = evidence.folder
    kind: type[EmbeddedStore | MlflowStore] = EmbeddedStore
    if location.external_uri():
        from replab.launchers.tracking.mlflow_store import MlflowStore as kind
    with (folder.output_dir / ".mlflow.lock").open("a") as lock:  # FileLock would make a renamed folder anew.
        flock(lock.fileno(), fcntl.LOCK_EX, folder.output_dir)
        with contextlib.closing(kind(folder.output_dir, folder.study)) as store:
            Pass(store, evidence, sum_up, final).run()
    return store.experiment_id


class Pass:
    def __init__(self, store: "EmbeddedStore | MlflowStore", evidence: Evidence, sum_up: SumUp, final: bool) -> None:
        self.sum_up = sum_up
        self.store, self.evidence, self.final, self.shown = store, evidence, final, time.monotonic()
        #: By their attempt's or sweep's id. Foreign runs have neither.
        self.runs = {run.tags.get("attempt_id") or run.tags.get("sweep"): run for run in store.runs()}
        self.watched = {batch.id for batch in evidence.live if not batch.plan.submitted_by and batch.is_held()}
        self.problems: list[str] = []

    def run(self) -> None:
        """Statuses come first, as they are quick. What goes wrong with one run does not keep back the others."""
        sweeps = [sweep for sweep in sweeps_of(self.evidence) if not self._is_settled(sweep)]
        steps = [partial(self._open, sweep) for sweep in sweeps]
        steps += [partial(self._copy, attempt) for attempt in self.evidence.attempts]
        steps += [partial(self._sum_up, sweep) for sweep in sweeps if self.final]
        for done, step in enumerate(steps):
            try:
                step()
            except (ReplabError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
                self.problems.append(str(error))
            if time.monotonic() > self.shown + PROGRESS_SECONDS:
                self.store.commit()
                self.shown = time.monotonic()
                if self.final and done < len(steps) - 1:
                    say(f"MLflow is catching up ({done + 1}/{len(steps)}). If you stop it, `replab sync` does the rest")
        self.store.commit()
        _name_cells(self.evidence)
        if self.problems:
            raise EvidenceError(f"{len(self.problems)} runs are left out, such as: {self.problems[0]}")

    def _is_settled(self, sweep: Sweep) -> bool:
        """A run that a user deleted stays deleted."""
        run = self.runs.get(sweep.id)
        return run is not None and ("view" in run.tags or not run.active)

    def _write(self, key: str, content: Content) -> None:
        self.evidence.folder.raw.stat()  # Raises if the folder was renamed.
        self.runs[key] = self.store.write(key, self.runs.get(key), content)

    def _tag(self, attempt: Attempt, tags: dict[str, str]) -> None:
        if (run := self.runs.get(attempt.id)) and run.active and not tags.items() <= run.tags.items():
            self.store.tag(run, tags)

    def _open(self, sweep: Sweep) -> None:
        content = self._outline(sweep)[0]
        if sweep.id not in self.runs or self.runs[sweep.id].status != content.status:
            self._write(sweep.id, content)

    def _outline(self, sweep: Sweep) -> tuple[Content, Evidence, Counter[Status]]:
        """A sweep's run shows the evidence as that sweep left it, whenever it is made."""
        then, ids = self.evidence.until(sweep.created), set(sweep.units)
        units = [unit for unit in then.units() if unit.id in ids]
        counts = Counter(then.status(unit) for unit in units)
        counts[Status.MISSING] += len(ids) - len(units)
        own = [attempt for attempt in then.attempts if attempt.batch.plan.sweep_id == sweep.id]
        holders = {batch.plan.sweep_id for batch in then.live if any(unit.id in ids for unit in batch.plan.units)}
        status = "FINISHED" if counts[Status.SUCCEEDED] == len(ids) else "FAILED"
        if holders or any(then.status(unit) not in (Status.SUCCEEDED, Status.FAILED) for unit in units):
            status = "RUNNING" if holders & self.watched else "KILLED"
        ended = None if status == "RUNNING" else max((a.ended or a.started for a in own), default=sweep.created)
        words = [word for word in shlex.split(sweep.command) if "=" in word and not word.startswith("-")]
        flats = [flatten(cell.settings) for cell in {unit.cell.id: unit.cell for unit in units}.values()]
        params = {}
        for key, _, typed in (word.lstrip("+").partition("=") for word in words):
            values = {str(flat.get(key, typed)) for flat in flats}  # One value is spelled as the attempts spell it.
            params[key] = values.pop() if len(values) == 1 else typed
        name = " ".join(word for word in words if "dir=" not in word) or "defaults"
        name = f"{text(name, LONGEST_KEY - 20)} ({datetime.fromtimestamp(sweep.created, UTC):%b %d %H:%M} UTC)"
        tags = {"kind": "sweep", "sweep": sweep.id, "study": then.folder.study, "command": text(sweep.command)}
        return Content(name, status, sweep.created, ended, tags, texts(params)), then, counts

    def _sum_up(self, sweep: Sweep) -> None:
        self.store.commit()
        (content, then, counts), ids = self._outline(sweep), set(sweep.units)
        units, study = [unit for unit in then.units() if unit.id in ids], then.folder.study
        is_live = any(unit.id in ids for batch in then.live for unit in batch.plan.units)
        _name_cells(then)
        summary, member = self.sum_up(then, units, is_live), f"in_sweep.{sweep.id}"
        view = f"tags.sweep_id = '{sweep.id}'" if is_live else f"tags.`{member}` = 'true'"
        self.store.tag_experiment(VIEW + sweep.id, saved_view(content.name, sweep.created, view, summary, units))
        counted = f"tags.study = '{study}' and tags.counted = 'true'"
        every_unit = saved_view(f"{study}, every unit", sweep.created, counted, summary, then.units())
        self.store.tag_experiment(VIEW + study_view(study), every_unit)
        if is_live:
            return
        numbers = {f"units/{status}": counts[status] for status in Status if status is not Status.RUNNING}
        numbers |= {"units/planned": len(ids), **summary.numbers}
        content.points = points_of({name: [(0, content.ended or 0, value)] for name, value in numbers.items()})
        content.tags |= texts({f"verdict.{claim}": verdict for claim, verdict in summary.verdicts.items()})
        self._write(sweep.id, replace(content, files=summary.files))
        for attempt in filter(None, map(then.counted, units)):
            self._tag(attempt, {member: "true"})
        link = location.view_link(self.store.experiment_id, sweep.id).rpartition("/#")[2]
        note = f"[All {len(ids)} units of this sweep](#{link})\n" + "".join(f"\n    {line}" for line in summary.lines)
        self.store.tag(self.runs[sweep.id], {"mlflow.note.content": text(note), "view": view})

    def _copy(self, attempt: Attempt) -> None:
        run, unit, sweep_id = self.runs.get(attempt.id), attempt.unit, attempt.batch.plan.sweep_id
        unwatched = attempt.status is Status.RUNNING and sweep_id not in self.watched
        outcome = "unknown until `replab collect`" if unwatched else attempt.status.value
        status = RUN_STATUS.get(outcome, "KILLED")
        # Later launches change what counts, and what sets a cell apart.
        standing = {"counted": str(self.evidence.counted(unit) is attempt).lower(), "cell": text(unit.cell.name)}
        standing["study"] = attempt.batch.plan.study
        name = text(unit.name, LONGEST_KEY)
        if run:
            self._tag(
                attempt, standing | ({"mlflow.runName": name} if run.tags.get("cell") != standing["cell"] else {})
            )
            if not run.active or (status != "RUNNING" and (run.status, run.tags.get("outcome")) == (status, outcome)):
                return
        parent = self.runs.get(sweep_id)
        ours = _tags(attempt) | standing | {"outcome": outcome, "mlflow.parentRunId": parent.id if parent else ""}
        theirs = {
            f"fact.{key}" if key in ours or key.startswith(("mlflow.", "in_sweep.")) or key == "sweep" else key: value
            for key, value in (unit.cell.labels | attempt.facts).items()
        }
        ended = None if status == "RUNNING" else attempt.ended or attempt.started
        tags, params = texts({key: value for key, value in (theirs | ours).items() if value}), flatten(unit.config)
        points = points_of(series_of(attempt))
        self._write(
            attempt.id, Content(name, status, attempt.started, ended, tags, texts(params), points, _files(attempt))
        )


def _name_cells(evidence: Evidence) -> None:
    name_cells(cell for batch in evidence.batches for cell in batch.plan.cells)


def _tags(attempt: Attempt) -> dict[str, str]:
    unit, batch = attempt.unit, attempt.batch
    return {
        "kind": "attempt",
        "cause": attempt.cause,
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


def _files(attempt: Attempt) -> dict[str, bytes]:
    names = [name for name in attempt.files if name not in (RESULT_FILE, CURVE_FILE) and not name.startswith(CONFIG)]
    paths = {name: attempt.folder / name for name in names if not name.endswith((".csv", ".npy"))}
    small = [name for name, path in paths.items() if not path.exists() or 0 < path.stat().st_size <= LARGEST_ARTIFACT]
    config = json.dumps(attempt.unit.config, indent=1).encode()
    return {key: attempt.read(name) for name, key in keys_for(small).items()} | {CONFIG: config}
