"""Whole commands as a user types them, with MLflow on and every core in use."""

import statistics

from benchmarks.measure import scratch_lab, timed_command
from replab.launchers.provenance.environment import usable_cores

PENDULUM_STEPS = 30 * 2_000_000


def sweep(*overrides: str) -> tuple[float, list[dict[str, str]]]:
    with scratch_lab() as lab:
        elapsed, _ = timed_command(lab, "chebyshev_exp", "-m", *overrides)
        return elapsed, lab.table(study="chebyshev")


def warm(*overrides: str) -> tuple[float, list[dict[str, str]]]:
    sweep(*overrides)
    runs = [sweep(*overrides) for _ in range(3)]
    return statistics.median(elapsed for elapsed, _ in runs), runs[0][1]


def describe(rows: list[dict[str, str]]) -> str:
    best = sorted((round(float(row["grid_mean_return"]), 4) for row in rows), reverse=True)[:5]
    return f"largest worker {max(float(row['peak_memory_mb']) for row in rows):.0f} MB, best five {best}"


def main() -> None:
    (fast, fast_rows), (slow, slow_rows) = warm("algo=ch_ars"), sweep("algo=ch_ars", "engine=sb3")
    print(f"Mountain Car: {fast:.1f} s, {describe(fast_rows)}")
    print(f"  engine=sb3: {slow:.1f} s, {describe(slow_rows)}; {slow / fast:.1f}x")

    # The difference of two budgets leaves SB3's training alone, with all cores busy.
    cores, budgets = usable_cores(), (3200, 67_200)
    slow_pendulum = ("env=pendulum", "engine=sb3", "env.starts=1", f"seed=range(0,{cores})", "mlflow=false")
    short, long = (sweep(*slow_pendulum, f"algo.steps={steps}")[1] for steps in budgets)
    extra = statistics.mean(
        float(b["wall_seconds"]) - float(a["wall_seconds"]) for a, b in zip(short, long, strict=True)
    )
    slow_rate = cores * (budgets[1] - budgets[0]) / extra
    pendulum, rows = warm("env=pendulum")
    print(f"Pendulum: {pendulum:.1f} s, {describe(rows)}")
    print(f"  SB3 trains {slow_rate:,.0f} steps/s on {cores} cores; {PENDULUM_STEPS / pendulum / slow_rate:,.0f}x")


if __name__ == "__main__":
    main()
