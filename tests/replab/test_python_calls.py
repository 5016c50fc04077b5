"""Sweeps from Python and from a notebook, the foreground, and studies that need others."""

import subprocess
import sys

import pytest

import replab
from lab import wait_until

CELL = """
import dataclasses, pathlib, time
import replab

BONUS = {bonus}

@dataclasses.dataclass
class Config:
    hidden: list[int] = dataclasses.field(default_factory=list)
    rates: dict[int, float] = dataclasses.field(default_factory=lambda: {{1: 1.0}})
    text: str = ""

def size(config):
    return sum(config.hidden) + sum(config.rates) + len(config.text) + {extra}

@replab.study(Config)
def cell(config, run):
    while run.seed == 9 and pathlib.Path("hang").exists():
        pathlib.Path("hanging").touch()
        time.sleep(0.05)
    return {{"size": size(config) + BONUS}}
"""
SWEEP = "cell.sweep(hidden=[[4, 4], [1]], rates={2: 0.5}, text='a,${b}', seed=0, mlflow=False%s)['size'].tolist()"


def test_a_script_without_a_guard_sweeps_and_gets_errors_as_exceptions(lab):
    calls = f"""
print({SWEEP % ""})
try:
    cell.sweep(hiden=[1])
except replab.InputError as error:
    print("refused", "hiden" in str(error))
print(cell.sweep(text="abc", seed=0, foreground=True)["size"].tolist(), len(replab.load_runs()))
"""
    lab.write("script.py", CELL.format(bonus=100, extra=0) + calls)
    assert lab.run("script.py").splitlines()[-3:] == ["[116.0, 109.0]", "refused True", "[104.0] 2"]


@pytest.mark.slow
def test_a_study_in_a_notebooks_cell_is_tied_to_its_code_and_its_globals(lab):
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel(cwd=str(lab.path), env=lab.env)

    def run(code, meanwhile=lambda: None):
        sent = client.execute("", user_expressions={"value": code}) if "\n" not in code else client.execute(code)
        meanwhile()
        while (reply := client.get_shell_msg(timeout=300))["parent_header"]["msg_id"] != sent:
            pass
        value = reply["content"].get("user_expressions", {}).get("value", reply["content"])
        return value["data"]["text/plain"] if "data" in value else f"{value.get('ename')}: {value.get('evalue')}"

    try:
        run(CELL.format(bonus=100, extra=0))
        assert run(SWEEP % "") == "[116.0, 109.0]"
        run("# A comment is no change." + CELL.format(bonus=100, extra=0))
        assert run(SWEEP % "") == "[116.0, 109.0]" and len(lab.evidence("cell").attempts) == 2
        run(CELL.format(bonus=200, extra=0))
        assert run(SWEEP % "") == "[216.0, 209.0]"
        run(CELL.format(bonus=100, extra=1))
        assert run(SWEEP % "") == "[117.0, 110.0]"

        lab.write("joblib.py", "OWN = 7")  # In a notebook it shadows the installed library.
        run("@replab.study(Config)\ndef near(config, run):\n    import joblib\n    return joblib.OWN")
        assert run("near.sweep(seed=0, mlflow=False)['value'].tolist()") == "[7.0]"

        lab.arm("hang")
        call = "cell.sweep(seed=[8, 9], workers=1, mlflow=False)"
        stopped = run(f"{call}\n", lambda: wait_until((lab.path / "hanging").exists) and kernel.interrupt_kernel())
        lab.disarm("hang")
        assert "KeyboardInterrupt" in stopped and run(f"len({call})") == "2"
        later = [(a.unit.seed, a.status) for a in lab.evidence("cell").attempts if a.unit.seed]
        assert later == [(8, "succeeded"), (9, "interrupted"), (9, "succeeded")]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


@pytest.mark.parametrize("launcher", [(), ("-m", "cProfile"), ("-m", "pdb", "-c", "continue")])
def test_the_foreground_has_the_terminal_and_stores_nothing(lab, launcher):
    lab.study("doubled = 2 * config.gain\nbreakpoint()\nreturn {'score': doubled}")
    command = [sys.executable, *launcher, "mine.py", "gain=21", "seed=0", "foreground=true"]
    done = subprocess.run(command, cwd=lab.path, env=lab.env, input="p doubled\nc\n", capture_output=True, text=True)
    assert "(Pdb) 42.0" in done.stdout and "{'score': 42.0}" in done.stdout and not lab.outputs.exists()


def test_the_foreground_keeps_an_errors_traceback_and_takes_one_unit(lab):
    sweep = lab.study("open('no such file')")
    assert "name one seed" in sweep("foreground=true", code=2)
    command = [sys.executable, "mine.py", "seed=0", "foreground=true"]
    assert "in mine" in subprocess.run(command, cwd=lab.path, env=lab.env, capture_output=True, text=True).stderr


BASE = """
import dataclasses, pathlib, replab

@dataclasses.dataclass
class Config:
    size: int = 2

@replab.study(Config)
def base(config, run):
    assert not pathlib.Path(f"fault-{run.seed}").exists(), "it broke"
    (run.folder / "weights.txt").write_text(str(config.size * 10 + run.seed))
    return {"size": config.size}

if __name__ == "__main__":
    base()
"""


def test_upstream_units_run_first_and_once_and_their_failure_is_named(lab):
    lab.write("base.py", BASE)
    body = (
        "found = run.upstream['base']\nreturn int((found.folder / 'weights.txt').read_text()) + found.metrics['size']"
    )
    sweep = lab.study(body, options="seeds=range(2), needs=lambda config: {'base': base.unit(size=3)}")
    lab.edit("mine.py", "import replab", "import replab\nfrom base import base")
    assert "4 to run" in sweep("gain=1,2", "dry_run=true") and not lab.outputs.exists()
    lab.arm("fault-1")
    output = sweep("gain=1,2", code=1)
    assert "it broke" in output and "2 succeeded, 2 missing" in output
    lab.disarm("fault-1")
    sweep("gain=1,2", "retry=true")
    assert sorted(replab.load_runs(lab.outputs, "mine")["value"]) == [33, 33, 34, 34]
    assert len(lab.evidence("base").attempts) == 3

    lab.run("base.py", "mlflow=false", "size=3", "seed=0", "force=true")
    assert "upstream result base changed. Running 2" in sweep("gain=1,2")


def test_a_circle_of_needs_is_refused(lab):
    sweep = lab.study("return 1", options="needs=lambda config: {'other': mine.unit(gain=1 - config.gain)}")
    assert "circle" in sweep("seed=0", code=2) and not lab.outputs.exists()


def test_two_studies_of_one_script_both_run_as_that_script(lab):
    needs = "needs=lambda config: {'base': base.unit()}"
    sweep = lab.study("return run.upstream['base'].metrics['drawn']", options=needs)
    base = "import random\nrandom.seed(0)\n@replab.study(Config)\ndef base(*_): return {'drawn': random.random()}\n"
    lab.edit("mine.py", "@replab.study(Config, needs", f"{base}@replab.study(Config, needs")
    sweep("seed=0")
    assert lab.evidence("mine").attempts[0].metrics == {"value": __import__("random").Random(0).random()}
