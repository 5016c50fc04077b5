"""How time and memory grow from 300 to 3,000 full CH-ARS units."""

from benchmarks.measure import scratch_lab, timed_command


def main() -> None:
    for units in (300, 3000):
        sweep = ("chebyshev_exp", "-m", "seed=fresh", f"cohorts={units // 20}")
        steps = {"sweep": sweep, "resume": sweep, "status": ("replab", "status"), "report": ("replab", "report")}
        with scratch_lab() as lab:
            for name, command in steps.items():
                elapsed, memory = timed_command(lab, *command)
                print(f"{units} units, {name}: {elapsed:.1f} s, {memory:.0f} MB")
            print(f"{units} units, report.html: {(lab.outputs / 'chebyshev/report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
