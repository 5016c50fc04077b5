"""The least-effort control of one phase, with every action a free variable.

Touching the wall resets the car to one state, so a run splits into two problems: reach the wall, then reach the goal.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize

from chebyshev_exp.analytic import WALL
from replab.simd.jit import kernel

GOAL, POWER, GRAVITY, TOP_SPEED = 0.45, 0.0015, 0.0025, 0.07
#: Aim this far past the wall or the goal, so that Gymnasium's float32 gets there too.
MARGIN = 2e-4
#: The augmented Lagrangian's rounds, and the weight of its squared miss.
ROUNDS, STIFFNESS = 4, 100.0
GUESS_FORCES = np.geomspace(0.01, 1.0, 400)


@kernel
def positions_under(start: float, actions: ndarray) -> ndarray:
    """From rest, in float64, with neither wall nor speed limit: `reaches` checks that neither would have acted."""
    positions, velocity = np.empty(len(actions) + 1), 0.0
    positions[0] = start
    for step in range(len(actions)):
        velocity += POWER * actions[step] - GRAVITY * math.cos(3 * positions[step])
        positions[step + 1] = positions[step] + velocity
    return positions


@kernel
def end_gradient(positions: ndarray) -> ndarray:
    """The derivative of the last position by each action, from the adjoint equations."""
    gradient, by_position, by_velocity = np.empty(len(positions) - 1), 1.0, 0.0
    for step in range(len(gradient) - 1, -1, -1):
        by_velocity += by_position
        gradient[step] = POWER * by_velocity
        by_position += 3 * GRAVITY * math.sin(3 * positions[step]) * by_velocity
    return gradient


@kernel
def _bang_bang(start: float, force: float, target: float, horizon: int) -> ndarray:
    """Push with a constant force, first as its sign says and then along the motion. Empty if the target is missed."""
    actions, position, velocity = np.empty(horizon), start, 0.0
    for step in range(horizon):
        actions[step] = force if step == 0 else math.copysign(force, velocity)
        velocity += POWER * actions[step] - GRAVITY * math.cos(3 * position)
        position += velocity
        if not WALL < position < GOAL:
            return actions[: step + 1 if (position > 0) == (target > 0) else 0]
    return actions[:0]


def guesses(start: float, target: float, horizon: int, count: int) -> Iterator[ndarray]:
    """The gentlest square waves that arrive in time. None is proportional to the speed, which is what is on trial."""
    for direction in (-1, 1):
        left, latest = count, horizon
        for force in GUESS_FORCES:
            if left and len(actions := _bang_bang(start, direction * force, target, latest)):
                left, latest = left - 1, len(actions) - 1
                yield actions


def optimise(start: float, target: float, guess: ndarray, iterations: int) -> ndarray:
    """Minimise the sum of squared actions, such that the car is at the target when they run out."""
    aim, actions, multiplier = target + math.copysign(MARGIN, target), guess, 0.0

    def objective(actions: ndarray) -> tuple[float, ndarray]:
        positions = positions_under(start, actions)
        miss = positions[-1] - aim
        value = actions @ actions + (multiplier + STIFFNESS * miss) * miss
        return value, 2 * actions + (multiplier + 2 * STIFFNESS * miss) * end_gradient(positions)

    for _ in range(ROUNDS):
        actions = minimize(objective, actions, jac=True, method="L-BFGS-B", options={"maxiter": iterations}).x
        multiplier += 2 * STIFFNESS * (positions_under(start, actions)[-1] - aim)
    return actions


def reaches(start: float, target: float, actions: ndarray) -> bool:
    positions = positions_under(start, actions)
    outside = np.flatnonzero((positions[1:] <= WALL) | (positions[1:] >= GOAL))
    within_limits = np.abs(actions).max() <= 1 and np.abs(np.diff(positions)).max() <= TOP_SPEED
    return bool(within_limits and len(outside) and (positions[1 + outside[0]] > 0) == (target > 0))


def cheapest(start: float, target: float, horizon: int, count: int, iterations: int) -> ndarray:
    rough = list(guesses(start, target, horizon, count))
    candidates = [*rough, *(optimise(start, target, guess, iterations) for guess in rough)]
    return min((actions for actions in candidates if reaches(start, target, actions)), key=lambda a: a @ a)
