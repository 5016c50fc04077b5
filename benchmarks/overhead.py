"""What a unit costs beyond a plain process, and what a call of `sweep` costs as its study grows. MLflow is on."""

import resource
import statistics
import subprocess
import sys
from collections.abc import Callable

from benchmarks.measure import scratch_lab
from lab import Lab

SEEDS, CALLS = 100, 300
WORK = "import json, random, sys\nprint(json.dumps({'score': random.Random(int(sys.argv[1])).random()}))"
LOOP = f"""
import time
from mine import mine

durations = []
for gain in range({CALLS}):
    started = time.perf_counter()
    mine.sweep(gain=float(gain), seed=0)
    durations.append(time.perf_counter() - started)
print(*durations)
"""


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of all the processes that it starts and waits for."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    work()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def by_hand(lab: Lab) -> None:
    for seed in range(SEEDS):
        subprocess.run([sys.executable, "work.py", str(seed)], cwd=lab.path, check=True, capture_output=True)


def main() -> None:
    seeds = f"seed=range({SEEDS})"
    with scratch_lab() as lab:
        lab.write("work.py", WORK)
        lab.study("import random\nreturn {'score': random.Random(run.seed).random() * config.gain}")
        lab.run("mine.py", "seed=0", "output_dir=first")  # It fills Python's and MLflow's caches.
        plain = cpu_seconds(lambda: by_hand(lab))
        commands = {
            "a function": (0.15, "mine.py", "-m", seeds),
            "a command": (0.1, "replab", "sweep", seeds, "--", sys.executable, "work.py", "{seed}"),
        }
        print(f"a plain process: {plain / SEEDS:.3f} CPU-seconds")
        for name, (target, *command) in commands.items():
            extra = (cpu_seconds(lambda command=command: lab.run(*command)) - plain) / SEEDS
            print(f"{name}: {extra:.3f} CPU-seconds a unit more; the target is at most {target}")
    with scratch_lab() as lab:
        lab.study("return {'score': config.gain}")
        lab.write("loop.py", LOOP)
        durations = list(map(float, lab.run("loop.py").splitlines()[-1].split()))
        early, late = statistics.median(durations[5:15]), statistics.median(durations[-10:])
        print(f"a call of sweep: {early:.3f} s around the tenth, and {late:.3f} s at the end of {CALLS}")


if __name__ == "__main__":
    main()
