"""Means and their differences: t-tests and t intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

Values = Sequence[float] | np.ndarray
Seed = TypeVar("Seed")
Result = TypeVar("Result")

ALPHA = 0.05
#: Half of ALPHA, rounded as SciPy rounds it. Stored tables are checked byte for byte, so the last digit matters.
TAIL = (1 - (1 - ALPHA)) / 2
CRITICAL_Z = 1.9599639845400536
#: Numbers that agree this closely, relative to the largest value, differ by rounding alone.
NO_SPREAD = 1e-12
#: From here on, the series of `critical_t` is exact as far as a float can tell.
MANY_DEGREES = 1000


class Uncertainty(NamedTuple):
    """The estimated variance of a mean, and the degrees of freedom of that estimate."""

    variance: float
    degrees: float


@dataclass(frozen=True)
class PairedTest:
    """A test of `treated - control`. With no spread, or one pair, there is no t, p or interval.

    For independent samples, `n` is the size of the smaller, and there is no `sd_difference`.
    """

    n: int
    mean_control: float
    mean_treated: float
    mean_difference: float
    sd_difference: float | None = None
    t: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def pair_by_seed(control: Mapping[Seed, Result], treated: Mapping[Seed, Result]) -> dict[Seed, tuple[Result, Result]]:
    """The control and the treated result of each seed that has both, in the order of `control`."""
    return {seed: (result, treated[seed]) for seed, result in control.items() if seed in treated}


def paired_test(control: Values, treated: Values, uncertainty: Uncertainty | None = None) -> PairedTest:
    """The two-sided paired t-test. `uncertainty` replaces that of independent pairs."""
    differences = np.subtract(treated, control)
    n, rounding = len(differences), rounding_of(control, treated)
    means = PairedTest(n, float(np.mean(control)), float(np.mean(treated)), float(differences.mean()))
    if np.ptp(differences) > rounding:
        means = replace(means, sd_difference=float(differences.std(ddof=1)))
        uncertainty = uncertainty or Uncertainty(_variance_of_mean(differences), n - 1)
    else:
        means = replace(means, sd_difference=0.0 if n > 1 else None)
        uncertainty = _beyond(rounding, uncertainty)
    return _with_t_test(means, uncertainty)


def welch_test(control: Values, treated: Values, uncertainty: Uncertainty | None = None) -> PairedTest:
    """The two-sided t-test of two samples whose spreads may differ. `uncertainty` replaces that of independent ones."""
    means, rounding = independent_means(control, treated), rounding_of(control, treated)
    if uncertainty or means.n < 2 or max(np.ptp(control), np.ptp(treated)) <= rounding:
        return _with_t_test(means, _beyond(rounding, uncertainty))
    first, second = _variance_of_mean(treated), _variance_of_mean(control)
    spread = first**2 / (len(treated) - 1) + second**2 / (len(control) - 1)
    return _with_t_test(means, Uncertainty(first + second, (first + second) ** 2 / spread if spread else 1))


def over_folds(values: Values, folds: int) -> Uncertainty:
    """Of a mean over the folds of cross-validations, which share their training data (Nadeau and Bengio, 2003)."""
    n = len(values)
    if n < 2:
        return Uncertainty(math.nan, 0)
    return Uncertainty(float(np.var(values, ddof=1)) * fold_factor(n, folds), n - 1)


def sum_of(terms: Sequence[Uncertainty]) -> Uncertainty:
    """Of a sum or difference of independent means, with Satterthwaite's degrees of freedom."""
    variance = sum(term.variance for term in terms)
    return Uncertainty(variance, degrees_of(variance, terms) if variance > 0 else 1)


def degrees_of(variance: float, terms: Sequence[Uncertainty]) -> float:
    """Satterthwaite's, for a variance that adds or subtracts these terms."""
    return 1 / sum((term.variance / variance) ** 2 / term.degrees for term in terms)


def fold_factor(n: int, folds: int) -> float:
    """What takes the place of 1/n in the variance of a mean over n folds."""
    return 1 / n + 1 / (folds - 1)


def is_constant(values: Values) -> bool:
    """Whether the values differ by no more than rounding."""
    return bool(np.ptp(values) <= NO_SPREAD * np.abs(values).max())


def half_width(uncertainty: Uncertainty) -> float:
    """Of the 95% interval. It is NaN where the variance is."""
    from scipy.special import stdtrit

    return float(stdtrit(uncertainty.degrees, 1 - TAIL)) * math.sqrt(uncertainty.variance)


def exact_mean(values: Iterable[float]) -> float:
    """As `statistics.fmean`. A project's own `statistics.py` would hide that module from its launch."""
    values = list(values)
    return math.fsum(values) / len(values)


@cache
def critical_t(degrees: int) -> float:
    """The t that 5% of values exceed in size. Every sweep prints intervals, and this spares it the import of SciPy."""
    z = CRITICAL_Z
    if degrees >= MANY_DEGREES:  # Fisher's series (Abramowitz and Stegun, 26.7.5).
        terms = (
            z,
            (z**3 + z) / 4,
            (5 * z**5 + 16 * z**3 + 3 * z) / 96,
            (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
            (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        )
        return sum(term / degrees**power for power, term in enumerate(terms))
    low, high = z, 13.0
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _chance_within(middle, degrees) < 1 - ALPHA else (low, middle)
    return middle


def independent_means(control: Values, treated: Values) -> PairedTest:
    mean_control, mean_treated = float(np.mean(control)), float(np.mean(treated))
    return PairedTest(min(len(control), len(treated)), mean_control, mean_treated, mean_treated - mean_control)


def rounding_of(control: Values, treated: Values) -> float:
    return NO_SPREAD * max(np.abs(control).max(), np.abs(treated).max())


def _chance_within(t: float, degrees: int) -> float:
    """That Student's t lies between -t and t (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""
    angle, odd = math.atan(t / math.sqrt(degrees)), degrees % 2
    total, term = 0.0, math.cos(angle) ** odd
    for power in range(odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total


def _variance_of_mean(values: Values) -> float:
    return float(np.var(values) * (len(values) / (len(values) - 1)) / len(values))


def _beyond(rounding: float, uncertainty: Uncertainty | None) -> Uncertainty | None:
    return uncertainty if uncertainty and math.sqrt(uncertainty.variance) > rounding else None


def _with_t_test(means: PairedTest, uncertainty: Uncertainty | None) -> PairedTest:
    if not (uncertainty and uncertainty.variance > 0):
        return means
    from scipy.special import stdtr, stdtrit

    error, degrees = np.sqrt(uncertainty.variance), uncertainty.degrees
    t = float(means.mean_difference / error)
    low, high = map(float, stdtrit(degrees, [TAIL, 1 - TAIL]) * error + means.mean_difference)
    return replace(means, t=t, p_value=float(2 * stdtr(degrees, -abs(t))), ci_low=low, ci_high=high)
