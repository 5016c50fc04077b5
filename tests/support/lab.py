"""A working directory in which tests type commands, as a user would."""

import csv
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import psutil

import warm
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence

SUPPORT = Path(__file__).parent
REPOSITORY = SUPPORT.parent.parent
#: Variables that neither Python nor a preloaded library reads as it starts.
READ_LATE = ("HF_", "MLFLOW_")
ONE_FILE = """
import dataclasses, logging, os, pathlib, signal, subprocess, sys, time
import replab

@dataclasses.dataclass
class Config:
{}

@replab.study(Config, {options})
def mine(config, run):
{}

if __name__ == "__main__":
    mine()
"""

# A shell's background job ignores Ctrl-C, and every command started from here would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _command(module, arguments):
    if module == "replab":
        return [Path(sys.executable).with_name("replab"), *arguments]
    return [module, *arguments] if module.endswith(".py") else ["-m", module, *arguments]


def _checked(output, code, expected):
    assert code == expected, output
    assert "Traceback" not in output, output
    return output


#: A user's Python buffers its output, and writes to no tracking server of the developer's.
NOT_INHERITED = ("MLFLOW_TRACKING_URI", "PYTHONUNBUFFERED")


class Lab:
    #: Whether `run` may skip the libraries' imports. `start` never does.
    warm = False

    def __init__(self, path):
        self.path = path
        self.outputs = path / "outputs"
        inherited = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
        self.env = inherited | {"PYTHONPATH": str(SUPPORT), "MLFLOW_DISABLE_TELEMETRY": "true"}
        if "REPLAB_LIKE_A_MAC" in os.environ:
            self.warm = False
            for name in ("PYTHONPATH", "PATH"):
                self.env[name] = f"{SUPPORT / 'like_a_mac'}:{self.env[name]}"
        self.first_env = dict(self.env)
        self.started = []

    def start(self, module, *arguments):
        command = [sys.executable] * (module != "replab") + _command(module, arguments)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(subprocess.Popen(command, cwd=self.path, env=self.env, **pipes))
        return self.started[-1]

    def finish(self, process, code=0):
        output, _ = process.communicate(timeout=warm.PATIENCE_SECONDS)
        return _checked(output, process.returncode, code)

    def run(self, module, *arguments, code=0):
        changed = {name for name, _ in self.env.items() ^ self.first_env.items()}
        # A script's units get the environment that its process was started with.
        if self.warm and all(name.startswith(READ_LATE) and not module.endswith(".py") for name in changed):
            ended, output = warm.run(_command(module, arguments), self.path, self.env)
            return _checked(output, ended, code)
        return self.finish(self.start(module, *arguments), code)

    def sweep(self, *arguments, code=0):
        return self.run("fault_study", "-m", "mlflow=false", *arguments, code=code)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text).lstrip(), encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        (self.path / name).write_text(text.replace(old, new), encoding="utf-8")

    def example(self, name):
        for path in (REPOSITORY / "examples").glob(f"{name}.*"):
            shutil.copy(path, self.path)

    def study(self, body, config="gain: float = 1.0", options="seeds=range(2)"):
        """Write the one-file study `mine.py`, and return a function that sweeps it."""
        indented = (textwrap.indent(textwrap.dedent(text).strip(), "    ") for text in (config, body))
        self.write("mine.py", ONE_FILE.format(*indented, options=options))
        return lambda *arguments, code=0: self.run("mine.py", "-m", "mlflow=false", *arguments, code=code)

    def pretend_gpus(self, *models):
        rows = "".join(f"{model}, 550.54, GPU-{index}a, Disabled\n" for index, model in enumerate(models))
        self.write("bin/nvidia-smi", f"#!/bin/sh\nprintf '{rows}'\n")
        (self.path / "bin/nvidia-smi").chmod(0o755)
        self.env["PATH"] = f"{self.path / 'bin'}:{self.env['PATH']}"
        self.env.pop("CUDA_VISIBLE_DEVICES", None)

    def arm(self, *faults):
        for fault in faults:
            (self.path / fault).touch()

    def disarm(self, *faults):
        for fault in faults:
            (self.path / fault).unlink()

    def hanging(self, seed):
        """Wait for a seed to hang, and return its worker's process id."""
        path = self.path / f"hanging-{seed}"
        return int(wait_until(lambda: path.exists() and path.read_text()))

    def evidence(self, study="faults"):
        return Evidence(StudyFolder(self.outputs, study))

    def table(self, name="training_runs", study="faults"):
        with (self.outputs / study / "runs/tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def outcomes(self):
        return sorted((attempt.unit.seed, attempt.status.value) for attempt in self.evidence().attempts)

    def files(self, pattern):
        return {path: path.read_bytes() for path in self.outputs.glob(pattern) if path.is_file()}

    def mlflow(self, query):
        with closing(sqlite3.connect(self.outputs / "mlflow.db", timeout=60)) as database:
            return database.execute(query).fetchall()

    def mirrored(self):
        """Each MLflow run that stands for an attempt: the attempt's id and the run's status."""
        return sorted(self.mlflow("SELECT value, status FROM runs JOIN tags USING (run_uuid) WHERE key = 'attempt_id'"))

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
