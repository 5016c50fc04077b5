"""One unit: train or load a policy, and evaluate it on the fixed starts."""

import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from chebyshev_exp import engines, outputs
from chebyshev_exp.analytic import AnalyticPolicy
from chebyshev_exp.episode_files import DECIMALS, Played, write_episodes
from chebyshev_exp.episodes import Episodes, Policy, play
from chebyshev_exp.methods import TRAINED
from chebyshev_exp.protocol import analytic_constants
from chebyshev_exp.schema import Baselines, Zoo
from chebyshev_exp.tasks import MOUNTAIN_CAR, Task, seed_globals, task_of
from chebyshev_exp.zoo.network import load_network
from replab.packaged import Run


def run_unit(run: Run) -> dict[str, float]:
    config = run.config
    seed_globals(0)  # For what the module of a user's environment draws when it is imported.
    task, method = task_of(config["env"]), config["algo"]["name"]
    grid = task.grid(config["env"]["starts"])
    run.facts["device"] = "cpu"  # Whatever GPU is present: these policies are too small to gain from one.
    played, particular = (_trained if method in TRAINED else _fixed)(run, task, grid)

    write_episodes(run, task, played)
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
    engine, algo, degree = run.config["engine"], run.config["algo"], run.config.get("degree", 0)
    trained = engines.train(engine, task, algo, degree, run.seed, run.log_points)
    if not all(np.isfinite(values).all() for values in trained.coefficients.values()):
        raise FloatingPointError("training diverged: the coefficients are not finite")
    policy = trained.policy(task, algo, degree)
    (run.folder / outputs.POLICY).write_text(policy.to_json())
    _record_field(run, task, policy)
    sets = {"grid": grid}
    if "selection_episodes" in algo:
        sets["selection"] = task.random_starts(
            np.random.default_rng(algo["selection_seed"]), algo["selection_episodes"]
        )
    played = {name: (starts, engines.evaluate(engine, task, policy, starts)) for name, starts in sets.items()}
    if not task.built_in:
        _check_repeatable(run, engines.evaluate(engine, task, policy, grid[:1]), played["grid"][1])
    sizes = {name: values.size for name, values in trained.coefficients.items()}
    counts = {"acting_parameters": sizes["mean"], "stored_parameters": sum(sizes.values())}
    return played, {"train_steps": trained.steps, **counts}


def _fixed(run: Run, task: Task, grid: np.ndarray) -> tuple[Played, dict[str, float]]:
    algo = run.config["algo"]
    if algo["name"] == "least_effort":
        from chebyshev_exp.audit.unit import run_audit

        return {"grid": (grid, run_audit(run, grid))}, {}
    new_policy: Callable[[], Policy]
    metrics: dict[str, float] = {}
    if algo["name"] == "analytic":
        new_policy = partial(AnalyticPolicy, algo["c1"], algo["c2"])
        _record_field(run, task, new_policy())
    else:
        zoo = Zoo(**algo)
        network = load_network(zoo, Baselines(**run.resources), task)
        _record_field(run, task, network)
        new_policy = (lambda: network) if zoo.normalise_first_observation else network.with_raw_first_observation
        metrics = {"acting_parameters": network.acting_parameters, "stored_parameters": network.stored_parameters}
    episodes = engines.play_all(run.config["engine"], task, new_policy, grid, traced=task == MOUNTAIN_CAR)
    return {"grid": (grid, episodes)}, metrics


def _check_repeatable(run: Run, again: Episodes, first: Episodes) -> None:
    run.facts["env_repeatable"] = str(again.returns[0] == first.returns[0]).lower()
    if again.returns[0] != first.returns[0]:
        returns = f"{first.returns[0]:g} and then {again.returns[0]:g}"
        warnings.warn(f"one start returned {returns}: let the environment draw from self.np_random", stacklevel=1)


def _record_field(run: Run, task: Task, policy: Policy) -> None:
    if task.built_in:
        np.save(run.folder / outputs.ACTION_FIELD, policy(task.observe(task.field_states()))[:, 0])
