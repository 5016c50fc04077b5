import numpy as np
import pytest

from chebyshev_exp import load_policy
from chebyshev_exp.tasks import MOUNTAIN_CAR
from replab.launchers.model.errors import InputError

AUTHORS_BEST = {"1107": 98.9503, "2214": 98.8624, "1230": 98.7457, "492": 98.6733, "1476": 98.6386}


def test_the_main_job_finds_the_authors_best_seeds(lab):
    lab.warm = False
    lab.run("chebyshev_exp", "-m", "algo=ch_ars", "seed=0,123", "mlflow=false")
    assert {row["status"] for row in lab.table("summary", "chebyshev")} == {"incomplete"}
    output = lab.run("chebyshev_exp", "-m", "algo=ch_ars", "seed=range")
    assert "18 to run" in output and "98.9503" in output
    runs = sorted(lab.table(study="chebyshev"), key=lambda row: -float(row["grid_mean_return"]))
    assert {row["seed"]: float(row["grid_mean_return"]) for row in runs[:5]} == pytest.approx(AUTHORS_BEST, abs=1e-3)
    assert runs[0]["train_steps"] == "83674.0"
    assert len(lab.mirrored()) == 20

    episodes = lab.table("episodes", "chebyshev")
    returns = [float(row["episode_return"]) for row in episodes if row["attempt_id"] == runs[0]["attempt_id"]]
    [best] = (row for row in lab.table("summary", "chebyshev") if row["panel"] == "best_by_fixed_grid_mean_v1")
    assert (len(episodes), float(best["mean_return"])) == (2000, pytest.approx(np.mean(returns), abs=1e-9))
    assert (float(best["regret"]), best["grade"]) == (pytest.approx(0.4438, abs=1e-3), "local")

    policy, env, earned, ended = load_policy(lab.outputs), MOUNTAIN_CAR.make(), 0, False
    observation, _ = env.reset(options={"low": -0.6, "high": -0.6})
    while not ended:
        observation, reward, *endings, _ = env.step(policy(observation))
        earned, ended = earned + reward, any(endings)
    assert earned == pytest.approx(returns[0], abs=1e-4)
    assert load_policy(lab.outputs, seed=0)([-0.5, 0.01]) != policy([-0.5, 0.01])
    with pytest.raises(InputError, match="seed=1"):
        load_policy(lab.outputs, seed=1)


@pytest.mark.slow
def test_stable_baselines3_finds_the_authors_best_seed(lab):
    lab.run("chebyshev_exp", "engine=sb3", "seed=1107", "mlflow=false")
    [row] = lab.table(study="chebyshev")
    assert float(row["grid_mean_return"]) == pytest.approx(AUTHORS_BEST["1107"], abs=1e-3)
