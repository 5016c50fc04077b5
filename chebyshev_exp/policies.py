"""Chebyshev policies for Stable-Baselines3.

ARS(ChebyshevARSPolicy, env, zero_policy=False, policy_kwargs={"degree": 3})
PPO(ChebyshevPPOPolicy, env, policy_kwargs={"degree": 3})  # or A2C, or TRPO
"""

import random
import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from sb3_contrib.ars.policies import ARSPolicy
from stable_baselines3.common.distributions import CategoricalDistribution, DiagGaussianDistribution, Distribution
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from chebyshev_exp.polynomial import INITIAL_LOG_SIGMA, MOST_COEFFICIENTS, constant, small_coefficients
from chebyshev_exp.tasks import has_bounds

#: The observations that are scaled to -1 and to +1. The default is the observation space's bounds.
Bounds = tuple[ArrayLike, ArrayLike] | None
#: Python's own generator, which Stable-Baselines3 seeds.
SEEDED_BY_SB3 = cast(random.Random, random)
ALGORITHMS = "ChebyshevARSPolicy is for ARS, and ChebyshevPPOPolicy for PPO, A2C and TRPO"
CLIPPED = (
    "observations lie outside the observation space's bounds, and a Chebyshev policy clips them to those. Pass their "
    "real range, as policy_kwargs={'bounds': (low, high)}. VecNormalize needs that, or norm_obs=False. VecFrameStack "
    "states its bounds in another order than its frames, and needs np.tile(low, n_stack) and np.tile(high, n_stack)"
)


class ChebyshevFeatures(nn.Module):
    """Every product T_i(x1) * T_j(x2) * ... of the scaled observation, the first input varying slowest."""

    start: Tensor
    span: Tensor
    #: Set where the bounds are the space's, which wrappers such as VecNormalize leave as they were.
    warns = False

    def __init__(self, degree: int, at_minus_one: Sequence[float], at_plus_one: Sequence[float]) -> None:
        super().__init__()
        self.degree, self.terms = degree, (degree + 1) ** len(at_plus_one)
        if degree < 0 or self.terms > MOST_COEFFICIENTS:
            limit = f"at most {MOST_COEFFICIENTS:,} terms, (degree + 1) ** {len(at_plus_one)} inputs"
            raise ValueError(f"degree={degree}: it must be at least 0, and give {limit}")
        self.register_buffer("start", torch.tensor(at_minus_one, dtype=torch.float32))
        self.register_buffer("span", torch.tensor(at_plus_one, dtype=torch.float32) - self.start)

    def forward(self, observations: Tensor) -> Tensor:
        x = 2 * (observations.reshape(len(observations), -1).float() - self.start) / self.span - 1
        if self.warns and x.abs().max() > 1.001:
            self.warns = False
            warnings.warn(CLIPPED, stacklevel=1)
        x = x.clamp(-1, 1)
        orders = [torch.ones_like(x), x]
        for _ in range(self.degree - 1):
            orders.append(2 * x * orders[-1] - orders[-2])
        features, *others = torch.stack(orders[: self.degree + 1], dim=2).unbind(1)
        for basis in others:
            features = (features[:, :, None] * basis[:, None, :]).flatten(1)
        return features


def parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))


class _ChebyshevPolicy(BasePolicy):
    """Acts on the scale of [-1, 1], which is clipped and scaled to a Box. Each Discrete action has a polynomial."""

    def _set_up(self, observations: spaces.Space, actions: spaces.Space, unknown: dict, **settings: Any) -> None:
        if unknown:
            raise TypeError(f"{type(self).__name__} has no network: it takes {list(settings)}, not {list(unknown)}")
        discrete = isinstance(actions, spaces.Discrete) and actions.start == 0
        bounded = isinstance(actions, spaces.Box) and actions.is_bounded()
        if not (isinstance(observations, spaces.Box) and (discrete or bounded)):
            raise ValueError("a Chebyshev policy needs Box observations, and bounded Box or Discrete actions from 0")
        # The set-up of ARSPolicy or ActorCriticPolicy would build a network, and so draw from torch's generator.
        BasePolicy.__init__(self, observations, actions, squash_output=bounded)
        self.discrete = bool(discrete)
        bounds, count = settings["bounds"], observations.low.size
        ends = (observations.low, observations.high) if bounds is None else bounds
        low, high = ((np.ravel(end) if np.ndim(end) else np.full(count, end)).tolist() for end in ends)
        if not len(low) == len(high) == count or not has_bounds(low, high):
            advice = "pass policy_kwargs={'bounds': (low, high)}"
            raise ValueError(f"each of the {count} observations needs finite bounds, with low below high: {advice}")
        self.settings, self.features = settings, ChebyshevFeatures(settings["degree"], low, high)
        self.features.warns = bounds is None

    def __getattr__(self, name: str) -> Any:
        if name in ("actor", "lstm_actor"):  # What off-policy and recurrent algorithms ask for first.
            raise AttributeError(f"a Chebyshev policy has no {name}: {ALGORITHMS}")
        return super().__getattr__(name)

    def unscale_action(self, scaled_action: np.ndarray) -> np.ndarray:
        space = cast(spaces.Box, self.action_space)
        return np.clip(super().unscale_action(scaled_action), space.low, space.high)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {"observation_space": self.observation_space, "action_space": self.action_space, **self.settings}


class ChebyshevARSPolicy(_ChebyshevPolicy, ARSPolicy):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        degree: int = 3,
        bounds: Bounds = None,
        initial_scale: float = 1.0,
        **unknown: Any,
    ) -> None:
        if callable(degree):  # Every algorithm but ARS passes its schedule in this place.
            raise TypeError(ALGORITHMS)
        self._set_up(
            observation_space, action_space, unknown, degree=degree, bounds=bounds, initial_scale=initial_scale
        )
        self.mean = parameter(
            initial_scale * small_coefficients(SEEDED_BY_SB3, spaces.flatdim(action_space), self.features.terms)
        )

    def forward(self, obs: PyTorchObs) -> Tensor:
        outputs = self.features(obs) @ self.mean.T
        return outputs.argmax(dim=1) if self.discrete else outputs.clamp(-1, 1)


class ChebyshevPPOPolicy(_ChebyshevPolicy, ActorCriticPolicy):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule | None = None,
        use_sde: bool = False,
        degree: int = 3,
        bounds: Bounds = None,
        initial_log_sigma: float = INITIAL_LOG_SIGMA,
        optimizer_class: Any = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        if lr_schedule is None or "n_critics" in unknown:  # As ARS and DDPG call it.
            raise TypeError(ALGORITHMS)
        if use_sde:
            raise ValueError("a Chebyshev policy does not support use_sde")
        if optimizer_kwargs is None:
            optimizer_kwargs = {"eps": 1e-5} if optimizer_class is torch.optim.Adam else {}  # As ActorCriticPolicy.
        settings = {"degree": degree, "bounds": bounds, "initial_log_sigma": initial_log_sigma}
        optimizer = {"optimizer_class": optimizer_class, "optimizer_kwargs": optimizer_kwargs}
        self._set_up(observation_space, action_space, unknown, **settings, **optimizer)
        outputs, terms = spaces.flatdim(action_space), self.features.terms
        self.mean = parameter(small_coefficients(SEEDED_BY_SB3, outputs, terms))
        self.value = parameter(small_coefficients(SEEDED_BY_SB3, 1, terms))
        if not self.discrete:
            self.log_sigma = parameter(constant(initial_log_sigma, outputs, terms))
        elif initial_log_sigma != INITIAL_LOG_SIGMA:
            raise ValueError("initial_log_sigma: Discrete actions have no sigma")
        self.gaussian, self.categorical = DiagGaussianDistribution(outputs), CategoricalDistribution(outputs)
        self.optimizer = optimizer_class(self.parameters(), lr=lr_schedule(1), **optimizer_kwargs)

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

    def _distribution(self, features: Tensor) -> Distribution:
        if self.discrete:
            return self.categorical.proba_distribution(features @ self.mean.T)
        return self.gaussian.proba_distribution(features @ self.mean.T, features @ self.log_sigma.T)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "lr_schedule": self._dummy_schedule}
