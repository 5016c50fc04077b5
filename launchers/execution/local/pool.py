"""Runs a batch's units on this machine, and records each start and end."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.batch import RECORDS
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.pulse import this_kernel
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.links import link
from replab.launchers.execution.local import variables
from replab.launchers.execution.local.ending import Ending, Exit, conceal_secrets, examine, flush_files, require_room
from replab.launchers.execution.local.messages import Order
from replab.launchers.execution.local.neighbours import Neighbours
from replab.launchers.execution.local.placement import Placement
from replab.launchers.execution.local.servers import PYTHON, ServerDiedError, Servers
from replab.launchers.execution.local.task import Given, Task, task_file_of
from replab.launchers.execution.local.waiting import Queued, Waiting
from replab.launchers.execution.logs.gather import copy_logs
from replab.launchers.execution.progress import Progress
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import Json
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.secrets import credentials_in
from replab.launchers.model.source import EDITED
from replab.launchers.model.units import Unit
from replab.launchers.provenance import meetings
from replab.launchers.provenance.environment import Gpu
from replab.launchers.provenance.origin import OriginWriter
from replab.launchers.provenance.stored_code import pin
from replab.launchers.terminal import say, warn
from replab.launchers.terminal.lists import abridged

#: Slurm announces a job's end with SIGUSR2.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
POLL_SECONDS = 0.2
#: While logs are being read, the pool looks for other exits this often.
READING_POLL_SECONDS = 0.02
STOPPED = "the launch was stopped"


@dataclass
class Running:
    attempt: Attempt
    job: Queued
    gpus: list[Gpu]
    #: Set once its processes have ended. It keeps its place until then: the next unit may overwrite one of its logs.
    ending: Future[Ending] | None = None


class Pool:
    def __init__(self, writer: BatchWriter, progress: Progress, environment: Mapping[str, str] | None = None) -> None:
        """`environment` has the variables that units start from, secrets included. The default is this process's."""
        self.writer, self.progress, self.plan = writer, progress, writer.batch.plan
        self.environment = dict(os.environ if environment is None else environment)
        self.credentials = credentials_in(self.environment)
        self.folder = writer.batch.folder.resolve()
        modules = {module for cell in self.plan.cells for module in cell.own_modules}
        assert self.plan.source
        self.source = replace(self.plan.source, packages=sorted({*self.plan.source.packages, *modules}))
        #: How a worker loads and records the study.
        self.study = {"source": asdict(self.source), "about": asdict(self.plan.about), "batch": str(self.folder)}
        self.origins = OriginWriter(writer, self.environment)
        self.placement = Placement(self.plan)
        self.workers = self.placement.workers
        self.neighbours = Neighbours(StudyFolder.holding(self.folder).runs)
        self.readers = ThreadPoolExecutor(self.workers)
        self.waiting = Waiting(map(self._job, self.plan.units))
        self.running: dict[str, Running] = {}
        #: The ids of the units that have met another.
        self.repeated: set[str] = set()
        self.stopping = False

    def run(self) -> None:
        """Run every unit and seal the batch. Raises KeyboardInterrupt if a signal stopped it."""
        if self.placement.advice:
            say(self.placement.advice)
        with self._deferred_signals():
            try:
                with self.readers:
                    with contextlib.closing(self._servers()) as servers:
                        servers.provide(self.waiting.upcoming(self.workers))  # They start while the code is pinned.
                        pin(self.source, self.folder)
                        self._feed(servers)
                    self._end_stopped()
            except BaseException:
                # The first error is the one to show. If the disk is full, the next launch seals the batch.
                with contextlib.suppress(OSError, EvidenceError):
                    self._abandon()
                self._require_in_place()
                raise
            self._seal()
        if self.stopping:
            raise KeyboardInterrupt

    def _job(self, unit: Unit) -> Queued:
        own = variables.of_unit(unit, self.environment)
        # On macOS, many of the system's libraries do not survive a fork.
        if not self.plan.execution.share_imports or sys.platform != "linux":
            return Queued(unit, own)
        if self.plan.about.is_command:  # A command's program is a new process anyway, so one server will do.
            return Queued(unit, own, frozenset({(variables.HASH_SEED, "0")}))
        if self.placement.uses_gpus(unit.cell):  # Nor does CUDA.
            return Queued(unit, own)
        return Queued(unit, own, frozenset((self.placement.variables(unit.cell, []) | own).items()))

    def _servers(self) -> Servers:
        forked = (cell for cell in self.plan.cells if not self.placement.uses_gpus(cell))
        preload = list(dict.fromkeys(name for cell in forked for name in cell.preload))
        return Servers(variables.of_all_units(self.environment, self.plan.execution.threads), self.study, preload)

    def _feed(self, servers: Servers) -> None:
        while (self.waiting or self.running) and not self.stopping:
            self._require_in_place()
            self._fill_places(servers)
            servers.provide(self.waiting.upcoming(self.workers - len(self.running)))
            try:
                for message in servers.exits(0 if self._endings() else POLL_SECONDS):
                    self._examine(Exit(**message))
            except ServerDiedError:
                if not self._stop_arrives():
                    raise ReplabError("the process that starts the workers died; run the same command again") from None
            for ending in wait(self._endings(), READING_POLL_SECONDS, FIRST_COMPLETED).done:
                self._end(ending.result())
            self.progress.show_running([running.attempt for running in self.running.values()])

    def _endings(self) -> list[Future[Ending]]:
        return [running.ending for running in self.running.values() if running.ending]

    def _fill_places(self, servers: Servers) -> None:
        while self.waiting and len(self.running) < self.workers:
            job = self.waiting.first
            taken = (gpu for running in self.running.values() for gpu in running.gpus)
            gpus = self.placement.choose(job.unit.cell, taken)
            if gpus is None or not servers.is_ready(job.server_key):
                return
            servers.order(job.server_key, self._start(self.waiting.take(), gpus), self.writer.descriptor)

    def _start(self, job: Queued, gpus: list[Gpu]) -> Order:
        plan, unit, cell = self.plan, job.unit, job.unit.cell
        earlier = self.folder.parent / plan.checkpoints.get(unit.id, "")
        resumes = unit.id in plan.checkpoints and (earlier / checkpoints.FILE).exists()
        attempt = self.writer.start(unit, **({"resumed_from": earlier.name} if resumes else {}))
        self.running[attempt.id] = Running(attempt, job, gpus)
        folder = self.folder / "attempts" / attempt.id
        if unit.link and not plan.repeats:
            link(Path(unit.link), folder)
        task = Task(
            study=plan.study,
            given=Given.to(unit, folder, StudyFolder.holding(self.folder).output_dir, earlier if resumes else None),
            settings=cell.settings,
            is_application=bool(cell.delivery.application_device),
            recording=self.study,
            verbose=plan.execution.verbose,
            watch=plan.execution.watch,
        )
        task_file = task_file_of(folder)
        task_file.parent.mkdir(exist_ok=True)
        task.write(task_file)
        command = [*PYTHON, "replab.launchers.execution.local.worker", str(task_file)] if not job.server_key else []
        own = dict((self.placement.variables(cell, gpus) | job.variables).items() - job.server_key)
        return Order(attempt.id, str(task_file), str(folder), plan.execution.time_limit, command, own)

    def _examine(self, ended: Exit) -> None:
        if ended.exit_code < 0 and not ended.timed_out and self._stop_arrives():
            return
        running = self.running[ended.attempt_id]
        running.ending = self.readers.submit(examine, running.attempt, ended, self._secrets(running))

    def _end(self, ending: Ending, interruption: str = "") -> None:
        """Puts an attempt's end on record. With an `interruption`, that is why it does not count."""
        running = self.running[ending.exit.attempt_id]
        attempt, outcome = running.attempt, ending.outcome
        if outcome.cause and not interruption:  # Neither of these would be the unit's fault.
            self._require_in_place()
            require_room(attempt.folder)
        fields, edited = self.origins.record(attempt, ending.report.get("notes"), ending.events)
        fields |= _measurements(running, ending)
        others = [other.attempt for other in self.running.values() if other is not running]
        files, met_in = self.neighbours.leave(attempt, ending.events, others)
        if self.plan.submitted_by:  # Whoever collects the jobs looks for meetings between them.
            fields["shared_files"] = meetings.as_seen_by_other_nodes(files, this_kernel())
        if ending.terminated and not interruption:
            interruption = "it was sent SIGTERM from outside"
        if met_in or edited:  # Its checkpoint may rest on the other unit's file, or on the other code.
            (attempt.folder / checkpoints.FILE).unlink(missing_ok=True)
        if edited and not interruption:
            interruption = f"{abridged(edited)} {EDITED}"
            self.waiting.clear()  # The rest would load it too.
        if met_in and not interruption:
            shown = met_in.removeprefix(f"{Path.cwd()}{os.sep}")
            interruption = meetings.cause_for(shown)
            self._repeat(running.job, shown)
        if interruption:
            attempt = self.writer.end(attempt, Status.INTERRUPTED, **fields, cause=interruption)
        else:
            found = {name: value for name, value in vars(outcome).items() if value}
            attempt = self.writer.end(attempt, Status.FAILED if outcome.cause else Status.SUCCEEDED, **fields, **found)
        del self.running[attempt.id]
        if interruption != STOPPED:
            self.progress.show_ended(attempt)

    def _repeat(self, job: Queued, path: str) -> None:
        """At once, so that a sweep whose units all meet finds that out early."""
        if job.unit.id in self.repeated and self.workers > 1:
            self.workers = 1
            warn(meetings.advice_for(path))
        self.repeated.add(job.unit.id)
        self.waiting.put_first(job)
        self.progress.expect(job.unit)

    def _end_stopped(self) -> None:
        """After a signal, and once the servers have killed their workers. What had ended by itself still counts."""
        for running in list(self.running.values()):
            if running.ending:
                self._end(running.ending.result())
            else:
                killed = Exit(running.attempt.id, -signal.SIGKILL)
                self._end(examine(running.attempt, killed, self._secrets(running)), STOPPED)

    def _abandon(self) -> None:
        for running in self.running.values():
            conceal_secrets(running.attempt.folder, self._secrets(running))
            with contextlib.suppress(OSError):
                copy_logs(running.attempt)
                flush_files(running.attempt.folder)
            self.writer.end(running.attempt, Status.INTERRUPTED, cause="the launch ended with an error")
        self._seal()

    def _secrets(self, running: Running) -> dict[str, str]:
        """Any credential may turn up in an error's message, also one that only a library reads."""
        return self.credentials | variables.secrets_of(running.attempt.unit.cell, self.environment)

    def _seal(self) -> None:
        self._require_in_place()
        self.writer.seal()

    def _require_in_place(self) -> None:
        if not (self.folder / RECORDS).exists():
            raise EvidenceError(
                f"{self.folder} was moved or removed while the sweep ran. What had finished is in it: "
                "run the same command again, with output_dir naming its new place"
            ) from None

    def _stop_arrives(self) -> bool:
        """A scheduler or a shutdown signals every process, in any order. A unit killed that way has not failed."""
        time.sleep(0 if self.stopping else POLL_SECONDS)
        return self.stopping

    @contextlib.contextmanager
    def _deferred_signals(self) -> Iterator[None]:
        """Signals only set a flag, so that none can cut a record in half. One that `nohup` ignores stays ignored."""

        def stop(*_: object) -> None:
            self.stopping = True

        heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
        in_main_thread = threading.current_thread() is threading.main_thread()  # No other may handle signals.
        previous = {number: signal.signal(number, stop) for number in heeded if in_main_thread}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _measurements(running: Running, ending: Ending) -> Json:
    """Those fields of an attempt's record that it has however it ended."""
    return {
        "exit_code": ending.exit.exit_code,
        "wall_seconds": ending.exit.wall_seconds,
        "peak_memory_mb": ending.exit.peak_memory_mb,
        "time_marks": ending.report.get("time_marks", []),
        "hash_seed": variables.hash_seed_in(running.job.variables),
    }
