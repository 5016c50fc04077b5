"""Copies evidence into MLflow: one run for each sweep, and under it one for each attempt."""

import contextlib
import fcntl
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.files import flock
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.execution.logs.kinds import by_interest
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.secrets import concealed, in_environment
from replab.launchers.model.summary import Summary
from replab.launchers.model.units import Unit
from replab.launchers.terminal import say
from replab.launchers.tracking import database, embedded, location, views
from replab.launchers.tracking.attempts import content_of, end_of_stderr, run_name
from replab.launchers.tracking.curves import USAGE
from replab.launchers.tracking.embedded import EmbeddedStore
from replab.launchers.tracking.runs import DESCRIPTION, LONGEST_KEY, Content, StoredRun, points_of, text, texts
from replab.launchers.tracking.sweeps import SweepRecord, less_discarded, name_of, params_of, sweeps_of

if TYPE_CHECKING:
    from replab.launchers.tracking.mlflow_store import MlflowStore

RUN_STATUS = {"succeeded": "FINISHED", "failed": "FAILED", "running": "RUNNING"}
PROGRESS_SECONDS = 2.0
#: The values of a sweep's tag `figures`. A sweep with nothing to draw lacks the tag.
TO_DRAW, DRAWN = "to be drawn by `replab ui` or `replab sync`", "drawn"


class Analyst(Protocol):
    """What the mirror asks of the analysis."""

    def rank(self, evidence: Evidence, units: Sequence[Unit], logged: Sequence[str]) -> Summary: ...
    def sum_up(self, evidence: Evidence, units: Sequence[Unit]) -> Summary: ...
    def draw(self, evidence: Evidence, units: Sequence[Unit]) -> dict[str, bytes]: ...


class Outline(NamedTuple):
    """A sweep's run before its result is known, and the evidence as that sweep left it."""

    content: Content
    evidence: Evidence
    units: list[Unit]
    counts: Counter[Status]


def is_quick(output_dir: Path) -> bool:
    """Whether the store can be written without MLflow's client."""
    return not location.external_uri() and database.prepare(output_dir) in embedded.TESTED_REVISIONS


@contextlib.contextmanager
def open_pass(evidence: Evidence, analyst: Analyst, secrets: Mapping[str, str]) -> Iterator["Pass"]:
    """No other pass runs meanwhile. `secrets` has the values of hidden variables that the environment may lack."""
    folder = evidence.folder
    with (folder.output_dir / ".mlflow.lock").open("a") as lock:  # FileLock would make a renamed folder anew.
        flock(lock.fileno(), fcntl.LOCK_EX, folder.output_dir)
        with contextlib.closing(_open_store(folder)) as store:
            yield Pass(store, evidence, analyst, secrets)
            store.commit()


def _open_store(folder: StudyFolder) -> "EmbeddedStore | MlflowStore":
    if is_quick(folder.output_dir):
        return EmbeddedStore(location.database(folder.output_dir), folder.study)
    from replab.launchers.tracking.mlflow_store import MlflowStore

    uri = location.external_uri() or location.sqlite_uri(location.database(folder.output_dir))
    return MlflowStore(uri, folder.output_dir, folder.study)


class Pass:
    """Brings a store up to date with one snapshot of the evidence."""

    def __init__(
        self, store: "EmbeddedStore | MlflowStore", evidence: Evidence, analyst: Analyst, secrets: Mapping[str, str]
    ) -> None:
        self.store, self.evidence, self.analyst = store, evidence, analyst
        self.shown = time.monotonic()
        variables = {name for cell in evidence.cells.values() for name in cell.delivery.secrets}
        self.secrets = in_environment(variables) | dict(secrets)
        self.conceal = partial(concealed, secrets=self.secrets)
        #: By their attempt's or sweep's id. Foreign runs have neither.
        self.runs = {key: run for run in store.runs() if (key := run.tags.get("attempt_id") or run.tags.get("sweep"))}
        self.watched = {batch.id for batch in evidence.live if not batch.plan.submitted_by and batch.is_held()}
        self.sweeps = [less_discarded(sweep, evidence) for sweep in sweeps_of(evidence)]
        #: The names that running attempts have logged.
        self.logged: dict[str, None] = {}
        self.problems: list[str] = []

    def run(self, final: bool) -> None:
        """Only a `final` pass adds the results of the sweeps that have ended.

        Statuses come first, as they are quick. What goes wrong with one run does not keep back the others.
        """
        gone = {attempt.id for attempt in self.evidence.discarded}
        gone |= {sweep.id for sweep in self.sweeps if not sweep.units}
        for key, run in self.runs.items():
            self._set_discarded(run, key in gone)
        sweeps = [sweep for sweep in self.sweeps if sweep.units and not self._is_settled(sweep)]
        steps = [partial(self._open, sweep) for sweep in sweeps]
        steps += [partial(self._copy, attempt) for attempt in self.evidence.attempts]
        steps += [partial(self._link, attempt) for attempt in self.evidence.attempts]
        steps += [partial(self._show, sweep, final) for sweep in sweeps if final or sweep.id in self.watched]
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
                if final and done < len(steps) - 1:
                    say(f"MLflow is catching up ({done + 1}/{len(steps)}). If you stop it, `replab sync` does the rest")
        self.store.commit()
        if self.problems:
            raise EvidenceError(f"{len(self.problems)} runs are left out, such as: {self.problems[0]}")

    def draw_next(self) -> bool:
        """Adds the figures of the newest sweep that awaits them. False if there is none."""
        for sweep in reversed(self.sweeps):
            run = self.runs.get(sweep.id)
            if run and run.active and run.tags.get("figures") == TO_DRAW:
                content, then, units, _ = self._outline(sweep)
                self.store.commit()  # Drawing takes a while, and the UI reads the store meanwhile.
                self._write(sweep.id, replace(content, files=self.analyst.draw(then, units)))
                self.store.tag(run, {"figures": DRAWN})
                return True
        return False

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
        is_latest = all(batch.plan.created <= sweep.created for batch in self.evidence.all_batches)
        then, ids = self.evidence if is_latest else self.evidence.until(sweep.created), set(sweep.units)
        units = [unit for unit in then.units() if unit.id in ids]
        counts = Counter(then.status(unit) for unit in units)
        counts[Status.MISSING] += len(ids) - len(units)
        own = [attempt for attempt in then.attempts if attempt.batch.plan.sweep_id == sweep.id]
        holders = {batch.plan.sweep_id for batch in then.live if any(unit.id in ids for unit in batch.plan.units)}
        status = "FINISHED" if counts[Status.SUCCEEDED] == len(ids) else "FAILED"
        if holders or any(then.status(unit) not in (Status.SUCCEEDED, Status.FAILED) for unit in units):
            status = "RUNNING" if holders & self.watched else "KILLED"
        ended = None if status == "RUNNING" else max((a.ended or a.started for a in own), default=sweep.created)
        created = datetime.fromtimestamp(sweep.created, UTC)
        name = f"{text(name_of(sweep), LONGEST_KEY - 20)} ({created:%b %d %H:%M} UTC)"
        tags = {"kind": "sweep", "sweep": sweep.id, "study": then.folder.study, "command": text(sweep.command)}
        content = Content(name, status, sweep.created, ended, tags, texts(params_of(sweep, units)))
        return Outline(content, then, units, counts)

    def _show(self, sweep: SweepRecord, final: bool) -> None:
        """A running sweep's table has its own attempts. Once it has ended, it has all that count, and a result."""
        outline, ids = self._outline(sweep), set(sweep.units)
        then, units = outline.evidence, outline.units
        if any(unit.id in ids for batch in then.live for unit in batch.plan.units):
            ranking = self.analyst.rank(then, units, by_interest(self.logged))
            self._save_views(sweep, outline, f"tags.sweep_id = '{sweep.id}'", ranking)
        elif final:
            self.store.commit()
            self._sum_up(sweep, outline)

    def _save_views(self, sweep: SweepRecord, outline: Outline, search: str, ranking: Summary) -> None:
        then, units = outline.evidence, outline.units
        saved = {sweep.id: views.saved_view(search, ranking, units)}
        if not any(other.units and other.created > sweep.created for other in self.sweeps):
            study = then.folder.study
            counted, key = f"tags.study = '{study}' and tags.counted = 'true'", views.study_view(study)
            saved[f"{key}-last"] = views.saved_view(search, ranking, units, f"{study}, the last sweep", sweep.created)
            saved[key] = views.saved_view(counted, ranking, then.units(), f"{study}, every unit", sweep.created)
        for name, state in saved.items():
            self.store.tag_experiment(views.VIEW + name, state)

    def _sum_up(self, sweep: SweepRecord, outline: Outline) -> None:
        content, then, units, counts = outline
        summary = self.analyst.sum_up(then, units)
        planned, member = len(set(sweep.units)), f"in_sweep.{sweep.id}"
        search = f"tags.`{member}` = 'true'"
        self._save_views(sweep, outline, search, summary)
        numbers: dict[str, float] = {
            f"units/{status}": counts[status] for status in Status if status is not Status.RUNNING
        }
        numbers |= {"units/planned": planned, **summary.numbers}
        # MLflow shows the value with the highest step, and each discard or its undoing gives new values.
        step = sum(bool(batch.plan.rulings.discarded or batch.plan.rulings.restored) for batch in then.batches)
        points = points_of({name: [(step, content.ended or 0, value)] for name, value in numbers.items()})
        verdicts = texts({f"verdict.{claim}": verdict for claim, verdict in summary.verdicts.items()})
        self._write(sweep.id, replace(content, tags=content.tags | verdicts, points=points, files=summary.files))
        for attempt in filter(None, map(then.counted, units)):
            self._tag(attempt, {member: "true"})
        pages = {f"All {planned} units of this sweep": location.view_page(self.store.experiment_id, sweep.id)}
        description = self.conceal(views.description(pages, summary))
        run, tags = self.runs[sweep.id], {"view": search, "units_hash": _short_hash(sweep.units)}
        if "groups.csv" in summary.files:
            tags["figures"] = TO_DRAW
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
        content = content_of(attempt, status, standing, self._can_conceal(attempt))
        if status == "RUNNING":
            self.logged |= dict.fromkeys(point.key for point in content.points if point.key not in USAGE)
        self._write(attempt.id, content)

    def _can_conceal(self, attempt: Attempt) -> bool:
        """Or else a secret could not be recognised in what the unit wrote."""
        return all(name in self.secrets for name in attempt.unit.cell.delivery.secrets)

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
        error = end_of_stderr(attempt) if self._can_conceal(attempt) else ""
        description = self.conceal(text(error + views.links(pages)))
        if description.startswith(self.runs[attempt.id].tags.get(DESCRIPTION, "")):
            self._tag(attempt, {DESCRIPTION: description})


def _short_hash(value: object) -> str:
    return fingerprint(value)[:8]
