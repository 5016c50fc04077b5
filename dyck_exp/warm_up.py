"""Called once before the workers fork, so that none of them pays for imports or for loading the kernels."""

import torch
import torch._dynamo  # Optimisers import it on first use, which takes a second.

import dyck_exp.unit  # noqa: F401
from dyck_exp.model import LoopedTransformer
from dyck_exp.schema import Model


def fused_block() -> None:
    torch.set_num_threads(1)
    model = LoopedTransformer(Model(0.0, 1, 1, 1, 16, 1, 16, "add", "fixed", "max"), seed=0)
    model(model.pack(["()"])).sum().backward()
