"""Whole episodes of 16 polynomials at once, each lane with its own coefficients and start."""

import numpy as np
from numpy import ndarray

from chebyshev_exp.episodes import Episodes
from chebyshev_exp.fast.dynamics import World, advance, observe
from chebyshev_exp.fast.simulator import in_lanes
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.tasks import Task
from replab.simd.functions import clip
from replab.simd.jit import inlined, kernel
from replab.simd.lanes import LANES, Lanes, anywhere, double, fma, load, single, store, where

RETURN, LENGTH, VELOCITY, TERMINATED = range(4)


@inlined
def aligned_lanes(rows: int) -> ndarray:
    """Rows that each fill one cache line. A load across two lines takes twice as long."""
    memory = np.zeros((rows + 1) * LANES, np.float32)
    skip = -np.int64(memory.ctypes.data // np.uint64(4)) % LANES
    return memory[skip : skip + rows * LANES].reshape(rows, LANES)


@inlined
def _row(rows: ndarray, index: int) -> Lanes:
    """Of flattened rows. With a constant stride, unrolled loops spend nothing on addresses."""
    return load(rows, index * LANES)


@inlined
def _fill_basis(basis: ndarray, at: int, size: int, x: Lanes) -> None:
    previous, current, twice = -x, single(1), x + x
    for order in range(size):
        store(basis, (at + order) * LANES, current)
        previous, current = -current, fma(twice, current, previous)


@inlined
def _polynomial(
    world: World, size: int, coefficients: ndarray, basis: ndarray, observation: tuple[Lanes, ...]
) -> Lanes:
    for axis in range(3):
        _fill_basis(basis, axis * size, size, fma(observation[axis], world.gain[axis], world.offset[axis]))
    value = single(0)
    for i in range(size if world.pendulum else 1):
        plane = single(0)
        for j in range(size):
            row = (i * size + j) * size
            line = _row(coefficients, row)
            for k in range(1, size):
                line = fma(_row(coefficients, row + k), _row(basis, 2 * size + k), line)
            plane = fma(line, _row(basis, size + j), plane)
        value = fma(plane, _row(basis, i), value)
    return value


@kernel
def roll_out(world: World, coefficients: ndarray, clipped: bool, starts: ndarray) -> ndarray:
    """`coefficients` has a column for each lane, and `starts` one for each episode, in whole lanes."""
    outcome = np.empty((4, starts.shape[1]))
    rows, basis = coefficients.ravel(), aligned_lanes(3 * world.size).ravel()
    for at in range(0, starts.shape[1], LANES):
        position, velocity = load(starts, (0, at)), load(starts, (1, at))
        returns, lengths, last_velocity, running = double(0), single(0), single(0), single(1) > 0
        for step in range(world.horizon):
            observation, sine = observe(world, position, velocity)
            # With the protocol's size as a constant, the compiler unrolls the loops.
            if world.size == 7:
                output = _polynomial(world, 7, rows, basis, observation)
            else:
                output = _polynomial(world, world.size, rows, basis, observation)
            action = (clip(output, -1.0, 1.0) if clipped else output) * world.largest_action
            position, velocity, reward, terminated = advance(world, position, velocity, sine, action, step)
            if world.pendulum:  # It never ends early, so it needs no masks.
                returns, lengths, last_velocity = returns + reward, lengths + 1.0, single(velocity)
                continue
            returns, lengths = where(running, returns + reward, returns), where(running, lengths + 1.0, lengths)
            last_velocity = where(running, single(velocity), last_velocity)
            running &= ~terminated
            if not anywhere(running):
                break
        store(outcome, (RETURN, at), returns)
        store(outcome, (LENGTH, at), lengths)
        store(outcome, (VELOCITY, at), last_velocity)
        store(outcome, (TERMINATED, at), where(running, 0.0, 1.0))
    return outcome


@kernel
def _same_in_every_lane(coefficients: ndarray) -> ndarray:
    lanes = aligned_lanes(len(coefficients))
    for row in range(len(coefficients)):
        store(lanes, (row, 0), coefficients[row])
    return lanes


def evaluate(task: Task, policy: Polynomial, starts: ndarray) -> Episodes:
    world = World.of(task, policy.degree, mirrored=policy.at_minus_one > policy.at_plus_one)
    coefficients = _same_in_every_lane(policy.coefficients["mean"][0])
    outcome = roll_out(world, coefficients, policy.clipped, in_lanes(starts))[:, : len(starts)]
    return Episodes(outcome[RETURN], outcome[LENGTH].astype(int), outcome[VELOCITY], outcome[TERMINATED] > 0)
