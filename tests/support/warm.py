"""Runs commands in forks of one interpreter that has imported the libraries, which is most of a small command's time.

None of the product is imported before the fork.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

LIBRARIES = (
    *("hydra", "hydra.core.override_parser.overrides_parser", "jinja2", "filelock", "psutil", "rich.table"),
    *("pandas", "scipy.stats", "matplotlib.figure", "matplotlib.backends.backend_pdf"),
)
PATIENCE_SECONDS = 400


def run(command, folder, env):
    """The exit code and output of `python *command`."""
    server = _server(env["PYTHONPATH"])
    print(json.dumps([list(map(str, command)), str(folder), env]), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


@functools.cache
def _server(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, "-P", __file__], env=os.environ | {"PYTHONPATH": path}, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    """Returns in each fork, with its request."""
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    for request in sys.stdin:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), writing, writing)):
                os.dup2(source, target)
            return json.loads(request)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            output = pipe.read()
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), output]), flush=True)
    sys.exit()


def _become(command, folder, env):
    signal.alarm(PATIENCE_SECONDS)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    if command[0] == "-m":
        sys.argv = command[1:]
        sys.path.insert(0, folder)
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        script = Path(command[0]).absolute()
        sys.argv = command
        sys.path.insert(0, str(script.parent))
        runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    _become(*_serve())
