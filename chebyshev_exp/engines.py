"""What a unit asks of an engine. Each part is imported on use: the fast engine never loads torch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from chebyshev_exp.episodes import Episodes, Policy, Simulator, play
from chebyshev_exp.methods import TRAINED
from chebyshev_exp.perceptron import Perceptron, layer_sizes
from chebyshev_exp.polynomial import Coefficients, Polynomial
from chebyshev_exp.scaling import Scaling
from chebyshev_exp.schema import ALGOS
from chebyshev_exp.tasks import Task
from replab.packaged import Config

ENGINES = ("fast", "sb3")
TRAINERS = {method: (method.partition("_")[2], ALGOS[method]) for method in TRAINED}

#: Takes points of the learning curve.
Log = Callable[[Iterable[Mapping[str, float]]], None]


@dataclass
class Trained:
    coefficients: Coefficients
    steps: int
    #: Unless it is the paper's, by the observation space's bounds.
    scaling: Scaling | None = None

    def policy(self, task: Task, algo: Config, degree: int) -> Polynomial | Perceptron:
        polynomial = Polynomial.of(task, algo["name"], degree, self.coefficients)
        if not self.scaling:
            return polynomial
        low, high = self.scaling.ends()
        if "hidden" not in algo:
            return replace(polynomial, at_minus_one=low, at_plus_one=high)
        sizes, actions = layer_sizes(task, algo["hidden"]), (task.action_low, task.action_high)
        return Perceptron(sizes, low, high, self.scaling.limit, *actions, self.coefficients, task.discrete)


def train(engine: str, task: Task, algo: Config, degree: int, seed: int, log: Log) -> Trained:
    module, schema = TRAINERS[algo["name"]]
    return import_module(f"chebyshev_exp.{engine}.{module}").train(task, schema(**algo), degree, seed, log)


def preloads(engine: str, algo: Config) -> list[str]:
    """The modules and warm-ups that a method's units need, the slowest to compile first."""
    method, warm_ups = algo["name"], list[str]()
    if method in TRAINERS and engine == "fast":
        warm_ups = ["scaled_ars"] if "normalise" in algo else [method, "rollouts"]
    warm_ups += [method] if method == "least_effort" else []
    warm_ups += ["simulator"] if engine == "fast" or method == "least_effort" else []
    modules = ["chebyshev_exp.unit", *(["chebyshev_exp.environment"] if engine == "sb3" else [])]
    modules += [f"chebyshev_exp.sb3.{TRAINERS[method][0]}"] if method in TRAINERS and engine == "sb3" else []
    return [*modules, *(f"chebyshev_exp.warm_up:{name}" for name in warm_ups)]


def simulator(engine: str, task: Task, starts: np.ndarray) -> Simulator:
    return import_module(f"chebyshev_exp.{engine}.simulator").Simulator(task, starts)


def evaluate(engine: str, task: Task, policy: Polynomial | Perceptron, starts: np.ndarray) -> Episodes:
    if engine == "fast":
        from chebyshev_exp.fast import scaled

        return scaled.evaluate(task, policy, starts)
    return play_all(engine, task, lambda: policy, starts)


def play_all(
    engine: str, task: Task, new_policy: Callable[[], Policy], starts: np.ndarray, traced: bool = False
) -> Episodes:
    """A policy may have a memory, so each batch of episodes that start together gets a new one."""
    if task.built_in:
        return play(simulator(engine, task, starts), new_policy(), traced)
    from chebyshev_exp.environment import play_in_turn

    return play_in_turn(task, new_policy, starts)
