"""For the gradient methods, which see one state at a time: a polynomial is linear in the features of that state.

Here the lanes are terms, so every vector of terms is padded with zeros to whole lanes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray

from chebyshev_exp.fast.dynamics import World
from replab.simd.jit import inlined
from replab.simd.lanes import LANES, Lanes, first, fma, load, single, sqrt, store, total

BETA1, BETA2 = 0.9, 0.999


def padded(rows: ndarray) -> ndarray:
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % LANES))).astype(float32)


@inlined
def keep_scaled(world: World, observation: tuple[Lanes, ...], inputs: ndarray, row: int) -> None:
    for axis in range(3):
        inputs[row, axis] = first(fma(observation[axis], world.gain[axis], world.offset[axis]))


@inlined
def fill_features(world: World, inputs: ndarray, row: int, features: ndarray) -> None:
    """The products of the inputs' Chebyshev polynomials, built from the last input outwards."""
    features[0], filled = 1, 1
    for axis in range(2, -1 if world.pendulum else 0, -1):
        x = inputs[row, axis]
        previous, current = float32(1), x
        for order in range(1, world.size):
            for term in range(filled):
                features[np.uint64(order * filled + term)] = current * features[np.uint64(term)]
            previous, current = current, (x + x) * current - previous
        filled *= world.size


@inlined
def dot(weights: ndarray, row: int, features: ndarray) -> float:
    products = single(0)
    for at in range(0, len(features), LANES):
        products = fma(load(weights, (row, at)), load(features, at), products)
    return total(products)


class Adam(NamedTuple):
    """torch's AdamW, with its own state for each row of weights."""

    means: ndarray
    squares: ndarray
    #: For each row, the two betas to the power of its step count.
    decays: ndarray
    epsilon: float
    weight_decay: float

    @classmethod
    def of(cls, weights: ndarray, epsilon: float, weight_decay: float) -> "Adam":
        return cls(np.zeros_like(weights), np.zeros_like(weights), np.ones((len(weights), 2)), epsilon, weight_decay)


@inlined
def descend(adam: Adam, weights: ndarray, row: int, direction: ndarray, factor: float, rate: float) -> None:
    """One step on the gradient `factor * direction`."""
    # The floor is far below rounding, and keeps the powers from turning into slow denormal numbers.
    adam.decays[row, 0] = max(adam.decays[row, 0] * BETA1, 1e-30)
    adam.decays[row, 1] = max(adam.decays[row, 1] * BETA2, 1e-30)
    step_size, correction = rate / (1 - adam.decays[row, 0]), math.sqrt(1 - adam.decays[row, 1])
    for at in range(0, len(direction), LANES):
        gradient, mean = load(direction, at) * factor, load(adam.means, (row, at))
        mean = fma(gradient - mean, 1 - BETA1, mean)
        square = load(adam.squares, (row, at)) * BETA2 + (1 - BETA2) * gradient * gradient
        store(adam.means, (row, at), mean)
        store(adam.squares, (row, at), square)
        decayed = load(weights, (row, at)) * (1 - rate * adam.weight_decay)
        store(weights, (row, at), decayed - step_size * mean / (sqrt(square) / correction + adam.epsilon))
