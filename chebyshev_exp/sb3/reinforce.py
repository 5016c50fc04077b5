"""CH-REINFORCE in plain torch, since Stable-Baselines3 has no REINFORCE."""

import itertools

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.environment import opened
from chebyshev_exp.policies import ChebyshevFeatures, parameter
from chebyshev_exp.polynomial import REINFORCE_INITIAL_MEAN, constant, scaling_ends
from chebyshev_exp.sb3.learning import coefficients_of
from chebyshev_exp.schema import Reinforce
from chebyshev_exp.tasks import Task


class GaussianPolicy(nn.Module):
    def __init__(self, task: Task, degree: int, initial_log_sigma: float) -> None:
        super().__init__()
        self.features = ChebyshevFeatures(degree, *scaling_ends(task, mirrored=True))
        shape = (len(task.action_low), self.features.terms)
        self.mean = parameter(np.full(shape, REINFORCE_INITIAL_MEAN))
        self.log_sigma = parameter(constant(initial_log_sigma, *shape))

    def forward(self, features: Tensor) -> Normal:
        return Normal(self.mean @ features, (self.log_sigma @ features).exp(), validate_args=False)


def train(task: Task, algo: Reinforce, degree: int, seed: int, log: Log) -> Trained:
    with opened(task, seed) as env:
        return _learn(env, task, GaussianPolicy(task, degree, algo.initial_log_sigma), algo, seed, log)


def _learn(env: gymnasium.Env, task: Task, policy: GaussianPolicy, algo: Reinforce, seed: int, log: Log) -> Trained:
    steps = 0
    optimizers = [
        torch.optim.AdamW([policy.mean], algo.learning_rate),
        torch.optim.AdamW([policy.log_sigma], algo.sigma_learning_rate),
    ]
    for episode in range(1, algo.episodes + 1):
        features, actions, rewards = zip(*_play(env, task, policy, seed if episode == 1 else None), strict=True)
        returns = [*itertools.accumulate(reversed(rewards), lambda later, reward: reward + algo.gamma * later)][::-1]
        for step, optimizer in itertools.product(range(len(rewards)), optimizers):
            policy.zero_grad()
            (-(len(rewards) - step) * returns[step] * policy(features[step]).log_prob(actions[step]).sum()).backward()
            optimizer.step()
        steps += len(rewards)
        log([{"step": steps, "episode": episode, "train_return": sum(rewards), "train_length": len(rewards)}])
    return Trained(coefficients_of(policy), steps)


@torch.no_grad()
def _play(
    env: gymnasium.Env, task: Task, policy: GaussianPolicy, seed: int | None
) -> list[tuple[Tensor, Tensor, float]]:
    low, high = np.array([task.action_low, task.action_high], np.float32)
    observation, _ = env.reset(seed=seed)
    transitions, ended = [], False
    while not ended:
        features = policy.features(torch.as_tensor(observation)[None])[0]
        action = policy(features).sample()
        scaled = (high + low) / 2 + action.numpy() * (high - low) / 2
        observation, reward, terminated, truncated, _ = env.step(scaled)
        transitions.append((features, action, float(reward)))
        ended = terminated or truncated
    return transitions
