"""Whether the hardware that was asked for is really there, and how units share it."""

import os
from collections.abc import Iterable

from replab.launchers.model.errors import require
from replab.launchers.model.units import Cell
from replab.launchers.provenance.environment import gpus
from replab.launchers.provenance.installation import require_library


def require_devices(cells: Iterable[Cell]) -> None:
    for cell in cells:
        if cell.delivery.application_device:  # It may use any framework.
            require(cell.device != "cuda" or visible_gpus(), "hydra.launcher.device=cuda: no GPU is visible")
        elif cell.device != "cpu":
            _require_accelerator(cell.config["hardware"]["name"], cell.device)


def _require_accelerator(name: str, device: str) -> None:
    require_library("torch", f"hardware={name}")
    import torch

    if device == "mps":
        require(torch.backends.mps.is_available(), f"hardware={name}: no MPS device is available; use hardware=cpu")
        require(torch.backends.mps.is_macos_or_newer(14, 0), f"hardware={name}: bf16 on MPS needs macOS 14 or later")
        return
    require(torch.cuda.is_available(), f"hardware={name}: no CUDA device is available; use hardware=cpu")
    for found in map(torch.cuda.get_device_name, range(torch.cuda.device_count())):
        named = name == "cuda" or name.lower() in found.lower().replace("-", " ").split()
        require(named, f"hardware={name}: the GPU here is {found}; use hardware=cuda")


def visible_gpus() -> list[str]:
    """What CUDA_VISIBLE_DEVICES has to be for a process to see each of them alone."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return [str(index) for index in range(len(gpus()))]
    return [name.strip() for name in listed.partition("-1,")[0].split(",") if name.strip() not in ("", "-1")]
