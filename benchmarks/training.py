"""Training and evaluation on one core: the compiled engine against Stable-Baselines3, JAX and the core's peak."""

from benchmarks.measure import one_core, rate_of, seconds

one_core()

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import jax_ars
from chebyshev_exp import engines
from chebyshev_exp.tasks import task_of
from chebyshev_exp.unit import run_unit
from constructed import plan
from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config
from replab.simd.jit import kernel
from replab.simd.lanes import LANES, fma, load, total

#: Each trained cell of the paper, and the short budget from which SB3's time is extrapolated.
CELLS = {
    "algo=ch_ars": {"steps": 16_000},
    "algo=ch_ppo": {"steps": 8192},
    "algo=ch_reinforce": {"episodes": 4},
    "env=pendulum": {"steps": 32_000},
}
NETWORKS = {"algo=mlp_ars": {"steps": 16_000}, "env=pendulum algo=mlp_ars": {"steps": 32_000}}
SAMPLED_STARTS = 20
TURNS = 21


@kernel
def multiply_adds(values: np.ndarray, rounds: int) -> float:
    """Six independent chains: enough to fill the pipelines, and few enough to stay in registers."""
    a, b, c = load(values, 0), load(values, 1), load(values, 2)
    d, e, f = load(values, 3), load(values, 4), load(values, 5)
    for _ in range(rounds):
        a, b, c, d, e, f = (
            fma(a, 0.5, 1),
            fma(b, 0.5, 1),
            fma(c, 0.5, 1),
            fma(d, 0.5, 1),
            fma(e, 0.5, 1),
            fma(f, 0.5, 1),
        )
    return total(a + b + c + d + e + f)


def run(engine: str, config: Config, budget: Config, starts: int | None) -> tuple[int, float, float]:
    """Training steps, training seconds, and the seconds that the whole grid takes or would take."""
    task, algo, degree = task_of(config["env"]), config["algo"] | budget, config.get("degree", 0)
    found = []
    training = seconds(lambda: found.append(engines.train(engine, task, algo, degree, config["seed"], list)))
    # The policy of a short run plays longer episodes than a trained one, so both engines evaluate a trained one.
    trained = engines.train("fast", task, config["algo"], degree, config["seed"], list)
    policy, grid = trained.policy(task, algo, degree), task.grid(config["env"]["starts"])
    sample = grid[:: len(grid) // (starts or len(grid))]
    evaluation = seconds(lambda: engines.evaluate(engine, task, policy, sample))
    return found[0].steps, training, evaluation * len(grid) / len(sample)


def compare_pendulum() -> None:
    """The three take turns, because the speed of a shared machine drifts by more than the margins that matter here."""
    configs, updates, rounds = [unit.config for unit in plan("chebyshev", "env=pendulum")], 25, 50_000_000
    task, algo, degree = task_of(configs[0]["env"]), configs[0]["algo"], configs[0]["degree"]

    def ours() -> int:
        return sum(engines.train("fast", task, algo, degree, config["seed"], list).steps for config in configs)

    def jax() -> int:
        jax_ars.train(len(configs), updates).block_until_ready()
        return len(configs) * updates * jax_ars.STEPS_PER_UPDATE

    def peak() -> int:
        multiply_adds(np.ones(2 * LANES, np.float32), rounds)
        return 6 * LANES * rounds

    # The first turn compiles.
    our_rates, jax_rates, peaks = np.array([list(map(rate_of, (ours, jax, peak))) for _ in range(1 + TURNS)])[1:].T
    ratios, share = our_rates / jax_rates, np.median((degree + 1) ** 3 * our_rates / peaks)
    print(f"Pendulum against JAX: {np.median(our_rates):,.0f} and {np.median(jax_rates):,.0f} steps/s")
    print(f"  {np.median(ratios):.1f}x, from {ratios.min():.1f} to {ratios.max():.1f} over {TURNS} turns")
    curve = jax_ars.train(2, 625).mean(axis=0)
    print(f"  JAX learns too: mean return {curve[:10].mean():.0f} at first and {curve[-10:].mean():.0f} at the end")
    print(f"the polynomial's multiply-adds are {share:.0%} of the peak, {np.median(peaks) / 1e9:.1f} G/s")


def whole_units() -> None:
    for overrides in ("algo=least_effort", "env=pendulum"):
        unit = plan("chebyshev", overrides)[0]
        for _ in range(2):  # The first turn compiles.
            with tempfile.TemporaryDirectory() as folder:
                taken = seconds(partial(run_unit, Run(unit.cell.config, unit.seed, Path(folder))))
                size = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(f"one unit of {overrides}: {taken:.2f} s, and {size / 1000:,.0f} KB of files")


def compare_engines(overrides: str, budget: Config) -> tuple[float, float]:
    configs = [unit.config for unit in plan("chebyshev", *overrides.split())]
    run("fast", configs[0], {}, None)
    run("sb3", configs[0], dict.fromkeys(budget, 1), 1)
    steps, training, evaluation = np.sum([run("fast", config, {}, None) for config in configs], axis=0)
    short_steps, short_training, one_grid = run("sb3", configs[0], budget, SAMPLED_STARTS)
    rate, slow_rate = steps / training, short_steps / short_training
    times = (training + evaluation, steps / slow_rate + len(configs) * one_grid)
    print(f"{overrides}: {rate:,.0f} steps/s against SB3's {slow_rate:,.0f}, {rate / slow_rate:,.0f}x")
    print(f"  all seeds with evaluation: {times[0]:.2f} s against {times[1]:,.0f} s (extrapolated)")
    return times


def main() -> None:
    totals = np.sum([compare_engines(*cell) for cell in CELLS.items()], axis=0)
    print(f"the paper's 90 trained units: {totals[0]:.2f} s against {totals[1]:,.0f} s, {totals[1] / totals[0]:,.0f}x")
    for cell in NETWORKS.items():
        compare_engines(*cell)
    whole_units()
    compare_pendulum()


if __name__ == "__main__":
    main()
