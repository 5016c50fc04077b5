"""One unit: train or load a policy, and evaluate it on the fixed starts."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from chebyshev_exp import engines, outputs
from chebyshev_exp.analytic import AnalyticPolicy
from chebyshev_exp.episodes import Episodes, Policy, play
from chebyshev_exp.methods import TRAINED
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.protocol import analytic_constants
from chebyshev_exp.schema import Baselines, Zoo
from chebyshev_exp.tasks import MOUNTAIN_CAR, Task, task_of
from replab.launchers.study import Run

DECIMALS = 6
#: For each episode set, its starts and what came of them.
Played = dict[str, tuple[np.ndarray, Episodes]]


def run_unit(run: Run) -> dict[str, float]:
    config = run.config
    task, method = task_of(config["env"]), config["algo"]["name"]
    grid = task.grid(config["env"]["starts"])
    run.facts["device"] = "cpu"  # Whatever GPU is present: these policies are too small to gain from one.
    played, particular = (_trained if method in TRAINED else _fixed)(run, task, grid)

    run.write_csv(outputs.EPISODES, outputs.EPISODE_COLUMNS, _episode_rows(task, played))
    episodes = played["grid"][1]
    if episodes.trace is not None:
        steps = [episodes.trace[:length, index] for index, length in enumerate(episodes.lengths)]
        np.save(run.folder / outputs.TRAJECTORIES, np.concatenate(steps))
    metrics = {f"{name}_mean_return": outcome.returns.round(DECIMALS).mean() for name, (_, outcome) in played.items()}
    returns = episodes.returns.round(DECIMALS)
    metrics |= {"grid_std_return": returns.std(), "grid_min_return": returns.min(), "grid_max_return": returns.max()}
    metrics |= {"mean_episode_length": episodes.lengths.mean(), "terminated_share": episodes.terminated.mean()}
    if task.built_in:
        metrics["mean_terminal_velocity"] = episodes.terminal_velocities.mean()
    if task == MOUNTAIN_CAR:
        metrics["regret"] = analytic_mean(config["engine"], len(grid)) - returns.mean()
    return metrics | particular


@cache
def analytic_mean(engine: str, starts: int) -> float:
    """The reference for regret. Each unit measures it, so that a regret needs no other unit."""
    simulator = engines.simulator(engine, MOUNTAIN_CAR, MOUNTAIN_CAR.grid(starts))
    return play(simulator, AnalyticPolicy(*analytic_constants())).returns.round(DECIMALS).mean()


def _trained(run: Run, task: Task, grid: np.ndarray) -> tuple[Played, dict[str, float]]:
    engine, algo, degree = (run.config[key] for key in ("engine", "algo", "degree"))
    trained = engines.train(engine, task, algo, degree, run.seed, run.log_points)
    if not all(np.isfinite(values).all() for values in trained.coefficients.values()):
        raise FloatingPointError("training diverged: the coefficients are not finite")
    policy = Polynomial.of(task, algo["name"], degree, trained.coefficients)
    (run.folder / outputs.POLICY).write_text(policy.to_json())
    _record_field(run, task, policy)
    sets = {"grid": grid}
    if "selection_episodes" in algo:
        sets["selection"] = task.random_starts(
            np.random.default_rng(algo["selection_seed"]), algo["selection_episodes"]
        )
    played = {name: (starts, engines.evaluate(engine, task, policy, starts)) for name, starts in sets.items()}
    sizes = {name: values.size for name, values in trained.coefficients.items()}
    counts = {"acting_parameters": sizes["mean"], "stored_parameters": sum(sizes.values())}
    return played, {"train_steps": trained.steps, **counts}


def _fixed(run: Run, task: Task, grid: np.ndarray) -> tuple[Played, dict[str, float]]:
    algo = run.config["algo"]
    if algo["name"] == "least_effort":
        from chebyshev_exp.audit.unit import run_audit

        return {"grid": (grid, run_audit(run, grid))}, {}
    policy: Policy
    metrics: dict[str, float] = {}
    if algo["name"] == "analytic":
        _record_field(run, task, AnalyticPolicy(algo["c1"], algo["c2"]))
        policy = AnalyticPolicy(algo["c1"], algo["c2"])
    else:
        from chebyshev_exp.zoo.files import read_checkpoint
        from chebyshev_exp.zoo.network import Network

        zoo = Zoo(**algo)
        network = Network(zoo.network, task, *read_checkpoint(zoo, Baselines(**run.resources)))
        _record_field(run, task, network)
        policy = network if zoo.normalise_first_observation else network.with_raw_first_observation()
        metrics = {"acting_parameters": network.acting_parameters, "stored_parameters": network.stored_parameters}
    episodes = play(engines.simulator(run.config["engine"], task, grid), policy, traced=task == MOUNTAIN_CAR)
    return {"grid": (grid, episodes)}, metrics


def _record_field(run: Run, task: Task, policy: Policy) -> None:
    if task.built_in:
        np.save(run.folder / outputs.ACTION_FIELD, policy(task.observe(task.field_states()))[:, 0])


def _episode_rows(task: Task, played: Played) -> Iterator[tuple[object, ...]]:
    for name, (starts, episodes) in played.items():
        states = np.full((3, len(starts)), None)
        if task.built_in:
            states = np.vstack([starts.T, episodes.terminal_velocities]).round(DECIMALS)
        terminated = np.where(episodes.terminated, "true", "false")
        columns = (*states[:2], episodes.returns.round(DECIMALS), episodes.lengths, states[2], terminated)
        yield from zip([name] * len(starts), range(len(starts)), *(column.tolist() for column in columns), strict=True)
