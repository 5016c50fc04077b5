"""The operations whose rounding can depend on the CPU, in the two forms that the key `arithmetic` names."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dyck_exp import portable
from dyck_exp.device import Device
from dyck_exp.fused import block as fused
from dyck_exp.fused.functions import elementary, fuses
from dyck_exp.schema import EPSILON, Model


def normalise(x: Tensor) -> Tensor:
    """RMSNorm without its gain, always in float32."""
    return functional.rms_norm(x.float(), x.shape[-1:], eps=EPSILON)


class Arithmetic(NamedTuple):
    randn: Callable[..., Tensor] = torch.randn
    normalise: Callable[[Tensor], Tensor] = normalise
    amplify: Callable[[Tensor, Tensor], Tensor] = torch.mul
    block: Any = fused.FusedBlock
    linear: Callable[[Tensor, Tensor], Tensor] = functional.linear
    cross_entropy: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy
    clip_gradients: Callable[..., object] = partial(torch.nn.utils.clip_grad_norm_, error_if_nonfinite=True)
    muon: Callable[..., torch.optim.Optimizer] = torch.optim.Muon
    adamw: Callable[..., torch.optim.Optimizer] = partial(torch.optim.AdamW, fused=True)
    cos: Callable[[float], float] = math.cos


RELEASED = Arithmetic()
PORTABLE = Arithmetic(
    portable.randn,
    portable.Normalise.apply,
    portable.Amplify.apply,
    fused.PortableBlock,
    portable.linear,
    portable.CrossEntropy.apply,
    portable.clip_gradients,
    partial(portable.Descent, portable.muon),
    partial(portable.Descent, portable.adam),
    lambda angle: float(elementary(angle).cos),
)


def choose(asked: str, shape: Model, device: Device) -> tuple[str, Arithmetic]:
    """The name of what will really run, for the record, and its operations."""
    if device.torch_device.type != "cpu" or not fused.supports(shape):
        return "torch", RELEASED
    if asked == "released":
        return asked, RELEASED
    return "portable" if fuses(1 + 2**-13) else "portable without FMA", PORTABLE
