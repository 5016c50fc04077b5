"""Matrix products that add their terms first to last, whatever the CPU. BLAS picks an order for each kind of CPU."""

from typing import Literal

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from replab.simd.jit import called
from replab.simd.lanes import LANES, fma, load, single, store

#: None, and not False, because numba then compiles only the branch that is taken.
Blas = Literal[True] | None
#: Terms added in one sweep over the result: few enough that their rows stay in the first-level cache.
TERMS = 160


@called
def dot(a: ndarray, b: ndarray, blas: Blas) -> ndarray:
    """Of float32 matrices, each contiguous or a transpose. The width of `b` is a multiple of 16."""
    if blas is None:
        flat = as_strided(a, (a.size,), (4,))
        return _product(flat, len(a), a.strides[0] // 4, a.strides[1] // 4, np.ascontiguousarray(b))
    return np.dot(a, b)


@called
def _product(a: ndarray, rows: int, row_step: int, term_step: int, b: ndarray) -> ndarray:
    """Six rows at a time, which fills AVX2's registers. Past the end, the last row is computed again."""
    terms, width = b.shape
    y = np.empty((rows, width), np.float32)
    for first in range(0, terms, TERMS):
        for i in range(0, rows, 6):
            j, k, m = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
            n, o = min(i + 4, rows - 1), min(i + 5, rows - 1)
            for at in range(0, width, LANES):
                yi = yj = yk = ym = yn = yo = single(0)
                if first:
                    yi, yj, yk = load(y, (i, at)), load(y, (j, at)), load(y, (k, at))
                    ym, yn, yo = load(y, (m, at)), load(y, (n, at)), load(y, (o, at))
                for term in range(first, min(first + TERMS, terms)):
                    lanes, offset = load(b, (term, at)), term * term_step
                    yi = fma(lanes, a[np.uintp(offset + i * row_step)], yi)
                    yj = fma(lanes, a[np.uintp(offset + j * row_step)], yj)
                    yk = fma(lanes, a[np.uintp(offset + k * row_step)], yk)
                    ym = fma(lanes, a[np.uintp(offset + m * row_step)], ym)
                    yn = fma(lanes, a[np.uintp(offset + n * row_step)], yn)
                    yo = fma(lanes, a[np.uintp(offset + o * row_step)], yo)
                for row, sums in ((i, yi), (j, yj), (k, yk), (m, ym), (n, yn), (o, yo)):
                    store(y, (row, at), sums)
    return y
