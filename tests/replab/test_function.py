import pandas as pd
import pytest

import replab


def test_the_readmes_question_goes_from_one_file_to_a_verdict(lab):
    lab.warm = False
    lab.example("descent")
    lab.write("analysis.py", "raise SystemExit('the wrong module')")
    lab.write("conf/__init__.py", "raise SystemExit('the wrong package')")
    lab.run("descent.py", "-m", "momentum=0", "seed=0,1")
    output = lab.run("descent.py", "-m", "momentum=0,0.7", "seed=range")
    assert "2 skipped, 18 to run" in output and "replab compare --study descent --metric loss" in output
    assert len(lab.mirrored()) == 20

    runs, curves = replab.load_runs(lab.outputs), replab.load_curves(lab.outputs, study="descent")
    assert [runs[name].dtype.kind for name in ("seed", "momentum", "steps", "loss", "exploratory")] == list("ififb")
    last = curves[curves["step"] == 200].set_index("attempt_id")[["seed", "momentum", "loss"]]
    pd.testing.assert_frame_equal(last, runs.set_index("attempt_id")[list(last)], check_like=True)
    assert "momentum=0.7 is better" in lab.run("replab", "compare", "--out", "answer")
    means = pd.read_csv(lab.path / "answer/groups.csv").set_index("group")["mean"]
    assert means["momentum=0.7"] == pytest.approx(runs[runs["momentum"] == 0.7]["loss"].mean())

    lab.run("replab", "lock", "descent.py")
    assert "supported" in lab.run("descent.py", "-m", "experiment=protocol", "mlflow=false")
    (lab.path / "descent.py").write_text("raise SystemExit('no command may import this')")
    for command in ("status", "report", "verify"):
        lab.run("replab", command)
    assert [row["verdict"] for row in lab.table("claims", "descent")] == ["supported"]


@pytest.mark.parametrize(
    ("override", "cause"),
    [("gian=1", "gian"), ("+gian=1", "gian"), ("gain=-1", "negative"), ("hardware=cuda", "devices=")],
)
def test_bad_input_is_refused_before_any_work(lab, override, cause):
    sweep = lab.study("return 1", "gain: float = 1.0\ndef __post_init__(self): assert self.gain >= 0, 'negative'")
    [line] = sweep(override, code=2).splitlines()
    assert cause in line and not lab.outputs.exists()


def test_a_config_arrives_as_its_dataclass(lab):
    lab.write(
        "my study.py",
        """
        from __future__ import annotations
        import enum, pathlib, replab
        from dataclasses import dataclass, field

        class Kind(enum.Enum):
            flat = 1
            steep = 2

        @dataclass(frozen=True)
        class Model:
            sizes: tuple[int, ...] = (4, 4)
            kind: Kind = Kind.flat

        @dataclass(frozen=True)
        class Config:
            model: Model = field(default_factory=Model)
            data: pathlib.Path = pathlib.Path("here")
            text: str = "x"
            seed: int = 0

        @replab.study(Config, ignore=["data"])
        def shapes(config, run):
            assert config.model.kind is Kind.steep and config.seed == run.seed and config.text == "${no}"
            (run.folder / "data.txt").write_text(config.data.name)
            return sum(config.model.sizes)

        shapes()
        """,
    )
    command = ("my study.py", "mlflow=false", "model.kind=steep", "model.sizes=[1,2]", r"text='\${no}'", "seed=3")
    lab.run(*command, "data=there")
    [attempt] = lab.evidence("shapes").attempts
    assert (attempt.metrics, attempt.read("data.txt")) == ({"value": 3}, b"there")
    assert "0 to run" in lab.run(*command)


def test_a_key_that_decides_which_units_there_are_cannot_be_the_configs(lab):
    assert "hardware" in lab.study("return 1", "hardware: int = 1")(code=2)


@pytest.mark.parametrize(("overrides", "at_once"), [((), 1), (("units_per_gpu=2",), 2)])
def test_gpu_units_are_spread_over_the_devices_and_get_the_users_modules(lab, overrides, at_once):
    lab.pretend_gpus(*["Tesla T4"] * 8)
    lab.write("helpers/gains.py", "GAIN = 3")
    sweep = lab.study(
        """
        from helpers.gains import GAIN
        pathlib.Path(f"started-{run.seed}").touch()
        while len(list(pathlib.Path().glob("started-*"))) < config.gain:
            time.sleep(0.02)
        return {"gpu": int(os.environ["CUDA_VISIBLE_DEVICES"]), "gain": GAIN, "on": run.device}
        """,
        options="devices=['cpu', 'cuda']",
    )
    lab.env["CUDA_VISIBLE_DEVICES"] = "4,7"
    sweep("hardware=t4", "seed=range(0,5)", f"gain={2 * at_once}", "time_limit=100", *overrides)
    attempts = lab.evidence("mine").attempts
    assert {(a.metrics["gain"], a.facts["on"], "helpers/gains.py" in a.code) for a in attempts} == {(3, "cuda", True)}
    for gpu in (4, 7):
        own = [attempt for attempt in attempts if attempt.metrics["gpu"] == gpu]
        assert max(sum(b.started <= a.started < b.ended for b in own) for a in own) == at_once


def test_a_function_that_only_logs_has_the_last_values_as_its_metrics(lab):
    lab.study("for step in range(3):\n    run.log(step, loss=3 - step)")("seed=0")
    [attempt] = lab.evidence("mine").attempts
    assert (attempt.status, attempt.metrics, attempt.last_values) == ("succeeded", {"loss": 1}, ["loss"])
