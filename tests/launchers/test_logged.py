"""What the real loggers write is read back as it was logged."""

import json
import math
import os
import random
import subprocess
import sys

import pytest

from replab.launchers.execution.logs.curves import last_values
from replab.launchers.execution.logs.files import is_log, mlflow_variables
from replab.launchers.execution.logs.gather import logged_points
from replab.launchers.execution.logs.kinds import by_interest, is_timing
from replab.launchers.execution.logs.printed import last_object, printed_points
from replab.launchers.execution.logs.sources import logs_inside, logs_outside
from replab.launchers.execution.logs.wording import last_value_note


def points(folder):
    return logged_points(logs_inside(folder))


def curve(folder, name, part=None):
    return [(point["step"], point[name]) for point in points(folder) if name in point and point.get("part") == part]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.replace(" ", "\n").encode() + b"\n")


@pytest.mark.full
def test_lightnings_two_loggers_give_one_exact_curve_for_each_fold(tmp_path):
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    for fold in range(2):
        for logger in (CSVLogger(tmp_path / "csv"), TensorBoardLogger(tmp_path / "board")):
            logger.log_hyperparams({"rate": 0.1})
            for step in range(3):
                logger.log_metrics({"loss": 1 / (3 + step + fold), "epoch": 0}, step)
            logger.log_metrics({f"{type(logger).__name__}/accuracy": fold / 2}, 2)
            logger.finalize("success")
    assert curve(tmp_path, "loss", "version_0") == [(0, 1 / 3), (1, 1 / 4), (2, 1 / 5)]
    means = {"loss": (1 / 5 + 1 / 6) / 2, "CSVLogger/accuracy": 0.25, "TensorBoardLogger/accuracy": 0.25}
    assert last_values(points(tmp_path)) == means


@pytest.mark.full
def test_sb3s_progress_is_counted_in_timesteps(tmp_path):
    from stable_baselines3.common.logger import configure

    logger = configure(str(tmp_path), ["csv", "tensorboard"])
    for step in (64, 128):
        logger.record("time/total_timesteps", step, exclude="tensorboard")
        logger.record("rollout/ep_rew_mean", step / 3)
        logger.record("note", "text")
        logger.dump(step)
    logger.close()
    assert points(tmp_path) == [{"step": step, "rollout/ep_rew_mean": step / 3} for step in (64, 128)]


@pytest.mark.full
def test_events_are_read_as_tensorboard_reads_them_after_a_purge(tmp_path):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray
    from torch.utils.tensorboard import SummaryWriter

    draw, styles = random.Random(0), {"old": {}, "new é": {"new_style": True}}
    styles["double"] = {"new_style": True, "double_precision": True}
    for start, end in ((0, 40), (25, 30), (28, 60)):
        with SummaryWriter(tmp_path, purge_step=start * 10**9) as writer:
            for step in range(start, end):
                writer.add_text("note", "no number " * 50, step * 10**9)
                for tag in draw.sample(sorted(styles), 2):
                    writer.add_scalar(tag, draw.gauss(0, 100), step * 10**9, **styles[tag])
    theirs = EventAccumulator(str(tmp_path), tensor_size_guidance={"scalars": 0}).Reload()
    assert set(last_values(points(tmp_path))) == set(styles)
    for tag in styles:
        assert curve(tmp_path, tag) == [(e.step, make_ndarray(e.tensor_proto).item()) for e in theirs.Tensors(tag)]


@pytest.mark.full
def test_tensorboards_own_folders_give_steady_names_and_a_torn_file_keeps_its_start(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "run") as writer:
        for step in (5, 6):
            writer.add_scalar("loss", 1 / 2**step, step)
            writer.add_scalars("acc", {"top1": step, "top5": 2 * step}, step)
        writer.add_scalar("loss", 0.5)
        writer.add_hparams({"rate": 0.1}, {"loss": 0.25, "hparam/score": 3})
    [torn] = tmp_path.glob("run/acc_top5/*")
    torn.write_bytes(torn.read_bytes()[:-3])
    expected = {"loss": 0.5, "hparams/loss": 0.25, "hparam/score": 3, "acc_top1/acc": 6, "acc_top5/acc": 10}
    assert last_values(points(tmp_path)) == expected
    assert curve(tmp_path, "loss") == [(5, 1 / 32), (6, 1 / 64), (6, 0.5)]


#: Each folder's table, with spaces for line ends, and the metrics that they give.
FOLDERS = {
    "folds": ({"fold_1": "step,x 1,9 2,1", "fold_2": "step,x 1,9 2,3"}, {"x": 2}),
    "a parent's value": ({"": "step,x 1,7", "fold/1": "step,x 1,1", "fold/2": "step,x 1,3"}, {"x": 7}),
    "other folders": ({"train": "step,x 1,1", "validation": "step,x 1,3"}, {"train/x": 1, "validation/x": 3}),
    "both at once": (
        {"0/train": "step,x 1,1", "1/train": "step,x 1,3", "0/val": "step,x 1,5", "1/val": "step,x 1,7"},
        {"train/x": 2, "val/x": 6},
    ),
    "two kinds of folds": (
        {"train_0": "step,x 1,1", "train_1": "step,x 1,3", "val_0": "step,x 1,5", "val_1": "step,x 1,7"},
        {"train/x": 2, "val/x": 6},
    ),
    "a resumed version": ({"version_9": "step,x 9,5 19,4 29,3", "version_10": "step,x 19,2 29,1"}, {"x": 1}),
    "resumed after one point": ({"version_0": "step,x 9,5", "version_1": "step,x 19,2 29,1"}, {"x": 1}),
    "folds of unequal size": ({"version_0": "step,x 9,5 19,1", "version_1": "step,x 10,5 21,3"}, {"x": 2}),
    "folds that stopped early": ({"version_0": "step,x 40,1", "version_1": "step,x 90,3"}, {"x": 2}),
    "folds that count on": ({"fold0": "step,x 0,9 1,1", "fold1": "step,x 2,9 3,3"}, {"x": 2}),
    "a validation after a fit": ({"version_0": "step,x 9,5 19,4", "version_1": "step,x 0,3"}, {"x": 3}),
    "a column of folds": ({"": "fold,Epoch,x 0,1,9 0,2,1 1,1,9 1,2,3"}, {"x": 2}),
    "one row": ({"": "x,y 1,2"}, {"x": 1, "y": 2}),
    "scores by class": ({"": "class,x 0,1 1,2"}, {}),
}


@pytest.mark.parametrize("name", FOLDERS)
def test_which_folders_are_one_run(tmp_path, name):
    tables, metrics = FOLDERS[name]
    for folder, table in tables.items():
        write(tmp_path / "logs" / folder / "metrics.csv", table)
    assert last_values(points(tmp_path)) == metrics


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("time/total_timesteps,x 100,10 ,99", [(100, 10), (100, 99)]),
        ("step,x 1,1 2,2 3,3 2,4 3,5", [(1, 1), (2, 4), (3, 5)]),
        ("step,x 1,1 step,y,x 2,7,2", [(1, 1), (2, 2)]),
        ("epoch,step,x 0,0,1 0,1,2 1,0,3 1,1,4", [(0, 1), (0, 2), (1, 3), (1, 4)]),
        ("step;x 1;3 2;2.5", [(1, 3), (2, 2.5)]),
        (b"step\tx\n1\t3\n", [(1, 3)]),
        ("epoch,x 0.5,1 1.0,2", [(0.5, 1), (1, 2)]),
        (b"\xef\xbb\xbfstep, x\r\n1, 0.5\r\n2,\r\n\r\n3,0.25,7\r\ninf,1", [(1, 0.5), (3, 0.25), (3, 1)]),
    ],
)
def test_the_steps_of_a_table(tmp_path, table, expected):
    write(tmp_path / "progress.csv", table)
    assert curve(tmp_path, "x") == expected


def test_bad_files_raise_nothing(tmp_path, capsys):
    write(tmp_path / "binary/progress.csv", bytes(range(255, -1, -1)))
    write(tmp_path / "events.out.tfevents.1", b"not events")
    write(tmp_path / "events.out.tfevents.2", b"\x02" + bytes(11) + b"\xff" * 6)
    write(tmp_path / f"mlruns/0/{'a' * 32}/metrics/gain", b"1 2.5 3\n17 torn")
    assert points(tmp_path) == [{"step": 3, "gain": 2.5}]
    assert "tfevents.2 could not be read to its end" in capsys.readouterr().err


def test_of_a_log_elsewhere_only_what_the_unit_added_is_copied(tmp_path):
    (folder := tmp_path / "attempt").mkdir()
    write(tmp_path / "runs/a/metrics.csv", "step,x,y 1,1,1 2,2, 3,3,")
    write(tmp_path / "runs/b/metrics.csv", "step,z 1,1")
    write(tmp_path / "notes.csv", "step,z 1,1")
    before = {"runs/a/metrics.csv": len("step,x,y 1,1,1 "), "runs/b/metrics.csv": 11, "notes.csv": 0, "progress.csv": 0}
    for file in logs_outside(folder, {str(tmp_path / name): size for name, size in before.items()}):
        file.copy_into(folder)
    assert [path.read_text() for path in folder.rglob("*.csv")] == ["step,x,y\n2,2,\n3,3,\n"]


def test_half_a_line_of_a_running_unit_is_left_out(tmp_path):
    write(tmp_path / "metrics.csv", b"step,x\n1,0.5\n2,1")
    assert logged_points(logs_inside(tmp_path, growing=True)) == [{"step": 1, "x": 0.5}]
    assert printed_points(tmp_path / "metrics.csv", [r",(?P<x>[\d.]+)"], growing=True) == [{"step": 1, "x": 0.5}]


def test_patterns_make_a_point_of_each_match(tmp_path):
    write(tmp_path / "out", b"iter 1,000: loss 0.5, time\riter 2,000: \x1b[1mloss\x1b[0m nan\n\xff accuracy 91.5%.")
    patterns = [r"iter (?P<step>\S+): loss (?P<loss>\S+)", r"accuracy (?P<accuracy>\S+)"]
    first, second, third = printed_points(tmp_path / "out", patterns)
    assert first == {"step": 1000, "loss": 0.5}
    assert math.isnan(second["loss"])
    assert third == {"step": 2000, "accuracy": 91.5}
    assert [point["step"] for point in printed_points(tmp_path / "out", [r"loss (?P<loss>\S+)"])] == [1, 2]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *((text, 0.5) for text in ("tensor(0.5000,", "np.float64(0.5)", "[0.5]", "tensor([0.5])", "5e-1;")),
        *(("1,234.5", 1234.5), ("-1,234,567", -1234567), ("1,234", None), ("0,5", None), ("top5", None)),
    ],
)
def test_a_number_as_programs_print_it(tmp_path, text, number):
    write(tmp_path / "out", f"x={text}".encode())
    assert printed_points(tmp_path / "out", [r"x=(?P<x>\S+)"])[0].get("x") == number


@pytest.mark.parametrize(
    ("output", "found"),
    [(b'bar\r{"x": 1}\r\n\n', {"x": 1}), (b'{"x": 1}\ndone', None), (b"[1]", None), (b"{'x': 1}", None), (b"", None)],
)
def test_only_an_object_on_the_last_line_counts(tmp_path, output, found):
    write(tmp_path / "out", output)
    assert last_object(tmp_path / "out") == found


def test_timings_and_logs_are_known_by_name():
    assert all(map(is_timing, ["charts/SPS", "time/fps", "train_samples_per_second", "epochTime", "tokens/s"]))
    assert not any(map(is_timing, ["rollout/ep_rew_mean", "timesteps", "val_loss", "theta", "msssim"]))
    assert all(map(is_log, ["/a/metrics.csv", "events.out.tfevents.1", f"/a/mlruns/0/{'f' * 32}/metrics/val/loss"]))
    assert not any(map(is_log, ["/tfevents/notes.txt", f"mlruns/0/{'f' * 32}/artifacts/metrics.csv", "mlflow.db"]))


def test_a_held_out_score_leads():
    names = ["eval/acc", "val_loss", "rollout/ep_rew_mean", "train_loss", "rate", "test/time"]
    assert by_interest(reversed(names)) == names


PROGRAM = """
case $1 in
0) echo 'loss 3'; echo 'loss 2' >&2; echo 'loss 1'; printf '1,7,nan,5,9\\n2,8,nan,6,9\\n' >> metrics.csv
   echo '{"x": 4}';;
1) printf '1,1,1,1,1\\n2,nan,1,1,1\\n' >> metrics.csv;;
2) echo 'loss nan';;
3) echo 'loss unknown';;
4) echo 'loss 5'; echo 'no such device'; exit 3;;
esac
"""


def test_a_commands_metrics_and_failures(lab):
    lab.write("program.sh", PROGRAM)
    lab.write("metrics.csv", "step,main,other,x,fps\n1,0,0,0,0\n2,0,0,0,0\n3,0,0,0,0\n")
    settings = {"command": "sh program.sh {seed}", "read": [r"loss (?P<loss>\S+)"], "metric": "max(main)"}
    lab.write("program.study.yaml", json.dumps(settings))
    lab.run("replab", "sweep", "program.study.yaml", "seed=0,1,2,3,4", "workers=1", "mlflow=false", code=1)
    good, main, loss, silent, crashed = lab.evidence("program").attempts
    assert good.metrics == {"x": 4, "loss": 1, "main": 8, "fps": 9}
    assert good.steady_metrics(()) == {"x": 4, "loss": 1, "main": 8}
    assert good.read("copied-logs/metrics.csv") == b"step,main,other,x,fps\n1,7,nan,5,9\n2,8,nan,6,9\n"
    assert "last(main, 10)" in last_value_note([good], "main")
    assert not last_value_note([good], "x")
    assert main.cause == "metrics are not finite: main=nan"
    assert loss.cause == "metrics are not finite: loss=nan"
    assert all(words in silent.cause for words in ("JSON object", *settings["read"], "metrics.csv"))
    assert crashed.cause == "exit code 3: no such device"
    assert crashed.curve() == [{"step": 1, "loss": 5}]


MLFLOW_CALLS = """
import mlflow
with mlflow.start_run():
    for step in (0, 1):
        mlflow.log_metric("val/loss", 1 / (3 + step), step)
    for score in (0.25, 0.75):
        with mlflow.start_run(nested=True):
            mlflow.log_metrics({"val/loss": score, "score": score})
"""


def test_mlflows_own_calls_go_to_the_folder_unless_a_server_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (folder := tmp_path / "an attempt é").mkdir()
    variables = os.environ | {"MLFLOW_EXPERIMENT_ID": "7"} | mlflow_variables(folder)
    environment = {name: value for name, value in variables.items() if value is not None}
    subprocess.run([sys.executable, "-c", MLFLOW_CALLS], cwd=tmp_path, env=environment, check=True)
    assert list(tmp_path.iterdir()) == [folder]
    assert curve(folder, "val/loss") == [(0, 1 / 3), (1, 1 / 4)]
    assert curve(folder, "val/loss", "child_1") == [(0, 0.75)]
    assert last_values(points(folder)) == {"val/loss": 1 / 4, "score": 0.5}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///theirs.db")
    assert "MLFLOW_TRACKING_URI" not in mlflow_variables(folder)
