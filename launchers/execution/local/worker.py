"""The inside of one attempt's process. It imports only the standard library, so that a unit's libraries are its own."""

import atexit
import json
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.files import CURVE_FILE
from replab.launchers.evidence.run import Run
from replab.launchers.execution.local.orphans import adopt_orphans, end_adopted
from replab.launchers.execution.local.result import write_result
from replab.launchers.execution.local.shutdown import finalise
from replab.launchers.execution.local.task import (
    TASK_VARIABLE,
    Task,
    clock_file,
    report_file,
    set_current_run,
    set_variables,
    signals_file,
)
from replab.launchers.execution.logs.files import mlflow_variables
from replab.launchers.model.config import Json
from replab.launchers.model.errors import ProgramEndedError
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.provenance import machine, recorder, watching


def start_recording(source: Json, about: Json, batch: str) -> recorder.Recorder:
    """Call it once in a process, before any library or any of the user's code is loaded."""
    sys.path[:] = Source(**source).search_path(sys.path)
    started = recorder.Recorder(Source(**source), About(**about), Path(batch))
    started.start()
    return started


def load(source: Source) -> Any:
    """Something with the method `run`."""
    return pkgutil.resolve_name(source.loader)(*source.arguments)


class Worker:
    def __init__(self, task_file: str) -> None:
        self.task_file, self.task = task_file, Task.read(task_file)
        is_traced = watching.watch_unit(Path(self.task.given.folder), self.task.watch)  # It may return in a child.
        if not is_traced:
            _note_signals(task_file)
        adopt_orphans()  # So the server adopts a unit's processes only once the unit has ended.
        self.source, self.run = Source(**self.task.recording["source"]), self.task.given.as_run()
        self.inherited, self.pid = set(sys.modules), os.getpid()

    def work(self, warm_study: Any = None) -> NoReturn:
        code = 1
        try:
            self._prepare()
            returned = (warm_study or load(self.source)).run_unit(self.run, self.task.verbose)
            self._end_as_python_does()
            write_result(self.run, returned, self.task.is_application)
            code = 0
        except ProgramEndedError as error:
            code = error.code
        except SystemExit as request:
            code = request.code if isinstance(request.code, int) else int(request.code is not None)
            print(f"the unit called sys.exit({request.code!r})", file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        finally:
            try:
                if os.getpid() == self.pid:  # And not a process that the unit has forked.
                    self._close(code)
            except BaseException:
                code = code or 1
                traceback.print_exc()
            finally:
                os._exit(code)  # A fork must not return into the server's code.

    def _prepare(self) -> None:
        task, run = self.task, self.run
        sys.argv[1:] = []
        run.begin = partial(_start_clock, self.task_file)
        set_current_run(run)
        set_variables({TASK_VARIABLE: self.task_file, **mlflow_variables(run.folder)})
        self.recorder = recorder.current() or start_recording(**task.recording)
        self.recorder.begin_unit(run.folder, {"config": task.settings, "resources": task.given.resources})
        if run.resumes:
            _resume(run, run.resumes)

    def _end_as_python_does(self) -> None:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()  # Loggers and the like write their last lines there.

    def _close(self, code: int) -> None:
        atexit._run_exitfuncs()
        end_adopted(())
        marks = [(points, round(then, 4)) for points, then in self.run.time_marks]
        report = {"notes": self.recorder.notes(), "time_marks": marks, "exit_code": code}
        finalise(self.inherited)
        report_file(self.task_file).write_text(json.dumps(report))


def _note_signals(task_file: str) -> None:
    """A handler may turn SIGTERM into a clean exit, and only a tracer would see that otherwise."""
    signal.set_wakeup_fd(os.open(signals_file(task_file), os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o666))
    os.register_at_fork(after_in_child=partial(signal.set_wakeup_fd, -1))


def _start_clock(task_file: str) -> None:
    clock_file(task_file).write_text(repr(time.monotonic()))


def _resume(run: Run, earlier: Path) -> None:
    if curve := checkpoints.curve_until_saved(earlier):
        (run.folder / CURVE_FILE).write_bytes(curve)
        run.points = curve.count(b"\n")
    if machine.differences(began := checkpoints.header(earlier).machine, machine.observe()):
        run.facts["began_on"] = machine.describe(began)


if __name__ == "__main__":
    Worker(sys.argv[1]).work()
