"""Whether the hardware that was asked for is really there, and which GPUs the launch sees."""

import os
import sys
from collections.abc import Iterable
from itertools import takewhile

from replab.launchers.evidence.plan import Execution, Plan
from replab.launchers.model.errors import InputError, require
from replab.launchers.model.options import LONG_FORM
from replab.launchers.model.units import PLACEMENT, Cell
from replab.launchers.provenance.environment import Gpu, installed_gpus
from replab.launchers.provenance.installation import require_library

#: ROCm takes the first of these before all else, and the second in place of CUDA's variable.
ROCR_VISIBLE, HIP_VISIBLE = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


def gpus_per_unit(cell: Cell, execution: Execution) -> int:
    """How many GPUs each of a cell's units has to itself."""
    return execution.gpus or int(cell.computes_on == "cuda")


def hides_gpus(cell: Cell) -> bool:
    return cell.device == "cpu" and cell.delivery.device_named


def require_hardware(plan: Plan) -> None:
    """Raises InputError unless this machine has what the plan's units ask for."""
    require_devices(plan.cells)
    count = plan.execution.gpus
    for cell in plan.cells:
        pinned = pinned_gpus(cell)
        if hides_gpus(cell):
            require(not count, f"gpus={count} does not go with computing on the CPU: leave one of them out")
            require(not pinned, f"env_set.{PLACEMENT} does not go with computing on the CPU: leave one of them out")
        elif count and pinned is not None:
            require(len(pinned) == count, f"gpus={count}, but env_set.{PLACEMENT} names {len(pinned)}: leave one out")
        else:
            seen = len(visible_gpus())
            require(seen >= (count or 0), f"gpus={count}, but {seen or 'no'} GPUs are visible here")


def require_devices(cells: Iterable[Cell]) -> None:
    for cell in cells:
        if cell.device == "cpu":
            continue
        if cell.delivery.application_device:
            require(cell.device != "cuda" or visible_gpus(), f"{LONG_FORM}device=cuda: no GPU is visible")
        elif cell.device == "mps":
            _require_mps()
        else:
            _require_cuda(cell.config["hardware"]["name"])


def _require_mps() -> None:
    require_library("torch", "hardware=mps")
    import torch

    require(torch.backends.mps.is_available(), "hardware=mps: no MPS device is available; use hardware=cpu")
    require(torch.backends.mps.is_macos_or_newer(14, 0), "hardware=mps: bf16 on MPS needs macOS 14 or later")


def _require_cuda(name: str) -> None:
    require(visible_gpus(), f"hardware={name}: no CUDA device is available; use hardware=cpu")
    if torch := sys.modules.get("torch"):
        require(torch.cuda.is_available(), f"hardware={name}: torch finds no CUDA device; install a build with CUDA")
    for gpu in visible_gpus():
        fits = name == "cuda" or name.lower() in gpu.model.lower().replace("-", " ").split()
        require(fits, f"hardware={name}: the GPU here is {gpu.model}; use hardware=cuda")


def visible_gpus() -> list[Gpu]:
    """Those that the launch sees. It raises InputError if the machine has GPUs, and a variable names others."""
    variable = HIP_VISIBLE if HIP_VISIBLE in os.environ else PLACEMENT
    if variable in os.environ:
        return _named(variable, os.environ[variable], _reachable())
    return _reachable()


def pinned_gpus(cell: Cell) -> list[Gpu] | None:
    """Those that `env_set` gives a cell's units. None if it says nothing of them, or if there is no GPU."""
    names = cell.delivery.variables.get(PLACEMENT)
    if names is None or not (_reachable() or visible_gpus()):
        return None
    return _named(f"env_set.{PLACEMENT}", names, _reachable())


def _reachable() -> list[Gpu]:
    """Those that CUDA's variable chooses from."""
    if ROCR_VISIBLE not in os.environ or not any(gpu.is_amd for gpu in installed_gpus()):
        return installed_gpus()
    left = _named(ROCR_VISIBLE, os.environ[ROCR_VISIBLE], installed_gpus())
    return [gpu._replace(name=str(index)) for index, gpu in enumerate(left)]


def _named(variable: str, text: str, gpus: list[Gpu]) -> list[Gpu]:
    """A name is an index or the start of a UUID. As for CUDA, the list ends at -1."""
    words = (word.strip() for word in text.split(","))
    names = list(dict.fromkeys(takewhile(lambda name: name not in ("", "-1", "NoDevFiles"), words)))
    if not gpus:  # Slurm knows its GPUs, also on a node that has no tool to list them.
        return [Gpu(name, "a GPU of unknown model") for name in names] if "SLURM_JOB_ID" in os.environ else []
    found = []
    for name in names:
        fitting = [gpu for gpu in gpus if gpu.answers_to(name)]
        if not fitting:
            raise InputError(
                f"{variable}={text} names a GPU that is not here: there are {', '.join(gpu.name for gpu in gpus)}"
            )
        found.append(fitting[0]._replace(name=name))
    return found
