"""The precision that a device really supports."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Device:
    torch_device: torch.device
    name: str
    bfloat16: bool

    @classmethod
    def open(cls, kind: str) -> "Device":
        if kind == "cuda":
            # A T4 claims bf16 unless emulation is ruled out.
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(torch.device(kind), torch.cuda.get_device_name(), native)
        return cls(torch.device(kind), kind, bfloat16=kind == "mps")

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.torch_device.type, torch.bfloat16, enabled=self.bfloat16)

    def facts(self) -> dict[str, str]:
        return {"device": self.name, "precision": "bfloat16" if self.bfloat16 else "float32"}
