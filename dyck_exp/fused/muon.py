"""Muon's orthogonalisation, which rounds to bfloat16 wherever torch.optim.Muon does."""

import numpy as np
from numpy import ndarray

from dyck_exp.fused.products import dot
from replab.simd.jit import called, kernel
from replab.simd.lanes import LANES, bfloat16, fma, load, single, store, total

#: torch's defaults.
A, B, C, ITERATIONS, SMALLEST_NORM = 3.4445, -4.7750, 2.0315, 5, 1e-7


@called
def _rounded_sum(factor: float, x: ndarray, other_factor: float, other: ndarray) -> ndarray:
    """It takes the place of `x`. Here and below, an index past the first row's end goes on through the next rows."""
    for at in range(0, x.size, LANES):
        store(x, (0, at), bfloat16(fma(load(x, (0, at)), factor, load(other, (0, at)) * other_factor)))
    return x


@kernel
def orthogonalise(x: ndarray) -> ndarray:
    """Newton-Schulz on a matrix that is no taller than wide. It overwrites `x`."""
    squares = single(0)
    for at in range(0, x.size, LANES):
        rounded = bfloat16(load(x, (0, at)))
        squares = fma(rounded, rounded, squares)
    norm = bfloat16(single(max(np.sqrt(total(squares)), SMALLEST_NORM)))
    for at in range(0, x.size, LANES):
        store(x, (0, at), bfloat16(bfloat16(load(x, (0, at))) / norm))
    for _ in range(ITERATIONS):
        gram = dot(x, x.T, None)
        _rounded_sum(1.0, gram, 0.0, gram)
        x = _rounded_sum(1.0, dot(_rounded_sum(C, dot(gram, gram, None), B, gram), x, None), A, x)
    return x
