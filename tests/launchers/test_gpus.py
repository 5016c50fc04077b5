"""Which GPUs a unit sees. A stand-in lists them; `tests/gpu` has the tests that need a real one."""

import json
import re
from types import SimpleNamespace

import pytest

from replab.launchers.evidence.plan import Execution, Plan
from replab.launchers.execution import hardware
from replab.launchers.execution.local.placement import Placement
from replab.launchers.model.errors import InputError
from replab.launchers.model.options import About
from replab.launchers.model.units import Cell, Delivery, Unit
from replab.launchers.provenance.environment import Gpu, amd_gpus, nvidia_gpus

FOUR = [Gpu(str(index), "NVIDIA A100", "550.54", f"GPU-{index}abc") for index in range(4)]
VISIBLE = "CUDA_VISIBLE_DEVICES"
#: A unit's variable is left as the launch has it.
SAME = None


@pytest.fixture
def machine(monkeypatch):
    def with_gpus(gpus=FOUR, **variables):
        for name in (VISIBLE, "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM_JOB_ID"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(hardware, "sys", SimpleNamespace(modules={}))  # Another test may have loaded torch.
        monkeypatch.setattr(hardware, "installed_gpus", lambda: gpus)
        monkeypatch.setattr("replab.launchers.execution.local.placement.usable_cores", lambda: 3)

    return with_gpus


def plan(kind, device=None, env_set=None, **execution):
    delivery = Delivery(
        variables={} if env_set is None else {VISIBLE: env_set},
        application_device=(device or "cpu") if kind == "application" else "",
        device_named=device is not None,
    )
    cell = Cell({}, {"hardware": {"name": device or "cpu", "device": device or "cpu"}}, delivery=delivery)
    about = About(read=() if kind == "command" else None)
    return Plan("s", "", [Unit(cell, 0), Unit(cell, 1)], execution=Execution(**execution), about=about)


def at_once(plan):
    """The variables of each unit that would run side by side."""
    hardware.require_hardware(plan)
    placement, [cell], running = Placement(plan), plan.cells, []
    while len(running) < placement.workers:
        if (gpus := placement.choose(cell, (gpu for taken in running for gpu in taken))) is None:
            break
        running.append(gpus)
    return [placement.variables(cell, gpus) for gpus in running]


@pytest.mark.parametrize(
    ("asked", "seen"),
    [
        (plan("application"), [SAME]),
        (plan("command"), [SAME]),
        (plan("application", workers=2), [SAME] * 2),
        (plan("function"), [SAME] * 3),
        (plan("function", "cpu"), [""] * 3),
        (plan("application", "cpu"), [""] * 3),
        (plan("function", "cuda"), ["0", "1", "2", "3"]),
        (plan("application", "cuda", gpus=2), ["0,1", "2,3"]),
        (plan("function", gpus=3), ["0,1,2"]),
        (plan("application", "cuda", gpus=2, units_per_gpu=2), ["0,1", "2,3"] * 2),
        (plan("function", "cuda", workers=6), ["0", "1", "2", "3", "0", "1"]),
        (plan("application", env_set="2"), ["2"]),
        (plan("function", "cuda", env_set="1,2", units_per_gpu=2), ["1,2"] * 2),
    ],
)
def test_what_units_see_on_four_gpus(machine, asked, seen):
    machine()
    assert [variables.get(VISIBLE) for variables in at_once(asked)] == seen


@pytest.mark.parametrize(
    ("gpus", "variables", "seen"),
    [
        (FOUR, {VISIBLE: "3, 1,-1,0"}, ["3", "1"]),
        (FOUR, {VISIBLE: "GPU-2a,GPU-0abc"}, ["GPU-2a", "GPU-0abc"]),
        ([gpu._replace(is_amd=True) for gpu in FOUR], {"ROCR_VISIBLE_DEVICES": "2,3"}, ["0", "1"]),
        ([], {VISIBLE: "0,1", "SLURM_JOB_ID": "7"}, ["0", "1"]),
    ],
)
def test_units_get_only_what_the_launch_sees(machine, gpus, variables, seen):
    machine(gpus, **variables)
    assert [variables[VISIBLE] for variables in at_once(plan("function", "cuda"))] == seen


def test_without_a_gpu_an_application_goes_by_the_cores(machine):
    machine([], **{VISIBLE: "0"})
    assert at_once(plan("application")) == [{}] * 3
    assert not Placement(plan("application")).advice


@pytest.mark.parametrize(
    ("gpus", "variables", "asked", "message"),
    [
        (FOUR, {VISIBLE: "0,7"}, plan("application"), "=0,7 names a GPU that is not here"),
        (FOUR, {}, plan("application", env_set="4"), "=4 names a GPU that is not here"),
        ([], {VISIBLE: "0"}, plan("application", "cuda"), "no GPU is visible"),
        (FOUR, {VISIBLE: ""}, plan("function", "cuda"), "no CUDA device"),
        (FOUR, {}, plan("function", gpus=5), "gpus=5, but"),
        (FOUR, {}, plan("function", "cpu", gpus=1), "does not go with"),
        (FOUR, {}, plan("function", env_set="0", gpus=2), "names 1"),
    ],
)
def test_gpus_that_are_not_there_are_refused(machine, gpus, variables, asked, message):
    machine(gpus, **variables)
    with pytest.raises(InputError, match=re.escape(message)):
        hardware.require_hardware(asked)


@pytest.mark.parametrize(
    ("asked", "preallocates"),
    [
        (plan("function", "cuda"), None),
        (plan("function", "cuda", units_per_gpu=2), "false"),
        (plan("function"), "false"),
    ],
)
def test_jax_does_not_preallocate_on_a_gpu_that_units_share(machine, asked, preallocates):
    machine()
    assert at_once(asked)[0].get("XLA_PYTHON_CLIENT_PREALLOCATE") == preallocates


def test_a_split_gpu_counts_as_its_slices():
    table = "NVIDIA A100, 550.54, GPU-aa, Enabled\nTesla T4, 550.54, GPU-bb, [N/A]"
    listing = """GPU 0: NVIDIA A100 (UUID: GPU-aa)
  MIG 3g.20gb     Device  0: (UUID: MIG-11)
  MIG 1g.5gb      Device  1: (UUID: MIG-22)
GPU 1: Tesla T4 (UUID: GPU-bb)"""
    assert [gpu[:2] for gpu in nvidia_gpus(table, listing)] == [
        ("MIG-11", "NVIDIA A100 MIG 3g.20gb"),
        ("MIG-22", "NVIDIA A100 MIG 1g.5gb"),
        ("1", "Tesla T4"),
    ]


def test_amds_gpus_are_counted():
    cards = {
        "card0": {"Card series": "MI250X"},
        "card1": {"Card Series": "MI300X"},
        "system": {"Driver version": "6.7"},
    }
    found = amd_gpus(f"WARNING: a line before it\n{json.dumps(cards)}")
    assert [gpu[:3] for gpu in found] == [("0", "MI250X", "6.7"), ("1", "MI300X", "6.7")]


def test_an_application_sees_all_gpus_and_they_are_part_of_its_machine(lab):
    lab.pretend_gpus("NVIDIA H100", "NVIDIA H100")
    lab.write(
        "app.py",
        """
        import os, hydra
        hydra.main(version_base=None)(lambda config: print(os.environ.get("CUDA_VISIBLE_DEVICES")))()
        """,
    )
    sweep = ("app.py", "-m", "hydra/launcher=replab", "hydra.launcher.mlflow=false")
    assert "hydra.launcher.gpus=1" in lab.run(*sweep, "+seed=0,1")
    lab.run(*sweep, "+seed=2", "hydra.launcher.gpus=1")
    lab.run(*sweep, "+seed=3", "hydra.launcher.device=cpu")
    assert [(attempt.read("stdout.txt"), attempt.machine["gpu"]) for attempt in lab.evidence("app").attempts] == [
        *[(b"None\n", "2 × NVIDIA H100, driver 550.54")] * 2,
        (b"0\n", "NVIDIA H100, driver 550.54"),
        (b"\n", ""),
    ]
