"""The inside of one attempt's process."""

import atexit
import contextlib
import json
import logging
import os
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from replab.launchers.evidence import checkpoints
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE, files_under, flush_to_disk
from replab.launchers.evidence.files import STDERR_FILE as STDERR_FILE
from replab.launchers.evidence.files import STDOUT_FILE as STDOUT_FILE
from replab.launchers.evidence.run import Run, to_json
from replab.launchers.execution.local.orphans import end_adopted
from replab.launchers.model.config import Config, flatten
from replab.launchers.model.source import Source
from replab.launchers.planning.study import BaseStudy
from replab.launchers.provenance import machine
from replab.launchers.provenance.recorder import Recorder
from replab.launchers.provenance.tree import Tree

#: What varies between two runs of a unit. The parent moves it into the attempt's record.
ORIGIN_FILE = ".origin.json"


def load(source: Config, batch: str) -> BaseStudy:
    found = Source(**source)
    Recorder(Tree.of(found), Path(batch)).start()
    sys.path[:] = dict.fromkeys([*found.path, *sys.path])
    return pkgutil.resolve_name(found.loader)(*found.arguments)


def work(study: BaseStudy, task: Config) -> NoReturn:
    run = Run(task["config"], task["seed"], Path(task["folder"]), task["resources"], device=task["device"])
    run.origin = lambda: {"code": Recorder.current.store() if Recorder.current else {}, "machine": machine.observe()}
    Run.current, code = run, 1
    try:
        _set_up_logging(task["verbose"])
        if task["resumes"]:
            _resume(run, Path(task["resumes"]))
        atexit._clear()  # Those of the server are not this unit's to run.
        returned = study.run(run)
        atexit._run_exitfuncs()  # Loggers and the like write their last lines there.
        _write_result(run, returned)
        code = 0
    except SystemExit as request:
        code = request.code if isinstance(request.code, int) else int(request.code is not None)
        print(f"the unit called sys.exit({request.code!r})", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        # Leave at once: a forked process must not run the server's clean-up, or wait for a unit's stray threads.
        try:
            with contextlib.suppress(ValueError):  # The unit closed it.
                sys.stdout.flush()
            _close(run)
        except BaseException:
            code = code or 1
            traceback.print_exc()
        finally:
            os._exit(code)


def _set_up_logging(verbose: bool | str | list[str]) -> None:
    """As Hydra does for a job, with `hydra.verbose`."""
    layout = "[%(asctime)s][%(name)s][%(levelname)s] - %(message)s"
    logging.basicConfig(stream=sys.stdout, format=layout, level=logging.INFO)
    for name in [""] if verbose is True else [verbose] if isinstance(verbose, str) else verbose or []:
        logging.getLogger(name).setLevel(logging.DEBUG)


def _resume(run: Run, earlier: Path) -> None:
    run.resumes = earlier
    if curve := checkpoints.curve_until_saved(earlier):
        (run.folder / CURVE_FILE).write_bytes(curve)
        run.points = curve.count(b"\n")
    if machine.differences(began := checkpoints.header(earlier)["machine"], machine.observe()):
        run.facts["began_on"] = machine.describe(began)


def _write_result(run: Run, returned: Any) -> None:
    """Numbers become metrics, and whatever else was returned is kept as a fact."""
    if isinstance(returned, Mapping):
        named = flatten(returned)
    elif isinstance(returned, list | tuple):
        named = {f"value_{index}": value for index, value in enumerate(returned)}
    else:
        named = {} if returned is None else {"value": returned}
    metrics, facts = {}, dict(run.facts)
    for name, value in named.items():
        try:
            metrics[name] = float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            facts[name] = value
    facts = {name: value if isinstance(value, str) else to_json(value) for name, value in facts.items()}
    if (theirs := run.folder / RESULT_FILE).exists():
        theirs.rename(run.folder / f"own-{RESULT_FILE}")
    (run.folder / RESULT_FILE).write_text(to_json({"metrics": metrics, "facts": facts}) + "\n")
    (run.folder / checkpoints.FILE).unlink(missing_ok=True)


def _close(run: Run) -> None:
    end_adopted(())
    for name in files_under(run.folder):
        flush_to_disk(run.folder / name)
    flush_to_disk(run.folder)
    assert Recorder.current
    origin = {"code": Recorder.current.store(), "machine": machine.observe(), "time_marks": run.time_marks}
    (run.folder / ORIGIN_FILE).write_text(json.dumps(origin))


if __name__ == "__main__":
    request = json.load(sys.stdin)
    work(load(request["source"], request["batch"]), request)
