"""One block's two passes, as a single node of torch's graph. `Block.forward` says the same in plain torch."""

from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from dyck_exp.fused import layers
from dyck_exp.fused.products import Blas, dot
from dyck_exp.packing import Tree
from dyck_exp.schema import Model
from replab.simd.jit import kernel
from replab.simd.lanes import LANES

Arrays = tuple[ndarray, ...]


def supports(shape: Model) -> bool:
    return shape.width == shape.heads * LANES and shape.feed_forward % LANES == 0


@kernel
def _forward(
    x: ndarray, weights: Arrays, alpha: float, starts: ndarray, seen: ndarray, blas: Blas
) -> tuple[ndarray, Any]:
    to_query_key, to_value, score_gain, attention_out, attention_gain, to_gate_up, down, feed_gain = weights
    h = x.copy()
    h_scales = layers.normalise(h)
    query_key, value = dot(h, to_query_key.T, blas), dot(h, to_value.T, blas)
    head_scales = layers.normalise(query_key.reshape(-1, LANES))
    mixed, shares = layers.attend(query_key, value, score_gain, starts, seen)
    middle = dot(mixed, attention_out.T, blas)
    layers.add_scaled(middle, x, alpha)
    middle_scales = layers.normalise(middle)
    attention = (h, h_scales, query_key, head_scales, value, mixed, shares, middle, middle_scales)

    x = layers.amplify(middle, attention_gain)
    h = x.copy()
    h_scales = layers.normalise(h)
    gate_up = dot(h, to_gate_up.T, blas)
    hidden = layers.swiglu(gate_up)
    last = dot(hidden, down.T, blas)
    layers.add_scaled(last, x, alpha)
    last_scales = layers.normalise(last)
    return layers.amplify(last, feed_gain), (attention, (h, h_scales, gate_up, hidden, last, last_scales))


@kernel
def _backward(
    grad: ndarray, weights: Arrays, saved: Any, alpha: float, starts: ndarray, seen: ndarray, blas: Blas
) -> Arrays:
    to_query_key, to_value, score_gain, attention_out, attention_gain, to_gate_up, down, feed_gain = weights
    h, h_scales, derivatives, hidden, last, last_scales = saved[1]
    by_feed_gain = layers.gain_gradient(grad, last)
    by_sum = layers.amplify(grad, feed_gain)
    layers.normalise_backward(by_sum, last, last_scales)
    by_gate_up = layers.swiglu_backward(dot(by_sum, down, blas), derivatives)
    grad = dot(by_gate_up, to_gate_up, blas)
    layers.normalise_backward(grad, h, h_scales)
    layers.add_scaled(grad, by_sum, alpha)
    by_feed_forward = (dot(by_gate_up.T, h, blas), dot(by_sum.T, hidden, blas), by_feed_gain)

    h, h_scales, query_key, head_scales, value, mixed, shares, middle, middle_scales = saved[0]
    by_attention_gain = layers.gain_gradient(grad, middle)
    by_sum = layers.amplify(grad, attention_gain)
    layers.normalise_backward(by_sum, middle, middle_scales)
    by_query_key, by_value, by_score_gain = layers.attend_backward(
        dot(by_sum, attention_out, blas), mixed, shares, query_key, value, score_gain, starts, seen
    )
    layers.normalise_backward(by_query_key.reshape(-1, LANES), query_key.reshape(-1, LANES), head_scales)
    grad = dot(by_query_key, to_query_key, blas)
    layers.add_scaled(grad, dot(by_value, to_value, blas), 1.0)
    layers.normalise_backward(grad, h, h_scales)
    layers.add_scaled(grad, by_sum, alpha)
    by_inputs = (grad, dot(by_query_key.T, h, blas), dot(by_value.T, h, blas), by_score_gain)
    return (*by_inputs, dot(by_sum.T, mixed, blas), by_attention_gain, *by_feed_forward)


class FusedBlock(torch.autograd.Function):
    blas: Blas = True

    @classmethod
    def forward(cls, ctx: Any, tree: Tree, alpha: float, x: Tensor, *weights: Tensor) -> Tensor:
        arrays = tuple(weight.numpy() for weight in weights)
        y, saved = _forward(x.numpy(), arrays, alpha, tree.starts, tree.seen, cls.blas)
        ctx.arguments = (arrays, saved, alpha, tree.starts, tree.seen, cls.blas)
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        arguments, ctx.arguments = ctx.arguments, None
        return None, None, *map(torch.from_numpy, _backward(grad.contiguous().numpy(), *arguments))


class PortableBlock(FusedBlock):
    blas = None
