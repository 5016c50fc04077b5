"""Discrete actions: one polynomial for each, and the largest wins."""

import gymnasium
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval2d
from sb3_contrib import ARS
from stable_baselines3 import PPO

from chebyshev_exp import load_policy
from chebyshev_exp.outputs import POLICY
from chebyshev_exp.policies import ChebyshevARSPolicy, ChebyshevPPOPolicy
from chebyshev_exp.unit import run_unit
from constructed import plan
from replab.launchers.evidence.run import Run


@pytest.mark.parametrize(("algorithm", "policy"), [(ARS, ChebyshevARSPolicy), (PPO, ChebyshevPPOPolicy)])
def test_the_action_is_that_of_the_largest_polynomial(tmp_path, algorithm, policy):
    model = algorithm(policy, "MountainCar-v0", policy_kwargs={"degree": 2}, seed=0, device="cpu")
    weights, scaled = np.random.default_rng(0).normal(0, 5, (3, 3, 3)), np.random.default_rng(1).uniform(-1, 1, (2, 50))
    model.policy.mean.data[:] = model.policy.mean.new_tensor(weights.reshape(3, 9))
    model.save(tmp_path / "model")
    actions, _ = algorithm.load(tmp_path / "model").predict(scaled.T * [0.9, 0.07] - [0.3, 0], deterministic=True)
    np.testing.assert_array_equal(actions, np.argmax([chebval2d(*scaled, each) for each in weights], axis=0))


@pytest.mark.parametrize(
    "overrides",
    [
        "env=cartpole algo.steps=600",
        "env=cartpole algo=mlp_ars algo.steps=300",
        "env=cartpole algo=ch_ppo algo.steps=128 algo.n_steps=64 algo.batch_size=32",
        "env=acrobot algo.steps=1 algo.n_delta=1",
    ],
)
def test_a_unit_reports_what_its_policy_earns_in_gymnasium(tmp_path, overrides):
    config = plan("chebyshev", *overrides.split(), "engine=sb3", "env.starts=1")[0].cell.config
    metrics, policy = run_unit(Run(config, 0, tmp_path)), load_policy(tmp_path / POLICY)
    env = gymnasium.make(config["env"]["gym_id"])
    (observation, _), earned, ended = env.reset(seed=0), 0, [False]
    while not any(ended):
        observation, reward, *ended, _ = env.step(policy(observation))
        earned += reward
    assert metrics["grid_mean_return"] == earned
