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


@dataclass(frozen=True)
class Polynomial:
    """Maps an observation, or an array of them along the first axes, to an action."""

    degree: int
    at_minus_one: tuple[float, ...]
    at_plus_one: tuple[float, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    clipped: bool
    coefficients: Coefficients

    @classmethod
    def of(cls, task: Task, method: str, degree: int, coefficients: Coefficients) -> Self:
        reinforce = method == "ch_reinforce"
        ends = scaling_ends(task, mirrored=reinforce)
        # The authors' REINFORCE leaves the clip to Gymnasium's own tasks. Any other may refuse such an action.
        return cls(degree, *ends, task.action_low, task.action_high, not (reinforce and task.built_in), coefficients)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        stored = json.loads(text)
        arrays = {name: np.array(rows, np.float32) for name, rows in stored.pop("coefficients").items()}
        stored |= {key: tuple(value) for key, value in stored.items() if isinstance(value, list)}
        return cls(**stored, coefficients=arrays)

    def to_json(self) -> str:
        return json.dumps(vars(self), default=np.ndarray.tolist, allow_nan=False, separators=(",", ":")) + "\n"

    def __call__(self, observation: ArrayLike) -> np.ndarray:
        observation = np.asarray(observation, np.float64)
        inputs, size = len(self.at_plus_one), self.degree + 1
        if observation.shape[-1:] != (inputs,):
            raise ValueError(f"expected observations of {inputs} numbers, and got the shape {observation.shape}")
        scaled = (
            2 * (observation.reshape(-1, inputs) - self.at_minus_one) / np.subtract(self.at_plus_one, self.at_minus_one)
        )
        bases = chebvander(np.clip(scaled - 1, -1, 1), self.degree)
        # One input at a time, from the last, which varies fastest.
        values = bases[:, -1] @ self.coefficients["mean"].reshape(-1, size).T
        for index in reversed(range(inputs - 1)):
            values = np.einsum("nak,nk->na", values.reshape(len(bases), -1, size), bases[:, index])
        values = np.clip(values, -1, 1) if self.clipped else values
        actions = self.action_low + (values + 1) / 2 * np.subtract(self.action_high, self.action_low)
        return actions.astype(np.float32).reshape(*observation.shape[:-1], -1)
