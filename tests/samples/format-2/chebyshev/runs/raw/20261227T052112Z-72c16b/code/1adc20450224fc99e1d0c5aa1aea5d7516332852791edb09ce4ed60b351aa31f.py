"""A Chebyshev policy in plain NumPy, which is also how one is recorded."""

import json
import random
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import ArrayLike

from chebyshev_exp.tasks import Task

MOST_COEFFICIENTS = 1_000_000
INITIAL_RANGE = 1e-3
REINFORCE_INITIAL_MEAN = 1e-6
INITIAL_LOG_SIGMA = 0.25

#: `mean`, and where a method trains them `value` and `log_sigma`: float32, one row for each output.
Coefficients = dict[str, np.ndarray]


def small_coefficients(rng: random.Random, outputs: int, terms: int) -> np.ndarray:
    """Drawn one by one from Python's generator, which is what gives the authors' ARS results."""
    return np.array([rng.uniform(-INITIAL_RANGE, INITIAL_RANGE) for _ in range(outputs * terms)]).reshape(
        outputs, terms
    )


def constant(value: float, outputs: int, terms: int) -> np.ndarray:
    return np.tile(value * np.eye(1, terms), (outputs, 1))


def scaling_ends(task: Task, mirrored: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The observations that are scaled to -1 and to +1. The authors' REINFORCE mirrors every axis."""
    return (task.observation_high, task.observation_low) if mirrored else (task.observation_low, task.observation_high)


class Recorded:
    """Maps an observation, or an array of them along the first axes, to an action."""

    at_minus_one: tuple[float, ...]
    at_plus_one: tuple[float, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    #: Then each action has an output, and the action is the index of the largest.
    discrete: bool

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        stored = json.loads(text)
        stored |= {key: tuple(value) for key, value in stored.items() if isinstance(value, list)}
        stored["coefficients"] = {name: np.array(rows, np.float32) for name, rows in stored["coefficients"].items()}
        return cls(**stored)

    def to_json(self) -> str:
        stored = {key: value for key, value in vars(self).items() if key != "discrete" or value}
        return json.dumps(stored, default=np.ndarray.tolist, allow_nan=False, separators=(",", ":")) + "\n"

    def __call__(self, observation: ArrayLike) -> np.ndarray:
        observation, inputs = np.asarray(observation, np.float64), len(self.at_plus_one)
        if observation.shape[-1:] != (inputs,):
            raise ValueError(f"expected observations of {inputs} numbers, and got the shape {observation.shape}")
        span = np.subtract(self.at_plus_one, self.at_minus_one)
        values = self._outputs(2 * (observation.reshape(-1, inputs) - self.at_minus_one) / span - 1)
        if self.discrete:
            return values.argmax(axis=1).reshape(observation.shape[:-1])[()]
        actions = self.action_low + (values + 1) / 2 * np.subtract(self.action_high, self.action_low)
        return actions.astype(np.float32).reshape(*observation.shape[:-1], -1)

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class Polynomial(Recorded):
    degree: int
    at_minus_one: tuple[float, ...]
    at_plus_one: tuple[float, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    clipped: bool
    coefficients: Coefficients
    discrete: bool = False

    @classmethod
    def of(cls, task: Task, method: str, degree: int, coefficients: Coefficients) -> Self:
        reinforce = method == "ch_reinforce"
        ends = scaling_ends(task, mirrored=reinforce)
        # The authors' REINFORCE leaves the clip to Gymnasium's own tasks. Any other may refuse such an action.
        clipped = not (task.discrete or (reinforce and task.built_in))
        return cls(degree, *ends, task.action_low, task.action_high, clipped, coefficients, task.discrete)

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        bases, size = chebvander(np.clip(inputs, -1, 1), self.degree), self.degree + 1
        # One input at a time, from the last, which varies fastest.
        values = bases[:, -1] @ self.coefficients["mean"].reshape(-1, size).T
        for index in reversed(range(inputs.shape[1] - 1)):
            values = np.einsum("nak,nk->na", values.reshape(len(bases), -1, size), bases[:, index])
        return np.clip(values, -1, 1) if self.clipped else values
