import functools
import hashlib
import pickle
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from sb3_contrib import ARS, TQC
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from chebyshev_exp.schema import Baselines, Zoo
from chebyshev_exp.tasks import MOUNTAIN_CAR, PENDULUM
from chebyshev_exp.zoo.files import read_checkpoint
from chebyshev_exp.zoo.network import Network, load_network
from chebyshev_exp.zoo.statistics import mean_and_variance
from chebyshev_exp.zoo.weights import tensors
from replab.launchers.model.errors import InputError, UnavailableError

MODELS = {
    "ars": functools.partial(ARS, zero_policy=False, policy_kwargs={"net_arch": [16]}),
    "ppo": functools.partial(PPO, use_sde=True),
    "sac": functools.partial(SAC, use_sde=True, buffer_size=1, policy_kwargs={"net_arch": [64, 64]}),
    "tqc": functools.partial(TQC, buffer_size=1, policy_kwargs={"net_arch": [64, 64]}),
}
MEASURED = {
    ("mountaincar", "analytic"): (99.3941, 0.0768, 99.1494, 99.5179),
    ("mountaincar", "zoo_ars"): (96.6663, 0.8562, 92.5054, 97.4158),
    ("mountaincar", "zoo_sac"): (94.6052, 1.2345, 89.7010, 95.7723),
    ("mountaincar", "zoo_ppo"): (93.9056, 1.1694, 90.8603, 95.2299),
    ("pendulum", "zoo_ars"): (-218.32,),
    ("pendulum", "zoo_ars_corrected"): (-216.10,),
    ("pendulum", "zoo_sac"): (-147.240,),
    ("pendulum", "zoo_tqc"): (-147.834,),
    ("pendulum", "zoo_ppo"): (-176.161,),
}


@pytest.mark.parametrize(("kind", "task"), [("ars", PENDULUM), *((kind, MOUNTAIN_CAR) for kind in MODELS)])
def test_a_checkpoint_acts_as_it_does_in_stable_baselines3(tmp_path, kind, task):
    observations = task.observe(task.field_states())
    env = VecNormalize(DummyVecEnv([task.make]))
    env.obs_rms.update(observations[:30])  # So few that the others reach the clip at ±10.
    model = MODELS[kind]("MlpPolicy", env, seed=0, device="cpu")
    for parameter in model.policy.parameters():
        parameter.data *= 3
    model.save(tmp_path / "model.zip")
    read = tensors((tmp_path / "model.zip").read_bytes())
    np.testing.assert_equal(read, {name: tensor.numpy() for name, tensor in model.policy.state_dict().items()})
    network = Network(kind, task, (tmp_path / "model.zip").read_bytes(), pickle.dumps(env, protocol=3))
    expected, _ = model.predict(env.normalize_obs(observations), deterministic=True)
    np.testing.assert_allclose(network(observations), expected, atol=1e-4)

    policy = network.with_raw_first_observation()
    np.testing.assert_allclose(policy(observations), model.predict(observations, deterministic=True)[0], atol=1e-4)
    np.testing.assert_allclose(policy(observations), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "layers", "task", "named"),
    [("ars", 2, PENDULUM, "algo.network"), ("ppo", 3, PENDULUM, "algo.network"), ("ppo", 2, MOUNTAIN_CAR, "3 obs")],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, kind, layers, task, named):
    PPO("MlpPolicy", PENDULUM.make(), policy_kwargs={"net_arch": [4] * layers}).save(tmp_path / "model.zip")
    with pytest.raises(InputError, match=named):
        Network(kind, task, (tmp_path / "model.zip").read_bytes(), None)


def test_a_file_that_is_no_checkpoint_is_refused(tmp_path):
    (tmp_path / "model.zip").write_bytes(b"text")
    zoo = Zoo("zoo_ars", "ars", "model.zip", hashlib.sha256(b"text").hexdigest())
    with pytest.raises(InputError, match=r"algo\.weights"):
        load_network(zoo, Baselines(str(tmp_path)), PENDULUM)


def test_reading_the_statistics_runs_none_of_the_pickles_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    env = VecNormalize(DummyVecEnv([MOUNTAIN_CAR.make]))
    env.extra = Toucher()
    np.testing.assert_array_equal(mean_and_variance(pickle.dumps(env, protocol=3)), [[0, 0], [1, 1]])
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("served", [False, True])
def test_files_are_checked_by_hash_from_a_folder_and_from_a_server(tmp_path, monkeypatch, served):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    (tmp_path / "model.zip").write_bytes(b"weights")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = Baselines(None if served else str(tmp_path), f"http://127.0.0.1:{server.server_port}")
        right = hashlib.sha256(b"weights").hexdigest()
        assert read_checkpoint(Zoo(weights="model.zip", weights_sha256=right), source) == (b"weights", None)
        for name in ("model.zip", "absent.zip"):
            with pytest.raises(UnavailableError, match=r"baselines\.dir"):
                read_checkpoint(Zoo(weights=name, weights_sha256="0" * 64), source)
        server.shutdown()


def test_the_real_checkpoints_give_the_independently_measured_returns(lab, zoo):
    for env in ("mountaincar", "pendulum"):
        methods = ",".join(method for where, method in MEASURED if where == env)
        lab.run("chebyshev_exp", "-m", f"env={env}", f"algo={methods}", f"baselines.dir={zoo}", "mlflow=false")
    rows = {(row["env"], row["method"]): row for row in lab.table("summary", "chebyshev")}
    for key, expected in MEASURED.items():
        measured = [float(rows[key][f"{name}_return"]) for name in ("mean", "std", "min", "max")]
        assert measured[: len(expected)] == pytest.approx(expected, abs=0.01)
    counts = {
        (r["method"], r["env"], r["counted_part"]): r["parameters"] for r in lab.table("parameter_audit", "chebyshev")
    }
    assert (counts["zoo_ars", "mountaincar", "acting"], counts["zoo_ppo", "mountaincar", "stored"]) == ("65", "8898")
    assert [counts[f"zoo_{name}", "pendulum", "acting"] for name in ("sac", "tqc", "ppo")] == ["67073", "67073", "4481"]
