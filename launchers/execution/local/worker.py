"""The inside of one attempt's process. It imports only the standard library, so that a unit's libraries are its own."""

import atexit
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import threading
import time
import traceback
import weakref
from pathlib import Path
from typing import Any, NoReturn

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.files import CURVE_FILE, STDERR_FILE, STDOUT_FILE, files_under, flush_to_disk
from replab.launchers.evidence.run import Run
from replab.launchers.execution.local import shared_imports
from replab.launchers.execution.local.orphans import end_adopted
from replab.launchers.execution.local.result import write_result
from replab.launchers.execution.local.shutdown import finalise
from replab.launchers.execution.local.task import TASK_VARIABLE, Task, clock_file, report_file
from replab.launchers.execution.logged import mlflow_variables
from replab.launchers.model.config import Json
from replab.launchers.model.options import About
from replab.launchers.model.source import Source
from replab.launchers.provenance import machine
from replab.launchers.provenance.recorder import Recorder
from replab.launchers.provenance.tree import Tree

#: Runs a module with the options that this interpreter has, such as `-O`, as `multiprocessing` does.
PYTHON = (sys.executable, *subprocess._args_from_interpreter_flags(), "-P", "-m")  # type: ignore[attr-defined]


def start_recording(source: Json, about: Json, batch: str) -> Recorder:
    recorder = Recorder(Source(**source), About(**about), Path(batch))
    Run.note_input, Run.origin = recorder.add_input, recorder.checkpoint_origin
    recorder.start()
    return recorder


def load(source: Source) -> Any:
    """Something with the method `run`."""
    return pkgutil.resolve_name(source.loader)(*source.arguments)


def start_afresh(task_file: str, variables: dict[str, str], directory: str, steps_taken: int | None = None) -> NoReturn:
    """Become a new interpreter that works on the task, with nothing left of what this process did."""
    folder = Path(Task.read(task_file).given.folder)
    for path in (path for path in folder.iterdir() if path.name not in (STDOUT_FILE, STDERR_FILE)):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    for descriptor, name in ((1, STDOUT_FILE), (2, STDERR_FILE)):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), descriptor)
    clock_file(task_file).unlink(missing_ok=True)
    os.chdir(directory)
    module = "replab.launchers.execution.local.worker"
    os.execve(sys.executable, [*PYTHON, module, task_file, json.dumps(steps_taken)], variables)


class Worker:
    def __init__(self, task_file: str, most_steps: int | None = None) -> None:
        """`most_steps` is how many shared imports the unit had made when it strayed, if it is being started again."""
        self.task_file, self.task, self.most_steps = task_file, Task.read(task_file), most_steps
        self.source, self.run = Source(**self.task.source), self.task.given.as_run()
        self.watch: shared_imports.Watch | None = None
        self.inherited, self.pid = set(sys.modules), os.getpid()

    def work(self, hidden: list[shared_imports.Made], warm_study: Any = None) -> NoReturn:
        code = 1
        try:
            self._prepare(hidden, warm=warm_study is not None)
            returned = (warm_study or load(self.source)).run_unit(self.run, self.task.verbose)
            self._end_as_python_does()
            write_result(self.run, returned, self.task.is_application)
            code = 0
        except SystemExit as request:
            code = request.code if isinstance(request.code, int) else int(request.code is not None)
            print(f"the unit called sys.exit({request.code!r})", file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        finally:
            try:
                if os.getpid() == self.pid:  # And not a process that the unit has forked.
                    self._close()
            except BaseException:
                code = code or 1
                traceback.print_exc()
            finally:
                os._exit(code)  # A fork must not return into the server's code.

    def _prepare(self, hidden: list[shared_imports.Made], warm: bool) -> None:
        task, run, variables, directory = self.task, self.run, dict(os.environ), str(Path.cwd())
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False  # Such as the removal of a temporary folder that the server's libraries share.
        sys.path[:], Run.current = self.source.search_path(sys.path), run
        sys.argv[1:], Run.begin = [], lambda: clock_file(self.task_file).write_text(repr(time.monotonic()))
        shared_imports.set_variables({TASK_VARIABLE: self.task_file, **mlflow_variables(run.folder)})
        recorder = Recorder.current or start_recording(task.source, task.about, task.batch)
        recorder.begin_unit(run.folder, {"config": task.settings, "resources": task.given.resources})
        if run.resumes:
            _resume(run, run.resumes)
        if warm:
            shared_imports.reseed(sys.modules)
            return
        own = [name for name in variables | dict(os.environ) if variables.get(name) != os.environ.get(name)]

        def restart() -> NoReturn:
            start_afresh(self.task_file, variables, directory, len(watch.steps))

        self.watch = watch = shared_imports.Watch(hidden, Tree.of(self.source), str(recorder.runs), own, restart)

    def _end_as_python_does(self) -> None:
        if self.watch:
            self.watch.end()
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()  # Loggers and the like write their last lines there.

    def _close(self) -> None:
        if self.watch:
            self.watch.end()
        atexit._run_exitfuncs()
        end_adopted(())
        assert Recorder.current
        steps = self.watch.steps[: self.most_steps] if self.watch else []
        marks = [(points, round(then, 4)) for points, then in self.run.time_marks]
        report = {"notes": Recorder.current.notes(), "time_marks": marks, "steps": steps}
        finalise(self.inherited)
        for name in files_under(self.run.folder):
            flush_to_disk(self.run.folder / name)
        flush_to_disk(self.run.folder)
        report_file(self.task_file).write_text(json.dumps(report))


def _resume(run: Run, earlier: Path) -> None:
    if curve := checkpoints.curve_until_saved(earlier):
        (run.folder / CURVE_FILE).write_bytes(curve)
        run.points = curve.count(b"\n")
    if machine.differences(began := checkpoints.header(earlier).machine, machine.observe()):
        run.facts["began_on"] = machine.describe(began)


if __name__ == "__main__":
    Worker(sys.argv[1], json.loads(sys.argv[2])).work([])
