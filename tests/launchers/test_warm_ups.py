import psutil
import pytest

from replab.launchers.provenance.environment import usable_cores

STUDY = """
import dataclasses, os
from fault_study import FaultStudy
from replab.simd.jit import kernel

{}

def note(name, function):
    function()
    with open("calls", "a") as calls:
        print(os.getpid(), name, "compiled" if function.stats.cache_misses else "loaded", file=calls)

class Warmed(FaultStudy):
    def plan(self, config):
        return dataclasses.replace(super().plan(config), preload=[f"warmed:{{name}}" for name in "abc"])
"""
WARM_UP = """
@kernel
def kernel_{0}():
    return ord("{0}")

def {0}():
    note("{0}", kernel_{0})
"""


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_helpers_compile_each_kernel_once_and_only_when_the_cache_lacks_them(lab):
    lab.write("warmed/__init__.py", STUDY.format("".join(map(WARM_UP.format, "abc"))))
    lab.write("warmed/__main__.py", "from replab.packaged import main\nfrom warmed import Warmed\nmain(Warmed())")
    lab.env["NUMBA_CACHE_DIR"] = str(lab.path / "kernels")

    def calls(seed):
        lab.run("warmed", "-m", "mlflow=false", f"seed={seed}")
        lines = [line.split(maxsplit=1) for line in (lab.path / "calls").read_text().splitlines()]
        (lab.path / "calls").unlink()
        server = lines[0][0]
        return [call for pid, call in lines if pid == server], sorted(call for pid, call in lines if pid != server)

    assert calls(0) == (["a compiled", "b loaded", "c loaded"], ["b compiled", "c compiled"])
    assert calls(1) == (["a loaded", "b loaded", "c loaded"], [])


def write_study_with_a_warm_up(lab):
    warm_ups = "".join(f"def {name}(): print(os.environ.get('COLOUR'), file=open('seen', 'a'))\n" for name in "abc")
    lab.write("warmed/__init__.py", STUDY.format(warm_ups))
    lab.write("warmed/__main__.py", "from replab.packaged import main\nfrom warmed import Warmed\nmain(Warmed())")


def test_the_server_that_starts_during_planning_never_serves_another_environment(lab):
    write_study_with_a_warm_up(lab)
    lab.run("warmed", "-m", "mlflow=false", "seed=0", "+hydra.job.env_set.COLOUR=red")
    assert set((lab.path / "seen").read_text().split()) == {"red"}
    lab.run("warmed", "-m", "mlflow=false", "seed=1", "threads=2")
    assert lab.evidence().attempts[-1].facts["threads"] == "2"


@pytest.mark.parametrize(("override", "code"), [("dry_run=true", 0), ("nonsense=1", 2)])
def test_a_launch_that_runs_nothing_leaves_no_server(lab, override, code):
    write_study_with_a_warm_up(lab)
    lab.finish(lab.start("warmed", "-m", "mlflow=false", override), code)
    assert not [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(lab.path)]
