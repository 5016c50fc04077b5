"""Environments as people write them, through whole units."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from chebyshev_exp.outputs import POLICY
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.unit import run_unit
from constructed import plan
from replab.launchers.evidence.run import Run

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")
BUDGETS = {
    "ch_ars": "algo.steps=100 algo.n_delta=1",
    "ch_ppo": "algo.steps=64 algo.n_steps=32 algo.batch_size=32",
    "ch_reinforce": "algo.episodes=2 algo.selection_episodes=2",
}


class Awkward(gymnasium.Env):
    """Instances share a clock and hold a licence. It checks actions, reuses buffers, and draws from all over."""

    licences = time = 0

    def __init__(self, action_type="float64", breaks=False, entropy=False):
        assert not Awkward.licences, "another instance is open"
        Awkward.licences += 1
        self.observation_space = Box(0, 255, (1, 1, 2), np.uint8)
        self.action_space = Box(0.1 if action_type == "float64" else 0, 3, (), np.dtype(action_type).type)
        self.buffer, self.info = np.zeros((1, 1, 2), np.uint8), {"handle": (step for step in ())}
        self.bias, self.breaks = np.random.rand(), breaks
        self.own = np.random.default_rng(None if entropy else 0)

    def reset(self, *, seed=None, options=None):
        Awkward.time = 0
        self.buffer[:] = 0
        return self.buffer, self.info

    def step(self, action):
        assert action in self.action_space and action.dtype == self.action_space.dtype
        if self.breaks and Awkward.time:
            raise ConnectionError
        Awkward.time += 1
        self.buffer += 12
        drawn = [np.random.rand(), random.random(), torch.rand(1).item(), self.np_random.random(), self.own.random()]
        drawn += [self.bias, self.action_space.sample(), self.observation_space.sample().max() / 255]
        return self.buffer, np.array([sum(drawn) - action]), np.array(Awkward.time == 20), False, self.info

    def close(self):
        Awkward.licences -= 1


gymnasium.register("Awkward-v0", Awkward, max_episode_steps=50)


def run(folder, method, seed=0, kwargs="action_type=float64"):
    env = f"env.name=awkward env.gym_id=Awkward-v0 +env.kwargs.{kwargs} env.starts=3 engine=sb3"
    unit = plan("chebyshev", f"algo={method}", "seed=0", *BUDGETS[method].split(), *env.split())[0]
    folder.mkdir()
    started = Run(unit.cell.config, seed, folder)
    return run_unit(started), started.facts, {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("method", BUDGETS)
def test_an_awkward_environment_gives_one_result_for_a_seed(tmp_path, method):
    metrics, facts, files = first = run(tmp_path / "first", method)
    assert (metrics["mean_episode_length"], facts["env_repeatable"], Awkward.licences) == (20, "true", 0)
    assert metrics["grid_std_return"] > 0 and Polynomial.from_json(files[POLICY]).clipped
    assert run(tmp_path / "other", method, seed=1)[2][POLICY] != files[POLICY]
    assert run(tmp_path / "again", method) == first


@pytest.mark.parametrize("method", BUDGETS)
def test_whole_number_actions_train(tmp_path, method):
    assert run(tmp_path / "unit", method, kwargs="action_type=int32")[0]["terminated_share"] == 1


@pytest.mark.parametrize("method", BUDGETS)
def test_an_environment_that_fails_is_closed(tmp_path, method):
    with pytest.raises(ConnectionError):
        run(tmp_path / "unit", method, kwargs="breaks=true")
    assert Awkward.licences == 0


def test_a_generator_that_no_seed_reaches_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="np_random"):
        assert run(tmp_path / "unit", "ch_ars", kwargs="entropy=true")[1]["env_repeatable"] == "false"
