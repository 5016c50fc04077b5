import numba
import numpy as np

from replab.simd import functions
from replab.simd.lanes import LANES, load, store


@numba.njit
def apply(angles, exponents, positives):
    results = np.empty((4, len(angles)))
    for at in range(0, len(angles), LANES):
        sine, cosine = functions.sine_and_cosine(load(angles, at))
        store(results, (0, at), sine)
        store(results, (1, at), cosine)
        store(results, (2, at), functions.exp(load(exponents, at)))
        store(results, (3, at), functions.log(load(positives, at)))
    return results


def test_functions_agree_with_numpy():
    angles = np.linspace(-100, 100, 16_000)
    exponents = np.linspace(-87, 88, 16_000, dtype=np.float32)
    positives = np.geomspace(2.0**-24, 1, 16_000, dtype=np.float32)
    sine, cosine, exp, log = apply(angles, exponents, positives)
    np.testing.assert_allclose([sine, cosine], [np.sin(angles), np.cos(angles)], atol=1e-13, rtol=0)
    np.testing.assert_allclose(exp, np.exp(exponents.astype(float)), rtol=2e-7)
    np.testing.assert_allclose(log, np.log(positives.astype(float)), rtol=3e-7)
