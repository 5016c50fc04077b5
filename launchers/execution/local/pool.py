"""Runs a batch's units on this machine, and records each start and end."""

import contextlib
import errno
import json
import os
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.batch import RECORDS, Attempt, Status
from replab.launchers.evidence.files import RESULT_FILE, STDERR_FILE, STDOUT_FILE, files_under, scratch_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import visible_gpus
from replab.launchers.execution.links import link
from replab.launchers.execution.local import variables
from replab.launchers.execution.local.fork_server import Order
from replab.launchers.execution.local.messages import send
from replab.launchers.execution.local.outcome import outcome_of
from replab.launchers.execution.local.servers import PYTHON, Server, ServerDiedError, Servers
from replab.launchers.execution.local.task import Given, Task, report_file
from replab.launchers.execution.local.waiting import Job, Waiting
from replab.launchers.execution.progress import Progress
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.secrets import concealed
from replab.launchers.model.units import Unit
from replab.launchers.provenance import recorder
from replab.launchers.provenance.environment import usable_cores
from replab.launchers.provenance.events import events_of
from replab.launchers.provenance.origin import OriginWriter

#: Slurm announces a job's end with SIGUSR2.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
POLL_SECONDS = 0.2
#: A disk with less room than this is full.
PROBE_BYTES = 2**16
#: A secret is taken out of an attempt's files with these endings. Any other file is the unit's own result.
LOGS = (STDOUT_FILE, STDERR_FILE, RESULT_FILE, ".log", "hparams.yaml")


class Pool:
    def __init__(self, writer: BatchWriter, progress: Progress, environment: Mapping[str, str] | None = None) -> None:
        """`environment` has the variables that units start from, secrets included. The default is this process's."""
        self.environment = dict(os.environ if environment is None else environment)
        self.writer = writer
        self.progress = progress
        self.origins = OriginWriter(writer, self.environment)
        self.plan = writer.batch.plan
        self.running: dict[str, Attempt] = {}
        self.stopping = False
        self.folder = writer.batch.folder.resolve()
        modules = {module for cell in self.plan.cells for module in cell.own_modules}
        assert self.plan.source
        self.source = replace(self.plan.source, packages=sorted({*self.plan.source.packages, *modules}))
        devices = {cell.computes_on for cell in self.plan.cells}
        #: For each kind of accelerator, the names of those that are there.
        self.accelerators = {kind: (kind == "cuda" and visible_gpus()) or [""] for kind in devices - {"cpu"}}
        self.placed: dict[str, str] = {}
        #: The job of each running attempt.
        self.jobs: dict[str, Job] = {}
        self.waiting = Waiting(map(self._job, self.plan.units))
        on_gpus = ((self.plan.execution.units_per_gpu or 1) * len(names) for names in self.accelerators.values())
        self.workers = self.plan.execution.workers or max([1, usable_cores() // self.plan.execution.threads, *on_gpus])

    def run(self) -> None:
        """Run every unit and seal the batch. Raises KeyboardInterrupt if a signal stopped it."""
        with self._deferred_signals():
            try:
                with contextlib.closing(self._servers()) as servers:
                    servers.provide(self.waiting.upcoming(self.workers))  # They start up while the code is pinned.
                    recorder.pin(self.source, self.folder)
                    self._feed(servers)
            except BaseException:
                # The first error is the one to show. If the disk is full, the next launch seals the batch.
                with contextlib.suppress(OSError, EvidenceError):
                    self._close("the launch ended with an error")
                self._require_in_place()
                raise
            self._close("the launch was stopped")
        if self.stopping:
            raise KeyboardInterrupt

    def _job(self, unit: Unit) -> Job:
        # CUDA does not survive a fork, and on macOS many of the system's libraries do not.
        forked = self.plan.execution.share_imports and unit.cell.computes_on == "cpu" and sys.platform == "linux"
        return Job(unit, variables.of_unit(unit, self.environment), afresh=not forked)

    def _servers(self) -> Servers:
        forked = (cell for cell in self.plan.cells if cell.computes_on == "cpu")
        preload = list(dict.fromkeys(name for cell in forked for name in cell.preload))
        study = {"source": asdict(self.source), "about": asdict(self.plan.about), "batch": str(self.folder)}
        return Servers(variables.of_all_units(self.environment, self.plan.execution.threads), study, preload)

    def _feed(self, servers: Servers) -> None:
        waiting = self.waiting
        while (waiting or self.running) and not self.stopping:
            self._require_in_place()
            while waiting and len(self.running) < self.workers:
                server, gpu = servers.ready_for(waiting.first.setting), self._place(waiting.first.unit)
                if server is None or gpu is None:
                    break
                self._start(waiting.take(), gpu, server)
            servers.provide(waiting.upcoming(self.workers - len(self.running)))
            try:
                for ended in servers.exits(POLL_SECONDS):
                    self._finish(**ended)
            except ServerDiedError:
                if not self._stop_arrives():
                    raise ReplabError("the process that starts the workers died; run the same command again") from None
            self.progress.show_running(self.running.values())

    def _place(self, unit: Unit) -> str | None:
        """The accelerator with the fewest units on it, or None if each has all that it may."""
        if unit.cell.computes_on == "cpu":
            return ""
        load = Counter(gpu for name, gpu in self.placed.items() if name in self.running)
        gpu = min(self.accelerators[unit.cell.computes_on], key=load.__getitem__)
        return gpu if load[gpu] < (self.plan.execution.units_per_gpu or self.plan.execution.workers or 1) else None

    def _start(self, job: Job, gpu: str, server: Server) -> None:
        unit = job.unit
        plan, cell, earlier = self.plan, unit.cell, self.folder.parent / self.plan.checkpoints.get(unit.id, "")
        resumes = unit.id in plan.checkpoints and (earlier / checkpoints.FILE).exists()
        attempt = self.writer.start(unit, **({"resumed_from": earlier.name} if resumes else {}))
        self.running[attempt.id], self.jobs[attempt.id] = attempt, job
        if cell.computes_on != "cpu":
            self.placed[attempt.id] = gpu
        folder, task_file = self.folder / "attempts" / attempt.id, self._task_file(attempt.id)
        if unit.link and not plan.repeats:
            link(Path(unit.link), folder)
        given = Given.to(unit, folder, StudyFolder.holding(self.folder).output_dir, earlier if resumes else None)
        about, application = asdict(plan.about), bool(cell.delivery.application_device)
        task = Task(
            plan.study,
            given,
            cell.settings,
            application,
            asdict(self.source),
            about,
            str(self.folder),
            plan.execution.verbose,
            plan.execution.watch,
        )
        task_file.parent.mkdir(exist_ok=True)
        task.write(task_file)
        command = [*PYTHON, "replab.launchers.execution.local.worker", str(task_file)] if job.afresh else []
        own = ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}) | job.variables
        order = Order(attempt.id, str(task_file), str(folder), plan.execution.time_limit, command, own)
        server.attempts.add(attempt.id)
        with contextlib.suppress(ConnectionError):  # Its death shows when its answer is due.
            send(server.channel, order._asdict(), [self.writer.descriptor])

    def _task_file(self, attempt_id: str) -> Path:
        return scratch_of(self.folder) / f"{attempt_id}.task"

    def _finish(self, attempt_id: str, exit_code: int, timed_out: bool, **usage: float) -> None:
        """Puts an attempt's end on record."""
        attempt = self.running[attempt_id]
        if exit_code < 0 and not timed_out and self._stop_arrives():
            return
        try:
            report = json.loads(report_file(self._task_file(attempt_id)).read_bytes())
        except (FileNotFoundError, ValueError):
            report = {}  # It was killed.
        _conceal_secrets(attempt, self.environment)
        outcome = outcome_of(attempt, exit_code, timed_out, bool(report))
        if outcome.cause:  # Neither of these would be the unit's fault.
            self._require_in_place()
            _require_room(attempt.folder)
        fields = {name: value for name, value in vars(outcome).items() if value}
        fields |= self.origins.record(attempt, report.get("notes"), events_of(attempt.folder))
        fields["time_marks"] = report.get("time_marks", [])
        fields["hash_seed"] = variables.hash_seed_in(self.jobs.pop(attempt_id).variables)
        status = Status.FAILED if outcome.cause else Status.SUCCEEDED
        attempt = self.writer.end(attempt, status, exit_code=exit_code, **usage, **fields)
        del self.running[attempt_id]
        self.progress.show_ended(attempt)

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

    def _close(self, cause: str) -> None:
        for attempt in self.running.values():
            _conceal_secrets(attempt, self.environment)
            self.writer.end(attempt, Status.INTERRUPTED, cause=cause)
        self._require_in_place()
        self.writer.seal()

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


def _conceal_secrets(attempt: Attempt, environment: Mapping[str, str]) -> None:
    """A unit that prints its config, or returns it, has written them out."""
    secrets = variables.secrets_of(attempt.unit.cell, environment)
    for name in files_under(attempt.folder) if secrets else ():
        if (path := attempt.folder / name).is_symlink() or not name.endswith(LOGS):
            continue
        text = path.read_bytes().decode(errors="surrogateescape")
        if (hidden := concealed(text, secrets)) != text:
            path.write_bytes(hidden.encode(errors="surrogateescape"))


def _require_room(folder: Path) -> None:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise EvidenceError(
                f"no space left for {folder}. Earlier evidence is intact; make room and run the same command again"
            ) from error
