"""Chebyshev policies for Stable-Baselines3.

ARS(ChebyshevARSPolicy, env, zero_policy=False, policy_kwargs={"degree": 3})
PPO(ChebyshevPPOPolicy, env, policy_kwargs={"degree": 3})
"""

import random
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.ars.policies import ARSPolicy
from stable_baselines3.common.distributions import DiagGaussianDistribution, Distribution
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from chebyshev_exp.polynomial import MOST_COEFFICIENTS, constant, small_coefficients
from chebyshev_exp.tasks import has_bounds

#: The observations that are scaled to -1 and to +1. The default is the observation space's bounds.
Bounds = tuple[Sequence[float], Sequence[float]] | None
#: Python's own generator, which Stable-Baselines3 seeds.
SEEDED_BY_SB3 = cast(random.Random, random)


class ChebyshevFeatures(nn.Module):
    """Every product T_i(x1) * T_j(x2) * ... of the scaled observation, the first input varying slowest."""

    start: Tensor
    span: Tensor

    def __init__(self, degree: int, at_minus_one: Sequence[float], at_plus_one: Sequence[float]) -> None:
        super().__init__()
        self.degree, self.terms = degree, (degree + 1) ** len(at_plus_one)
        if degree < 0 or self.terms > MOST_COEFFICIENTS:
            raise ValueError(f"degree={degree}: it must be at least 0, and give at most {MOST_COEFFICIENTS:,} terms")
        self.register_buffer("start", torch.tensor(at_minus_one, dtype=torch.float32))
        self.register_buffer("span", torch.tensor(at_plus_one, dtype=torch.float32) - self.start)

    def forward(self, observations: Tensor) -> Tensor:
        x = (2 * (observations.flatten(1).float() - self.start) / self.span - 1).clamp(-1, 1)
        orders = [torch.ones_like(x), x]
        for _ in range(self.degree - 1):
            orders.append(2 * x * orders[-1] - orders[-2])
        features, *others = torch.stack(orders[: self.degree + 1], dim=2).unbind(1)
        for basis in others:
            features = (features[:, :, None] * basis[:, None, :]).flatten(1)
        return features


def parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))


def _features(observations: spaces.Space, actions: spaces.Space, degree: int, bounds: Bounds) -> ChebyshevFeatures:
    if not (isinstance(observations, spaces.Box) and isinstance(actions, spaces.Box) and actions.is_bounded()):
        raise ValueError("a Chebyshev policy needs Box observations and bounded Box actions")
    low, high = bounds or (observations.low.ravel().tolist(), observations.high.ravel().tolist())
    if not len(low) == len(high) == observations.low.size or not has_bounds(list(low), list(high)):
        raise ValueError("each observation needs finite bounds: pass policy_kwargs={'bounds': (low, high)}")
    return ChebyshevFeatures(degree, low, high)


class ChebyshevARSPolicy(ARSPolicy):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        degree: int = 3,
        bounds: Bounds = None,
        initial_scale: float = 1.0,
    ) -> None:
        # ARSPolicy's own set-up would build a network, and so draw from torch's generator.
        BasePolicy.__init__(self, observation_space, action_space, squash_output=True)
        self.settings = {"degree": degree, "bounds": bounds}
        self.features = _features(observation_space, action_space, degree, bounds)
        self.mean = parameter(
            initial_scale * small_coefficients(SEEDED_BY_SB3, spaces.flatdim(action_space), self.features.terms)
        )

    def forward(self, obs: PyTorchObs) -> Tensor:
        return (self.features(obs) @ self.mean.T).clamp(-1, 1)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {"observation_space": self.observation_space, "action_space": self.action_space, **self.settings}


class ChebyshevPPOPolicy(ActorCriticPolicy):
    """Actions are sampled on the scale of [-1, 1], then clipped and scaled to the action space."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        use_sde: bool = False,
        degree: int = 3,
        bounds: Bounds = None,
        initial_log_sigma: float = 0.25,
    ) -> None:
        if use_sde:
            raise ValueError("a Chebyshev policy does not support use_sde")
        BasePolicy.__init__(self, observation_space, action_space, squash_output=True)
        self.settings = {"degree": degree, "bounds": bounds}
        self.features = _features(observation_space, action_space, degree, bounds)
        outputs, terms = spaces.flatdim(action_space), self.features.terms
        self.mean = parameter(small_coefficients(SEEDED_BY_SB3, outputs, terms))
        self.value = parameter(small_coefficients(SEEDED_BY_SB3, 1, terms))
        self.log_sigma = parameter(constant(initial_log_sigma, outputs, terms))
        self.gaussian = DiagGaussianDistribution(outputs)
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5)

    def forward(self, obs: Tensor, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        features = self.features(obs)
        distribution = self._distribution(features)
        actions = distribution.get_actions(deterministic)
        shaped = actions.reshape(-1, *cast(spaces.Box, self.action_space).shape)
        return shaped, features @ self.value.T, distribution.log_prob(actions)

    def evaluate_actions(self, obs: PyTorchObs, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        features = self.features(obs)
        distribution = self._distribution(features)
        return features @ self.value.T, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        return self._distribution(self.features(obs))

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self.features(obs) @ self.value.T

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        return super().unscale_action(np.clip(scaled_action, -1, 1))

    def _distribution(self, features: Tensor) -> Distribution:
        return self.gaussian.proba_distribution(features @ self.mean.T, features @ self.log_sigma.T)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces_and_schedule = {"observation_space": self.observation_space, "action_space": self.action_space}
        return {**spaces_and_schedule, "lr_schedule": self._dummy_schedule, **self.settings}
