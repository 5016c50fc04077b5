"""The car from rest, in float64, with neither wall nor speed limit."""

import math

import numpy as np
from numpy import ndarray

from replab.simd.functions import sine_and_cosine
from replab.simd.jit import kernel
from replab.simd.lanes import LANES, load, store

POWER, GRAVITY = 0.0015, 0.0025


@kernel
def positions_under(start: float, actions: ndarray) -> ndarray:
    positions, position, velocity = np.zeros(len(actions) + LANES), start, 0.0  # With room to load whole lanes.
    positions[0] = start
    for step in range(len(actions)):
        velocity += POWER * actions[step] - GRAVITY * math.cos(3 * position)
        positions[step + 1] = position = position + velocity
    return positions[: len(actions) + 1]


@kernel
def end_gradient(positions: ndarray) -> ndarray:
    """The derivative of the last of `positions_under` by each action, from the adjoint equations."""
    steps, by_position, by_velocity = len(positions) - 1, 1.0, 0.0
    gradient = np.zeros(steps + LANES)
    for at in range(0, steps, LANES):
        store(gradient, at, 3 * GRAVITY * sine_and_cosine(3.0 * load(positions, at))[0])
    for step in range(steps - 1, -1, -1):
        by_velocity += by_position
        by_position += gradient[step] * by_velocity
        gradient[step] = POWER * by_velocity
    return gradient[:steps]
