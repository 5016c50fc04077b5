"""Every command and Python call, on a study of 30 units and on one of 3,000, with curves and with examples."""

import argparse
import contextlib
import time

import psutil

from benchmarks.measure import scratch_lab, timed_command
from lab import Lab

SETTINGS, POINTS, EXAMPLES = 3, 100, 200
CONFIG = "rate: float = 0.1\nwidth: int = 0"
BODY = f"""
import random
rng = random.Random(f"{{config}} {{run.seed}}")
for step in range({POINTS}):
    run.log(step, loss=rng.random() / (1 + step * config.rate))
run.log_examples(example=range({EXAMPLES}), correct=[rng.random() < 0.5 + config.rate for _ in range({EXAMPLES})])
"""
PROTOCOL = """
seeds: range(100,110)
arms: {low: {rate: 0.1}, high: {rate: 0.3}}
claims:
  - {name: more, test: paired_t, metric: correct, treated: high, control: low, better: higher, alpha: 0.05}
"""
CALLS = {
    "load_runs()": "replab.load_runs()",
    "load_runs(metrics=…)": "replab.load_runs(metrics=['mean(loss)'])",
    "load_curves()": "replab.load_curves()",
    "compare(load_runs())": "replab.compare(replab.load_runs())",
    "power(load_runs())": "replab.power(replab.load_runs(), effect=0.01)",
}


def steps(lab: Lab, units: int) -> dict[str, tuple[str, ...]]:
    """Those that follow the first sweep."""
    first, second, *_ = (attempt.id for attempt in lab.evidence("mine").attempts)
    words = {
        **{name: name for name in ("list", "status", "verify", "sync", "compare", "report")},
        "compare, a curve's summary": "compare --metric mean(loss)",
        "compare --out": "compare --out paper",
        "power": "power --effect 0.01",
        "show": f"show {first}",
        "diff": f"diff {first} {second}",
        "rerun": f"rerun {first}",
        "bundle": "bundle --out mine.zip",
        "verify --bundle": "verify --bundle mine.zip",
        "lock": "lock mine.py",
        "run, 20 more units": "run mine.py",
        "discard": "discard --where seed==0 --why trial",
    }
    for number, call in enumerate(CALLS.values()):
        lab.write(f"call{number}.py", f"import replab\n{call}")
    calls = {name: (f"call{number}.py",) for number, name in enumerate(CALLS)}
    commands = {f"replab {name}": ("replab", *command.split()) for name, command in words.items()}
    return {"the same sweep again": sweep_of(units), **calls, **commands}


def sweep_of(units: int) -> tuple[str, ...]:
    return "mine.py", "-m", "rate=0.1,0.2,0.3", f"width=range({units // SETTINGS // 10})", "seed=range(10)"


def times_of(units: int) -> dict[str, str]:
    with scratch_lab() as lab:
        lab.study(BODY, CONFIG)
        lab.write("mine.protocol.yaml", PROTOCOL)
        costs = {"the sweep": timed_command(lab, *sweep_of(units))}
        costs |= {name: timed_command(lab, *command) for name, command in steps(lab, units).items()}
    return {name: f"{seconds:.1f} s, {memory:.0f} MB" for name, (seconds, memory) in costs.items()}


def store_beside_evidence() -> None:
    with scratch_lab() as lab:
        lab.study("return {f'{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}_{n}': n / 7 + run.seed for n in range(1000)}")
        lab.run("mine.py", "-m", "seed=range(30)")
        store, evidence = (sum(map(len, lab.files(glob).values())) for glob in ("mlflow.db", "mine/**/*"))
        print(f"at 1,000 metrics a unit, MLflow's database is {store / evidence:.1f} times the evidence")


def beside_a_loud_unit() -> None:
    with scratch_lab() as lab:
        lab.study("for _ in range(1300): print('x' * 10**6, file=sys.stderr)\nraise ValueError")
        process = lab.start("mine.py", "seed=0")
        peak = 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.02)
        print(f"the parent of a unit that prints 1.3 GB and fails: {peak / 2**20:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[30, 3000], help="numbers of units, in steps of 30")
    sizes = parser.parse_args().sizes
    columns = list(map(times_of, sizes))
    print(f"| Work | {' | '.join(f'{units:,} units' for units in sizes)} |\n{'|---' * (len(sizes) + 1)}|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")
    store_beside_evidence()
    beside_a_loud_unit()


if __name__ == "__main__":
    main()
