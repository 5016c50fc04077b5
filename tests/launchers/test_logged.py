"""What the real loggers write is read back as it was logged."""

import math
import os
import subprocess
import sys

import pytest

from replab.launchers.execution.logged import logged_points, mlflow_variables


def curve(folder, name):
    return [(point["step"], point[name]) for point in logged_points(folder) if name in point]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.mark.full
def test_lightnings_two_loggers_give_one_exact_curve(tmp_path):
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    for logger in (CSVLogger(tmp_path / "csv"), TensorBoardLogger(tmp_path / "board")):
        logger.log_hyperparams({"rate": 0.1})
        for step in range(3):
            logger.log_metrics({"loss": 1 / (3 + step), "epoch": 0}, step)
        logger.log_metrics({f"{type(logger).__name__}/accuracy": 0.5}, 2)
        logger.finalize("success")
    assert curve(tmp_path, "loss") == [(0, 1 / 3), (1, 1 / 4), (2, 1 / 5)]
    names = {name for point in logged_points(tmp_path) for name in point}
    assert names == {"step", "loss", "CSVLogger/accuracy", "TensorBoardLogger/accuracy"}


@pytest.mark.full
def test_sb3s_progress_is_counted_in_timesteps(tmp_path):
    from stable_baselines3.common.logger import configure

    logger = configure(str(tmp_path), ["csv"])
    for step in (64, 128):
        logger.record("time/total_timesteps", step)
        logger.record("rollout/ep_rew_mean", step / 2)
        logger.record("note", "text")
        logger.dump(step)
    logger.close()
    assert logged_points(tmp_path) == [{"step": step, "rollout/ep_rew_mean": step / 2} for step in (64, 128)]


@pytest.mark.full
def test_two_writers_of_one_name_stay_apart_and_a_torn_file_keeps_its_start(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    for name, value in {"train": 1.0, "validation": 2.0}.items():
        with SummaryWriter(tmp_path / "logs" / name) as writer:
            writer.add_text("note", "no number")
            writer.add_scalar("loss", value, 5, new_style=name == "train")
            writer.add_scalar("loss", value / 2, 6)
    [torn] = tmp_path.glob("logs/train/*")
    torn.write_bytes(torn.read_bytes()[:-3])
    assert curve(tmp_path, "train/loss") == [(5, 1.0)] and curve(tmp_path, "validation/loss") == [(5, 2.0), (6, 1.0)]


def test_later_versions_come_last_and_bad_files_raise_nothing(tmp_path, capsys):
    write(tmp_path / "logs/version_9/metrics.csv", b"\xef\xbb\xbfstep,loss\r\n1,0.5\r\n2,\r\n3,0.25,7\r\n")
    write(tmp_path / "logs/version_10/metrics.csv", b"step,loss\n4,nan\ninf,1\n")
    write(tmp_path / "classes/metrics.csv", b"class,loss\n0,9\n")
    write(tmp_path / "binary/progress.csv", bytes(range(255, 0, -1)))
    write(tmp_path / "events.out.tfevents.1", b"not events")
    write(tmp_path / f"mlruns/0/{'a' * 32}/metrics/gain", b"1 2.5 3\n17 torn")
    *finite, (step, last) = curve(tmp_path, "loss")
    assert finite == [(1, 0.5), (3, 0.25)] and step == 4 and math.isnan(last)
    assert curve(tmp_path, "gain") == [(3, 2.5)] and "binary/progress.csv" in capsys.readouterr().err


def test_mlflows_own_calls_go_to_the_folder_unless_a_server_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (folder := tmp_path / "an attempt é").mkdir()
    variables = os.environ | {"MLFLOW_EXPERIMENT_ID": "7"} | mlflow_variables(folder)
    script = "import mlflow\nfor step in (0, 1): mlflow.log_metric('val/loss', 1 / (3 + step), step)"
    environment = {name: value for name, value in variables.items() if value is not None}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert curve(folder, "val/loss") == [(0, 1 / 3), (1, 1 / 4)] and list(tmp_path.iterdir()) == [folder]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///theirs.db")
    assert "MLFLOW_TRACKING_URI" not in mlflow_variables(folder)
