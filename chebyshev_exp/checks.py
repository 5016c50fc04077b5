"""Settings that the schema's types allow and the study cannot run."""

import re

from chebyshev_exp.engines import ENGINES
from chebyshev_exp.methods import METHODS, MOUNTAIN_CAR_ONLY, TRAINED, ZOO
from chebyshev_exp.polynomial import MOST_COEFFICIENTS
from chebyshev_exp.protocol import frozen
from chebyshev_exp.tasks import MOUNTAIN_CAR, PENDULUM, Task
from replab.launchers.errors import require
from replab.launchers.planning.checks import require_between, require_choice
from replab.launchers.units import Config

MOST_STARTS = 100_000
#: ARS holds all its perturbations at once, and the plain-torch methods all their features.
MOST_NUMBERS = 100_000_000
RANGES = {
    "degree": (0, MOST_COEFFICIENTS),
    "cohorts": (1, 5_000),
    "env.starts": (1, MOST_STARTS),
    "algo.steps": (1, 10**12),
    "algo.episodes": (1, 1_000_000),
    "algo.learning_rate": (0, 1_000),
    "algo.sigma_learning_rate": (0, 1_000),
    "algo.delta_std": (0, 1_000),
    "algo.n_delta": (1, 10_000),
    "algo.n_top": (1, 10_000),
    "algo.n_steps": (2, 1_000_000),
    "algo.batch_size": (2, 1_000_000),
    "algo.n_epochs": (1, 10_000),
    "algo.clip_range": (1e-9, 1e9),
    "algo.clip_range_vf": (1e-9, 1e9),
    "algo.max_grad_norm": (1e-9, 1e9),
    "algo.initial_log_sigma": (-20, 20),
    "algo.gamma": (0, 1),
    "algo.gae_lambda": (0, 1),
    "algo.selection_episodes": (1, MOST_STARTS),
    "algo.selection_seed": (0, 2**32 - 1),
    "algo.guesses": (1, 100),
    "algo.iterations": (1, 100_000),
}


def check(config: Config, task: Task) -> None:
    require(isinstance(config["algo"], dict) and "name" in config["algo"], f"algo: choose from {', '.join(METHODS)}")
    require_choice(config, "algo.name", METHODS)
    require_choice(config, "engine", ENGINES)
    _check_name(config["algo"])
    require_between(config, RANGES)
    algo, env = config["algo"], config["env"]
    method, name = algo["name"], env["name"]
    require(re.fullmatch(r"[^\x00-\x1f]{1,100}", name), "env.name: must be one line of 1 to 100 characters")
    exists = task == MOUNTAIN_CAR if method in MOUNTAIN_CAR_ONLY else method in TRAINED or algo.get("weights")
    require(exists, f"algo={method} does not exist for env={name}")
    if method in ZOO:
        _check_checkpoint(config)
    require(task.built_in or config["engine"] == "sb3", f"engine=fast has no kernel for env={name}: add engine=sb3")
    reserved = {"mountaincar": MOUNTAIN_CAR, "pendulum": PENDULUM}.get(name, task)
    require(task == reserved, f"this is no longer the {name} of the protocol: give it another env.name")
    require(task.grid_size(env["starts"]) <= MOST_STARTS, f"env.starts={env['starts']}: at most {MOST_STARTS:,} states")
    if method in TRAINED:
        _check_sizes(config, task)


def _check_name(algo: Config) -> None:
    """`algo.name` only labels the settings that `algo=` chose."""
    method = algo["name"]
    own = next(cell["settings"]["algo"] for name, cell in frozen().cells.items() if name.endswith(f"/{method}"))
    require(algo.keys() == own.keys(), f"algo.name={method} does not fit the other keys of algo: use algo={method}")


def _check_checkpoint(config: Config) -> None:
    require_choice(config, "algo.network", ("ars", "ppo", "sac"))
    algo, pinned = config["algo"], [cell["settings"]["algo"] for cell in frozen().cells.values()]
    if same := [other for other in pinned if other.get("weights_sha256") == algo["weights_sha256"]]:
        for key in ("name", "network"):
            fits = any(other[key] == algo[key] for other in same)
            require(fits, f"algo.{key}={algo[key]} does not fit {algo['weights']}: choose a baseline with algo=")
    honoured = algo["normalise_first_observation"] or algo["statistics"]
    require(honoured, "algo.normalise_first_observation=false: without algo.statistics nothing is normalised")


def _check_sizes(config: Config, task: Task) -> None:
    algo, degree = config["algo"], config["degree"]
    count = task.coefficient_count(degree)
    require(count <= MOST_COEFFICIENTS, f"degree={degree}: a policy is limited to {MOST_COEFFICIENTS:,} coefficients")
    if "n_delta" in algo:
        require(algo["n_top"] <= algo["n_delta"], f"algo.n_top={algo['n_top']} is above algo.n_delta={algo['n_delta']}")
    rows = algo.get("n_delta") or (1 if config["engine"] == "fast" else algo.get("batch_size", task.horizon))
    require(rows * count <= MOST_NUMBERS, f"degree={degree}: one update would hold over {MOST_NUMBERS:,} numbers")
