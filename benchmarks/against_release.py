"""Times our two studies in turns with the last release, and checks that both give the same numbers and verdicts.

It needs the git history, and for the paper's rows REPLAB_ZOO, which names a folder with the checkpoints.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import scratch_lab, timed_command
from benchmarks.same_results import differences
from lab import REPOSITORY, Lab

RELEASE = "1d031a1"
ZOO = os.environ.get("REPLAB_ZOO", "")
PAPER = ("chebyshev_exp", "experiment=paper", f"baselines.dir='{os.path.realpath(ZOO)}'")


@dataclass(frozen=True)
class Row:
    #: The module or script, and its overrides.
    command: tuple[str, ...]
    study: str
    turns: int
    #: The lowest ratio of the release's time to today's that is acceptable.
    target: float | None = None
    #: Whether a turn finds the results of the one before, and so has nothing to run.
    resumes: bool = False
    #: Whether a turn starts with empty caches, and so compiles the kernels.
    cold: bool = False


ROWS = {
    "main": Row(("chebyshev_exp", "algo=ch_ars", "seed=range"), "chebyshev", turns=5, target=1),
    "paper": Row(PAPER, "chebyshev", turns=3, target=1),
    "paper-done": Row(PAPER, "chebyshev", turns=5, target=1.5, resumes=True),
    "dyck": Row(("dyck_exp", "profile=toy"), "dyck", turns=3, target=1 / 1.1),
    "paper-cold": Row(PAPER, "chebyshev", turns=2, cold=True),
}


def install(folder: Path, commit: str = "") -> Path:
    """Install a commit, or else the working tree, so that both sides are loaded in the same way."""
    source = REPOSITORY
    if commit:
        source = folder / "source"
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", REPOSITORY, source], check=True)
        subprocess.run(["git", "-C", source, "checkout", "--quiet", commit], check=True)
    offline = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site")
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, source], check=True)
    return folder / "site"


def prepare(lab: Lab, site: Path, row: Row) -> None:
    """One run that is not timed compiles the kernels and lets MLflow create its first database."""
    lab.env["PYTHONPATH"] = str(site)
    if not row.cold:
        one_turn(lab, row)


def one_turn(lab: Lab, row: Row) -> float:
    if not row.resumes:
        shutil.rmtree(lab.outputs, ignore_errors=True)
    if row.cold:
        lab.env["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=lab.path)
    module, *overrides = row.command
    return timed_command(lab, module, "-m", *overrides, "workers=2")[0]


def measure(name: str, release: Path, today: Path, turns: int) -> bool:
    """Print one row of the table. Returns whether both sides gave the same results."""
    row = ROWS[name]
    with scratch_lab() as old, scratch_lab() as new:
        prepare(old, release, row)
        prepare(new, today, row)
        times = [(one_turn(old, row), one_turn(new, row)) for _ in range(turns)]
        found = differences(old, new, row.study)
    before, now = (statistics.median(side) for side in zip(*times, strict=True))
    target = f"{row.target:.2f}, {'met' if before / now >= row.target else 'MISSED'}" if row.target else ""
    results = f"DIFFER: {'; '.join(found)}" if found else "same"
    print(
        f"| {name} | {now:.2f} s | {before:.2f} s | {before / now:.2f} | {target} | {turns} | {results} |", flush=True
    )
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; by default those that have a target")
    parser.add_argument("--turns", type=int, help="how often each side is timed; by default each row has its own count")
    arguments = parser.parse_args()
    names = arguments.rows or [name for name, row in ROWS.items() if row.target]
    if unknown := set(names) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}")
    if not ZOO and any(ROWS[name].command == PAPER for name in names):
        parser.error("set REPLAB_ZOO to a folder with the checkpoints, or name other rows than the paper's")
    with tempfile.TemporaryDirectory() as scratch:
        release, today = install(Path(scratch, "release"), RELEASE), install(Path(scratch, "today"))
        print(f"| Work | Today | {RELEASE} | Ratio | Target | Turns | Results |\n{'|---' * 7}|")
        same = [measure(name, release, today, arguments.turns or ROWS[name].turns) for name in names]
    sys.exit(0 if all(same) else "the results differ from the release's")


if __name__ == "__main__":
    main()
