"""CPU time and memory of `replab compare --across`, with 5,000 resamples and its figures.

The made-up scores have the shape of the Atari 100k results: 26 tasks, two methods with 100 runs on each and two with 5.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

REPEATS = 3


def write_scores(folder: Path, tasks: int, runs: int) -> None:
    rng = np.random.default_rng(0)
    rows = [
        f"{method},task {task},{score}"
        for method, count in {"A": 100 * runs, "B": 100 * runs, "C": 5 * runs, "D": 5 * runs}.items()
        for task in range(tasks)
        for score in rng.lognormal(rng.normal(task % 7), 0.5, count).round(2)
    ]
    (folder / "scores.csv").write_text("\n".join(["method,task,score", *rows]))
    ends = [f"task {task},0,{np.exp(task % 7 + 1)}" for task in range(tasks)]
    (folder / "reference.csv").write_text("\n".join(["task,low,high", *ends]))


def measure(folder: Path) -> tuple[float, float]:
    """CPU seconds, of all threads, and the peak memory in MB."""
    options = "--csv scores.csv --metric score --by method --across task --normalise reference.csv --out paper"
    command = [sys.executable, "-m", "replab", "compare", *options.split()]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("replab compare failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    for name, size in {"Atari's size": (26, 1), "10 times the tasks": (260, 1), "10 times the runs": (26, 10)}.items():
        with tempfile.TemporaryDirectory() as folder:
            write_scores(Path(folder), *size)
            seconds, megabytes = zip(*(measure(Path(folder)) for _ in range(REPEATS)), strict=True)
        print(f"{name}: {median(seconds):.1f} CPU-seconds, {max(megabytes):.0f} MB")


if __name__ == "__main__":
    main()
