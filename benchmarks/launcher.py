"""The cost of a trivial unit, with MLflow on."""

import statistics

from benchmarks.measure import scratch_lab, timed_command
from lab import REPOSITORY, SUPPORT

UNITS = 200
TRIVIAL = """
run.log(1, loss=0.5)
run.write_csv("rows.csv", ["x"], [[run.seed]])
return {"score": run.seed * config.gain}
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


def main() -> None:
    costs = {name: statistics.median(cost(command) for _ in range(3)) for name, command in COMMANDS.items()}
    for name, each in costs.items():
        print(f"{name}: {each * 1000:.1f} ms a unit, start-up included; {costs['stock Hydra'] / each:.1f}x")


if __name__ == "__main__":
    main()
