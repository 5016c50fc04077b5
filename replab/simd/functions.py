"""Elementary functions of lanes, as truncated series after range reduction."""

import math

from replab.simd.jit import inlined
from replab.simd.lanes import Lanes, at_least, at_most, binary_exponent, floor, fma, nearest, power_of_two, where

SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(10)))
COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(10)))
EXPONENTIAL = tuple(1 / math.factorial(n) for n in reversed(range(8)))
ATANH = tuple(1 / (2 * n + 1) for n in reversed(range(5)))
#: A short leading part, whose product with a whole number is exact, and the rest.
PI_HEAD, LN2_HEAD = 3.140625, 0.693359375
PI_TAIL, LN2_TAIL = math.pi - PI_HEAD, math.log(2) - LN2_HEAD


@inlined
def clip(x: Lanes, low: float, high: float) -> Lanes:
    return at_most(at_least(x, low), high)


@inlined
def polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    value = fma(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        value = fma(value, x, coefficients[index])
    return value


@inlined
def sine_and_cosine(x: Lanes) -> tuple[Lanes, Lanes]:
    """Within 1e-13 in float64, for angles up to a few hundred."""
    half_turns = nearest(x * (1 / math.pi))
    rest = fma(half_turns, -PI_TAIL, fma(half_turns, -PI_HEAD, x))
    sign = fma(fma(floor(half_turns * 0.5), -2.0, half_turns), -2.0, 1.0)
    square = rest * rest
    return sign * rest * polynomial(square, SINE), sign * polynomial(square, COSINE)


@inlined
def exp(x: Lanes) -> Lanes:
    """In float32. It saturates where the result would leave the normal numbers."""
    x = clip(x, -87.0, 88.0)
    doublings = nearest(x * (1 / math.log(2)))
    rest = fma(doublings, -LN2_TAIL, fma(doublings, -LN2_HEAD, x))
    return polynomial(rest, EXPONENTIAL) * power_of_two(doublings)


@inlined
def log(x: Lanes) -> Lanes:
    """In float32, for positive normal numbers."""
    exponent = binary_exponent(x)
    exponent = where(x * power_of_two(-exponent) > math.sqrt(2), exponent + 1.0, exponent)
    mantissa = x * power_of_two(-exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(exponent, math.log(2), 2.0 * ratio * polynomial(ratio * ratio, ATANH))
