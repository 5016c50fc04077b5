"""An outdated result is never reused unless the user says so."""

import math
import os
import shlex
import shutil
from types import SimpleNamespace

import pytest

from replab.analysis.tables.caveats import Caveats, differing_inputs
from replab.pipeline.checks.guard import Action, action_for, with_override
from replab.pipeline.checks.outdated import seconds_from_scratch

PROTOCOL = """
question: Is the higher gain better?
seeds: range(10,13)
arms: {low: {gain: 1}, high: {gain: 2}}
claims: [{name: better, test: paired_t, metric: score, treated: high, control: low, better: higher, alpha: 0.05}]
"""


def results(lab):
    return [attempt for found in lab.evidence("mine").results.values() for attempt in found]


def notes(lab):
    evidence = lab.evidence("mine")
    return " ".join(Caveats(evidence).notes([attempt for found in evidence.results.values() for attempt in found]))


def install(lab, version):
    shutil.rmtree(lab.path / "site-packages", ignore_errors=True)
    lab.write("site-packages/fitter/__init__.py", "")
    lab.write(f"site-packages/fit_tools-{version}.dist-info/METADATA", f"Name: Fit_Tools\nVersion: {version}\n")
    lab.write(f"site-packages/fit_tools-{version}.dist-info/RECORD", "fitter/__init__.py,,\n")
    lab.env["PYTHONPATH"] = f"{lab.first_env['PYTHONPATH']}{os.pathsep}{lab.path / 'site-packages'}"


def differing(lab):
    """The inputs in which the two gains' results differ, with no `code=keep` between them."""
    groups = [[a.id for a in results(lab) if a.unit.config["gain"] == gain] for gain in (1, 2)]
    return differing_inputs(Caveats(lab.evidence("mine")).unsettled(results(lab)), *groups)


def values(lab):
    return sorted(attempt.metrics["value"] for attempt in results(lab))


@pytest.mark.parametrize(
    ("code", "seconds", "circumstance", "action"),
    [
        ("check", 0, "", Action.RERUN),
        ("check", 299, "", Action.RERUN),
        ("check", 300, "", Action.ASK),
        ("check", math.inf, "", Action.ASK),
        ("check", 1, "missing", Action.ASK),
        ("check", 1, "on_cluster", Action.ASK),
        ("check", 1, "locked", Action.AMEND),
        ("rerun", 9999, "missing", Action.RERUN),
        ("rerun", 1, "on_cluster", Action.RERUN),
        ("rerun", 1, "locked", Action.AMEND),
        ("keep", 1, "", Action.KEEP),
        ("keep", 9999, "missing", Action.KEEP),
        ("keep", 1, "locked", Action.AMEND),
    ],
)
def test_the_policy(code, seconds, circumstance, action):
    circumstances = {name: name == circumstance for name in ("missing", "on_cluster", "locked")}
    assert action_for(code, seconds=seconds, **circumstances) is action


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s.py -m", "s.py -m code=keep"),
        ("s.py a=1 code=check --multirun", "s.py a=1 code=keep --multirun"),
        ("s.py hydra.launcher.code=check", "s.py code=keep"),
        ("sweep a=1 -- fit code=x --rate={a}", "sweep a=1 code=keep -- fit code=x --rate={a}"),
    ],
)
def test_the_command_to_copy(typed, offered):
    assert with_override(typed.split(), "code", "keep") == offered.split()


@pytest.mark.parametrize(("first", "total"), [(200, 203), (None, math.inf)])
def test_a_resumed_unit_is_as_slow_as_all_its_attempts(first, total):
    chain = [("a", first, ""), ("b", 2, "a"), ("unrelated", 50, ""), ("c", 1, "b")]
    attempts = [SimpleNamespace(id=name, wall_seconds=s, resumed_from=earlier) for name, s, earlier in chain]
    assert seconds_from_scratch(attempts[-1], attempts) == total


def test_quick_units_run_again_with_the_failed_ones_and_the_seeds_that_are_not_named(lab):
    sweep = lab.study("return 6 // run.seed")
    sweep("seed=0,1,2", code=1)
    lab.edit("mine.py", "// run.seed", "// (run.seed + 1)")
    assert "mine.py changed. Running 3 stored units again" in sweep("seed=0,1")
    assert values(lab) == [2, 3, 6]
    assert notes(lab) == ""
    sweep("seed=1", "force=true")
    assert {attempt.unit.seed: attempt.version for attempt in results(lab)} == {0: 1, 1: 2, 2: 1}


def test_long_units_stop_the_launch_and_both_commands_that_it_prints_lead_on(lab):
    sweep = lab.study("return 2 * config.gain + run.seed")
    sweep("gain=1,2", "seed=0")
    lab.edit("mine.py", "2 * config", "3 * config")
    lab.write("patch/sitecustomize.py", "import replab.pipeline.checks.guard as guard\nguard.UNASKED_SECONDS = 0")
    lab.env["PYTHONPATH"] = str(lab.path / "patch")
    said = sweep("gain=1", "seed=0", code=2)
    assert "\n-    return 2 * config.gain + run.seed\n+    return 3 * config.gain + run.seed\n" in said
    assert "Running 1 stored unit again would take about" in said
    assert "mine.py changed" in said.splitlines()[-1]
    assert len(lab.evidence("mine").batches) == 1

    lab.env = dict(lab.first_env)
    rerun, keep = (shlex.split(line)[1:] for line in said.splitlines() if line.startswith("  python "))
    assert "0 to run" in lab.run(*keep)
    assert "0 to run" in sweep("gain=2", "seed=0")
    assert "kept without a check, although mine.py changed" in notes(lab)
    lab.run(*rerun)
    assert values(lab) == [3, 4]


def test_a_missing_input_stops_the_launch_however_quick_its_units_are(lab):
    lab.write("level.txt", "1")
    sweep = lab.study("return float(open('level.txt').read())")
    sweep("seed=0")
    (lab.path / "level.txt").unlink()
    assert "level.txt (gone)" in sweep("seed=0", code=2)


def test_a_kept_result_depends_on_the_module_that_its_code_has_moved_to(lab):
    sweep = lab.study("return 2")
    sweep("seed=0")
    lab.write("helper.py", "VALUE = 2")
    lab.edit("mine.py", "return 2", "from helper import VALUE; return VALUE")
    sweep("seed=0", "code=keep")
    lab.write("helper.py", "VALUE = 33")
    assert "helper.py changed" in sweep("seed=0")
    assert values(lab) == [33]


def test_two_versions_of_a_library_set_groups_apart_until_they_are_kept(lab):
    install(lab, "1.0")
    sweep = lab.study("import fitter\nreturn run.seed")
    sweep("gain=1", "seed=0")
    install(lab, "1.1")
    sweep("gain=2", "seed=0")
    assert differing(lab) == ["fit-tools"]
    assert "fit-tools (1.0, now 1.1) changed" in sweep("gain=2", "seed=0", "code=keep")
    assert differing(lab) == []
    assert "same version of fit-tools 1.0 and 1.1" in notes(lab)


def test_what_one_group_found_absent_and_another_there_sets_them_apart_until_it_is_kept(lab):
    body = """
        try:
            import local_settings
        except ImportError:
            pass
        return run.seed + os.path.exists("flag")
    """
    sweep = lab.study(body)
    sweep("gain=1", "seed=0")
    for name in ("flag", "local_settings.py"):
        lab.write(name, "")
    sweep("gain=2", "seed=0")
    assert differing(lab) == ["flag", "import of local_settings"]
    sweep("gain=2", "seed=0", "code=keep")
    assert differing(lab) == []


def test_a_new_key_at_its_default_is_a_change_and_no_unit_counts_twice(lab):
    sweep = lab.study("return run.seed * config.gain")
    sweep("seed=2", "gain=1,2")
    lab.edit("mine.py", "gain: float = 1.0", "gain: float = 1.0\n    power: int = 1")
    lab.edit("mine.py", "* config.gain", "** config.power * config.gain")
    assert "the key power (new, with the default 1)" in sweep("seed=2", "gain=1", "power=1,3", "code=keep")
    assert "0 to run" in sweep("seed=2", "gain=2")
    assert sorted(row["power"] for row in lab.table(study="mine")) == ["1", "1", "3"]
    lab.edit("mine.py", "power: int = 1", "power: int = 2")
    sweep("seed=2", "gain=2")
    assert values(lab) == [2, 4, 8, 8]


def test_a_key_that_is_ignored_from_now_on_is_a_change_and_no_unit_counts_twice(lab):
    sweep = lab.study("return run.seed", config="cache: str = 'a'")
    sweep("seed=1", "cache=a,b")
    lab.edit("mine.py", "seeds=range(2)", "ignore=['cache']")
    assert "the key cache (no longer part of the settings)" in sweep("seed=1")
    assert values(lab) == [1]
    assert "0 to run" in sweep("seed=1", "cache=c")


def test_the_latest_launch_says_how_to_read_the_results_also_if_it_runs_nothing(lab):
    lab.write("config.yaml", "seed: 0")
    lab.write("app.py", "import hydra\nhydra.main('.', 'config', '1.3')(lambda config: {'a': 1, 'b': 2})()")
    launch = ("app.py", "-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false")
    lab.run(*launch, "hydra.launcher.lower_is_better=[a]")
    assert "0 to run" in lab.run(*launch, "hydra.launcher.metric=b", "hydra.launcher.varying=[a]")
    about = lab.evidence("app").about
    assert (about.metric, about.lower_is_better, about.varying) == ("b", (), ("a",))


def test_a_lock_fixes_the_data_that_its_first_arm_read(lab):
    lab.write("data.txt", "1")
    lab.write("mine.protocol.yaml", PROTOCOL)
    sweep = lab.study("return {'score': int(open('data.txt').read()) + hash((run.seed, config.gain)) % 7 / 100}")
    lab.run("replab", "lock", "mine.py")
    sweep("gain=1", "seed=range(10,13)")
    assert "needs an amendment" in sweep("gain=1", "seed=10", "force=true", code=2)
    lab.write("data.txt", "9")
    for arguments in (["gain=2", "seed=range(10,13)"], ["experiment=protocol", "code=keep"]):
        assert "data.txt changed" in sweep(*arguments, code=2)
    assert "changes data.txt" in lab.run("replab", "lock", "mine.py", "--amend", "the data was corrected")
    sweep("experiment=protocol", "code=keep")
    claim = lab.table("claims", "mine")[-1]
    assert claim["grade"] == "mixed" and "data.txt" in claim["notes"]
    sweep("experiment=protocol", "code=rerun")
    assert [(row["verdict"], row["grade"]) for row in lab.table("claims", "mine")][-1] == ("not_supported", "full")
    assert "cannot be discarded" in lab.run("replab", "discard", "--where", "seed == 10", "--why", "bad", code=2)


def test_a_colleagues_other_result_is_named(lab):
    sweep = lab.study(
        "return {'score': run.seed and os.getpid(), 'seconds': time.time()}", options="varying=['seconds']"
    )
    sweep("seed=0,1")
    sweep("seed=0,1", "output_dir=theirs")
    shutil.copytree(lab.path / "theirs/mine/runs/raw", lab.outputs / "mine/runs/raw", dirs_exist_ok=True)
    [conflict] = (line for line in lab.run("replab", "verify", code=1).splitlines() if "conflict" in line)
    assert "seed=1" in conflict and "conflicting results for mine seed=1;" in notes(lab)
    sweep("seed=1", "force=true")
    lab.run("replab", "verify")
