"""`replab discard` takes units out of the tables, and `replab list` shows each sweep."""


def test_a_mark_hides_units_deletes_nothing_and_can_be_taken_back(lab):
    sweep = lab.study("return {'score': config.gain / (run.seed + 1) if run.seed < 2 else float('nan'), 'steps': 5}")
    sweep("gain=1,50", "seed=0,1")
    sweep("seed=2", code=1)
    diverged, raw = lab.evidence("mine").attempts[-1], lab.files("mine/runs/raw/**/*")
    assert "steps  5.0" in lab.run("replab", "show", diverged.id)

    assert "--why" in lab.run("replab", "discard", "--where", "gain > 10", code=2)
    assert "Discarded 2 units" in lab.run("replab", "discard", "--where", "gain > 10", "--why", "a typo")
    assert [row["gain"] for row in lab.table(study="mine")] == ["1.0"] * 3
    listed = lab.run("replab", "list")
    assert all(text in listed for text in ("2 succeeded, 2 discarded", "1 failed", "gain=1,50", "a typo"))
    assert raw.items() <= lab.files("mine/runs/raw/**/*").items()

    lab.run("replab", "discard", "--undo", "--where", "gain > 10 and seed == 0")
    assert len(lab.table(study="mine")) == 4
    assert "1 of these units were discarded" in sweep("gain=50", "seed=0,1")
    assert len(lab.table(study="mine")) == 5
    lab.run("replab", "discard", diverged.id[:8], "--why", "not planned")
    assert {row["status"] for row in lab.table(study="mine")} == {"succeeded"}
    lab.run("replab", "verify")
