"""`algo=mlp_ars` and `algo.normalise`, against stock Stable-Baselines3 and Gymnasium."""

import numpy as np
import pytest
from sb3_contrib import ARS

from chebyshev_exp import engines, load_policy
from chebyshev_exp.tasks import PENDULUM, task_of
from constructed import plan


def train(overrides, seed=0):
    config = plan("chebyshev", *overrides.split())[0].config
    task, algo, degree = task_of(config["env"]), config["algo"], config.get("degree", 0)
    return task, engines.train("fast", task, algo, degree, seed, list).policy(task, algo, degree)


def test_without_normalisation_it_is_stock_ars():
    settings = {"n_delta": 2, "n_top": 2, "learning_rate": 0.01, "delta_std": 0.02}
    overrides = " ".join(f"algo.{key}={value}" for key, value in settings.items())
    _, policy = train(f"env=pendulum algo=mlp_ars algo.normalise=none algo.steps=1600 {overrides}", seed=7)
    stock = ARS("MlpPolicy", "Pendulum-v1", **settings, zero_policy=False, policy_kwargs={"net_arch": [16]}, seed=7)
    observations = PENDULUM.observe(PENDULUM.field_states())
    np.testing.assert_allclose(policy(observations), stock.learn(1600).predict(observations)[0], atol=1e-4)


@pytest.mark.parametrize("overrides", ["algo=mlp_ars", "algo=mlp_ars algo.hidden=[4,3]", "algo.normalise=running"])
def test_a_recorded_policy_earns_in_gymnasium_what_the_kernel_says(tmp_path, overrides):
    task, policy = train(overrides)
    (tmp_path / "policy.json").write_text(policy.to_json())
    fast = engines.evaluate("fast", task, policy, task.grid(3))
    slow = engines.evaluate("sb3", task, load_policy(tmp_path / "policy.json"), task.grid(3))
    np.testing.assert_allclose(fast.returns, slow.returns, atol=1e-3)
    np.testing.assert_array_equal(fast.lengths, slow.lengths)


def test_normalisation_is_in_a_units_identity_unless_it_is_the_papers():
    paper, running = (plan("chebyshev", f"algo.normalise={name}")[0] for name in ("bounds", "running"))
    assert "normalise" not in str(paper.config) and not paper.exploratory
    assert running.differs == ["algo.normalise"]
