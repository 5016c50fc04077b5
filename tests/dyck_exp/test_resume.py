import io
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from dyck_exp import evaluation, unit
from small_dyck import CONFIG, FakeRun


@pytest.mark.parametrize(("arithmetic", "stride"), [("portable", 1), ("released", 4)])
def test_a_unit_resumed_from_any_checkpoint_gives_the_same_bits(arithmetic, stride, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "CHUNK", 10)
    expected = FakeRun(tmp_path / "never saved", arithmetic=arithmetic).finish()
    monkeypatch.setattr(unit, "SECONDS_BETWEEN_SAVES", 0)
    unbroken = FakeRun(tmp_path / "unbroken", arithmetic=arithmetic)
    assert unbroken.finish() == expected
    steps, saves = CONFIG["train"]["steps"], len(unbroken.saved)
    assert saves >= steps + 4  # The final evaluation saves too.
    for index in [*range(steps + 1), saves - 2, saves - 1][::stride]:
        resumed = FakeRun(tmp_path / str(index), *unbroken.saved[index], arithmetic=arithmetic)
        assert resumed.finish() == expected
        assert len(resumed.saved) == saves - index - 1, "work was repeated"
        if index == 1:
            assert FakeRun(tmp_path / "twice", *resumed.saved[2], arithmetic=arithmetic).finish() == expected


def test_saves_follow_the_clock(tmp_path, monkeypatch):
    run, clock = FakeRun(tmp_path / "run"), SimpleNamespace(now=0)
    monkeypatch.setattr(unit, "time", SimpleNamespace(monotonic=lambda: clock.now))
    save_if_due = unit._saver(run, lambda: clock.now)
    for clock.now in range(0, 52, 4):
        save_if_due()
    assert [torch.load(io.BytesIO(content)) for content, _ in run.saved] == [16, 32, 48]


def test_a_checkpoint_cannot_hold_objects(tmp_path):
    torch.save(Path(), content := io.BytesIO())
    with pytest.raises(pickle.UnpicklingError):
        FakeRun(tmp_path / "run", content.getvalue()).finish()
