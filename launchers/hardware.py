"""Whether the hardware that was asked for is really there."""

from collections.abc import Iterable

from replab.launchers.errors import require
from replab.launchers.units import Cell


def require_devices(cells: Iterable[Cell]) -> None:
    for cell in cells:
        if cell.device != "cpu":
            _require_accelerator(cell.config["hardware"]["name"], cell.device)


def _require_accelerator(name: str, device: str) -> None:
    import torch

    if device == "mps":
        require(torch.backends.mps.is_available(), f"hardware={name}: no MPS device is available; use hardware=cpu")
        require(torch.backends.mps.is_macos_or_newer(14, 0), f"hardware={name}: bf16 on MPS needs macOS 14 or later")
        return
    require(torch.cuda.is_available(), f"hardware={name}: no CUDA device is available; use hardware=cpu")
    found = torch.cuda.get_device_name()
    require(name != "t4" or "T4" in found.split(), f"hardware=t4: the GPU here is {found}; use hardware=cuda")
