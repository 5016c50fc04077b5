"""What it costs to tie results to a data set of 100,000 files and 10 GB. Run it from the repository's root.

The files are sparse, so they take almost no room and are read from memory. That makes a unit as quick as it can be,
and so the share of replab's own work as large as it can be.
"""

import argparse
import resource
import time
from pathlib import Path

from benchmarks.measure import scratch_lab, timed_command
from lab import Lab

READ_ALL = """
started = time.process_time()
size = 0
for folder, _, names in os.walk("images") if config.reads else ():
    for name in names:
        with open(f"{folder}/{name}", "rb") as file:
            size += len(file.read())
return {"size": size, "seconds": time.process_time() - started}
"""


def make_data(folder: Path, files: int, size: int) -> None:
    for index in range(files):
        if index < 1000:
            (folder / str(index)).mkdir(parents=True)
        with (folder / str(index % 1000) / f"{index}.png").open("wb") as file:
            file.truncate(size)
    time.sleep(2)  # A file that has only just changed is always read again.


def launch(lab: Lab, *overrides: str) -> tuple[float, float]:
    """Its seconds by the clock, and those of the CPU."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, _ = timed_command(lab, "mine.py", "-m", "mlflow=false", *overrides)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def plain_seconds(lab: Lab) -> float:
    script = "import mine, types; print(mine.mine(types.SimpleNamespace(reads=True), None)['seconds'])"
    lab.write("plain.py", script)
    return float(lab.finish(lab.start("plain.py")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--bytes", type=int, default=100_000, help="of each file")
    args = parser.parse_args()
    with scratch_lab() as lab:
        lab.env["XDG_CACHE_HOME"] = str(lab.path / "cache")
        make_data(lab.path / "images", args.files, args.bytes)
        lab.study(READ_ALL, "reads: bool = True", "varying=['seconds']")
        rows = {
            "a first unit that reads nothing": launch(lab, "reads=false", "seed=0", "output_dir=without"),
            "a first unit that reads all, and the first hashing": launch(lab, "seed=0"),
            "a further unit that reads all": launch(lab, "seed=1"),
            "nothing to run, without data": min(
                launch(lab, "reads=false", "seed=0", "output_dir=without") for _ in "123"
            ),
            "nothing to run, with the data": min(launch(lab, "seed=0,1") for _ in "123"),
        }
        for name, (seconds, cpu) in rows.items():
            print(f"launch with {name}: {seconds:.2f} s ({cpu:.2f} s of CPU)")
        plain, attempts = [], []
        for seed in range(2, 5):
            plain.append(plain_seconds(lab))
            launch(lab, f"seed={seed}")
            attempts.append(lab.evidence("mine").attempts[-1])
        inside = min(attempt.metrics["seconds"] for attempt in attempts)
        print(f"reading in plain Python: {min(plain):.2f} s of CPU")
        print(f"reading in a unit: {inside:.2f} s of CPU ({inside / min(plain) - 1:+.1%})")
        print(f"that unit from start to end: {min(attempt.wall_seconds or 0 for attempt in attempts):.2f} s")
        sizes = [(attempt.batch.folder / "records.jsonl").stat().st_size for attempt in attempts]
        print(f"that unit's records: {max(sizes) / 1000:.1f} KB")


if __name__ == "__main__":
    main()
