"""The least-effort control of one phase, with every action a free variable.

Touching the wall resets the car to one state, so a run splits into two problems: reach the wall, then reach the goal.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from chebyshev_exp.analytic import WALL
from chebyshev_exp.audit.descent import least_squares_to
from chebyshev_exp.audit.motion import GRAVITY, POWER, positions_under
from replab.simd.functions import sine_and_cosine
from replab.simd.jit import kernel
from replab.simd.lanes import LANES, double, load, store, where

GOAL, TOP_SPEED = 0.45, 0.07
#: Aim this far past the wall or the goal, so that Gymnasium's float32 gets there too.
MARGIN = 2e-4
GUESS_FORCES = np.geomspace(0.01, 1.0, 400).reshape(-1, LANES)


@kernel
def _bang_bang(start: float, forces: ndarray, actions: ndarray, positions: ndarray) -> None:
    """In each lane, push with a constant force, first as its sign says and then along the motion."""
    action, position, velocity = load(forces, 0), double(start), double(0)
    for step in range(len(actions)):
        velocity += POWER * action - GRAVITY * sine_and_cosine(3.0 * position)[1]
        position += velocity
        store(actions, (step, 0), action)
        store(positions, (step, 0), position)
        action = where(velocity < 0.0, -abs(action), abs(action))


def guesses(start: float, target: float, horizon: int, count: int) -> Iterator[ndarray]:
    """The gentlest square waves that arrive in time. None is proportional to the speed, which is what is on trial."""
    for direction in (-1, 1):
        left, latest = count, horizon
        for forces in GUESS_FORCES:
            actions, positions = np.empty((2, latest, LANES))
            _bang_bang(start, direction * forces, actions, positions)
            outside = (positions <= WALL) | (positions >= GOAL)
            for lane in np.flatnonzero(outside.any(axis=0)):
                last = int(outside[:, lane].argmax())
                if left and last < latest and (positions[last, lane] > 0) == (target > 0):
                    left, latest = left - 1, last
                    yield actions[: last + 1, lane].copy()
            if not left:
                break


def optimise(start: float, target: float, guess: ndarray, iterations: int) -> ndarray:
    return least_squares_to(start, target + math.copysign(MARGIN, target), guess, iterations)


def reaches(start: float, target: float, actions: ndarray) -> bool:
    """Whether the target is met first, with no limit acting on the way."""
    positions = positions_under(start, actions)
    outside = np.flatnonzero((positions[1:] <= WALL) | (positions[1:] >= GOAL))
    within_limits = np.abs(actions).max() <= 1 and np.abs(np.diff(positions)).max() <= TOP_SPEED
    return bool(within_limits and len(outside) and (positions[1 + outside[0]] > 0) == (target > 0))


def cheapest(start: float, target: float, horizon: int, count: int, iterations: int) -> ndarray:
    rough = list(guesses(start, target, horizon, count))
    candidates = [*rough, *(optimise(start, target, guess, iterations) for guess in rough)]
    return min((actions for actions in candidates if reaches(start, target, actions)), key=lambda a: a @ a)
