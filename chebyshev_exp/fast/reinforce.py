"""The authors' REINFORCE."""

import math

import numpy as np
from numpy import float32, ndarray

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.fast.dynamics import World, advance, observe
from chebyshev_exp.fast.linear import Adam, descend, dot, fill_features, keep_scaled, padded
from chebyshev_exp.fast.torch_random import Stream, one_by_one
from chebyshev_exp.polynomial import REINFORCE_INITIAL_MEAN, constant
from chebyshev_exp.schema import Reinforce
from chebyshev_exp.tasks import Task
from replab.simd.jit import kernel
from replab.simd.lanes import anywhere, double, first, single

MEAN, LOG_SIGMA = np.arange(2)


def train(task: Task, algo: Reinforce, degree: int, seed: int, log: Log) -> Trained:
    terms = task.coefficient_count(degree)
    weights = padded(np.vstack([np.full(terms, REINFORCE_INITIAL_MEAN), constant(algo.initial_log_sigma, 1, terms)]))
    world, stream = World.of(task, degree, mirrored=True), Stream.seeded(seed)
    adam = Adam.of(weights, epsilon=1e-8, weight_decay=0.01)
    noise, steps, curve = np.empty(0, float32), 0, []
    for episode, start in enumerate(task.random_starts(np.random.default_rng(seed), algo.episodes), start=1):
        noise = np.concatenate([noise, one_by_one(stream, task.horizon - len(noise))])
        inputs, actions, rewards = _play(world, weights, start, noise)
        _learn(world, weights, adam, inputs, actions, rewards, algo.gamma, algo.learning_rate, algo.sigma_learning_rate)
        noise, steps = noise[len(rewards) :], steps + len(rewards)
        curve.append({"step": steps, "episode": episode, "train_return": rewards.sum(), "train_length": len(rewards)})
    log(curve)
    return Trained({"mean": weights[[MEAN], :terms], "log_sigma": weights[[LOG_SIGMA], :terms]}, steps)


@kernel
def _play(world: World, weights: ndarray, start: ndarray, noise: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    inputs, actions, rewards = np.empty((len(noise), 3), float32), np.empty(len(noise), float32), np.empty(len(noise))
    features = np.zeros(weights.shape[1], float32)
    position, velocity = double(start[0]), double(start[1])
    for step in range(len(noise)):
        observation, sine = observe(world, position, velocity)
        keep_scaled(world, observation, inputs, step)
        fill_features(world, inputs, step, features)
        actions[step] = noise[step] * math.exp(dot(weights, LOG_SIGMA, features)) + dot(weights, MEAN, features)
        action = single(actions[step]) * world.largest_action
        position, velocity, reward, terminated = advance(world, position, velocity, sine, action, step)
        rewards[step] = first(reward)
        if anywhere(terminated):
            break
    return inputs, actions, rewards[: step + 1]


@kernel
def _learn(
    world: World,
    weights: ndarray,
    adam: Adam,
    inputs: ndarray,
    actions: ndarray,
    rewards: ndarray,
    gamma: float,
    mean_rate: float,
    sigma_rate: float,
) -> None:
    length, features = len(rewards), np.zeros(weights.shape[1], float32)
    returns = rewards.copy()
    for step in range(length - 2, -1, -1):
        returns[step] += gamma * returns[step + 1]
    for step in range(length):
        fill_features(world, inputs, step, features)
        weight, precision = (length - step) * returns[step], math.exp(-2.0 * dot(weights, LOG_SIGMA, features))
        miss = actions[step] - dot(weights, MEAN, features)
        descend(adam, weights, MEAN, features, -weight * miss * precision, mean_rate)
        miss = actions[step] - dot(weights, MEAN, features)
        descend(adam, weights, LOG_SIGMA, features, -weight * (miss * miss * precision - 1), sigma_rate)
