"""What is said of a running unit, and of the time that is left."""

import time
from types import SimpleNamespace

import pytest

from replab.launchers.execution.logs.glance import Forecast, Glance
from replab.launchers.model.attempt import Status
from replab.launchers.model.options import About
from replab.launchers.model.units import Cell, Unit


def attempt_at(cell, folder, **fields):
    batch = SimpleNamespace(plan=SimpleNamespace(about=About(metric="mean(gap)")))
    return SimpleNamespace(unit=Unit(cell, 0), batch=batch, folder=folder, **fields)


@pytest.mark.parametrize(
    ("config", "step", "ended_at_step", "said"),
    [
        ({}, 100, None, "step 100"),
        ({"trainer": {"max_steps": 400, "warmup_steps": 200}}, 100, None, "step 100, 0:00:30 left"),
        ({"steps": 50}, 100, None, "step 100"),
        ({"steps": 400}, 100, 200, "step 100, 0:00:10 left"),
        ({}, None, 200, "nothing logged in 0:00:10, 0:00:50 left"),
    ],
)
def test_a_units_time_left(tmp_path, config, step, ended_at_step, said):
    cell, forecast = Cell({}, config), Forecast([], 0)
    if ended_at_step:
        (tmp_path / "curve.jsonl").write_text(f'{{"step":{ended_at_step}}}\n')
        forecast.ended.append(attempt_at(cell, tmp_path, status=Status.SUCCEEDED, started=0, ended=60))
    assert forecast.describe(Glance(attempt_at(cell, tmp_path), 10, step)) == said


def test_the_main_metric_is_shown_first_and_a_sweep_lasts_as_long_as_its_last_unit(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 100)
    cell = Cell({}, {}, steps=1000)
    forecast = Forecast([Unit(cell, seed) for seed in range(4)], 0)
    glance = Glance(attempt_at(cell, tmp_path), 100, 500, {"fps": 1, "rate": 2, "loss": 3, "gap": 4})
    assert forecast.describe(glance) == "step 500, gap=4, loss=3, rate=2, 0:01:40 left"
    assert forecast.of_all([glance, glance]) == (0.25, 300)
    forecast.ended += [attempt_at(cell, tmp_path, status=Status.FAILED)] * 3
    assert forecast.of_all([glance]) == (0.875, 100)
