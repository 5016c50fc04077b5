import numpy as np
import pytest

from chebyshev_exp import load_policy

PUCK = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Puck(gymnasium.Env):
    def __init__(self, edge=2.0):
        self.observation_space, self.action_space = Box(-edge, edge, (2, 1), float), Box(0.0, 1.0, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, (2, 1))
        return self.place, {}

    def step(self, action):
        self.place = np.clip(self.place + 0.1 * (action[:, None] - 0.5), -2, 2)
        return self.place, -float((self.place**2).sum()), False, False, {}


gymnasium.register("Puck-v0", Puck, max_episode_steps=20)
gymnasium.register("OpenPuck-v0", Puck, max_episode_steps=20, kwargs={"edge": np.inf})
"""


@pytest.fixture
def puck(lab):
    (lab.path / "pucks.py").write_text(PUCK)
    (lab.path / "mine/env").mkdir(parents=True)
    (lab.path / "mine/env/puck.yaml").write_text("name: puck\ngym_id: pucks:Puck-v0\n")
    return ("chebyshev_exp", "-m", "--config-dir", "mine", "env=puck", "mlflow=false")


def test_a_users_environment_runs_from_one_small_file(lab, puck):
    lab.run(*puck, "engine=sb3", "algo=ch_ars,ch_ppo,ch_reinforce", "profile=toy", "seed=0", "report=true")
    assert [(row["status"], row["exploratory"]) for row in lab.table(study="chebyshev")] == [("succeeded", "true")] * 3
    policy, place, earned = load_policy(lab.outputs, env="puck"), np.random.default_rng(0).uniform(-1, 1, 2), 0
    for _ in range(20):
        place = np.clip(place + 0.1 * (policy(place) - 0.5), -2, 2)
        earned -= (place**2).sum()
    assert float(lab.table("episodes", "chebyshev")[0]["episode_return"]) == pytest.approx(earned, abs=1e-4)


def test_what_a_users_environment_lacks_is_asked_for(lab, puck):
    assert "engine=sb3" in lab.run(*puck, code=2)
    unbounded = (*puck, "engine=sb3", "env.gym_id=pucks:OpenPuck-v0", "dry_run=true")
    assert "env.observation_low" in lab.run(*unbounded, code=2)
    lab.run(*unbounded, "env.observation_low=[-2,-2]", "env.observation_high=[2,2]")
    assert "Box" in lab.run(*puck, "engine=sb3", "env.gym_id=FrozenLake-v1", code=2)
