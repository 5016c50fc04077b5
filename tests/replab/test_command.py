"""Any program as a study, with plain runs of it as the oracle."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from replab.launchers.model.errors import InputError
from replab.launchers.planning.hydra_internals import globals_kept
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study_composer import StudyComposer
from replab.studies.command.file import study_in
from replab.studies.command.program import filled
from replab.studies.command.study import CommandReader, CommandStudy

ECHO = "import json, sys\nopen(sys.argv[1] + '/argv.json', 'w').write(json.dumps(sys.argv[2:]))\nprint('{\"x\": 1}')"


@pytest.mark.parametrize(
    ("words", "values", "meant"),
    [
        (["--lr", "{lr}", "--flag={on}"], {"lr": 1e-5, "on": False}, ["--lr", "1e-05", "--flag=False"]),
        (["{note}"], {"note": "a b; {lr}"}, ["a b; {lr}"]),
        (["{sizes}", "s={sizes}"], {"sizes": [1, 2]}, ["1", "2", "s=[1, 2]"]),
        (["{model.width}x{learning-rate}"], {"model": {"width": 3}, "learning-rate": 2}, ["3x2"]),
        (["{{print}}", "${HOME}", '{"a": 1}', "{}"], {}, ["{print}", "${HOME}", '{"a": 1}', "{}"]),
    ],
)
def test_values_go_into_words(words, values, meant):
    assert filled(words, values) == meant


@pytest.fixture
def planned(tmp_path):
    """Plans a command, or a study file with that text, in a folder that has `fit.py`."""

    def plan(command, *overrides, **options):
        if ":" in command:
            Path("fit.study.yaml").write_text(command)
        study = study_in(Path("fit.study.yaml")) if ":" in command else CommandStudy(command.split(), **options)
        planner = Planner(CommandReader(StudyComposer(study)))
        return planner.sweep(planner.read(overrides))

    (tmp_path / "fit.py").touch()
    with contextlib.chdir(tmp_path), globals_kept():
        yield plan


@pytest.mark.parametrize(
    ("command", "overrides", "cause"),
    [
        ("no-such-program {a}", "a=1", "no program no-such-program"),
        ("sh nope.sh", "", "no nope.sh"),
        ("sh {algo}.py", "algo=fit,nope", "no nope.py"),
        ("fit.py", "", "interpreter before it"),
        ("sh fit.py {rate}", "", "{rate} has no value"),
        ("sh fit.py {rate}", "rate=1 momentum=0,1", "does not use momentum"),
        ("sh fit.py {rate}", "rate=1 +momentum=0", "does not use momentum"),
        ("sh fit.py", "seed=0,1", "does not use seed"),
        ("sh fit.py {hardware}", "", "key of the name hardware"),
        ("command: sh fit.py\nconfig: {rate: 1}", "", "does not use rate"),
        ("command: sh fit.py\nseeds: range(3)", "", "does not use seed"),
        ("command: sh fit.py\nread: 'loss (?P<loss>'", "", "no regular expression"),
        ("command: sh fit.py\nread: 'loss (.*)'", "", "names no metric"),
        ("command: sh fit.py > log.txt", "", "no shell"),
        ("command: sh fit.py\nmetrics: loss", "", "metrics is not one of"),
        ("config: {}", "", "lacks `command`"),
        ("command: [", "", "fit.study.yaml"),
    ],
)
def test_bad_input_is_refused_with_its_cause(planned, command, overrides, cause):
    with pytest.raises(InputError, match=cause):
        planned(command, *overrides.split())


def test_seeds_are_planned_only_where_the_command_takes_one(planned):
    assert [unit.seed for unit in planned("sh fit.py {seed}").units] == [0, 1, 2, 3, 4]
    assert [unit.seed for unit in planned("sh fit.py").units] == [0]
    through_a_key = "command: sh fit.py {name}\nconfig: {name: 'run-${seed}'}\nseeds: [3, 4]"
    assert [unit.cell.config["name"] for unit in planned(through_a_key).units] == ["run-3", "run-4"]


def test_a_file_and_a_line_give_the_same_units_and_other_words_give_others(planned):
    def ids(*arguments):
        return [unit.id for unit in planned(*arguments).units]

    line = ids("sh fit.py {rate}", "rate=0.1")
    assert ids("command: sh   fit.py {rate}\nconfig: {rate: 1e-1}") == line
    assert ids("sh fit.py {rate} --epochs 2", "rate=0.1") != line


def test_a_key_of_the_commands_keeps_the_name_of_a_launchers(planned):
    sweep = planned("sh fit.py {workers} {output_dir} {lambda}", "workers=7", "output_dir=a,b", "lambda=1")
    assert [unit.cell.config["output_dir"] for unit in sweep.units] == ["a", "b"]
    assert (sweep.options.workers, sweep.options.output_dir) == (None, "outputs")


def test_the_program_gets_the_words_that_a_shell_would_give_it_and_no_secret_is_stored(lab):
    lab.write("echo.py", ECHO)
    lab.env["HF_TOKEN"] = token = "hf_" + "aB3x" * 9
    program = (sys.executable, "echo.py", "{folder}", "--note={note}", "${HOME}", "--token", token, "{seed}")
    lab.run("replab", "sweep", "note='a b; touch c'", "seed=3", "mlflow=false", "--", *program)
    [attempt] = lab.evidence("echo").attempts
    assert json.loads(attempt.read("argv.json")) == ["--note=a b; touch c", "${HOME}", "--token", token, "3"]
    stored = lab.files("echo/**/*")
    assert [path.name for path, content in stored.items() if token.encode() in content] == ["argv.json"]


def test_the_example_gives_the_numbers_of_plain_runs_and_its_lock_covers_the_script(lab):
    lab.example("fit")
    lab.env["PATH"] = f"{Path(sys.executable).parent}:{lab.env['PATH']}"
    lab.run("replab", "lock", "fit.study.yaml")
    assert "supported" in lab.run("replab", "run", "fit.study.yaml", "mlflow=false")
    attempt = lab.evidence("fit").attempts[-1]
    plain = ["python", "fit.py", "--lr", str(attempt.unit.config["lr"]), "--seed", str(attempt.unit.seed)]
    printed = subprocess.check_output(plain, cwd=lab.path, env=lab.env, text=True)
    assert attempt.metrics["loss"] == float(printed.split()[-1])
    assert "are equal" in lab.run("replab", "rerun", attempt.id)
    lab.edit("fit.py", "weight = 0.0", "weight = 1.0")
    assert "replab lock fit.study.yaml --amend" in lab.run("replab", "run", "fit.study.yaml", code=2)


def test_a_program_that_fails_gives_its_own_cause(lab):
    lab.write("bad.py", "raise ValueError('no such layer')")
    printed = lab.run("replab", "sweep", "mlflow=false", "--", sys.executable, "bad.py", code=1)
    assert "exit code 1: ValueError: no such layer" in printed


def test_another_pattern_outdates_the_results(lab):
    for name in ("a", "b"):
        lab.run("replab", "sweep", "mlflow=false", "--read", rf"{name}=(?P<x>\d)", "--", "echo", "a=1", "b=2")
    assert [attempt.metrics for attempt in lab.evidence("echo").all_results] == [{"x": 2}]
