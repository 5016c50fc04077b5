import platform

import numba
import numpy as np
import pytest
import torch

from replab.simd.lanes import LANES, bfloat16, load, store, total


@numba.njit
def apply(x):
    sums, rounded = np.empty(len(x), x.dtype), np.empty_like(x)
    for row in range(len(x)):
        sums[row] = total(load(x, (row, 0)))
        store(rounded, (row, 0), bfloat16(load(x, (row, 0))))
    return sums, rounded


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere LLVM chooses the order")
def test_total_adds_halves():
    x = halves = np.random.default_rng(0).standard_normal((200, LANES), np.float32)
    while halves.shape[1] > 1:
        halves = np.add(*np.hsplit(halves, 2))
    np.testing.assert_array_equal(apply(x)[0], halves[:, 0])


def test_bfloat16_rounds_as_torch_does_at_every_tie():
    bits = np.arange(2**16, dtype=np.uint32)[:, None] << 16 | np.array([0, 0x7FFF, 0x8000, 0x8001], np.uint32)
    x = bits.view(np.float32)[np.isfinite(bits.view(np.float32))].reshape(-1, LANES)
    np.testing.assert_array_equal(apply(x)[1], torch.from_numpy(x).bfloat16().float())
