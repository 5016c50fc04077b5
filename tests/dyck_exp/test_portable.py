import hashlib
import math
import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import small_dyck
from dyck_exp.arithmetic import PORTABLE, RELEASED, choose
from dyck_exp.device import Device
from dyck_exp.schema import Model
from small_dyck import CONFIG, FakeRun, files_in

#: Each library is sent down an older path than any CPU with AVX2 would take.
OTHER_CPU = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "NUMBA_CPU_NAME": "x86-64",
    "NUMBA_OPT": "1",
    "NUMBA_CPU_FEATURES": "+avx,+fma",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX512F",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
}
#: They move data, round each element once, or add in the order of an index.
EXACT = """
    _to_copy abs add cat clone copy_ cumsum detach div embedding embedding_dense_backward empty flip index index_put
    lift_fresh mul new_zeros ones ones_like rand select select_backward slice stack sub unbind view zeros zeros_like
"""
needs_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64" or torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="needs AVX2"
)


def draws(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@needs_avx2
def test_this_cpu_gives_the_bits_that_a_zen_3_gave(tmp_path):
    """A change of the arithmetic also fails here, and needs an amendment to the protocol."""
    weights = FakeRun(tmp_path / "run").finish()["last.safetensors"]
    assert hashlib.sha256(weights).hexdigest()[:16] == "d7414a7219eb2265"


@needs_avx2
@pytest.mark.slow
def test_a_unit_has_the_same_bits_on_other_code_paths_and_its_kernels_leave_llvm_no_choice(tmp_path):
    environment = os.environ | OTHER_CPU | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, small_dyck.__file__, tmp_path / "there", tmp_path / "code.ll"]
    subprocess.run(command, env=environment, check=True)
    assert files_in(tmp_path / "there") == FakeRun(tmp_path / "here").finish()

    code = (tmp_path / "code.ll").read_text()
    assert not re.findall(r"= (?:tail )?(?:f\w+|call) .*?\b(?:fast|reassoc|contract|arcp|afn|nsz|nnan|ninf) ", code)
    declared = re.findall(r"^declare (.*?)@([\w.]+)(\(.*)", code, re.MULTILINE)
    on_floats = {name for result, name, arguments in declared if re.search("float|double", result + arguments)}
    operations = {name.split(".")[1] if name.startswith("llvm.") else name for name in on_floats}
    assert {"fmuladd"} <= operations <= {"fmuladd", "sqrt", "sqrtf", "floor", "rint", "PyFloat_AsDouble"}
    assert not [name for _, name, _ in declared if re.search("gemm|gemv|xxdot", name)]


def test_a_unit_asks_torch_for_exact_operations_only(tmp_path):
    used = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                used.add(operation.overloadpacket.__name__)
            return result

    with Recorder():
        FakeRun(tmp_path / "run").finish()
    assert "embedding_dense_backward" in used
    assert used - set(EXACT.split()) == set()


@pytest.mark.parametrize(
    ("asked", "changes", "device", "expected"),
    [
        ("released", {}, "cpu", "released"),
        ("portable", {"heads": 4}, "cpu", "torch"),
        ("portable", {"feed_forward": 50}, "cpu", "torch"),
        ("portable", {}, "mps", "torch"),
    ],
)
def test_the_record_names_what_ran(asked, changes, device, expected):
    assert choose(asked, Model(**CONFIG["model"] | changes), Device.open(device)) == (expected, RELEASED)


def test_the_draws_are_torchs():
    ours, theirs = (torch.Generator().manual_seed(1000) for _ in range(2))
    for shape in (4, 32), (80, 32), (2, 16):
        torch.testing.assert_close(PORTABLE.randn(*shape, generator=ours), torch.randn(shape, generator=theirs))


def test_the_cosine_and_the_powers_agree_with_libm():
    angles = np.linspace(0, math.pi, 50)
    assert [PORTABLE.cos(angle) for angle in angles] == pytest.approx(np.cos(angles), abs=1e-13)
    for p in 0.0, 0.5:
        shape = Model(p, 2, 8, n_ref="max")
        assert (shape.alpha, shape.beta) == (32**p, 128**-p)


@pytest.mark.parametrize("scale", [1, 200])
def test_the_loss_agrees_with_torch(scale):
    logits, labels = (draws(37, 2) * scale).requires_grad_(), (draws(37, seed=1) > 0).long()
    ours, theirs = (arithmetic.cross_entropy(logits, labels) for arithmetic in (PORTABLE, RELEASED))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)), atol=1e-8, rtol=1e-5)


@pytest.mark.parametrize("limit", [0.5, 1000])
def test_clipping_agrees_with_torch(limit):
    results = []
    for arithmetic in PORTABLE, RELEASED:
        parameters = [torch.zeros(16, 32), torch.zeros(7)]
        for parameter in parameters:
            parameter.grad = draws(*parameter.shape)
        arithmetic.clip_gradients(parameters, limit)
        results.append([parameter.grad for parameter in parameters])
    torch.testing.assert_close(*results)


def test_a_gradient_that_is_not_finite_stops_training():
    parameter = torch.zeros(2)
    parameter.grad = torch.tensor([1, math.nan])
    with pytest.raises(FloatingPointError):
        PORTABLE.clip_gradients([parameter], 1.0)


def moves(optimiser, shape, gradients):
    parameter = draws(*shape, seed=99)
    optimiser, path = optimiser([parameter], 0.01, weight_decay=0.1), [parameter.clone()]
    for parameter.grad in gradients:
        optimiser.step()
        path.append(parameter.clone())
    return torch.stack(path).diff(dim=0)


def test_adamw_agrees_with_torch():
    gradients = [draws(4, 32, seed=step) * torch.logspace(-10, 0, 32) for step in range(20)]
    ours, theirs = (moves(optimiser, (4, 32), gradients) for optimiser in (PORTABLE.adamw, torch.optim.AdamW))
    torch.testing.assert_close(ours, theirs, atol=5e-7, rtol=0)


@pytest.mark.parametrize("shape", [(32, 32), (80, 32), (32, 80)])
@pytest.mark.parametrize("scale", [1, 1e-10, 0])
def test_muon_agrees_with_torch(shape, scale):
    gradients = [draws(*shape, seed=step) * scale for step in range(15)]
    ours, theirs = (moves(optimiser, shape, gradients) for optimiser in (PORTABLE.muon, torch.optim.Muon))
    errors = (ours - theirs).norm(dim=(1, 2)) / theirs.norm(dim=(1, 2))
    # One sum that rounds the other way moves a step by half a percent. Without any, the steps are the same.
    assert errors.max() < 0.02
    assert errors.min() < 1e-4
