"""Lightning projects under `hydra/launcher=replab`."""

import shutil

import pytest

import ranks
from lab import REPOSITORY, wait_until

pytestmark = [pytest.mark.full, pytest.mark.slow]
LAUNCHER = ("-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false")
#: A callback that keeps the training waiting at its fifth epoch, so that a kill finds it there.
PAUSE = """
import os, time, lightning

class Pause(lightning.Callback):
    def on_train_epoch_start(self, trainer, _):
        while trainer.current_epoch == 5 and os.path.exists("pause"):
            open("paused", "w").close()
            time.sleep(0.05)
"""


def test_the_example_goes_from_a_sweep_through_a_kill_to_a_verdict_and_a_bundle(lab):
    shutil.copytree(REPOSITORY / "examples/lightning", lab.path, dirs_exist_ok=True)
    lab.write("src/pause.py", PAUSE)
    lab.edit("configs/trainer/cpu.yaml", "callbacks:\n", "callbacks:\n  - _target_: src.pause.Pause\n")
    sweep = ("train.py", *LAUNCHER, "hydra.launcher.carry=[checkpoints/last.ckpt]")
    lab.arm("pause")
    process = lab.start(*sweep)
    wait_until((lab.path / "paused").exists, seconds=300)
    process.kill()
    lab.finish(process, -9)
    lab.disarm("pause")
    lab.run(*sweep)
    killed, resumed = lab.evidence("train").attempts
    # An epoch has eight steps, and five were done before the kill.
    assert resumed.resumed_from == killed.id and {point["step"] for point in resumed.curve()} == set(range(47, 120, 8))
    assert list(resumed.metrics)[:2] == ["val/accuracy", "train/loss"]

    lab.run("replab", "lock", "train.py")
    lab.run("replab", "run", "train.py", "mlflow=false")
    [claim] = lab.table("claims", "train")
    assert (claim["verdict"], claim["grade"]) == ("supported", "full") and "does not cover" not in claim["notes"]
    lab.run("replab", "bundle", "--out", "train.zip")
    assert "hidden_layer_helps: supported" in lab.run("replab", "verify", "--bundle", "train.zip")


def test_each_rank_of_distributed_training_joins_its_own_job(lab):
    lab.write("ranks.py", ranks.SCRIPT)
    lab.run("ranks.py", "+rate=0.05", "hydra.run.dir=plain")
    lab.run("ranks.py", *LAUNCHER, "+rate=0.01,0.05")
    assert [path.name for path in lab.outputs.iterdir()] == ["ranks"]
    slow, fast = sorted(lab.evidence("ranks").attempts, key=lambda attempt: attempt.unit.cell.settings["rate"])
    assert fast.read("slope-0.txt") == fast.read("slope-1.txt") == (lab.path / "plain/slope-0.txt").read_bytes()
    assert slow.read("slope-0.txt") == slow.read("slope-1.txt") != fast.read("slope-0.txt")
    assert fast.metrics["loss"] == fast.curve()[-1]["loss"] < slow.metrics["loss"]
