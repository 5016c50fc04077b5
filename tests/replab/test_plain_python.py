"""A unit gives what the same script gives in a new process of plain Python."""

import gzip
import json
import subprocess
import sys
import textwrap
from random import Random

import pytest

from lab import wait_until

#: Runs a script with `replab` replaced by a decorator that calls `function(Config(**overrides), run)`.
PLAINLY = """
import ast, json, pathlib, runpy, sys, types

def study(Config, **_):
    def decorate(function):
        def launch():
            given = {key: ast.literal_eval(text) for key, _, text in (word.partition("=") for word in sys.argv[1:])}
            run = types.SimpleNamespace(seed=given.pop("seed"), folder=pathlib.Path("plain"))
            run.folder.mkdir(exist_ok=True)
            print(json.dumps(function(Config(**given), run)))
        return launch
    return decorate

sys.modules["replab"] = types.SimpleNamespace(study=study)
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
FRAME = """
import dataclasses, os, pathlib, random, sys
import replab
{top}

@dataclasses.dataclass
class Config:
    way: int = 0

@replab.study(Config)
def mine(config, run):
{body}

if __name__ == "__main__":
    {guarded}
    mine()
"""
LIBRARIES = {
    "reads_env": "import os; COLOUR = os.environ.get('COLOUR', '')",
    "base": "SCALE = 1",
    "copies": "from base import SCALE",
    "seeds": "import random; random.seed(5)",
    "quiet": "",
    "counts_imports": "import os; PID = os.getpid()",
    "ticks": "import threading; THREAD = threading.Timer(99, print); THREAD.daemon = True; THREAD.start()",
}
SCRIPTS = {
    "state from the top of the script": {
        "top": "import numpy as np; random.seed(7); np.random.seed(3); SOURCE = open(__file__); COUNT = iter(range(9))",
        "body": "return {'a': len(SOURCE.read()), 'b': random.random(), 'c': np.random.rand(), 'd': next(COUNT)}",
    },
    "a variable that is set before an import": {
        "top": "os.environ['COLOUR'] = 'red'; import reads_env",
        "body": "return {'a': len(reads_env.COLOUR)}",
    },
    "the order of a set, and a patch before an import": {
        "top": "import base; base.SCALE = 3; import copies",
        "body": "return {'a': int(next(iter({str(n) for n in range(1000)}))), 'b': copies.SCALE}",
    },
    "an import that seeds": {"top": "import seeds", "body": "return {'a': random.random()}"},
    "set-up under the main guard": {
        "guarded": "GAIN = 5",
        "body": "return {__name__: GAIN, 'a': sys.argv[1:] == [f'way={config.way}', f'seed={run.seed}']}",
    },
    "a copy of the environment": {
        "top": "import copy; COPY = copy.deepcopy(os.environ); COPY['COLOUR'] = 'red'",
        "body": "return {'a': len(COPY.get('COLOUR'))}",
    },
    "a pool of processes": {
        "top": "import multiprocessing\ndef twice(x): return 2 * x",
        "body": "return {'a': sum(multiprocessing.get_context('spawn').Pool(1).map(twice, [run.seed, 1]))}",
    },
}


def write(lab, top="", body="", guarded="pass"):
    for name, text in LIBRARIES.items():
        lab.write(f"lib/site-packages/{name}.py", text)
    lab.env["PYTHONPATH"] += f":{lab.path}/lib/site-packages"
    (lab.path / "mine.py").write_text(FRAME.format(top=top, body=f"    {body}", guarded=guarded))
    return lambda *words, code=0: lab.run("mine.py", "-m", "mlflow=false", "workers=1", *words, code=code)


def metrics(lab):
    return {(a.unit.cell.settings["way"], a.unit.seed): a.metrics for a in lab.evidence("mine").attempts}


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_unit_gives_what_plain_python_gives(lab, name):
    write(lab, **SCRIPTS[name])("way=0,1", "seed=0,1")
    found = metrics(lab)
    assert len(found) == 4
    for (way, seed), ours in found.items():
        if name == "a pool of processes":  # Its children would import the real replab.
            assert ours == {"a": 2 * seed + 2}
            continue
        command = [sys.executable, "-c", PLAINLY, "mine.py", f"way={way}", f"seed={seed}"]
        env = lab.env | {"PYTHONHASHSEED": str(seed)}
        assert ours == json.loads(subprocess.check_output(command, cwd=lab.path, env=env))


@pytest.mark.parametrize(("overrides", "imports"), [((), 2), (("share_imports=false",), 4)])
def test_a_seeds_units_share_the_first_imports_and_no_unseeded_generator(lab, overrides, imports):
    body = "return {'pid': counts_imports.PID, 'a': np.random.rand(), 'b': random.random()}"
    write(lab, "import numpy.random, numpy as np, counts_imports", body)("way=0,1", "seed=0,1", *overrides)
    assert [len({ours[name] for ours in metrics(lab).values()}) for name in ("pid", "a", "b")] == [imports, 4, 4]
    assert [attempt.hash_seed for attempt in lab.evidence("mine").attempts] == [0, 0, 1, 1]


def test_an_imported_study_shares_the_imports_before_one_that_starts_a_thread(lab):
    write(lab, "import counts_imports, ticks", "return {'pid': counts_imports.PID, 'alive': ticks.THREAD.is_alive()}")
    lab.write("sweep.py", "from mine import mine; mine.sweep(way=[0, 1], seed=0, mlflow=False)")
    lab.run("sweep.py")
    one, other = metrics(lab).values()
    assert one == other
    assert one["alive"]


def test_a_unit_ends_as_python_does(lab):
    body = """global FILE; FILE = gzip.open(run.folder / 'left-open.gz', 'wt'); FILE.write('kept')
    threading.Timer(0.2, (run.folder / 'late').write_text, ['written']).start()
    return {'code': '0012', 'huge': '4e91234', 'one': np.array([0.5]), 'threads': int(os.environ['OMP_NUM_THREADS'])}"""
    write(lab, "import gzip, threading, numpy as np", body)("seed=0", "threads=2")
    [attempt] = lab.evidence("mine").attempts
    assert gzip.decompress(attempt.read("left-open.gz")) == b"kept" and attempt.read("late") == b"written"
    assert (attempt.metrics, attempt.facts) == ({"one": 0.5, "threads": 2}, {"code": "0012", "huge": "4e91234"})


def test_a_library_that_starts_the_script_again_starts_that_unit(lab):
    body = """if os.environ.get('RANK'): return (run.folder / 'rank').write_text(f'{config.way} {run.seed}')
    subprocess.run([sys.executable, *sys.argv], env=os.environ | {'RANK': '1'}, check=True, timeout=100); return 1"""
    write(lab, "import subprocess", body)("way=3", "seed=4,5")
    assert [attempt.read("rank") for attempt in lab.evidence("mine").attempts] == [b"3 4", b"3 5"]


def test_an_edit_during_a_sweep_does_not_reach_its_later_units(lab):
    lab.write("helper.py", "GAIN = 1")
    body = """pathlib.Path('started').touch()
    while not pathlib.Path('edited').exists(): time.sleep(0.02)
    import helper; return helper.GAIN + 100"""
    write(lab, "import time", body)
    process = lab.start("mine.py", "-m", "mlflow=false", "workers=1", "seed=0,1")
    wait_until((lab.path / "started").exists)
    lab.edit("helper.py", "1", "2"), lab.edit("mine.py", "100", "200"), lab.arm("edited")
    lab.finish(process)
    assert list(metrics(lab).values()) == [{"value": 101}] * 2


def test_env_set_is_part_of_the_identity_and_a_secret_is_not_stored(lab):
    body = "print(os.environ['API_TOKEN']); return len(os.environ['COLOUR'] + os.environ['API_TOKEN'])"
    sweep, variable = write(lab, body=body), "+hydra.job.env_set.{}".format
    sweep("seed=0", variable("COLOUR=red"), variable("API_TOKEN=made-up-0a1b2c3d4e5f6a7b"))
    same = variable("COLOUR=red"), variable("API_TOKEN=made-up-9z8y7x6w5v4u3t2s1"), variable("CUDA_VISIBLE_DEVICES=1")
    assert "0 to run" in sweep("seed=0", *same)
    assert "1 to run" in sweep("seed=0", variable("COLOUR=green"), variable("API_TOKEN=made-up-0a1b2c3d4e5f6a7b"))
    assert [attempt.metrics["value"] for attempt in lab.evidence("mine").attempts] == [27, 29]
    assert not [path for path, content in lab.files("**/*").items() if b"made-up" in content]


def test_a_sweep_resumes_under_another_hash_seed(lab):
    config = (
        "names: frozenset[str] = frozenset('abcdef')\nrates: dict = dataclasses.field(default_factory=lambda: {2: 1})"
    )
    sweep = lab.study("return len(config.names)", config)
    for hash_seed, tally in (("1", "2 to run"), ("2", "0 to run")):
        lab.env["PYTHONHASHSEED"] = hash_seed  # With that, the command gets an interpreter of its own.
        assert tally in (output := sweep()) and "changed" not in output


def test_what_the_top_of_the_script_does_to_its_process_happens_once_and_its_flags_count(lab):
    lab.write("inner/where.txt", "7")
    top = "os.chdir('inner'); os.environ['FLAGS'] = os.environ.get('FLAGS', '') + 'x'; SCALE = int(sys.argv.pop(1)[8:])"
    body = """logging.basicConfig(filename=run.folder / 'own.log'); logging.getLogger('mine').warning('noted')
    return SCALE * int(open('where.txt').read()) * len(os.environ['FLAGS'])"""
    write(lab, f"import logging; {top}", body)
    for scale in (2, 3):
        lab.run("mine.py", f"--scale={scale}", "seed=0", "mlflow=false", f"output_dir={lab.outputs}")
    assert [(a.metrics["value"], a.read("own.log")) for a in lab.evidence("mine").attempts] == [
        (value, b"WARNING:mine:noted\n") for value in (14, 21)
    ]


@pytest.mark.parametrize("script", [("mine.py",), ("-m", "mine")])
def test_the_flags_of_a_program_that_runs_the_script_are_not_the_scripts(lab, script):
    sweep = write(lab, "", "return {'words': len(sys.argv)}")
    sweep("seed=0")
    output = lab.run("cProfile", "-o", "times", *script, "-m", "mlflow=false", "seed=0,1")
    assert "1 skipped, 1 to run" in output and "changed" not in output
    assert [attempt.metrics["words"] for attempt in lab.evidence("mine").attempts] == [2, 2]


def test_loading_does_not_count_against_a_time_limit_and_a_failure_names_its_error(lab):
    sweep = write(lab, "import time; time.sleep(2.5)", "raise ValueError('the cause\\nSee the docs')")
    assert "exit code 1: ValueError: the cause" in sweep("seed=0", "time_limit=2", code=1)


@pytest.mark.parametrize("way", ["start the script", "import the study"])
def test_no_folder_shadows_a_library_where_it_would_not_in_python(lab, way):
    top = """import base
if os.path.abspath('vendor') not in sys.path: sys.path.insert(0, os.path.abspath('vendor'))
sys.path.append('extra'); import quiet, seeds, colorsys, only"""
    write(lab, top, "return {'own': sum(hasattr(module, 'OWN') for module in (base, quiet, seeds, colorsys, only))}")
    for name in ("base", "seeds", "extra/quiet", "extra/colorsys", "extra/only", "vendor/seeds"):
        lab.write(f"{name}.py", "OWN = True")
    (lab.path / "scripts").mkdir()
    (lab.path / "mine.py").rename(lab.path / "scripts/mine.py")
    lab.write("scripts/plain.py", "import mine; print(mine.mine(mine.Config(), None)['own'])")
    lab.write("scripts/sweep.py", "import mine; mine.mine.sweep(seed=[0, 1, 2], workers=1, mlflow=False)")
    command = ["mine.py", "-m", "seed=0,1,2", "workers=1", "mlflow=false"] if "start" in way else ["sweep.py"]
    plain, _ = (
        subprocess.check_output([sys.executable, f"scripts/{name}", *words], cwd=lab.path, env=lab.env)
        for name, *words in (["plain.py"], command)
    )
    assert int(plain) == 2 and list(metrics(lab).values()) == [{"own": 2}] * 3


def test_the_scripts_builtins_are_the_module(lab):
    write(lab, "__builtins__.GAIN = 3", "return GAIN")("seed=0")
    assert list(metrics(lab).values()) == [{"value": 3}]


def test_a_linked_script_imports_from_beside_its_target(lab):
    write(lab, "import helper", "return helper.GAIN")
    lab.write("helper.py", "GAIN = 1"), lab.write("trial/helper.py", "GAIN = 2")
    (lab.path / "trial/mine.py").symlink_to("../mine.py")
    sweep = ("trial/mine.py", "-m", "seed=0", "mlflow=false")
    lab.run(*sweep)
    assert list(metrics(lab).values()) == [{"value": 1}] and "changed" not in lab.run(*sweep)
    lab.edit("helper.py", "1", "3")
    assert "../helper.py changed" in lab.run(*sweep)


def test_a_script_may_put_a_tee_in_place_of_its_output(lab):
    top = """class Tee:
    def __init__(self, stream, path): self.stream, self.file = stream, open(path, 'a')
    def write(self, text): self.stream.write(text), self.file.write(text)
    def flush(self): pass
sys.stdout, sys.stderr = Tee(sys.stdout, 'out.log'), Tee(sys.stderr, 'err.log')"""
    write(lab, top, "print('to stdout'); print('to stderr', file=sys.stderr); return 1")
    command = [sys.executable, "mine.py", "seed=0", "mlflow=false"]
    assert b"1 succeeded" in subprocess.check_output(command, cwd=lab.path, env=lab.env)
    assert "1 succeeded" in (lab.path / "out.log").read_text()
    assert "to stdout" in (lab.path / "out.log").read_text() and "to stderr" in (lab.path / "err.log").read_text()


def test_files_that_a_class_or_a_library_holds_are_closed_too(lab):
    top = """import gzip, json
class Saver:
    def __del__(self): pathlib.Path('saved').write_text(json.dumps(1))"""
    body = """global SAVER; SAVER = Saver()
    Config.log, json.log = open('class.log', 'w'), gzip.open('library.gz', 'wt')
    return Config.log.write('one') + json.log.write('two')"""
    write(lab, top, body)("seed=0")
    found = [(lab.path / name).read_bytes() for name in ("saved", "class.log", "library.gz")]
    assert (*found[:2], gzip.decompress(found[2])) == (b"1", b"one", b"two")


INSTALLED = {
    "function": """
        import dataclasses, replab

        @replab.study(dataclasses.make_dataclass("Config", []))
        def train(config, run):
            return GAIN
        """,
    "application": """
        import hydra

        @hydra.main(version_base=None)
        def train(config):
            return GAIN
        """,
}
ENTRY = "def cli(): global GAIN; GAIN = 2; train()\nif __name__ == '__main__': cli()"


@pytest.mark.parametrize("kind", INSTALLED)
@pytest.mark.parametrize("place", ["src", "lib/site-packages"])
def test_a_command_that_pip_has_installed_starts_each_unit(lab, kind, place):
    lab.write(f"{place}/mine/__init__.py", "")
    lab.write(f"{place}/mine/train.py", textwrap.dedent(INSTALLED[kind]) + ENTRY)
    lab.write("bin/train", "import sys\nfrom mine.train import cli\nsys.exit(cli())")
    lab.env["PYTHONPATH"] += f":{lab.path / place}"
    words = ["seed=0"] if kind == "function" else ["hydra/launcher=replab"]
    command = [sys.executable, "bin/train", "-m", *words, "hydra.launcher.mlflow=false"]

    def launch():
        return subprocess.run(command, cwd=lab.path, env=lab.env, capture_output=True, text=True)

    assert "1 succeeded" in launch().stdout and launch().stdout.startswith("1 units planned, 1 skipped")
    [attempt] = lab.evidence("train").attempts
    assert attempt.metrics == {"value": 2} and attempt.batch.plan.command.startswith("train -m")
    lab.write(f"{place}/mine/train.protocol.yaml", "question: 7")
    assert "train.protocol.yaml" in lab.run("replab", "lock", "mine.train", code=2)
    lab.edit(f"{place}/mine/train.py", "GAIN = 2", "GAIN = 30")
    assert "mine/train.py changed" in launch().stdout


def test_set_up_counts_where_a_library_lies_between_the_script_and_its_launch(lab):
    top = """import click
@click.command(context_settings={'ignore_unknown_options': True})
@click.option('--start', type=int)
@click.argument('rest', nargs=-1)
def command(start, rest): random.seed(start); sys.argv[1:] = rest; mine()"""
    write(lab, top, "return random.random()", "command()")
    for start in (3, 4):
        lab.run("mine.py", f"--start={start}", "seed=0", "mlflow=false")
    assert [a.metrics["value"] for a in lab.evidence("mine").attempts] == [Random(start).random() for start in (3, 4)]


def test_a_unit_does_not_run_the_tests_again_that_launched_it(lab):
    top = """import unittest
class Tests(unittest.TestCase):
    def test_sweep(self):
        open('log', 'a').write('x'); sys.argv[1:] = ['seed=0', 'mlflow=false']; self.assertRaises(SystemExit, mine)"""
    write(lab, top, "return 1", "unittest.main()")
    lab.run("mine.py")
    assert (lab.path / "log").read_text() == "x" and list(metrics(lab).values()) == [{"value": 1}]


def test_a_project_may_have_its_own_statistics_py(lab):
    lab.write("statistics.py", "SHIFT = 3")
    lab.study("import statistics\nreturn run.seed * config.gain + statistics.SHIFT")("gain=1,2", "report=true")
    assert sorted(attempt.metrics["value"] for attempt in lab.evidence("mine").attempts) == [3, 3, 4, 5]
