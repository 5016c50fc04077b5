"""Episodes of networks, and of polynomials whose scaling is learnt. The paper's methods compile none of this."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from chebyshev_exp.episodes import Episodes
from chebyshev_exp.fast import rollout
from chebyshev_exp.fast.dynamics import World, advance, observe
from chebyshev_exp.fast.rollout import LENGTH, RETURN, TERMINATED, VELOCITY, aligned_lanes, polynomial_at, row_of
from chebyshev_exp.fast.simulator import in_lanes
from chebyshev_exp.perceptron import Perceptron
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.scaling import PRIOR_COUNT, VARIANCE_FLOOR, Scaling
from chebyshev_exp.tasks import Task
from replab.simd.functions import clip, exp
from replab.simd.jit import inlined, kernel
from replab.simd.lanes import LANES, Lanes, anywhere, at_least, double, fma, load, single, store, total, where

COUNT, SUM, SQUARES = range(3)


class Model(NamedTuple):
    #: A network's layers, from its inputs to its output. A polynomial has none.
    sizes: ndarray
    scaling: Scaling
    #: For each of the three observed numbers, the `COUNT`, `SUM` and `SQUARES` of all that were acted on.
    moments: ndarray

    @classmethod
    def of(cls, sizes: Sequence[int], scaling: Scaling) -> "Model":
        return cls(np.array(sizes, np.int64), scaling, np.tile([PRIOR_COUNT, 0.0, PRIOR_COUNT], (3, 1)))


def unscaled(world: World) -> World:
    return world._replace(gain=(1.0, 1.0, 1.0), offset=(0.0, 0.0, 0.0))


@inlined
def rescale(model: Model) -> None:
    centre, radius, _, reach = model.scaling
    for axis in range(len(centre) if reach else 0):
        moments = model.moments[axis + 3 - len(centre)]
        centre[axis] = moments[SUM] / moments[COUNT]
        radius[axis] = reach * math.sqrt(moments[SQUARES] / moments[COUNT] - centre[axis] ** 2 + VARIANCE_FLOOR)


@inlined
def _network(sizes: ndarray, rows: ndarray, units: ndarray) -> Lanes:
    """`units` holds three observed numbers, of which the last are the inputs, and then one layer after another."""
    row, inputs, value = 0, 3 - sizes[0], single(0)
    for layer in range(len(sizes) - 1):
        before, after = sizes[layer], sizes[layer + 1]
        for unit in range(after):
            value = row_of(rows, row + before * after + unit)
            for index in range(before):
                value = fma(row_of(rows, row + unit * before + index), row_of(units, inputs + index), value)
            store(units, (inputs + before + unit) * LANES, at_least(value, 0.0))
        row, inputs = row + (before + 1) * after, inputs + before
    return 1.0 - 2.0 / (exp(value + value) + 1.0)


@kernel
def roll_out_scaled(world: World, model: Model, coefficients: ndarray, starts: ndarray, counted: int) -> ndarray:
    """As `roll_out`, in an `unscaled` world. What the first `counted` lanes observe is added to the moments."""
    outcome, rows, sizes = np.empty((4, starts.shape[1])), coefficients.ravel(), model.sizes
    units, basis = aligned_lanes(3 + sizes.sum()).ravel(), aligned_lanes(3 * world.size).ravel()
    (centre, radius, limit, _), gain, offset, sums = model.scaling, np.zeros(3), np.zeros(3), np.zeros((3, 3, LANES))
    for axis in range(len(centre)):
        gain[axis - len(centre)], offset[axis - len(centre)] = 1 / radius[axis], -centre[axis] / radius[axis]
    counts = load(np.arange(np.float64(LANES)), 0) < counted
    for at in range(0, starts.shape[1], LANES):
        position, velocity = load(starts, (0, at)), load(starts, (1, at))
        returns, lengths, last_velocity, running = double(0), single(0), single(0), single(1) > 0
        for step in range(world.horizon):
            observation, sine = observe(world, position, velocity)
            for axis in range(3):
                x, weight = double(observation[axis]), where(running & counts, double(1), 0.0)
                store(units, axis * LANES, clip(single(fma(x, gain[axis], offset[axis])), -limit, limit))
                for power in range(3):
                    store(sums, (axis, power, 0), load(sums, (axis, power, 0)) + weight)
                    weight *= x
            if len(sizes):
                output = _network(sizes, rows, units)
            else:
                inputs = (row_of(units, 0), row_of(units, 1), row_of(units, 2))
                output = clip(polynomial_at(world, rows, basis, inputs), -1.0, 1.0)
            action = output * world.largest_action
            position, velocity, reward, terminated = advance(world, position, velocity, sine, action, step)
            returns, lengths = where(running, returns + reward, returns), where(running, lengths + 1.0, lengths)
            last_velocity = where(running, single(velocity), last_velocity)
            running &= ~terminated
            if not anywhere(running):
                break
        store(outcome, (RETURN, at), returns)
        store(outcome, (LENGTH, at), lengths)
        store(outcome, (VELOCITY, at), last_velocity)
        store(outcome, (TERMINATED, at), where(running, 0.0, 1.0))
    for axis in range(3):
        for power in range(3):
            model.moments[axis, power] += total(load(sums, (axis, power, 0)))
    return outcome


def evaluate(task: Task, policy: Polynomial | Perceptron, starts: ndarray) -> Episodes:
    """Any recorded policy, on the kernel that trained it."""
    ends = (policy.at_minus_one, policy.at_plus_one)
    if isinstance(policy, Perceptron):
        degree, sizes, limit = 0, policy.sizes, policy.input_limit
    elif sorted(ends) == [task.observation_low, task.observation_high]:
        return rollout.evaluate(task, policy, starts)
    else:
        degree, sizes, limit = policy.degree, (), 1.0
    (low, high), coefficients = np.array(ends), rollout.same_in_every_lane(policy.coefficients["mean"][0])
    world, model = unscaled(World.of(task, degree)), Model.of(sizes, Scaling((high + low) / 2, (high - low) / 2, limit))
    return rollout.episodes_of(roll_out_scaled(world, model, coefficients, in_lanes(starts), 0)[:, : len(starts)])
