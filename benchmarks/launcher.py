"""The cost of a trivial unit with MLflow on: in a sweep, and as one call of `sweep` in a loop."""

import statistics

from benchmarks.measure import scratch_lab, timed_command
from lab import REPOSITORY, SUPPORT

UNITS = 200
TRIVIAL = """
run.log(1, loss=0.5)
run.write_csv("rows.csv", ["x"], [[run.seed]])
return {"score": run.seed * config.gain}
"""
CALLS = """
import statistics, time
from mine import mine

durations = []
for gain in range(21):
    started = time.perf_counter()
    mine.sweep(gain=float(gain), seed=0)
    durations.append(time.perf_counter() - started)
print(f"a call of sweep: {durations[0]:.2f} s at first, then a median of {statistics.median(durations[1:]):.2f} s")
"""
COMMANDS = {
    "a one-file study": ("mine.py", "-m", f"seed=range(0,{UNITS})"),
    "the same with one worker": ("mine.py", "-m", f"seed=range(0,{UNITS})", "workers=1"),
    "stock Hydra": ("benchmarks.stock_hydra", "-m", f"+seed=range(0,{UNITS})", "+gain=1.0"),
}


def cost(command: tuple[str, ...]) -> float:
    with scratch_lab() as lab:
        lab.env["PYTHONPATH"] = f"{SUPPORT}:{REPOSITORY}"
        lab.study(TRIVIAL)
        return timed_command(lab, *command)[0] / UNITS


def cost_of_a_call() -> str:
    with scratch_lab() as lab:
        lab.study(TRIVIAL)
        lab.write("calls.py", CALLS)
        return lab.run("calls.py").splitlines()[-1]


def main() -> None:
    costs = {name: statistics.median(cost(command) for _ in range(3)) for name, command in COMMANDS.items()}
    for name, each in costs.items():
        print(f"{name}: {each * 1000:.1f} ms a unit, start-up included; {costs['stock Hydra'] / each:.1f}x")
    print(cost_of_a_call())


if __name__ == "__main__":
    main()
