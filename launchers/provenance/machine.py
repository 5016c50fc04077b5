"""What decides rounding: the CPU, the kernels that the numerical libraries chose on it, and any GPU."""

import ctypes
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from itertools import combinations
from pathlib import Path

MachineKind = dict[str, str]

INSTRUCTION_SETS = re.compile(r"avx.*|amx.*|fma|f16c|sse4_2|asimd.*|sve.*|bf16|i8mm")
#: These make a library choose other kernels than the CPU's best.
KERNEL_VARIABLES = re.compile(
    r"(ONEDNN|DNNL)_(MAX_CPU_ISA|CPU_ISA_HINTS|DEFAULT_FPMATH_MODE)|MKL_(ENABLE_INSTRUCTIONS|CBWR)|OPENBLAS_CORETYPE"
    r"|ATEN_CPU_CAPABILITY|NPY_(DIS|EN)ABLE_CPU_FEATURES|NUMBA_CPU_(NAME|FEATURES)|GLIBC_TUNABLES"
)
NUMERICAL_MODULES = ("numpy", "scipy.linalg", "torch")
#: In a unit's process, one of these variables describes its GPUs: those that it was given, or those that it only sees.
GIVEN_GPUS, SEEN_GPUS = "REPLAB_GIVEN_GPUS", "REPLAB_SEEN_GPUS"


@cache
def cpu() -> MachineKind:
    """`cpu` has the family and model, since a cloud gives every generation of a CPU one name."""
    if platform.system() == "Darwin":
        name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        return {"cpu": name, "instruction_sets": platform.machine()}
    with Path("/proc/cpuinfo").open() as file:
        found = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", file.read(8192).partition("\n\n")[0]))
    numbers = [found[key] for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in found]
    flags = found.get("flags", found.get("Features", "")).split()
    return {
        "cpu": f"{found.get('model name', platform.machine())} (model {'/'.join(numbers)})",
        "instruction_sets": " ".join(sorted(filter(INSTRUCTION_SETS.fullmatch, flags))),
    }


def before_loading() -> MachineKind:
    """The part of this machine's kind that is known without any library."""
    settings = sorted(f"{name}={value}" for name, value in os.environ.items() if KERNEL_VARIABLES.fullmatch(name))
    return cpu() | {"variables": " ".join(settings)}


def observe() -> MachineKind:
    """This process's kind of machine. It names the kernels of those libraries that are loaded."""
    kernels = _kernels(tuple(name for name in NUMERICAL_MODULES if name in sys.modules))
    return before_loading() | kernels | {"gpu": _gpus()}


def _gpus() -> str:
    if SEEN_GPUS in os.environ and _has_used_a_gpu():
        return os.environ[SEEN_GPUS]
    return os.environ.get(GIVEN_GPUS, "")


def _has_used_a_gpu() -> bool:
    """Every framework computes in a GPU's primary context. torch also knows of AMD's GPUs."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    count, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))  # It fails, and leaves 0, if nothing has initialised the driver.
    for device in range(count.value):
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
        if is_active.value:
            return True
    return False


@cache
def _kernels(loaded: tuple[str, ...]) -> MachineKind:
    if not loaded:
        return {}
    from threadpoolctl import threadpool_info

    cores = sorted({library["architecture"] for library in threadpool_info() if library.get("architecture")})
    kernels = {"openblas": " ".join(cores)} if cores else {}
    if "torch" in loaded:
        torch = sys.modules["torch"]
        kernels["torch"] = torch.backends.cpu.get_cpu_capability()
        if torch.backends.mkldnn.is_available():
            # oneDNN does not name its choice: it takes the best of `instruction_sets` that this limit allows.
            limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "ALL"
            kernels["onednn"] = (
                f"up to {limit}, {'with' if torch.ops.mkldnn._is_mkldnn_bf16_supported() else 'no'} bf16"
            )
    return kernels


def differences(one: MachineKind, other: MachineKind) -> list[str]:
    """A library that only one of two attempts loaded makes no difference."""
    return [
        f"{key} {one[key] or 'none'} against {other[key] or 'none'}"
        for key in one
        if other.get(key, one[key]) != one[key]
    ]


def mixed(kinds: Iterable[MachineKind]) -> bool:
    distinct = {tuple(kind.items()): kind for kind in kinds}
    return any(differences(*pair) for pair in combinations(distinct.values(), 2))


def describe(kind: MachineKind) -> str:
    sets = kind.get("instruction_sets", "").split()
    widest = [name for name in ("amx_bf16", "avx512_bf16", "avx512f", "avx2", "sve") if name in sets][:1]
    chosen = [f"{key} {value}" for key, value in kind.items() if value and key not in ("cpu", "instruction_sets")]
    return "; ".join([kind["cpu"], *widest, *chosen]) if kind else ""
