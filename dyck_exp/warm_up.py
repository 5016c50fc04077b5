"""Called once before the workers fork, so that none of them pays for imports or for loading the kernels."""

from types import SimpleNamespace

import torch
import torch._dynamo  # Optimisers import it on first use, which takes a second.

import dyck_exp.unit  # noqa: F401
from dyck_exp.fused.block import FusedBlock
from dyck_exp.model import LoopedTransformer
from dyck_exp.packing import prefix_tree
from dyck_exp.schema import Model


def fused_block() -> None:
    torch.set_num_threads(1)
    model = LoopedTransformer(Model(0.0, 1, 1, 1, 16, 1, 16, "add", "fixed", "max"), seed=0)
    tree = prefix_tree(["()"])
    # Not through autograd: where torch sees any accelerator, a backward() before a fork breaks all that follow it.
    context = SimpleNamespace()
    with torch.no_grad():
        x = torch.zeros(len(tree.tokens), 16)
        FusedBlock.backward(context, FusedBlock.forward(context, tree, 1.0, x, *model.blocks[0].folded_weights()))
