import numpy as np
import pytest

from chebyshev_exp import engines
from chebyshev_exp.tasks import task_of
from constructed import plan

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")

AUTHORS_AFTER_TWO_EPISODES = {
    "mean": """
        -0.0059828 0.0105863 0.0066208 -0.0121588 -0.0050327 0.0103765 0.005411 -0.0106808 0.0051468
        -0.0088464 -0.0054705 0.0104467 0.0054437 -0.007925 -0.0051014 0.0079883
    """,
    "log_sigma": """
        0.2471925 0.0009207 0.0025979 -0.0008145 -0.002149 -0.0005494 0.0021093 0.0006647 0.0021761
        -0.001204 -0.0021352 0.0011144 0.0014903 0.0006455 -0.0015214 -0.000733
    """,
}


def train(engine, overrides, seed):
    config, curve = plan("chebyshev", *overrides.split())[0].config, []
    return engines.train(
        engine, task_of(config["env"]), config["algo"], config.get("degree", 0), seed, curve.extend
    ), curve


@pytest.mark.parametrize(
    ("overrides", "seed"),
    [
        pytest.param("algo.steps=16000", 1107, marks=pytest.mark.slow),
        ("algo.steps=4000 degree=1 algo.n_delta=3 algo.n_top=2 algo.initial_scale=2", 5),
        # Under the protocol's delta_std of 0.3, rounding grows within one episode. The next test bounds that.
        ("env=pendulum algo.steps=9600 algo.delta_std=0.003 algo.learning_rate=0.001", 0),
        ("env=pendulum algo.steps=4000 degree=1 algo.n_delta=10 algo.n_top=4 algo.delta_std=0.05", 123),
        ("algo=mlp_ars algo.steps=5000 algo.n_delta=2", 1),
        ("algo=mlp_ars algo.steps=2000 algo.n_delta=1 algo.hidden=[] algo.normalise=bounds algo.initial_scale=2", 2),
        ("env=pendulum algo=mlp_ars algo.steps=4000 algo.hidden=[5,3] algo.n_delta=9 algo.delta_std=0.01", 3),
        ("env=pendulum algo.normalise=running algo.steps=4000 degree=2 algo.delta_std=0.01", 4),
        pytest.param("algo=ch_ppo algo.steps=6144", 0, marks=pytest.mark.slow),
        (
            "algo=ch_ppo algo.steps=1500 algo.n_steps=500 algo.batch_size=64 "
            "algo.clip_range=0.01 algo.clip_range_vf=0.01 algo.ent_coef=0.1",
            9,
        ),
        ("env=pendulum algo=ch_ppo algo.steps=2048", 123),
        ("algo=ch_reinforce algo.episodes=2", 123),
        ("env=pendulum algo=ch_reinforce algo.episodes=2", 0),
    ],
)
def test_the_engines_agree_per_seed(overrides, seed):
    (ours, our_curve), (theirs, their_curve) = (train(engine, overrides, seed) for engine in ("fast", "sb3"))
    assert ours.steps == theirs.steps
    assert our_curve == [pytest.approx(point, rel=1e-4) for point in their_curve]
    assert ours.coefficients.keys() == theirs.coefficients.keys()
    for name, values in theirs.coefficients.items():
        np.testing.assert_allclose(ours.coefficients[name], values, atol=1e-5)
    if ours.scaling or theirs.scaling:
        np.testing.assert_allclose(ours.scaling.ends(), theirs.scaling.ends(), atol=1e-4)


def test_the_first_pendulum_update_of_the_protocol_points_the_same_way():
    ours, theirs = (train(engine, "env=pendulum algo.steps=1", 0)[0].coefficients["mean"] for engine in ("fast", "sb3"))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


@pytest.mark.parametrize("engine", ["fast", "sb3"])
def test_reinforce_matches_two_episodes_of_the_authors_code(engine):
    trained, curve = train(engine, "algo=ch_reinforce algo.episodes=2", 0)
    assert [point["train_return"] for point in curve] == pytest.approx([-172.0486766, -147.2344989], abs=1e-4)
    assert [(point["step"], point["episode"]) for point in curve] == [(999, 1), (1998, 2)]
    for name, expected in AUTHORS_AFTER_TWO_EPISODES.items():
        np.testing.assert_allclose(trained.coefficients[name][0], np.array(expected.split(), float), atol=1e-6)
