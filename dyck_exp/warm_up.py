"""Called once before the workers fork, so that none of them pays for imports or for loading the kernels."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import torch._dynamo  # Optimisers import it on first use, which takes a second.

import dyck_exp.unit  # noqa: F401
from dyck_exp.arithmetic import PORTABLE, choose
from dyck_exp.device import Device
from dyck_exp.fused.muon import orthogonalise
from dyck_exp.model import LoopedTransformer
from dyck_exp.packing import prefix_tree
from dyck_exp.schema import Model


def fused_block(asked: str = "portable") -> None:
    torch.set_num_threads(1)
    shape, tree = Model(0.0, 1, 1, 1, 16, 1, 16, "add", "fixed", "max"), prefix_tree(["()"])
    _, arithmetic = choose(asked, shape, Device.open("cpu"))
    # Not through autograd: where torch sees any accelerator, a backward() before a fork breaks all that follow it.
    block, context = arithmetic.block, SimpleNamespace()
    with torch.no_grad():
        weights = LoopedTransformer(shape, 0, arithmetic).blocks[0].folded_weights()
        block.backward(context, block.forward(context, tree, 1.0, torch.zeros(len(tree.tokens), 16), *weights))
    if arithmetic is PORTABLE:
        orthogonalise(np.eye(16, dtype=np.float32))


released_block = partial(fused_block, "released")
