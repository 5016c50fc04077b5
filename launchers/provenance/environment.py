"""What a batch ran on, as detected and never as configured."""

import contextlib
import hashlib
import json
import math
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from replab.launchers.model.environment import Environment
from replab.launchers.model.source import Source
from replab.launchers.provenance import machine
from replab.launchers.provenance.data import home_of
from replab.launchers.provenance.tree import ROOT

PACKAGES = ("chebyshev_exp", "dyck_exp", "hydra_plugins/replab_launcher", "replab")
COMMIT_STAMP = "replab/COMMIT"


class Gpu(NamedTuple):
    #: What `CUDA_VISIBLE_DEVICES` calls it: its index, or for a MIG slice its UUID.
    name: str
    model: str
    driver: str = ""
    uuid: str = ""
    #: For a MIG slice, the index of the GPU that it is part of.
    part_of: str = ""
    is_amd: bool = False

    def answers_to(self, name: str) -> bool:
        return name in (self.name, self.part_of) or (not name.isdigit() and self.uuid.startswith(name))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Not every Slurm confines a job to the cores that it was given.
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)), *_quotas())


def _quotas(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> Iterator[int]:
    """The cores' worth of time that a container, or any control group above this process, is allowed."""
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (Path(path), *Path(path).parents):
            with contextlib.suppress(OSError, ValueError):  # No limit is set there.
                texts = [(groups / controllers / folder.relative_to("/") / name).read_text() for name in names]
                quota, period = map(int, " ".join(texts).split())
                yield from [math.ceil(quota / period)] if quota > 0 else []


def source_files() -> list[Path]:
    files = (
        Path(folder, name)
        for package in PACKAGES
        for folder, _, names in os.walk(ROOT / package, followlinks=True)
        for name in names
    )
    return sorted(path for path in files if "__pycache__" not in path.parts and path != ROOT / COMMIT_STAMP)


def git_commit() -> str:
    """The commit of replab's own code, with `-dirty` if it was edited since."""
    if (ROOT / COMMIT_STAMP).exists():
        return (ROOT / COMMIT_STAMP).read_text().strip()
    describe = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return (_output(describe) if (ROOT / ".git").exists() else "") or "unknown"


def project_commit(folder: str) -> str:
    """The commit of the user's own repository, with `-dirty` if a tracked file was edited since. Empty without one."""
    # The first option keeps git from writing to the user's repository.
    status = _output(["git", "--no-optional-locks", "-C", folder, "status", "--porcelain=v2", "--branch", "-uno"])
    commit = re.search(r"^# branch.oid ([0-9a-f]+)$", status, re.MULTILINE)
    edited = any(not line.startswith("#") for line in status.splitlines())
    return commit[1] + "-dirty" * edited if commit else ""


@cache
def _own_version() -> tuple[str, str]:
    """The commit and the hash of replab's code. A process goes on running the code that it started with."""
    code = hashlib.sha256()
    for path in source_files():
        code.update(path.relative_to(ROOT).as_posix().encode() + path.read_bytes())
    return git_commit(), code.hexdigest()


def detect(source: Source | None = None) -> Environment:
    (commit, code), kind = _own_version(), machine.before_loading()
    return {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": kind["cpu"],
        "instruction_sets": kind["instruction_sets"],
        "variables": kind["variables"],
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "gpus": [gpu.model for gpu in installed_gpus()],
        "slurm_job": os.environ.get("SLURM_JOB_ID", ""),
        # The Hugging Face Jobs service sets both variables; other schedulers also set JOB_ID.
        "hf_job": os.environ.get("JOB_ID", "") if "ACCELERATOR" in os.environ else "",
        "git_commit": commit,
        "project_commit": project_commit(home_of(source) if source else "."),
        "code_sha256": code,
        "packages": installed_versions(),
    }


@cache
def installed_gpus() -> list[Gpu]:
    """As the tool of NVIDIA's or of AMD's driver lists them. A GPU that is split counts as its MIG slices."""
    table = _output(["nvidia-smi", "--query-gpu=name,driver_version,uuid,mig.mode.current", "--format=csv,noheader"])
    if table:
        return nvidia_gpus(table, _output(["nvidia-smi", "-L"]) if "Enabled" in table else "")
    return amd_gpus(_output(["rocm-smi", "--showproductname", "--showdriverversion", "--showuniqueid", "--json"]))


def nvidia_gpus(table: str, listing: str) -> list[Gpu]:
    """From a row for each GPU, and from the listing that shows each GPU's slices below it."""
    slices = dict(re.findall(r"(?m)^GPU (\d+): .*((?:\n +MIG .*)*)", listing))
    gpus = []
    for index, row in enumerate(table.splitlines()):
        model, driver, uuid, *_ = [*row.split(", "), "", ""]
        whole = Gpu(str(index), model, driver, uuid)
        parts = re.findall(r"(MIG \S+) .*\(UUID: (\S+)\)", slices.get(whole.name, ""))
        gpus += [Gpu(name, f"{model} {size}", driver, name, whole.name) for size, name in parts] or [whole]
    return gpus


def amd_gpus(listing: str) -> list[Gpu]:
    """From the JSON on the listing's last line. Its keys have other capitals in each version."""
    last_line = listing.rpartition("\n")[2]
    found = json.loads(last_line.lower() if last_line.startswith("{") else "{}")
    driver = found.get("system", {}).get("driver version", "")
    cards = [card for key, card in found.items() if key.startswith("card")]
    return [
        Gpu(str(index), card.get("card series", "AMD").upper(), driver, _amd_uuid(card), is_amd=True)
        for index, card in enumerate(cards)
    ]


def _amd_uuid(card: dict[str, str]) -> str:
    return "GPU-" + card.get("unique id", "").removeprefix("0x")


def installed_versions() -> dict[str, str]:
    """Of every package, from the names of the folders alone: reading their metadata would take a quarter second."""
    folders = (path.stem for entry in reversed(sys.path) for path in Path(entry).glob("*-*.dist-info"))
    return dict(sorted({name.lower().replace("_", "-"): v for name, v in (f.split("-", 1) for f in folders)}.items()))


def _output(command: list[str]) -> str:
    if not shutil.which(command[0]):
        return ""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.strip() if result.returncode == 0 else ""
