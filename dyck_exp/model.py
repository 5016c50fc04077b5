"""A looped transformer with LoopDeepNorm blocks."""

import math
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dyck_exp.arithmetic import RELEASED, Arithmetic, normalise
from dyck_exp.fused import block as fused
from dyck_exp.packing import VOCABULARY, Padded, Tree, padded, prefix_tree
from dyck_exp.schema import Model

EMBEDDING_STD = 0.02
PERTURBATION = 1e-7


def _matrix(
    outputs: int, inputs: int, scale: float, generator: torch.Generator, arithmetic: Arithmetic
) -> nn.Parameter:
    std = 0.5 / math.sqrt(inputs) * min(1.0, math.sqrt(outputs / inputs))
    return nn.Parameter(arithmetic.randn(outputs, inputs, generator=generator) * (std * scale))


def _gain(size: int) -> nn.Parameter:
    return nn.Parameter(torch.ones(size))


class Block(nn.Module):
    """Each sublayer computes x <- RMSNorm(alpha * x + f(RMSNorm(x)))."""

    def __init__(self, shape: Model, generator: torch.Generator, arithmetic: Arithmetic = RELEASED) -> None:
        super().__init__()
        self.heads, self.arithmetic = shape.heads, arithmetic
        self.alpha = shape.alpha
        width, hidden, beta = shape.width, shape.feed_forward, shape.beta
        matrix = partial(_matrix, generator=generator, arithmetic=arithmetic)
        # Muon orthogonalises each matrix on its own, so they are separate parameters, fused only for use.
        self.query = matrix(width, width, 1.0)
        self.key = matrix(width, width, 1.0)
        self.value = matrix(width, width, beta)
        self.attention_out = matrix(width, width, beta / shape.blocks)
        self.gate = matrix(hidden, width, beta)
        self.up = matrix(hidden, width, beta)
        self.down = matrix(width, hidden, beta / shape.blocks)
        self.query_gain, self.key_gain = _gain(width // self.heads), _gain(width // self.heads)
        self.attention_in_gain, self.attention_out_gain = _gain(width), _gain(width)
        self.feed_in_gain, self.feed_out_gain = _gain(width), _gain(width)

    def folded_weights(self) -> tuple[Tensor, ...]:
        """What every loop shares: each input norm's gain is folded into the matrices that follow it."""
        amplify = self.arithmetic.amplify
        return (
            amplify(torch.cat([self.query, self.key]), self.attention_in_gain),
            amplify(self.value, self.attention_in_gain),
            self.query_gain * self.key_gain / math.sqrt(len(self.key_gain)),
            self.attention_out,
            self.attention_out_gain,
            amplify(torch.cat([self.gate, self.up]), self.feed_in_gain),
            self.down,
            self.feed_out_gain,
        )

    def forward(self, x: Tensor, batch: Padded | Tree, weights: tuple[Tensor, ...]) -> Tensor:
        if isinstance(batch, Tree):
            return self.arithmetic.block.apply(batch, self.alpha, x, *weights)
        to_query_key, to_value, score_gain, attention_out, attention_gain, to_gate_up, down, feed_gain = weights
        h = normalise(x)
        q, k = normalise(functional.linear(h, to_query_key).view(*batch.tokens.shape, 2, self.heads, -1)).unbind(2)
        v = functional.linear(h, to_value).view_as(q)
        q, k, v = (tensor.transpose(1, 2) for tensor in (q * score_gain, k, v))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=1.0)
        update = functional.linear(mixed.transpose(1, 2).reshape_as(x), attention_out)
        x = normalise(self.alpha * x + update) * attention_gain
        gate, up = functional.linear(normalise(x), to_gate_up).chunk(2, dim=-1)
        return normalise(self.alpha * x + functional.linear(functional.silu(gate) * up, down)) * feed_gain


class LoopedTransformer(nn.Module):
    def __init__(self, shape: Model, seed: int, arithmetic: Arithmetic = RELEASED) -> None:
        """The draws depend on the seed and the sizes alone, so both arms of a seed share them."""
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.shape, self.arithmetic = shape, arithmetic
        draws = arithmetic.randn(len(VOCABULARY), shape.width, generator=generator)
        self.embedding = nn.Parameter(draws * EMBEDDING_STD)
        self.blocks: Any = nn.ModuleList(Block(shape, generator, arithmetic) for _ in range(shape.blocks))
        self.head = _matrix(2, shape.width, 1.0, generator, arithmetic)
        self.embedding_gain, self.final_gain = _gain(shape.width), _gain(shape.width)

    @torch.no_grad()
    def perturb(self, number: int) -> None:
        """Move each weight by about one rounding error: a relative change that is uniform in ±1e-7."""
        rng = random.Random(f"perturbation {number}")
        for weights in self.parameters():
            factors = [1 + PERTURBATION * (2 * rng.random() - 1) for _ in range(weights.numel())]
            weights.copy_(weights.double() * torch.tensor(factors, dtype=torch.float64).view_as(weights))

    def pack(self, texts: Sequence[str]) -> Padded | Tree:
        device = self.embedding.device
        return prefix_tree(texts) if device.type == "cpu" and fused.supports(self.shape) else padded(texts, device)

    def forward(self, batch: Padded | Tree, loops: int | None = None) -> Tensor:
        """The two logits of each string. Gradients flow through the last `bptt_window` loops."""
        loops, arithmetic = loops or self.shape.loops, self.arithmetic
        embedding = arithmetic.amplify(arithmetic.normalise(self.embedding), self.embedding_gain)
        recall = functional.embedding(batch.tokens.flatten(), embedding)
        weights = [block.folded_weights() for block in self.blocks]
        x = torch.zeros_like(recall)
        for loop in range(loops):
            with torch.set_grad_enabled(torch.is_grad_enabled() and loop >= loops - self.shape.bptt_window):
                if self.shape.recall == "add" or loop == 0:
                    x = x + recall
                for block, folded in zip(self.blocks, weights, strict=True):
                    x = block(x, batch, folded)
        last = arithmetic.amplify(arithmetic.normalise(x[batch.queries]), self.final_gain)
        return arithmetic.linear(last, self.head).float()
