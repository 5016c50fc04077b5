"""How time and memory grow from 300 to 3,000 full CH-ARS units."""

import contextlib
import time

import psutil

from benchmarks.measure import scratch_lab, timed_command


def main() -> None:
    with scratch_lab() as lab:
        lab.study("for _ in range(1300): print('x' * 10**6, file=sys.stderr)\nraise ValueError")
        process = lab.start("mine.py", "seed=0")
        peak = 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.02)
        print(f"the parent of a unit that prints 1.3 GB and fails: {peak / 2**20:.0f} MB")
    for units in (300, 3000):
        sweep = ("chebyshev_exp", "-m", "seed=fresh", f"cohorts={units // 20}")
        steps = {"sweep": sweep, "resume": sweep, "status": ("replab", "status"), "report": ("replab", "report")}
        steps |= {"load_runs": ("load.py",), "compare": ("replab", "compare")}
        with scratch_lab() as lab:
            lab.write("load.py", "import replab\nreplab.load_runs()")
            for name, command in steps.items():
                elapsed, memory = timed_command(lab, *command)
                print(f"{units} units, {name}: {elapsed:.1f} s, {memory:.0f} MB")
            print(f"{units} units, report.html: {(lab.outputs / 'chebyshev/report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
