"""The inside of one attempt's process."""

import errno
import json
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from replab.launchers.evidence.files import files_under, flush_to_disk
from replab.launchers.study import Run, Study, load_study
from replab.launchers.units import Config

RESULT_FILE = "result.json"
STDOUT_FILE = "stdout.txt"
STDERR_FILE = "stderr.txt"
#: The exit code of a unit that ran out of disk, which is no fault of the unit's.
NO_SPACE = os.EX_IOERR


def work(study: Study, task: Config) -> NoReturn:
    run = Run(task["config"], task["seed"], Path(task["folder"]), task["resources"])
    code = 0
    try:
        metrics = {name: float(value) for name, value in study.run(run).items()}
        (run.folder / RESULT_FILE).write_text(json.dumps({"metrics": metrics, "facts": run.facts}) + "\n")
        for name in files_under(run.folder):
            flush_to_disk(run.folder / name)
        flush_to_disk(run.folder)
    except SystemExit as request:
        code = request.code if isinstance(request.code, int) else int(request.code is not None)
        print(f"the unit called sys.exit({request.code!r})", file=sys.stderr)
    except BaseException as error:
        code = NO_SPACE if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) else 1
        traceback.print_exc()
    finally:
        # Leave at once: a forked process must not run the server's clean-up, or wait for a unit's stray threads.
        try:
            sys.stdout.flush()
        finally:
            os._exit(code)


if __name__ == "__main__":
    work(load_study(sys.argv[1]), json.loads(sys.argv[2]))
