"""One Hydra application under replab, with MLflow on, and under Hydra's own basic and joblib launchers, in turns."""

import argparse
import os
import shutil
import statistics
from dataclasses import dataclass

import yaml

from benchmarks.measure import scratch_lab, timed_command
from lab import Lab
from replab.launchers.provenance.environment import usable_cores

APPLICATION = """
import random
import hydra
{imports}

@hydra.main(config_path=".", config_name="app", version_base="1.3")
def main(config):
    return random.Random(config.seed).random() * config.gain

if __name__ == "__main__":
    main()
"""
PEERS = {"basic": (), "joblib": ("hydra/launcher=joblib", f"hydra.launcher.n_jobs={usable_cores()}")}
OURS = ("hydra/launcher=replab",)


@dataclass(frozen=True)
class Row:
    sweep: tuple[str, ...]
    #: The lowest acceptable ratio of the faster peer's time to ours.
    target: float
    imports: str = ""
    keys: int = 0


ROWS = {
    "trivial": Row(("gain=range(20)", "seed=range(10)"), target=3),
    "torch": Row(("gain=range(20)", "seed=range(5)"), target=1.5, imports="import torch"),
    "keys": Row(("gain=range(3)", "seed=range(2)"), target=1, keys=2000),
}
#: For the row `trivial` once more, with nothing left to run.
RESUME_TARGET = 10


def prepare(lab: Lab, row: Row) -> None:
    """One run that is not timed fills Python's and MLflow's caches."""
    lab.env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    groups = {f"group{group}": {f"key{key}": key / 7 for key in range(50)} for group in range(row.keys // 50)}
    lab.write("app.py", APPLICATION.format(imports=row.imports))
    lab.write("app.yaml", yaml.safe_dump({"seed": 0, "gain": 1, **groups}))
    for launcher in (OURS, PEERS["joblib"]):
        lab.run("app.py", "-m", *launcher)


def one_turn(lab: Lab, row: Row) -> dict[str, float]:
    times = {}
    for name, launcher in (PEERS | {"replab": OURS}).items():
        for folder in ("outputs", "multirun"):
            shutil.rmtree(lab.path / folder, ignore_errors=True)
        times[name] = timed_command(lab, "app.py", "-m", *row.sweep, *launcher)[0]
    return times | {"resume": timed_command(lab, "app.py", "-m", *row.sweep, *OURS)[0]}


def show(name: str, ours: float, times: dict[str, float], target: float) -> None:
    ratio = min(times[peer] for peer in PEERS) / ours
    peers = " | ".join(f"{times[peer]:.2f} s" for peer in PEERS)
    verdict = "met" if ratio >= target else "MISSED"
    print(f"| {name} | {ours:.2f} s | {peers} | {ratio:.2f} | {target:g}, {verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default all")
    parser.add_argument("--turns", type=int, default=3, help="how often each side is timed (default: 3)")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}")
    print(f"| Work | replab | {' | '.join(PEERS)} | Ratio | Target |\n{'|---' * 6}|")
    for name in arguments.rows or ROWS:
        with scratch_lab() as lab:
            prepare(lab, ROWS[name])
            turns = [one_turn(lab, ROWS[name]) for _ in range(arguments.turns)]
        times = {side: statistics.median(turn[side] for turn in turns) for side in turns[0]}
        show(name, times["replab"], times, ROWS[name].target)
        if name == "trivial":
            show("resume", times["resume"], times, RESUME_TARGET)


if __name__ == "__main__":
    main()
