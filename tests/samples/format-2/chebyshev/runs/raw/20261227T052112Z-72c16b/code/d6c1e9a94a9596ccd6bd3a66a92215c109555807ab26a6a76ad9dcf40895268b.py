"""Whole episodes of 16 polynomials at once, each lane with its own coefficients and start."""

import numpy as np
from numpy import ndarray

from chebyshev_exp.episodes import Episodes
from chebyshev_exp.fast.dynamics import World, advance, observe, swing
from chebyshev_exp.fast.simulator import in_lanes
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.tasks import Task
from replab.simd.functions import clip, sine_and_cosine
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
def row_of(rows: ndarray, index: int) -> Lanes:
    """Of flattened rows. With a constant stride, unrolled loops spend nothing on addresses."""
    return load(rows, index * LANES)


@inlined
def _fill_basis(basis: ndarray, at: int, size: int, x: Lanes) -> None:
    """From the order 1 on. The row of the order 0 is never read."""
    previous, current, twice = single(-1), x, x + x
    for order in range(1, size):
        store(basis, (at + order) * LANES, current)
        previous, current = -current, fma(twice, current, previous)


@inlined
def polynomial_at(world: World, coefficients: ndarray, basis: ndarray, observation: tuple[Lanes, ...]) -> Lanes:
    size = world.size
    for axis in range(3):
        _fill_basis(basis, axis * size, size, fma(observation[axis], world.gain[axis], world.offset[axis]))
    value = single(0)
    for i in range(size if world.pendulum else 1):
        plane = single(0)
        for j in range(size):
            row = (i * size + j) * size
            line = row_of(coefficients, row)
            for k in range(1, size):
                line = fma(row_of(coefficients, row + k), row_of(basis, 2 * size + k), line)
            plane = fma(line, row_of(basis, size + j), plane) if j else line
        value = fma(plane, row_of(basis, i), value) if i else plane
    return value


@inlined
def _plane_of_seven(rows: ndarray, at: int, basis: ndarray) -> Lanes:
    """A `plane` of `polynomial_at`. Its seven lines advance together, so that none waits for its last sum."""
    a, b, c, d = row_of(rows, at), row_of(rows, at + 7), row_of(rows, at + 14), row_of(rows, at + 21)
    e, f, g = row_of(rows, at + 28), row_of(rows, at + 35), row_of(rows, at + 42)
    for k in range(1, 7):
        x, row = row_of(basis, 14 + k), at + k
        a, b, c = fma(row_of(rows, row), x, a), fma(row_of(rows, row + 7), x, b), fma(row_of(rows, row + 14), x, c)
        d, e = fma(row_of(rows, row + 21), x, d), fma(row_of(rows, row + 28), x, e)
        f, g = fma(row_of(rows, row + 35), x, f), fma(row_of(rows, row + 42), x, g)
    lines, plane = (a, b, c, d, e, f, g), a
    for j in range(1, 7):
        plane = fma(lines[j], row_of(basis, 7 + j), plane)
    return plane


@inlined
def _swing_at_degree_six(world: World, rows: ndarray, basis: ndarray, starts: ndarray, outcome: ndarray) -> None:
    """The protocol's Pendulum, which is most of the study's work, with no masks, constant sizes and no mirroring."""
    for at in range(0, starts.shape[1], LANES):
        angle, velocity, returns = load(starts, (0, at)), load(starts, (1, at)), double(0)
        for _ in range(world.horizon):
            _fill_basis(basis, 14, 7, fma(single(velocity), world.gain[2], world.offset[2]))
            sine, cosine = sine_and_cosine(angle)
            _fill_basis(basis, 7, 7, single(sine))
            _fill_basis(basis, 0, 7, single(cosine))
            output = _plane_of_seven(rows, np.int64(0), basis)
            for i in range(1, len(rows) // (49 * LANES)):  # Unrolled too, this loop would spill registers.
                output = fma(_plane_of_seven(rows, 49 * i, basis), row_of(basis, i), output)
            angle, velocity, reward = swing(angle, velocity, sine, output * world.largest_action)[:3]  # Which clips.
            returns += reward
        store(outcome, (RETURN, at), returns)
        store(outcome, (LENGTH, at), world.horizon)
        store(outcome, (VELOCITY, at), single(velocity))
        store(outcome, (TERMINATED, at), 0.0)


@kernel
def roll_out(world: World, coefficients: ndarray, clipped: bool, starts: ndarray) -> ndarray:
    """`coefficients` has a column for each lane, and `starts` one for each episode, in whole lanes."""
    outcome = np.empty((4, starts.shape[1]))
    rows, basis = coefficients.ravel(), aligned_lanes(3 * world.size).ravel()
    if world.pendulum and world.size == 7 and world.gain[0] > 0:
        _swing_at_degree_six(world, rows, basis, starts, outcome)
        return outcome
    for at in range(0, starts.shape[1], LANES):
        position, velocity = load(starts, (0, at)), load(starts, (1, at))
        returns, lengths, last_velocity, running = double(0), single(0), single(0), single(1) > 0
        for step in range(world.horizon):
            observation, sine = observe(world, position, velocity)
            output = polynomial_at(world, rows, basis, observation)
            action = (clip(output, -1.0, 1.0) if clipped else output) * world.largest_action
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
    return outcome


@kernel
def same_in_every_lane(coefficients: ndarray) -> ndarray:
    lanes = aligned_lanes(len(coefficients))
    for row in range(len(coefficients)):
        store(lanes, (row, 0), coefficients[row])
    return lanes


def episodes_of(outcome: ndarray) -> Episodes:
    return Episodes(outcome[RETURN], outcome[LENGTH].astype(int), outcome[VELOCITY], outcome[TERMINATED] > 0)


def evaluate(task: Task, policy: Polynomial, starts: ndarray) -> Episodes:
    world = World.of(task, policy.degree, mirrored=policy.at_minus_one > policy.at_plus_one)
    coefficients = same_in_every_lane(policy.coefficients["mean"][0])
    return episodes_of(roll_out(world, coefficients, policy.clipped, in_lanes(starts))[:, : len(starts)])
