import numpy as np
import pytest
import torch

from chebyshev_exp import engines
from chebyshev_exp.fast import torch_random
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.tasks import MOUNTAIN_CAR, PENDULUM


def test_mountain_car_equals_gymnasium_at_every_step():
    rng = np.random.default_rng(0)
    starts = MOUNTAIN_CAR.random_starts(rng, 20)
    ours, theirs = (engines.simulator(engine, MOUNTAIN_CAR, starts) for engine in ("fast", "sb3"))
    vigour, seen = np.linspace(0, 2, 20)[:, None], []
    while theirs.running.any():
        actions = (vigour * np.sign(theirs.observations[:, 1:]) + rng.normal(0, 0.3, (20, 1))).astype(np.float32)
        np.testing.assert_allclose(ours.step(actions), theirs.step(actions), rtol=1e-12)
        np.testing.assert_array_equal(ours.observations, theirs.observations)
        np.testing.assert_array_equal([ours.running, ours.terminated], [theirs.running, theirs.terminated])
        seen.append(theirs.observations.copy())
    # The wall, the goal and the time limit were all met.
    assert np.min(seen) == np.float32(-1.2) and 0 < theirs.terminated.sum() < 20


def test_pendulum_follows_gymnasium_at_every_step():
    rng = np.random.default_rng(0)
    ours, theirs = (engines.simulator(engine, PENDULUM, PENDULUM.grid(4)) for engine in ("fast", "sb3"))
    fastest = 0
    while theirs.running.any():
        actions = (np.linspace(-3, 3, 16)[:, None] + rng.normal(0, 1, (16, 1))).astype(np.float32)
        np.testing.assert_allclose(ours.step(actions), theirs.step(actions), atol=1e-6)
        np.testing.assert_allclose(ours.observations, theirs.observations, atol=1e-6)
        fastest = max(fastest, np.abs(theirs.observations[:, 2]).max())
    assert fastest == 8 and not ours.running.any()


@pytest.mark.parametrize("task", [MOUNTAIN_CAR, PENDULUM], ids=lambda task: task.gym_id)
def test_a_built_in_task_states_gymnasiums_spaces_and_starts(task):
    env = task.make()
    np.testing.assert_allclose(
        [env.observation_space.low, env.observation_space.high],
        [task.observation_low, task.observation_high],
        rtol=1e-7,
    )
    assert (tuple(env.action_space.high), env.spec.max_episode_steps) == (task.action_high, task.horizon)
    resets = [env.reset(seed=seed)[0] for seed in (7, None, None)]
    np.testing.assert_array_equal(resets, task.observe(task.random_starts(np.random.default_rng(7), 3)))


@pytest.mark.parametrize("method", ["ch_ars", "ch_reinforce"])
@pytest.mark.parametrize(
    ("task", "degree"), [(MOUNTAIN_CAR, 0), (MOUNTAIN_CAR, 3), (MOUNTAIN_CAR, 6), (PENDULUM, 1), (PENDULUM, 6)]
)
def test_compiled_episodes_match_numpy_on_gymnasium(task, degree, method):
    terms = task.coefficient_count(degree)
    weights = np.random.default_rng(degree).normal(0, 0.3 / terms, (1, terms)).astype(np.float32)
    weights[0, min(1, degree)] += (1 if method == "ch_ars" else -1) * (3 if task == MOUNTAIN_CAR else -3)
    policy = Polynomial.of(task, method, degree, {"mean": weights})
    ours, theirs = (engines.evaluate(engine, task, policy, task.grid(3)) for engine in ("fast", "sb3"))
    np.testing.assert_allclose(ours.returns, theirs.returns, rtol=1e-4)
    np.testing.assert_allclose(ours.terminal_velocities, theirs.terminal_velocities, atol=1e-3)
    np.testing.assert_array_equal([ours.lengths, ours.terminated], [theirs.lengths, theirs.terminated])


@pytest.mark.parametrize("seed", [0, 1107, 2**32 - 1])
def test_the_normal_stream_is_torchs(seed):
    stream, generator = torch_random.Stream.seeded(seed), torch.Generator().manual_seed(seed)
    for count in (1, 64, 3, 15, 16, 17, 2744, 1, 1, 700):
        np.testing.assert_allclose(
            torch_random.at_once(stream, count), torch.randn(count, generator=generator), atol=2e-6
        )
    singles = [torch.randn(1, generator=generator).item() for _ in range(401)]
    np.testing.assert_allclose(torch_random.one_by_one(stream, 401), singles, atol=1e-7)
