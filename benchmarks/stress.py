"""Kills a sweep at 100 random moments, resumes it each time, and compares it with an undisturbed run."""

import random
import signal
import subprocess
from collections import Counter

from benchmarks.measure import scratch_lab, seconds
from lab import Lab

KILLS = 100
SWEEP = ("chebyshev_exp", "-m", "algo=ch_ars,ch_ppo", "seed=range(0,60)")
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def results(lab: Lab) -> list[tuple[str, dict[str, str]]]:
    """Each successful attempt's unit and the hashes of its files. A unit that ran twice would appear twice."""
    attempts = lab.evidence("chebyshev").attempts
    return sorted(((a.unit.id, a.files) for a in attempts if a.status == "succeeded"), key=lambda pair: pair[0])


def disturb(lab: Lab, rng: random.Random, duration: float, tally: Counter[str]) -> set[str]:
    """Launch until the sweep ends by itself. Returns every attempt that was seen on the way."""
    seen: set[str] = set()
    while True:
        process = lab.start(*SWEEP)
        try:
            process.communicate(timeout=rng.uniform(0, 0.7 * duration) if tally["kills"] < KILLS else None)
        except subprocess.TimeoutExpired:
            process.send_signal(rng.choice(SIGNALS))
            process.communicate()
            tally["kills"] += process.returncode != 0  # A signal that stopped nothing is no kill.
            seen |= {attempt.id for attempt in lab.evidence("chebyshev").attempts}
        else:
            assert process.returncode == 0
            return seen


def main() -> None:
    with scratch_lab() as lab:
        lab.run(*SWEEP, "output_dir=warm_up")
        duration, expected = seconds(lambda: lab.run(*SWEEP)), results(lab)
    rng, tally = random.Random(0), Counter[str]()
    while tally["kills"] < KILLS:
        with scratch_lab() as lab:
            seen = disturb(lab, rng, duration, tally)
            rows = lab.table(study="chebyshev")
            listed = sorted(row["attempt_id"] for row in rows)
            folders = {path.name for path in lab.outputs.glob("chebyshev/runs/raw/*/attempts/*")}
            assert results(lab) == expected, "the results differ"
            assert seen | folders <= set(listed), "an attempt was lost"
            assert sum(row["counted"] == "true" for row in rows) == len(expected), "a unit was counted twice"
            assert [attempt for attempt, _ in lab.mirrored()] == listed, "MLflow differs from the evidence"
            assert "RUNNING" not in {status for _, status in lab.mirrored()}
            assert "not sealed" not in lab.run("replab", "verify")
            tally.update([row["status"] for row in rows] + ["sweeps"])
            print(dict(tally), flush=True)
    print("every sweep ended with the undisturbed run's bytes, and no attempt was lost or counted twice")


if __name__ == "__main__":
    main()
