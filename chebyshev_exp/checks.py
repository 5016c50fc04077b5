"""Settings that the schema's types allow and the study cannot run."""

import re
from dataclasses import fields

from chebyshev_exp.engines import ENGINES
from chebyshev_exp.methods import METHODS, MOUNTAIN_CAR_ONLY, TRAINED, ZOO
from chebyshev_exp.perceptron import layer_sizes, parameter_count
from chebyshev_exp.polynomial import INITIAL_LOG_SIGMA, MOST_COEFFICIENTS
from chebyshev_exp.protocol import CONFIG_DIR
from chebyshev_exp.schema import ALGOS, Zoo
from chebyshev_exp.tasks import MOUNTAIN_CAR, PENDULUM, Task
from chebyshev_exp.zoo.network import ACTING_LAYERS
from replab.packaged import Config, require, require_between, require_choice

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
    if "normalise" in algo:
        require_choice(config, "algo.normalise", ("bounds", "running", *(["none"] if "hidden" in algo else [])))
    if task.discrete:
        require(method != "ch_reinforce", f"algo=ch_reinforce needs Box actions, and those of env={name} are Discrete")
        sigma = algo.get("initial_log_sigma", INITIAL_LOG_SIGMA)
        require(sigma == INITIAL_LOG_SIGMA, f"algo.initial_log_sigma={sigma}: Discrete actions have no sigma")


def _check_name(algo: Config) -> None:
    """`algo.name` only labels the settings that `algo=` chose."""
    method = algo["name"]
    own = {field.name for field in fields(ALGOS.get(method, Zoo))}
    require(algo.keys() == own, f"algo.name={method} does not fit the other keys of algo: use algo={method}")


def _check_checkpoint(config: Config) -> None:
    require_choice(config, "algo.network", tuple(ACTING_LAYERS))
    algo, pin = config["algo"], f"weights_sha256: {config['algo']['weights_sha256']}\n"
    if names := [path.stem.partition("_")[2] for path in CONFIG_DIR.glob("protocol/*.yaml") if pin in path.read_text()]:
        for key, fitting in {"name": names, "network": [name.split("_")[1] for name in names]}.items():
            advice = "choose a baseline with algo="
            require(algo[key] in fitting, f"algo.{key}={algo[key]} does not fit {algo['weights']}: {advice}")
    honoured = algo["normalise_first_observation"] or algo["statistics"]
    require(honoured, "algo.normalise_first_observation=false: without algo.statistics nothing is normalised")


def _check_sizes(config: Config, task: Task) -> None:
    algo = config["algo"]
    if "hidden" in algo:
        cause, count = f"algo.hidden={algo['hidden']}", parameter_count(layer_sizes(task, algo["hidden"]))
        require(all(type(size) is int and size > 0 for size in algo["hidden"]), f"{cause}: each layer needs a unit")
    else:
        cause, count = f"degree={config['degree']}", task.coefficient_count(config["degree"])
    require(count <= MOST_COEFFICIENTS, f"{cause}: a policy is limited to {MOST_COEFFICIENTS:,} coefficients")
    if "n_delta" in algo:
        require(algo["n_top"] <= algo["n_delta"], f"algo.n_top={algo['n_top']} is above algo.n_delta={algo['n_delta']}")
    rows = algo.get("n_delta") or (1 if config["engine"] == "fast" else algo.get("batch_size", task.horizon))
    require(rows * count <= MOST_NUMBERS, f"{cause}: one update would hold over {MOST_NUMBERS:,} numbers")
