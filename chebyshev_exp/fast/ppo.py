"""Stable-Baselines3's PPO on three polynomials."""

import math
import random
from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.fast.dynamics import World, advance, observe
from chebyshev_exp.fast.linear import Adam, descend, dot, fill_features, keep_scaled, padded
from chebyshev_exp.fast.torch_random import Stream, one_by_one
from chebyshev_exp.polynomial import constant, small_coefficients
from chebyshev_exp.schema import Ppo
from chebyshev_exp.tasks import Task
from replab.simd.functions import clip
from replab.simd.jit import inlined, kernel
from replab.simd.lanes import LANES, Lanes, anywhere, double, first, fma, load, single, store

POLYNOMIALS = ("mean", "value", "log_sigma")
#: As NumPy's integers: numba compiles a helper once more for each literal that it is called with.
MEAN, VALUE, LOG_SIGMA = np.arange(3)


class Settings(NamedTuple):
    learning_rate: float
    clip_range: float
    clip_range_vf: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float


class Rollout(NamedTuple):
    inputs: ndarray
    actions: ndarray
    #: Without the constant term, which cancels in the ratio.
    log_probabilities: ndarray
    values: ndarray
    advantages: ndarray


def train(task: Task, algo: Ppo, degree: int, seed: int, log: Log) -> Trained:
    terms = task.coefficient_count(degree)
    initial = [small_coefficients(random.Random(seed), 2, terms), constant(algo.initial_log_sigma, 1, terms)]
    weights = padded(np.vstack(initial))
    world, stream, shuffler = World.of(task, degree), Stream.seeded(seed), np.random.RandomState(seed)
    adam = Adam.of(weights, epsilon=1e-5, weight_decay=0.0)
    settings = Settings(*(float(getattr(algo, name)) for name in Settings._fields))
    rng = np.random.default_rng(seed)
    starts = task.random_starts(rng, 1)
    episode, steps, curve = np.array([*starts[0], 0, 0]), 0, []
    starts = starts[1:]
    while steps < algo.steps:
        starts = np.vstack([starts, task.random_starts(rng, algo.n_steps - len(starts))])
        noise = one_by_one(stream, algo.n_steps)
        arrays, returns = _collect(world, weights, episode, starts, noise, algo.gamma, algo.gae_lambda)
        rollout, starts, steps = Rollout(*arrays), starts[len(returns) :], steps + algo.n_steps
        for _ in range(algo.n_epochs):
            order = shuffler.permutation(algo.n_steps)
            for at in range(0, algo.n_steps, algo.batch_size):
                batch = order[at : at + algo.batch_size]
                advantages = rollout.advantages[batch]
                if len(batch) > 1:
                    advantages = (advantages - advantages.mean()) / (advantages.std(ddof=1) + float32(1e-8))
                _update(world, weights, adam, rollout, batch, advantages, settings)
        curve += [{"step": steps, "train_return": returns.mean()}] if len(returns) else []
    log(curve)
    return Trained({name: weights[[row], :terms] for row, name in enumerate(POLYNOMIALS)}, steps)


@inlined
def _log_probability(miss: float, log_sigma: float) -> float:
    return -0.5 * miss * miss * math.exp(-2.0 * log_sigma) - log_sigma


@inlined
def _value(world: World, weights: ndarray, position: Lanes, velocity: Lanes, features: ndarray) -> float:
    inputs, row = np.empty((1, 3), float32), np.int64(0)
    keep_scaled(world, observe(world, position, velocity)[0], inputs, row)
    fill_features(world, inputs, row, features)
    return dot(weights, VALUE, features)


@kernel
def _collect(
    world: World, weights: ndarray, episode: ndarray, starts: ndarray, noise: ndarray, gamma: float, gae_lambda: float
) -> tuple[tuple[ndarray, ...], ndarray]:
    """Returns a rollout, and the returns of the episodes that ended in it.

    `episode` carries the position, velocity, length and return of the current episode from one rollout to the next.
    """
    count, features = len(noise), np.zeros(weights.shape[1], float32)
    inputs, table = np.empty((count, 3), float32), np.empty((6, count), float32)
    actions, log_probabilities, values = table[0], table[1], table[2]
    rewards, goes_on, advantages = table[3], table[4], table[5]
    returns, ended = np.empty(count), 0
    position, velocity, length, earned = double(episode[0]), double(episode[1]), int(episode[2]), episode[3]
    for step in range(count):
        observation, sine = observe(world, position, velocity)
        keep_scaled(world, observation, inputs, step)
        fill_features(world, inputs, step, features)
        mean, log_sigma = dot(weights, MEAN, features), dot(weights, LOG_SIGMA, features)
        actions[step], values[step] = mean + noise[step] * math.exp(log_sigma), dot(weights, VALUE, features)
        log_probabilities[step] = _log_probability(actions[step] - mean, log_sigma)
        action = clip(single(actions[step]), -1.0, 1.0) * world.largest_action
        position, velocity, reward, terminated = advance(world, position, velocity, sine, action, length)
        rewards[step], length, earned = first(reward), length + 1, earned + first(reward)
        goes_on[step] = 1
        if anywhere(terminated) or length == world.horizon:
            if not anywhere(terminated):
                rewards[step] += gamma * _value(world, weights, position, velocity, features)
            goes_on[step], returns[ended] = 0, earned
            position, velocity, length, earned = double(starts[ended, 0]), double(starts[ended, 1]), 0, 0.0
            ended += 1
    episode[0], episode[1], episode[2], episode[3] = first(position), first(velocity), length, earned

    advantage, following = 0.0, _value(world, weights, position, velocity, features)
    for step in range(count - 1, -1, -1):
        advantage = rewards[step] - values[step] + goes_on[step] * gamma * (following + gae_lambda * advantage)
        advantages[step], following = advantage, values[step]
    return (inputs, actions, log_probabilities, values, advantages), returns[:ended]


@kernel
def _update(
    world: World,
    weights: ndarray,
    adam: Adam,
    rollout: Rollout,
    batch: ndarray,
    advantages: ndarray,
    settings: Settings,
) -> None:
    features, gradients = np.zeros(weights.shape[1], float32), np.zeros(weights.shape, float32)
    for index in range(len(batch)):
        step, advantage = batch[index], advantages[index]
        fill_features(world, rollout.inputs, step, features)
        miss, log_sigma = rollout.actions[step] - dot(weights, MEAN, features), dot(weights, LOG_SIGMA, features)
        ratio = math.exp(_log_probability(miss, log_sigma) - rollout.log_probabilities[step])
        clipped = ratio > 1 + settings.clip_range if advantage > 0 else ratio < 1 - settings.clip_range
        by_log_probability, precision = 0.0 if clipped else -advantage * ratio, math.exp(-2.0 * log_sigma)
        change = dot(weights, VALUE, features) - rollout.values[step]
        by_value = 2 * settings.vf_coef * (change - rollout.advantages[step])
        slopes = (
            by_log_probability * miss * precision,
            by_value if abs(change) <= settings.clip_range_vf else 0.0,
            by_log_probability * (miss * miss * precision - 1) - settings.ent_coef,
        )
        for row in range(3):
            for at in range(0, len(features), LANES):
                store(
                    gradients, (row, at), fma(load(features, at), slopes[row] / len(batch), load(gradients, (row, at)))
                )
    squares = 0.0
    for row in range(3):
        squares += dot(gradients, row, gradients[row])
    shrink = min(1.0, settings.max_grad_norm / (math.sqrt(squares) + 1e-6))
    for row in range(3):
        descend(adam, weights, row, gradients[row], shrink, settings.learning_rate)
