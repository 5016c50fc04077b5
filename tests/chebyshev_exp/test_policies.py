"""The policies in a user's own Stable-Baselines3 script."""

import warnings

import gymnasium
import numpy as np
import pytest
import torch
from numpy.polynomial.chebyshev import chebval3d
from sb3_contrib import ARS, TQC, TRPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from chebyshev_exp.policies import ChebyshevARSPolicy, ChebyshevPPOPolicy
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.tasks import MOUNTAIN_CAR, PENDULUM

ALGORITHMS = [
    (ARS, ChebyshevARSPolicy, {"zero_policy": False, "n_delta": 1}),
    (PPO, ChebyshevPPOPolicy, {"n_steps": 64}),
    (A2C, ChebyshevPPOPolicy, {}),
    (TRPO, ChebyshevPPOPolicy, {"n_steps": 64}),
]


@pytest.mark.parametrize(("algorithm", "policy", "settings"), ALGORITHMS)
def test_the_policies_train_save_and_load(tmp_path, algorithm, policy, settings):
    env = make_vec_env("Pendulum-v1", 2)
    model = algorithm(policy, env, policy_kwargs={"degree": 2}, seed=0, device="cpu", **settings)
    initial = model.policy.mean.detach().numpy().copy()
    model.learn(128).save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    observations = PENDULUM.observe(PENDULUM.field_states())
    weights = model.policy.mean.detach().numpy()
    assert (weights != initial).all()
    expected = 2 * np.clip(chebval3d(*(observations / [1, 1, 8]).T, weights.reshape(3, 3, 3)), -1, 1)[:, None]
    for loaded in (algorithm.load(tmp_path / "model"), policy.load(tmp_path / "policy")):
        np.testing.assert_allclose(loaded.predict(observations, deterministic=True)[0], expected, atol=1e-6)
    np.testing.assert_allclose(
        Polynomial.of(PENDULUM, "ch_ars", 2, {"mean": weights})(observations), expected, atol=1e-6
    )
    algorithm.load(tmp_path / "model", env).learn(1)


@pytest.mark.parametrize(("algorithm", "policy", "settings"), ALGORITHMS[:2])
def test_wrapped_observations_are_not_clipped_in_silence(algorithm, policy, settings):
    def learn(env, **kwargs):
        return algorithm(policy, env, policy_kwargs=kwargs, seed=0, device="cpu", **settings).learn(1)

    def cars():
        return make_vec_env("MountainCarContinuous-v0", env_kwargs={"max_episode_steps": 30})

    for wrapped in (VecNormalize(cars()), VecFrameStack(cars(), 2)):
        with pytest.warns(UserWarning, match="bounds"):
            learn(wrapped)
    with warnings.catch_warnings(action="error"):
        learn(VecNormalize(cars(), norm_obs=False))
        tiled = (np.tile(MOUNTAIN_CAR.observation_low, 2), np.tile(MOUNTAIN_CAR.observation_high, 2))
        assert learn(VecFrameStack(cars(), 2), bounds=tiled).policy.mean.shape == (1, 4**4)
        for bounds in [(-10, 10), np.array([[-10, -10], [10, 10]])]:
            slow, fast = learn(VecNormalize(cars()), bounds=bounds).predict([[0, 0.5], [0, 2]], deterministic=True)[0]
            assert slow != fast


def test_the_optimiser_is_the_one_asked_for():
    assert isinstance(A2C(ChebyshevPPOPolicy, "Pendulum-v1").policy.optimizer, torch.optim.RMSprop)
    kwargs = {"optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"weight_decay": 0.3}}
    optimizer = PPO(ChebyshevPPOPolicy, "Pendulum-v1", policy_kwargs=kwargs).policy.optimizer
    assert (type(optimizer), optimizer.defaults["weight_decay"]) == (torch.optim.AdamW, 0.3)


@pytest.mark.parametrize(
    ("algorithm", "policy", "settings", "message"),
    [
        *((other, ChebyshevPPOPolicy, {}, "PPO, A2C and TRPO") for other in (SAC, TD3, DDPG, TQC, RecurrentPPO, ARS)),
        *((other, ChebyshevARSPolicy, {}, "is for ARS") for other in (PPO, TD3)),
        (PPO, ChebyshevPPOPolicy, {"use_sde": True}, "use_sde"),
        (PPO, ChebyshevPPOPolicy, {"policy_kwargs": {"log_std_init": -1}}, "initial_log_sigma.*log_std_init"),
        (ARS, ChebyshevARSPolicy, {"policy_kwargs": {"net_arch": [8]}}, "degree.*net_arch"),
        (ARS, ChebyshevARSPolicy, {"policy_kwargs": {"bounds": ([0], [1])}}, "3 observations"),
    ],
)
def test_what_cannot_work_says_what_can(algorithm, policy, settings, message):
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        algorithm(policy, "Pendulum-v1", **settings)


def test_a_policy_asks_for_the_bounds_that_a_space_lacks():
    with pytest.raises(ValueError, match="bounds"):
        ChebyshevARSPolicy(gymnasium.spaces.Box(-np.inf, np.inf, (2,)), gymnasium.spaces.Box(-1, 1, (1,)))
