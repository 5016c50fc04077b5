import shutil

import pytest

from lab import SUPPORT, wait_until


def test_a_second_launch_runs_only_the_rest_and_a_third_changes_nothing(lab):
    lab.sweep("seed=0,1")
    assert "2 skipped, 2 to run" in lab.sweep("seed=range")
    before = lab.files("faults/runs/raw/**/*") | lab.files("faults/runs/tables/*")
    assert "0 to run" in lab.sweep("workers=1", "time_limit=99")
    assert lab.files("faults/runs/raw/**/*") | lab.files("faults/runs/tables/*") == before
    rows = lab.table()
    assert len({row["pid"] for row in rows}) == 4
    assert all(float(row["peak_memory_mb"]) > 1 and row["threads"] == "1" for row in rows)


def test_identity_is_the_resolved_config(lab):
    lab.sweep("seed=0")
    assert "0 to run" in lab.sweep("seed=0", "gain=1")
    assert "1 to run" in lab.sweep("seed=0", "gain=2")


def test_a_cells_name_follows_its_own_view_of_the_evidence_and_no_other(lab):
    def names(evidence):
        return [attempt.unit.cell.name for attempt in evidence.attempts]

    lab.sweep("seed=0")
    alone = lab.evidence()
    lab.sweep("seed=0", "gain=2")
    both = lab.evidence()
    earlier = both.until(alone.batches[0].plan.created)
    assert names(alone) == names(earlier) == ["trivial"]
    assert names(both) == ["trivial gain=1.0", "trivial gain=2.0"]


def test_a_dry_run_shows_what_it_would_skip_and_writes_nothing(lab):
    assert "4 to run" in lab.sweep("dry_run=true")
    assert not lab.outputs.exists()
    lab.sweep("seed=0")
    assert "skip (done)" in lab.sweep("dry_run=true")
    assert len(lab.evidence().batches) == 1


def test_a_failure_runs_again_only_when_asked_and_stays_on_record(lab):
    lab.arm("raise-1")
    lab.sweep(code=1)
    lab.disarm("raise-1")
    assert "0 to run" in lab.sweep(code=1)
    assert "failed trivial seed=1" in lab.run("replab", "status")
    lab.sweep("retry=true")
    failure, success = (row for row in lab.table() if row["seed"] == "1")
    assert [(row["status"], row["counted"]) for row in (failure, success)] == [
        ("failed", "false"),
        ("succeeded", "true"),
    ]
    assert failure["batch_id"] != success["batch_id"]


def test_the_pool_is_bounded(lab):
    lab.arm("hang-0", "hang-1", "hang-2", "hang-3")
    process = lab.start("fault_study", "-m", "mlflow=false", "workers=2")
    lab.hanging(0), lab.hanging(1)
    assert len(lab.evidence().attempts) == 2
    lab.disarm("hang-0", "hang-1", "hang-2", "hang-3")
    lab.finish(process)


def test_two_sweeps_at_once_on_a_new_folder_run_no_unit_twice(lab):
    lab.arm("hang-5")
    processes = [lab.start("fault_study", "-m", seeds) for seeds in ("seed=range(0,8)", "seed=range(4,12)")]
    wait_until(lambda: len(lab.evidence().batches) == 2)
    lab.disarm("hang-5")
    for process in processes:
        lab.finish(process)
    assert lab.outcomes() == [(seed, "succeeded") for seed in range(12)]
    assert len(lab.mirrored()) == 12
    lab.run("replab", "verify")


@pytest.mark.parametrize("rebuild", ["report", "launch"])
def test_a_folder_can_be_moved_and_merged_and_the_first_success_counts(lab, rebuild):
    lab.sweep("seed=0,1", "output_dir=other machine, (é)")
    lab.sweep("seed=1,2,3", "output_dir=before")
    (lab.path / "before").rename(lab.outputs)
    lab.run("replab", "verify")
    [theirs] = (lab.path / "other machine, (é)/faults/runs/raw").iterdir()
    shutil.copytree(theirs, lab.outputs / "faults/runs/raw" / theirs.name)
    lab.run("replab", "report") if rebuild == "report" else lab.sweep()
    counted = {row["seed"]: row["batch_id"] for row in lab.table() if row["counted"] == "true"}
    assert (len(lab.table()), len(counted), counted["1"]) == (5, 4, theirs.name)
    lab.run("replab", "verify")


def test_a_key_that_a_study_leaves_out_is_part_of_the_identity(lab):
    shutil.copytree(SUPPORT / "fault_study", lab.path / "fault_study")
    lab.edit("fault_study/__init__.py", "    gain: float = 1.0\n", "    gain: float = 1.0\n    pulls: int = 1\n")
    assert "3 to run" in lab.sweep("pulls=10,20,30", "seed=0")
    assert [row["cell"] for row in lab.table()] == [f"trivial pulls={pulls}" for pulls in (10, 20, 30)]


def test_a_unit_goes_on_from_its_checkpoint_but_not_from_other_codes(lab):
    sweep = lab.study(
        """
        first = int(run.checkpoint or 0) + 1
        for step in range(first, 6):
            run.log(step, x=step)
            if pathlib.Path(f"kill-{step}").exists():
                os.kill(os.getpid(), signal.SIGKILL)
            run.save_checkpoint(b"%d" % step)
        return {"first": first}
        """
    )
    lab.arm("kill-3")
    sweep(code=1)
    lab.disarm("kill-3")
    sweep("seed=0", "retry=true")
    killed, resumed = (attempt for attempt in lab.evidence("mine").attempts if attempt.unit.seed == 0)
    assert (resumed.metrics, resumed.resumed_from) == ({"first": 3}, killed.id)
    assert [point["step"] for point in resumed.curve()] == [1, 2, 3, 4, 5]
    assert "checkpoint.replab" in set(killed.files) - set(resumed.files)
    lab.edit("mine.py", "x=step", "y=step")
    assert "mine.py changed since" in sweep("seed=1", "retry=true", "code=keep")
    assert lab.evidence("mine").attempts[-1].metrics == {"first": 1}


def test_a_finished_sweep_says_the_same_again_and_still_mends_its_tables(lab):
    sweep = lab.study("return run.seed")
    first, table = sweep(), lab.outputs / "mine/runs/tables/training_runs.csv"
    written = table.stat().st_mtime_ns
    assert sweep().partition("to run\n")[2] in first and table.stat().st_mtime_ns == written
    table.write_text("")
    sweep()
    assert len(lab.table(study="mine")) == 2
