"""`sb3_contrib.ARS`, with the candidates as lanes."""

import math
import random

import numpy as np
from numpy import float32, ndarray

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.fast.dynamics import World
from chebyshev_exp.fast.rollout import LENGTH, RETURN, aligned_lanes, roll_out
from chebyshev_exp.fast.scaled import Model, rescale, roll_out_scaled, unscaled
from chebyshev_exp.fast.torch_random import Stream, at_once, linear_layers
from chebyshev_exp.perceptron import layer_sizes
from chebyshev_exp.polynomial import small_coefficients
from chebyshev_exp.scaling import Scaling
from chebyshev_exp.schema import Ars, MlpArs
from chebyshev_exp.tasks import Task
from replab.simd.jit import inlined, kernel
from replab.simd.lanes import LANES, load, store, where

#: About how many episodes one call of the kernel plays. The curve is logged between calls.
EPISODES_PER_CALL = 4096


def train(task: Task, algo: Ars, degree: int, seed: int, log: Log) -> Trained:
    twister, sizes = np.random.RandomState(seed), layer_sizes(task, algo.hidden) if isinstance(algo, MlpArs) else ()
    if sizes:
        initial = linear_layers(twister, sizes)[None]
    else:
        initial = small_coefficients(random.Random(seed), 1, task.coefficient_count(degree))
    weights = (initial * algo.initial_scale).astype(float32)
    world, stream, rng = World.of(task, degree), Stream.after(twister), np.random.default_rng(seed)
    model = None if algo.as_in_the_paper else Model.of(sizes, Scaling.of(task, algo))
    world = unscaled(world) if model else world
    # SB3 resets once at set-up, then before and after each candidate's episode.
    task.random_starts(rng, 1)
    candidates, steps = 2 * algo.n_delta, 0
    updates = max(1, EPISODES_PER_CALL // candidates)
    while steps < algo.steps:
        starts = task.random_starts(rng, 2 * updates * candidates)[::2].reshape(updates, candidates, 2).copy()
        settings = (algo.n_top, algo.learning_rate, algo.delta_std)
        curve = _train(world, model, weights[0], stream, starts, steps, algo.steps, *settings)
        log({"step": int(step), "train_return": value} for step, value in curve.tolist())
        steps = int(curve[-1, 0])
    return Trained({"mean": weights}, steps, model.scaling if model else None)


@kernel
def _train(
    world: World,
    model: Model | None,
    weights: ndarray,
    stream: Stream,
    starts: ndarray,
    steps: int,
    budget: int,
    n_top: int,
    learning_rate: float,
    delta_std: float,
) -> ndarray:
    """Update until the budget or the starts run out. Returns the steps and the candidates' mean return after each."""
    updates, candidates, _ = starts.shape
    n_delta, terms = candidates // 2, len(weights)
    curve, returns = np.empty((updates, 2)), np.empty(candidates, float32)
    lanes, lane_starts = aligned_lanes(terms), np.empty((2, LANES))
    spreads = np.empty(LANES, float32)
    # The deltas by term, with room on both sides to load whole lanes.
    margin = n_delta + LANES
    by_term = np.zeros(n_delta * terms + 2 * margin, float32)
    for update in range(updates):
        curve[update, 1] = 0
        deltas = at_once(stream, n_delta * terms)
        for index in range(n_delta):
            for term in range(terms):
                by_term[np.uint64(margin + term * n_delta + index)] = deltas[np.uint64(index * terms + term)]
        for first in range(0, candidates, LANES):
            for lane in range(LANES):
                # Spare lanes play the weights as they are, so that they end about when the others do.
                candidate = min(first + lane, candidates - 1)
                spreads[lane] = (delta_std if candidate < n_delta else -delta_std) * (first + lane < candidates)
                for axis in range(2):
                    lane_starts[axis, lane] = starts[update, candidate, axis]
            spread = load(spreads, 0)
            for term in range(terms):
                at = margin + term * n_delta + first
                delta = where(spread > 0.0, load(by_term, at), load(by_term, at - n_delta))
                store(lanes, (term, 0), weights[term] + delta * spread)
            if model is None:  # numba decides this by type, and compiles one branch.
                outcome = roll_out(world, lanes, np.bool_(True), lane_starts)
            else:
                outcome = roll_out_scaled(world, model, lanes, lane_starts, candidates - first)
            for lane in range(min(LANES, candidates - first)):
                returns[first + lane] = np.rint(outcome[RETURN, lane] * 1e6) / 1e6  # As SB3's Monitor rounds.
                curve[update, 1] += outcome[RETURN, lane] / candidates
                steps += int(outcome[LENGTH, lane])
        _step(weights, deltas, returns[:n_delta], returns[n_delta:], n_top, learning_rate)
        if model is not None:
            rescale(model)
        curve[update, 0] = steps
        if steps >= budget:
            return curve[: update + 1]
    return curve


@inlined
def _step(weights: ndarray, deltas: ndarray, plus: ndarray, minus: ndarray, n_top: int, learning_rate: float) -> None:
    top, found = np.empty(len(plus), np.uint32), 0
    for index in range(len(plus)):
        best, rank = max(plus[index], minus[index]), 0
        for other in range(len(plus)):
            rival = max(plus[other], minus[other])
            rank += rival > best or (rival == best and other < index)
        top[found] = index
        found += rank < n_top
    mean, squares, direction = 0.0, 0.0, np.zeros(len(weights), float32)
    for index in top[:found]:
        mean += (np.float64(plus[index]) + minus[index]) / (2 * n_top)
    for index in top[:found]:
        squares += (plus[index] - mean) ** 2 + (minus[index] - mean) ** 2
        gain, delta = plus[index] - minus[index], deltas[index * len(weights) :]
        for term in range(len(weights)):
            direction[term] += gain * delta[term]
    step_size = float32(learning_rate / (n_top * math.sqrt(squares / (2 * n_top - 1)) + 1e-6))
    for term in range(len(weights)):
        weights[term] += step_size * direction[term]
