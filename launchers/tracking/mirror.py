"""Copies evidence into MLflow: one run for each sweep, and under it one for each attempt."""

import contextlib
import fcntl
import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from replab.launchers.evidence.batch import Attempt, Status
from replab.launchers.evidence.files import flock
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.model import secrets
from replab.launchers.model.config import fingerprint, flatten
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.summary import Summary
from replab.launchers.model.units import Unit
from replab.launchers.terminal import say
from replab.launchers.tracking import database, embedded, location, views
from replab.launchers.tracking.attempts import content_of, run_name
from replab.launchers.tracking.embedded import EmbeddedStore
from replab.launchers.tracking.runs import DESCRIPTION, LONGEST_KEY, Content, StoredRun, points_of, text, texts
from replab.launchers.tracking.sweeps import SweepRecord, less_discarded, sweeps_of

if TYPE_CHECKING:
    from replab.launchers.tracking.mlflow_store import MlflowStore

RUN_STATUS = {"succeeded": "FINISHED", "failed": "FAILED", "running": "RUNNING"}
PROGRESS_SECONDS = 2.0
#: Says what some units found. If its last argument is true, it says only what they are ranked by.
SumUp = Callable[[Evidence, Sequence[Unit], bool], Summary]


class Outline(NamedTuple):
    """A sweep's run before its result is known, and the evidence as that sweep left it."""

    content: Content
    evidence: Evidence
    units: list[Unit]
    counts: Counter[Status]


def update(evidence: Evidence, sum_up: SumUp | None) -> str:
    """Returns the experiment's id. Without `sum_up`, the sweeps' results and views are left for a later pass."""
    folder = evidence.folder
    with (folder.output_dir / ".mlflow.lock").open("a") as lock:  # FileLock would make a renamed folder anew.
        flock(lock.fileno(), fcntl.LOCK_EX, folder.output_dir)
        with contextlib.closing(_open_store(folder)) as store:
            Pass(store, evidence).run(sum_up)
    return store.experiment_id


def _open_store(folder: StudyFolder) -> "EmbeddedStore | MlflowStore":
    if not (uri := location.external_uri()):
        path, revision = database.prepare(folder.output_dir)
        if revision in embedded.TESTED_REVISIONS:
            return EmbeddedStore(path, folder.study)
        uri = location.sqlite_uri(path)
    from replab.launchers.tracking.mlflow_store import MlflowStore

    return MlflowStore(uri, folder.output_dir, folder.study)


class Pass:
    """Brings a store up to date with one snapshot of the evidence."""

    def __init__(self, store: "EmbeddedStore | MlflowStore", evidence: Evidence) -> None:
        self.store, self.evidence, self.shown = store, evidence, time.monotonic()
        variables = {name for cell in evidence.cells.values() for name in cell.delivery.secrets}
        self.conceal = partial(secrets.concealed, secrets=secrets.in_environment(variables))
        #: By their attempt's or sweep's id. Foreign runs have neither.
        self.runs = {key: run for run in store.runs() if (key := run.tags.get("attempt_id") or run.tags.get("sweep"))}
        self.watched = {batch.id for batch in evidence.live if not batch.plan.submitted_by and batch.is_held()}
        self.problems: list[str] = []

    def run(self, sum_up: SumUp | None) -> None:
        """Statuses come first, as they are quick. What goes wrong with one run does not keep back the others."""
        sweeps = [less_discarded(sweep, self.evidence) for sweep in sweeps_of(self.evidence)]
        gone = {attempt.id for attempt in self.evidence.discarded} | {sweep.id for sweep in sweeps if not sweep.units}
        for key, run in self.runs.items():
            self._set_discarded(run, key in gone)
        sweeps = [sweep for sweep in sweeps if sweep.units and not self._is_settled(sweep)]
        steps = [partial(self._open, sweep) for sweep in sweeps]
        steps += [partial(self._copy, attempt) for attempt in self.evidence.attempts]
        steps += [partial(self._link, attempt) for attempt in self.evidence.attempts]
        steps += [partial(self._sum_up, sweep, sum_up) for sweep in sweeps] if sum_up else []
        if not self.store.has_description:
            for key, value in views.of_experiment(self.store.experiment_id, self.evidence.folder.study).items():
                self.store.tag_experiment(key, value)
        for done, step in enumerate(steps):
            try:
                step()
            except (ReplabError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
                self.problems.append(str(error))
            if time.monotonic() > self.shown + PROGRESS_SECONDS:
                self.store.commit()
                self.shown = time.monotonic()
                if sum_up and done < len(steps) - 1:
                    say(f"MLflow is catching up ({done + 1}/{len(steps)}). If you stop it, `replab sync` does the rest")
        self.store.commit()
        if self.problems:
            raise EvidenceError(f"{len(self.problems)} runs are left out, such as: {self.problems[0]}")

    def _set_discarded(self, run: StoredRun, discarded: bool) -> None:
        """MLflow keeps a deleted run, and hides it. The tag tells ours from one that a user deleted."""
        if discarded and run.active:
            self.store.tag(run, {"discarded": "true"})
            self.store.set_active(run, False)
        elif not discarded and run.tags.get("discarded") == "true":
            if not run.active:
                self.store.set_active(run, True)
            self.store.tag(run, {"discarded": "false"})

    def _is_settled(self, sweep: SweepRecord) -> bool:
        """Only a discard changes the result of a sweep that has ended. A run that a user deleted stays deleted."""
        if not (run := self.runs.get(sweep.id)):
            return False
        units = _short_hash(sweep.units)
        return not run.active or ("view" in run.tags and run.tags.get("units_hash", units) == units)

    def _write(self, key: str, content: Content) -> None:
        self.evidence.folder.raw.stat()  # Raises if the folder was renamed.
        self.runs[key] = self.store.write(key, self.runs.get(key), content.with_texts(self.conceal))

    def _tag(self, attempt: Attempt, tags: dict[str, str]) -> None:
        if (run := self.runs.get(attempt.id)) and run.active and not tags.items() <= run.tags.items():
            self.store.tag(run, tags)

    def _open(self, sweep: SweepRecord) -> None:
        content = self._outline(sweep).content
        if sweep.id not in self.runs or self.runs[sweep.id].status != content.status:
            self._write(sweep.id, content)

    def _outline(self, sweep: SweepRecord) -> Outline:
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
        return Outline(Content(name, status, sweep.created, ended, tags, texts(params)), then, units, counts)

    def _sum_up(self, sweep: SweepRecord, sum_up: SumUp) -> None:
        self.store.commit()
        content, then, units, counts = self._outline(sweep)
        ids, study = set(sweep.units), then.folder.study
        is_live = any(unit.id in ids for batch in then.live for unit in batch.plan.units)
        summary, member = sum_up(then, units, is_live), f"in_sweep.{sweep.id}"
        view = f"tags.sweep_id = '{sweep.id}'" if is_live else f"tags.`{member}` = 'true'"
        counted, key = f"tags.study = '{study}' and tags.counted = 'true'", views.study_view(study)
        saved = {
            sweep.id: views.saved_view(view, summary, units),
            f"{key}-last": views.saved_view(view, summary, units, f"{study}, the last sweep", sweep.created),
            key: views.saved_view(counted, summary, then.units(), f"{study}, every unit", sweep.created),
        }
        for name, state in saved.items():
            self.store.tag_experiment(views.VIEW + name, state)
        if is_live:
            return
        numbers: dict[str, float] = {
            f"units/{status}": counts[status] for status in Status if status is not Status.RUNNING
        }
        numbers |= {"units/planned": len(ids), **summary.numbers}
        # MLflow shows the value with the highest step, and each discard or its undoing gives new values.
        step = sum(bool(batch.plan.rulings.discarded or batch.plan.rulings.restored) for batch in then.batches)
        content.points = points_of({name: [(step, content.ended or 0, value)] for name, value in numbers.items()})
        content.tags |= texts({f"verdict.{claim}": verdict for claim, verdict in summary.verdicts.items()})
        self._write(sweep.id, replace(content, files=summary.files))
        for attempt in filter(None, map(then.counted, units)):
            self._tag(attempt, {member: "true"})
        pages = {f"All {len(ids)} units of this sweep": location.view_page(self.store.experiment_id, sweep.id)}
        description = self.conceal(views.description(pages, summary))
        run, tags = self.runs[sweep.id], {"view": view, "units_hash": _short_hash(sweep.units)}
        written = run.tags.get(DESCRIPTION)
        if written is None or _short_hash(written) == run.tags.get("description_hash"):  # Or a user has edited it.
            tags |= {DESCRIPTION: description, "description_hash": _short_hash(description)}
        self.store.tag(run, tags)

    def _copy(self, attempt: Attempt) -> None:
        run, unit, sweep_id = self.runs.get(attempt.id), attempt.unit, attempt.batch.plan.sweep_id
        unwatched = attempt.status is Status.RUNNING and sweep_id not in self.watched
        outcome = "unknown until `replab collect`" if unwatched else attempt.status.value
        status = RUN_STATUS.get(outcome, "KILLED")
        # Later launches change what counts, and what sets a cell apart.
        standing = {"counted": str(self.evidence.counted(unit) is attempt).lower(), "cell": text(unit.cell.name)}
        standing["study"] = attempt.batch.plan.study
        if run:
            renamed = {"mlflow.runName": run_name(attempt)} if run.tags.get("cell") != standing["cell"] else {}
            self._tag(attempt, standing | renamed)
            if not run.active or (status != "RUNNING" and (run.status, run.tags.get("outcome")) == (status, outcome)):
                return
        parent = self.runs.get(sweep_id)
        standing |= {"outcome": outcome, "mlflow.parentRunId": parent.id if parent else ""}
        self._write(attempt.id, content_of(attempt, status, standing))

    def _link(self, attempt: Attempt) -> None:
        """A unit's attempts link to each other in their descriptions, unless a user has written one."""
        attempts = self.evidence.attempts_of(attempt.unit)
        if len(attempts) < 2 or attempt.id not in self.runs:
            return
        pages = {
            f"{'Earlier' if other.started < attempt.started else 'Later'} attempt at this unit (number {number})": (
                location.run_page(self.store.experiment_id, self.runs[other.id].id)
            )
            for number, other in enumerate(attempts, start=1)
            if other is not attempt and other.id in self.runs
        }
        description = text(views.links(pages))
        if description.startswith(self.runs[attempt.id].tags.get(DESCRIPTION, "")):
            self._tag(attempt, {DESCRIPTION: description})


def _short_hash(value: object) -> str:
    return fingerprint(value)[:8]
