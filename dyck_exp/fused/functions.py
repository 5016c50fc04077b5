"""Elementary functions of arrays. Those of libm, NumPy and torch round by the kind of CPU."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from replab.simd.functions import exp, log, sine_and_cosine
from replab.simd.jit import kernel
from replab.simd.lanes import LANES, first, fma, load, single, store


class Elementary(NamedTuple):
    sin: ndarray
    cos: ndarray
    exp: ndarray
    log: ndarray


def elementary(x: ArrayLike) -> Elementary:
    """All four at once: the arrays are short, and each further kernel would have to be compiled."""
    x = np.asarray(x, np.float64)
    results = _elementary(np.append(x, np.ones(-x.size % LANES)))
    return Elementary(*results[:, : x.size].reshape(4, *x.shape))


@kernel
def _elementary(x: ndarray) -> ndarray:
    results = np.empty((4, len(x)))
    for at in range(0, len(x), LANES):
        sine, cosine = sine_and_cosine(load(x, at))
        store(results, (0, at), sine)
        store(results, (1, at), cosine)
        store(results, (2, at), exp(single(load(x, at))))
        store(results, (3, at), log(single(load(x, at))))
    return results


@kernel
def fuses(x: float) -> bool:
    """Whether `fma` rounds once on this CPU, given a float32 whose square is none."""
    return first(fma(single(x), x, -(single(x) * x))) != 0
