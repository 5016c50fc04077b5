"""L-BFGS on an augmented Lagrangian, compiled whole: around SciPy's, most of the time goes to calls.

Its memory and stopping rules are the defaults of SciPy's L-BFGS-B. Vectors are padded with zeros to whole lanes.
"""

import math

import numpy as np
from numpy import ndarray

from chebyshev_exp.audit.motion import end_gradient, positions_under
from replab.simd.jit import inlined, kernel
from replab.simd.lanes import LANES, double, fma, load, store, total

#: The augmented Lagrangian's rounds, and the weight of its squared miss.
ROUNDS, STIFFNESS = 4, 100.0
MEMORY, LEAST_GAIN, MOST_HALVINGS, ARMIJO = 10, 2.2e-9, 20, 1e-3


def least_squares_to(start: float, aim: float, guess: ndarray, iterations: int) -> ndarray:
    """Minimise the sum of squared actions, such that the car is at `aim` when they run out."""
    size = len(guess) + -len(guess) % LANES
    work, moves, turns = np.zeros((5, size)), np.zeros((MEMORY, size)), np.zeros((MEMORY, size))
    work[0, : len(guess)] = guess
    return _descend(start, aim, len(guess), iterations, work, moves, turns)[: len(guess)].copy()


@inlined
def _dot(a: ndarray, b: ndarray) -> float:
    products = double(0)
    for at in range(0, len(a), LANES):
        products = fma(load(a, at), load(b, at), products)
    return total(products)


@inlined
def _mix(out: ndarray, weight_a: float, a: ndarray, weight_b: float, b: ndarray) -> None:
    for at in range(0, len(a), LANES):
        store(out, at, fma(load(a, at), weight_a, load(b, at) * weight_b))


@inlined
def _objective(start: float, aim: float, multiplier: float, actions: ndarray, gradient: ndarray) -> tuple[float, float]:
    """The miss's part of the value, and the miss. Fills in the gradient of the whole."""
    positions = positions_under(start, actions)
    miss, by_action = positions[-1] - aim, end_gradient(positions)
    for step in range(len(actions)):
        gradient[step] = 2 * actions[step] + (multiplier + 2 * STIFFNESS * miss) * by_action[step]
    return (multiplier + STIFFNESS * miss) * miss, miss


@kernel
def _descend(
    start: float, aim: float, steps: int, iterations: int, work: ndarray, moves: ndarray, turns: ndarray
) -> ndarray:
    """`moves` and `turns` hold the last changes of the actions and of the gradient, and outlast a round."""
    actions, gradient, trial, trial_gradient, direction = work[0], work[1], work[2], work[3], work[4]
    curvatures, shares, multiplier, stored, scale = np.zeros(MEMORY), np.zeros(MEMORY), 0.0, 0, 0.0
    for _ in range(ROUNDS):
        value, miss = _objective(start, aim, multiplier, actions[:steps], gradient)
        value += _dot(actions, actions)
        for _ in range(iterations):
            _mix(direction, -1.0, gradient, 0.0, gradient)
            oldest = stored - MEMORY if stored > MEMORY else 0
            for age in range(stored - 1, oldest - 1, -1):
                row = age % MEMORY
                shares[row] = _dot(moves[row], direction) / curvatures[row]
                _mix(direction, 1.0, direction, -shares[row], turns[row])
            _mix(direction, scale if stored else 1 / math.sqrt(_dot(gradient, gradient)), direction, 0.0, direction)
            for age in range(oldest, stored):
                row = age % MEMORY
                _mix(direction, 1.0, direction, shares[row] - _dot(turns[row], direction) / curvatures[row], moves[row])

            length, slope = 1.0, _dot(gradient, direction)
            trial_value, trial_miss = value, miss
            for _ in range(MOST_HALVINGS):
                _mix(trial, 1.0, actions, length, direction)
                trial_value, trial_miss = _objective(start, aim, multiplier, trial[:steps], trial_gradient)
                trial_value += _dot(trial, trial)
                if trial_value <= value + ARMIJO * length * slope:
                    break
                length /= 2
            curvature = length * (_dot(trial_gradient, direction) - slope)
            if curvature > 0:
                row, stored = stored % MEMORY, stored + 1
                _mix(moves[row], 1.0, trial, -1.0, actions)
                _mix(turns[row], 1.0, trial_gradient, -1.0, gradient)
                curvatures[row], scale = curvature, curvature / _dot(turns[row], turns[row])
            gain, value, miss = value - trial_value, trial_value, trial_miss
            actions, trial, gradient, trial_gradient = trial, actions, trial_gradient, gradient
            if not gain > LEAST_GAIN * (value if value > 1 else 1.0):
                break
        multiplier += 2 * STIFFNESS * miss
    return actions
