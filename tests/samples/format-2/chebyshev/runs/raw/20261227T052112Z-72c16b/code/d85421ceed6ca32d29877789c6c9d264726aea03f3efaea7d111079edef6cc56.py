"""sb3-contrib's ARS network in plain NumPy, which is also how one is recorded."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chebyshev_exp.polynomial import Coefficients, Recorded
from chebyshev_exp.tasks import Task


def layer_sizes(task: Task, hidden: Sequence[int]) -> tuple[int, ...]:
    return (len(task.observation_low), *hidden, len(task.action_low))


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))


@dataclass(frozen=True)
class Perceptron(Recorded):
    """ReLU layers and a tanh output. `coefficients["mean"]` is one row: each layer's weights, and then its biases."""

    sizes: tuple[int, ...]
    at_minus_one: tuple[float, ...]
    at_plus_one: tuple[float, ...]
    input_limit: float
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    coefficients: Coefficients
    discrete: bool = False

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        values, rest = np.clip(inputs, -self.input_limit, self.input_limit), self.coefficients["mean"][0]
        for layer, (before, after) in enumerate(itertools.pairwise(self.sizes)):
            weights, biases, rest = np.split(rest, [before * after, (before + 1) * after])
            values = (np.maximum(values, 0) if layer else values) @ weights.reshape(after, before).T + biases
        return values if self.discrete else np.tanh(values)
