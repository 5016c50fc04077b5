"""What a batch ran on, as detected and never as configured."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

from replab.launchers.units import Config

#: A checkout, or the folder that the wheel was installed into.
ROOT = Path(__file__).parents[2]
PACKAGES = ("chebyshev_exp", "dyck_exp", "hydra_plugins/replab_launcher", "replab")
COMMIT_STAMP = "replab/COMMIT"


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Not every Slurm confines a job to the cores that it was given.
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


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


def package_versions() -> dict[str, str]:
    requirements = [line for line in metadata.requires("replab") or [] if "extra ==" not in line]
    names = ["replab", *(re.split(r"[^\w-]", line)[0] for line in requirements)]
    return {name: metadata.version(name) for name in names}


def detect() -> Config:
    code = hashlib.sha256()
    for path in source_files():
        code.update(path.relative_to(ROOT).as_posix().encode() + path.read_bytes())
    return {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _cpu_model(),
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "gpus": _output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).splitlines(),
        "slurm_job": os.environ.get("SLURM_JOB_ID", ""),
        # The Hugging Face Jobs service sets both variables; other schedulers also set JOB_ID.
        "hf_job": os.environ.get("JOB_ID", "") if "ACCELERATOR" in os.environ else "",
        "git_commit": git_commit(),
        "code_sha256": code.hexdigest(),
        "packages": package_versions(),
    }


def describe_hardware(environment: Config) -> str:
    return ", ".join([f"{environment['cpu']} ({environment['cores']} cores)", *environment["gpus"]])


def _cpu_model() -> str:
    if platform.system() == "Darwin":
        return _output(["sysctl", "-n", "machdep.cpu.brand_string"])
    match = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def _output(command: list[str]) -> str:
    if not shutil.which(command[0]):
        return ""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.strip() if result.returncode == 0 else ""
