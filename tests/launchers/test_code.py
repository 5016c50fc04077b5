"""Results are tied to their code and their kind of machine."""

import os

import pytest

from lab import Lab
from replab.launchers.provenance import environment, machine
from replab.launchers.provenance.tree import Tree, digests

SOURCE = "def f(x):\n    return x + 1\n"


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ('"""Module."""\n# note\ndef f( x ):\r\n\t"""Adds."""\r\n\treturn (x\n + 1)  # one', True),
        ("\ufeff" + SOURCE, True),
        (SOURCE.replace("1", "1.0"), False),
        (SOURCE.replace("1", "True"), False),
        (SOURCE.replace("+", "-"), False),
        (SOURCE + "(", False),
    ],
)
def test_only_meaning_is_a_change(other, same):
    assert (digests(other.encode())["fingerprint"] == digests(SOURCE.encode())["fingerprint"]) == same


@pytest.fixture
def sweep(lab):
    lab.write("helper.py", "FACTOR = 2\n")
    sweep = lab.study("from helper import FACTOR\nreturn {'score': FACTOR * run.seed + FACTOR}")
    sweep()
    return sweep


def counted(lab):
    return [(row["score"], row["mixed_code"]) for row in lab.table(study="mine") if row["counted"] == "true"]


def test_a_comment_is_no_change_and_each_version_is_stored_once(lab, sweep):
    lab.edit("helper.py", "2\n", "2  # why\n")
    assert "other code" not in sweep("seed=range(0,3)")
    assert counted(lab) == [(f"{score}.0", "false") for score in (2, 4, 6)]
    stored = list(lab.files("mine/runs/raw/*/code/*").values())
    assert len(stored) == len(set(stored)) == 3
    assert b"FACTOR = 2\n" in stored


def test_kept_code_is_mixed_until_it_is_run_again(lab, sweep):
    first, before = lab.evidence("mine").attempts[0], (lab.path / "helper.py").stat()
    lab.edit("helper.py", "2", "3")
    os.utime(lab.path / "helper.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "3 to run" in sweep("seed=range(0,3)", "dry_run=true")
    assert "although helper.py changed" in sweep("seed=range(0,3)", "code=keep")
    assert counted(lab) == [("2.0", "true"), ("4.0", "true"), ("9.0", "true")]
    assert "mixed" in lab.run("replab", "compare")

    assert "2 to run" in sweep("seed=range(0,3)", "code=rerun")
    assert "0 to run" in sweep("seed=range(0,3)", "code=rerun")
    assert counted(lab) == [("3.0", "false"), ("6.0", "false"), ("9.0", "false")]

    latest, tables = lab.evidence("mine").result_of(first.unit), lab.files("mine/runs/tables/*")
    difference = lab.run("replab", "diff", first.id[:8], latest.id)
    assert "-FACTOR = 2\n+FACTOR = 3" in difference and "2.0 → 3.0" in difference and "config: the same" in difference
    assert first.code["helper.py"]["fingerprint"] in lab.run("replab", "show", first.id[:8])
    assert "start with" in lab.run("replab", "show", "", code=2)
    for name in ("mine.py", "helper.py"):
        (lab.path / name).unlink()
    assert "metrics are equal" in lab.run("replab", "rerun", first.id)
    assert lab.files("mine/runs/tables/*") == tables
    lab.run("replab", "verify")


def test_a_repetition_on_another_kind_of_machine_says_so(lab):
    sweep = lab.study("import numpy\nreturn len(subprocess.getoutput('echo $ONEDNN_MAX_CPU_ISA'))")
    lab.env.pop("ONEDNN_MAX_CPU_ISA", None)
    sweep("seed=0")
    [attempt] = lab.evidence("mine").attempts
    assert attempt.machine["cpu"] == machine.cpu()["cpu"] and {"instruction_sets", "variables"} < set(attempt.machine)
    lab.env["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    assert "different on another kind of machine" in lab.run("replab", "rerun", attempt.id, code=1)
    assert "than its pair" in sweep("seed=0", "gain=1,2")
    assert "2 kinds of CPU" in lab.run("replab", "compare")


def test_the_kernels_on_record_are_the_libraries_own_choice():
    import numpy  # noqa: F401
    import threadpoolctl
    import torch

    kind = machine.observe()
    cores = {library["architecture"] for library in threadpoolctl.threadpool_info() if "architecture" in library}
    assert set(kind.get("openblas", "").split()) == cores
    assert kind["torch"] == torch.backends.cpu.get_cpu_capability()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}, [2]),
        (
            "3:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [1],
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_a_containers_quota_bounds_the_workers(tmp_path, membership, files, cores):
    for name, text in {"cgroup": membership, **files}.items():
        Lab(tmp_path).write(name, text)
    assert list(environment._quotas(tmp_path, tmp_path / "cgroup")) == cores


def test_a_disk_that_ignores_case_locks_a_module_by_its_own_spelling(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").write_text("from models.model import Model")
    (tmp_path / "models/model.py").write_text("class Model: ...")
    (tmp_path / "train.py").write_text("from models import Model")
    present = {str(path).lower() for path in tmp_path.rglob("*.py")}
    monkeypatch.setattr("os.path.isfile", lambda path: str(path).lower() in present)
    assert list(Tree([str(tmp_path)], []).reached_from(["train.py"])) == [
        "models/__init__.py",
        "models/model.py",
        "train.py",
    ]
