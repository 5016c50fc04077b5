"""Kills each kind of study at 100 random moments in all, resumes each time, and compares with an undisturbed run."""

import argparse
import itertools
import random
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.measure import scratch_lab, seconds
from lab import Lab

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=100, help="how many signals have to stop a sweep")
KILLS = parser.parse_args().kills
#: For each study, its sweep, and the files of a unit that hold its time or place.
SWEEPS = {
    "chebyshev": (("chebyshev_exp", "-m", "algo=ch_ars,ch_ppo", "seed=range(0,40)"), ()),
    "mine": (("mine.py", "-m", "gain=1,2", "seed=range(0,12)"), ()),
    "anneal": (
        ("anneal.py", "-m", "heat=1,5", "seed=range(0,8)", "steps=200000", "hydra/launcher=replab"),
        ("stdout.txt", "anneal.log", ".hydra/hydra.yaml"),
    ),
}
WITH_CHECKPOINTS = """
step, total = map(float, run.checkpoint.split()) if run.checkpoint else (0, run.seed)
for step in range(int(step) + 1, 11):
    time.sleep(0.03)
    total = total * config.gain + step
    run.log(step, total=total)
    run.save_checkpoint(f"{step} {total}".encode())
return total
"""
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


@contextmanager
def stocked_lab() -> Iterator[Lab]:
    with scratch_lab() as lab:
        lab.example("anneal")
        lab.study(WITH_CHECKPOINTS)
        yield lab


def results(lab: Lab, study: str) -> list[tuple[str, dict[str, str]]]:
    """Each successful attempt's unit and the hashes of its files. A unit that ran twice would appear twice."""
    attempts = [attempt for attempt in lab.evidence(study).attempts if attempt.status == "succeeded"]
    found = ((a.unit.id, {name: a.files[name] for name in a.files if name not in SWEEPS[study][1]}) for a in attempts)
    return sorted(found, key=lambda pair: pair[0])


def disturb(lab: Lab, study: str, rng: random.Random, duration: float, tally: Counter[str]) -> set[str]:
    """Launch until the sweep ends by itself. Returns every attempt that was seen on the way."""
    seen: set[str] = set()
    while True:
        process = lab.start(*SWEEPS[study][0])
        if rng.random() < 0.8:  # Or most kills would fall in the start-up, where nothing is written.
            next((line for line in process.stdout if "] succeeded" in line), None)
        try:
            process.communicate(timeout=rng.uniform(0, 0.1 * duration) if tally["kills"] < KILLS else None)
        except subprocess.TimeoutExpired:
            process.send_signal(rng.choice(SIGNALS))
            process.communicate()
            tally["kills"] += process.returncode != 0  # A signal that stopped nothing is no kill.
            seen |= {attempt.id for attempt in lab.evidence(study).attempts}
        else:
            assert process.returncode == 0
            return seen


def main() -> None:
    durations, expected = {}, {}
    for study, (sweep, _) in SWEEPS.items():
        for _ in range(2):  # The first run compiles.
            with stocked_lab() as lab:
                durations[study], expected[study] = seconds(partial(lab.run, *sweep)), results(lab, study)
    rng, tally, studies = random.Random(0), Counter[str](), itertools.cycle(SWEEPS)
    while tally["kills"] < KILLS:
        study = next(studies)
        with stocked_lab() as lab:
            seen = disturb(lab, study, rng, durations[study], tally)
            rows = lab.table(study=study)
            listed = sorted(row["attempt_id"] for row in rows)
            folders = {path.name for path in lab.outputs.glob(f"{study}/runs/raw/*/attempts/*")}
            assert results(lab, study) == expected[study], "the results differ"
            assert seen | folders <= set(listed), "an attempt was lost"
            assert sum(row["counted"] == "true" for row in rows) == len(expected[study]), "a unit was counted twice"
            assert [attempt for attempt, _ in lab.mirrored()] == listed, "MLflow differs from the evidence"
            assert "RUNNING" not in {status for _, status in lab.mirrored()}
            assert "not sealed" not in lab.run("replab", "verify")
            tally.update(
                [row["status"] for row in rows] + [study] + ["from a checkpoint" for row in rows if row["resumed_from"]]
            )
            print(dict(tally), flush=True)
    print("every sweep ended with the undisturbed run's bytes, and no attempt was lost or counted twice")


if __name__ == "__main__":
    main()
