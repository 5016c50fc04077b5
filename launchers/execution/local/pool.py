"""Runs a batch's units on this machine, and records each start and end."""

import contextlib
import errno
import json
import os
import signal
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.batch import RECORDS, Attempt, Status
from replab.launchers.evidence.files import RESULT_FILE, STDERR_FILE, STDOUT_FILE, files_under, scratch_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.writer import BatchWriter
from replab.launchers.execution.hardware import visible_gpus
from replab.launchers.execution.links import link
from replab.launchers.execution.local.fork_server import Order
from replab.launchers.execution.local.messages import send
from replab.launchers.execution.local.outcome import outcome_of
from replab.launchers.execution.local.servers import Server, ServerDiedError, Servers
from replab.launchers.execution.local.task import Given, Task, report_file
from replab.launchers.execution.progress import Progress
from replab.launchers.model.errors import EvidenceError, ReplabError
from replab.launchers.model.secrets import concealed, revealed
from replab.launchers.model.units import Cell, Unit
from replab.launchers.provenance import recorder
from replab.launchers.provenance.environment import usable_cores
from replab.launchers.provenance.origin import OriginWriter

#: Slurm announces a job's end with SIGUSR2.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
POLL_SECONDS = 0.2
#: A disk with less room than this is full.
PROBE_BYTES = 2**16
#: A secret is taken out of an attempt's files with these endings. Any other file is the unit's own result.
LOGS = (STDOUT_FILE, STDERR_FILE, RESULT_FILE, ".log", "hparams.yaml")


class Pool:
    def __init__(self, writer: BatchWriter, progress: Progress) -> None:
        self.writer = writer
        self.progress = progress
        self.origins = OriginWriter(writer)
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

    def run(self) -> None:
        """Run every unit and seal the batch. Raises KeyboardInterrupt if a signal stopped it."""
        with self._deferred_signals():
            try:
                with contextlib.closing(self._servers()) as servers:
                    servers.ready_for(_variables(self.plan.cells[0]))  # It starts up while the code is pinned.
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

    def _servers(self) -> Servers:
        forked = [cell for cell in self.plan.cells if cell.computes_on == "cpu" and self.plan.execution.share_imports]
        preload = list(dict.fromkeys(name for cell in forked for name in cell.preload))
        warm_up = {"about": asdict(self.plan.about), "batch": str(self.folder)}
        return Servers(
            self.plan.study,
            self.source,
            self.plan.execution.threads,
            warm_up | {"preload": preload} if preload else None,
        )

    def _feed(self, servers: Servers) -> None:
        waiting = deque(self.plan.units)
        on_gpus = ((self.plan.execution.units_per_gpu or 1) * len(names) for names in self.accelerators.values())
        workers = self.plan.execution.workers or max([1, usable_cores() // self.plan.execution.threads, *on_gpus])
        while (waiting or self.running) and not self.stopping:
            self._require_in_place()
            while waiting and len(self.running) < workers and (gpu := self._place(waiting[0])) is not None:
                if not (server := servers.ready_for(_variables(waiting[0].cell))):
                    break
                self._start(waiting.popleft(), gpu, server)
            try:
                for server, ended in servers.exits(POLL_SECONDS):
                    if (steps := self._finish(**ended)) is not None:
                        servers.learn(server, steps)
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

    def _start(self, unit: Unit, gpu: str, server: Server) -> None:
        plan, cell, earlier = self.plan, unit.cell, self.folder.parent / self.plan.checkpoints.get(unit.id, "")
        resumes = unit.id in plan.checkpoints and (earlier / checkpoints.FILE).exists()
        attempt = self.writer.start(unit, **({"resumed_from": earlier.name} if resumes else {}))
        self.running[attempt.id] = attempt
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
        )
        task_file.parent.mkdir(exist_ok=True)
        task.write(task_file)
        afresh = cell.computes_on != "cpu" or not plan.execution.share_imports
        variables = ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}) | _variables(cell)
        order = Order(attempt.id, str(task_file), str(folder), plan.execution.time_limit, afresh, variables)
        server.attempts.add(attempt.id)
        with contextlib.suppress(ConnectionError):  # Its death shows when its answer is due.
            send(server.channel, vars(order), [self.writer.descriptor])

    def _task_file(self, attempt_id: str) -> Path:
        return scratch_of(self.folder) / f"{attempt_id}.task"

    def _finish(self, attempt_id: str, exit_code: int, timed_out: bool, **usage: float) -> list[object] | None:
        """Puts an attempt's end on record. Returns the imports that it made, if it was forked and could tell."""
        attempt = self.running[attempt_id]
        if exit_code < 0 and not timed_out and self._stop_arrives():
            return None
        try:
            report = json.loads(report_file(self._task_file(attempt_id)).read_bytes())
        except (FileNotFoundError, ValueError):
            report = {}  # It was killed.
        _conceal_secrets(attempt)
        outcome = outcome_of(attempt, exit_code, timed_out, bool(report))
        if outcome.cause:  # Neither of these would be the unit's fault.
            self._require_in_place()
            _require_room(attempt.folder)
        fields = {name: value for name, value in vars(outcome).items() if value}
        if report:
            fields |= self.origins.record(attempt, report["notes"]) | {"time_marks": report["time_marks"]}
        status = Status.FAILED if outcome.cause else Status.SUCCEEDED
        attempt = self.writer.end(attempt, status, exit_code=exit_code, **usage, **fields)
        del self.running[attempt_id]
        self.progress.show_ended(attempt)
        forked = self.plan.execution.share_imports and attempt.unit.cell.computes_on == "cpu"
        return report.get("steps") if forked else None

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
            _conceal_secrets(attempt)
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


def _secrets(cell: Cell) -> dict[str, str]:
    return {name: os.environ[name] for name in cell.delivery.secrets if name in os.environ}


def _variables(cell: Cell) -> dict[str, str]:
    """Those that are set before a unit starts. Hydra sets an application's itself, once its script has loaded."""
    variables = {} if cell.delivery.application_device else cell.delivery.variables
    return {name: revealed(value, _secrets(cell)) for name, value in variables.items()}


def _conceal_secrets(attempt: Attempt) -> None:
    """A unit that prints its config, or returns it, has written them out."""
    secrets = _secrets(attempt.unit.cell)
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
