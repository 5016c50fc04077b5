"""What surrounds the fused block, with the same bits on every CPU.

It uses our kernels, operations that IEEE 754 defines to the bit (+, -, *, /, NumPy's square root) and running sums,
which have only one order.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from dyck_exp.fused.functions import elementary
from dyck_exp.fused.muon import orthogonalise
from dyck_exp.schema import EPSILON

#: torch's defaults for Muon and AdamW.
MOMENTUM, BETAS, ADAM_EPSILON = 0.95, (0.9, 0.999), 1e-8


def _mean(x: ndarray) -> ndarray:
    return x.cumsum(-1)[..., -1:] / x.shape[-1]


def randn(rows: int, columns: int, generator: torch.Generator) -> Tensor:
    """torch.randn's numbers but for rounding: Box-Muller on each 16 uniform draws."""
    first, second = np.split(torch.rand(rows * columns // 16, 16, generator=generator).double().numpy(), 2, axis=1)
    radius, turn = np.sqrt(-2 * elementary(1 - first).log), elementary(2 * math.pi * second)
    return torch.from_numpy(np.hstack([radius * turn.cos, radius * turn.sin])).float().view(rows, columns)


class Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.x = x.numpy()
        ctx.rms = np.sqrt(_mean(ctx.x * ctx.x) + EPSILON)
        return torch.from_numpy(ctx.x / ctx.rms)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        y = ctx.x / ctx.rms
        return torch.from_numpy((grad.numpy() - y * _mean(grad.numpy() * y)) / ctx.rms)


class Amplify(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor) -> Tensor:
        ctx.x, ctx.gain = x, gain
        return x * gain

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return grad * ctx.gain, (grad * ctx.x).cumsum(0)[-1]


def linear(x: Tensor, matrix: Tensor) -> Tensor:
    return torch.stack([Amplify.apply(x, row).cumsum(1)[:, -1] for row in matrix], 1)


class CrossEntropy(torch.autograd.Function):
    """Of two classes."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        signs = 2.0 * labels.numpy() - 1
        error = signs * (logits[:, 0] - logits[:, 1]).numpy()
        odds = elementary(-abs(error)).exp
        slopes = signs * np.where(error > 0, 1, odds) / (1 + odds) / len(labels)
        ctx.slopes = torch.from_numpy(np.stack([slopes, -slopes], 1)).float()
        return torch.tensor(_mean(np.maximum(error, 0) + elementary(1 + odds).log).item(), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad * ctx.slopes, None


def clip_gradients(parameters: Sequence[Any], limit: float) -> None:
    gradients = [parameter.grad.numpy() for parameter in parameters if parameter.grad is not None]
    norm = math.sqrt(np.square(np.concatenate(gradients, axis=None, dtype=np.float64)).cumsum()[-1])
    if not math.isfinite(norm):
        raise FloatingPointError("the gradient is not finite")
    for gradient in gradients:
        gradient *= min(1.0, limit / (norm + 1e-6))


def _average(state: dict[str, Any], name: str, value: ndarray, decay: float) -> ndarray:
    if name not in state:
        state[name] = torch.zeros(value.shape)
    average = state[name].numpy()
    average += (1 - decay) * (value - average)
    return average


def muon(gradient: ndarray, state: dict[str, Any]) -> ndarray:
    update = gradient + MOMENTUM * (_average(state, "momentum", gradient, MOMENTUM) - gradient)
    rows, columns = update.shape
    return orthogonalise(update.T.copy()).T * math.sqrt(rows / columns) if rows > columns else orthogonalise(update)


def adam(gradient: ndarray, state: dict[str, Any]) -> ndarray:
    state["powers"] = [power * beta for power, beta in zip(state.get("powers", (1, 1)), BETAS, strict=True)]
    mean = _average(state, "mean", gradient, BETAS[0]) / (1 - state["powers"][0])
    square = _average(state, "square", gradient * gradient, BETAS[1]) / (1 - state["powers"][1])
    return mean / (np.sqrt(square) + ADAM_EPSILON)


class Descent(torch.optim.Optimizer):
    """Decoupled weight decay, then a step against `direction(gradient, state)`."""

    def __init__(self, direction: Callable[..., ndarray], parameters: Any, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.direction = direction

    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for parameter in group["params"]:
            if parameter.grad is not None:
                weights = parameter.detach().numpy()
                weights *= 1 - group["lr"] * group["weight_decay"]
                weights -= group["lr"] * self.direction(parameter.grad.numpy(), self.state[parameter])
