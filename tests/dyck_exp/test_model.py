import dataclasses
import random

import pytest
import torch

from dyck_exp.arithmetic import PORTABLE, RELEASED
from dyck_exp.data import draw
from dyck_exp.model import LoopedTransformer
from dyck_exp.packing import Padded, Tree, padded
from dyck_exp.schema import Model
from plain_dyck import plain_logits

LOCKED = Model(0.5, 2, 8, 8, 32, 2, 80, "add", "fixed", "max")
EXAMPLES = draw(random.Random(0), 24, 2, 20)
TEXTS = [example.text for example in EXAMPLES]
LABELS = torch.tensor([int(example.label) for example in EXAMPLES])


def build(seed=1000, arithmetic=RELEASED, **changes):
    return LoopedTransformer(dataclasses.replace(LOCKED, **changes), seed, arithmetic)


def gradients(model, logits):
    loss = model.arithmetic.cross_entropy(logits, LABELS.to(logits.device))
    return torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize(
    ("layout", "arithmetic"),
    [(Tree, PORTABLE), (Tree, RELEASED), (Padded, RELEASED)],
    ids=["portable", "blas", "torch"],
)
@pytest.mark.parametrize(
    "changes", [{}, {"p": 0.0}, {"bptt_window": 3}, {"width": 48, "heads": 3, "loops": 2}], ids=str
)
def test_logits_and_gradients_match_the_plain_model_in_float64(layout, arithmetic, changes):
    model, oracle = build(arithmetic=arithmetic, **changes), build(**changes).double()
    generator = torch.Generator().manual_seed(1)
    for parameter in model.parameters():  # Gains of one and tiny matrices would hide mistakes.
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    oracle.load_state_dict(model.state_dict())
    batch = model.pack(TEXTS) if layout is Tree else padded(TEXTS, torch.device("cpu"))
    assert isinstance(batch, layout)
    logits, expected = model(batch), plain_logits(oracle, TEXTS)
    torch.testing.assert_close(logits, expected.float(), atol=1e-4, rtol=1e-4)
    for ours, theirs in zip(gradients(model, logits), gradients(oracle, expected), strict=True):
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_a_shape_that_the_fused_block_cannot_take_runs_on_torch():
    model = build(width=24, heads=3, feed_forward=50)
    torch.testing.assert_close(model(model.pack(TEXTS)), plain_logits(model, TEXTS), atol=1e-5, rtol=1e-4)


def test_the_accelerator_path_runs_under_bfloat16_autocast():
    model = build(loops=2)
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(padded(TEXTS, torch.device("cpu")))
    torch.testing.assert_close(logits, plain_logits(model, TEXTS), atol=0.02, rtol=0)
    assert all(gradient.isfinite().all() for gradient in gradients(model, logits))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    model, on_gpu = build(), build().cuda()
    torch.testing.assert_close(on_gpu(on_gpu.pack(TEXTS)).cpu(), model(model.pack(TEXTS)), atol=1e-4, rtol=1e-4)


def test_arms_share_their_draws_and_differ_by_beta():
    assert (LOCKED.alpha, LOCKED.beta) == pytest.approx((5.657, 0.0884), rel=1e-3)
    control, treated = build(p=0.0).state_dict(), build().state_dict()
    for name in control:
        scaled = name.split(".")[-1] in ("value", "attention_out", "gate", "up", "down")
        torch.testing.assert_close(treated[name], control[name] * (LOCKED.beta if scaled else 1))
    assert not torch.equal(build(seed=1001).embedding, treated["embedding"])
