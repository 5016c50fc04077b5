"""Whole commands, in turns with the last release. It needs the git history, and REPLAB_ZOO for the paper's rows."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import scratch_lab, timed_command
from lab import REPOSITORY, SUPPORT, Lab

RELEASE = "60331f8"
SWEEP = ("chebyshev_exp", "-m")
PAPER = (*SWEEP, "experiment=paper", f"baselines.dir={os.path.realpath(os.environ.get('REPLAB_ZOO', ''))}")
PENDULUM = (*SWEEP, "env=pendulum", "mlflow=false")
TRIVIAL_UNITS = 200

#: Prepares a folder, and returns what measures one turn in it.
Row = Callable[[Lab], Callable[[], float]]


def fresh(*command: str, per: int = 1, cold: bool = False) -> Row:
    def prepare(lab: Lab) -> Callable[[], float]:
        def measure() -> float:
            shutil.rmtree(lab.outputs, ignore_errors=True)
            if cold:
                lab.env["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=lab.path)
            return timed_command(lab, *command)[0] / per

        if not cold:
            measure()
        return measure

    return prepare


def finished(lab: Lab) -> Callable[[], float]:
    lab.run(*PAPER)
    return lambda: timed_command(lab, *PAPER)[0]


def one_more(lab: Lab) -> Callable[[], float]:
    seeds = iter(range(2_000_000, 2_000_100))
    lab.run(*PENDULUM, "seed=fresh", "cohorts=30")
    return lambda: timed_command(lab, *PENDULUM, f"seed={next(seeds)}")[0]


def sync(lab: Lab) -> Callable[[], float]:
    lab.run(*SWEEP, "seed=fresh", "cohorts=15", "mlflow=false")
    lab.write("sync.py", "from launchers.cli import main\nmain()")

    def measure() -> float:
        shutil.rmtree(lab.outputs / "mlflow-artifacts", ignore_errors=True)
        (lab.outputs / "mlflow.db").unlink(missing_ok=True)
        return timed_command(lab, "sync.py", "sync")[0]

    return measure


def unit_size(lab: Lab) -> Callable[[], float]:
    lab.run(*PENDULUM, "seed=0")
    return lambda: sum(map(len, lab.files("*/runs/raw/*/attempts/*/*").values())) / 1000


ROWS: dict[str, tuple[str, int, Row]] = {
    "paper": ("s", 3, fresh(*PAPER)),
    "paper, all done": ("s", 5, finished),
    "paper, empty caches": ("s", 2, fresh(*PAPER, cold=True)),
    "Mountain Car": ("s", 5, fresh(*SWEEP, "algo=ch_ars", "seed=range")),
    "Dyck-1 toy": ("s", 3, fresh("dyck_exp", "-m", "profile=toy")),
    "planning 200 cells": ("s", 1, fresh(*SWEEP, "algo.steps=range(1000,1200)", "dry_run=true", cold=True)),
    "a Pendulum unit's files": ("KB", 1, unit_size),
    "one more unit after 900": ("s", 3, one_more),
    "that unit alone": ("s", 3, fresh(*PENDULUM, "seed=2000000")),
    "sync of 300 attempts": ("s", 2, sync),
    "a trivial unit": ("s", 3, fresh("fault_study", "-m", f"seed=range(0,{TRIVIAL_UNITS})", per=TRIVIAL_UNITS)),
}


def install_release(folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, folder / "source"], check=True)
    subprocess.run(["git", "-C", folder / "source", "checkout", "--quiet", RELEASE], check=True)
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site")
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, folder / "source"], check=True)
    return folder / "site"


def main(wanted: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        site = install_release(Path(scratch))
        for name, (unit, turns, row) in ROWS.items():
            if (wanted and name not in wanted) or ("paper" in name and "REPLAB_ZOO" not in os.environ):
                continue
            with scratch_lab() as old, scratch_lab() as new:
                old.env["PYTHONPATH"] = f"{site}:{SUPPORT}"
                sides = row(old), row(new)
                before, now = map(
                    statistics.median, zip(*([side() for side in sides] for _ in range(turns)), strict=True)
                )
            print(f"{name}: {now:.3g} {unit} against {before:.3g} {unit}, {before / now:.2f}x", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
