"""A mean with its interval, as numbers and as text. Every sweep imports this, so it must stay light."""

import math
from collections.abc import Iterable

from replab.analysis.statistics import ALPHA


def mean_interval(values: Iterable[float]) -> tuple[float, float | None, float | None]:
    """The mean and its 95% t interval, which needs two values and finite ones. The mean of none is NaN."""
    sample = [float(value) for value in values]
    n = len(sample)
    if n < 2 or not all(map(math.isfinite, sample)):
        return sum(sample) if sample else math.nan, None, None
    if min(sample) == max(sample):
        return sample[0], sample[0], sample[0]
    from scipy.special import stdtrit

    mean = math.fsum(value / n for value in sample)
    error = math.hypot(*(value - mean for value in sample)) / math.sqrt(n * (n - 1))
    margin = float(stdtrit(n - 1, 1 - ALPHA / 2)) * error
    return mean, mean - margin, mean + margin


def rounded(value: float, low: float | None = None, high: float | None = None) -> str:
    """With the digits that the interval gives meaning to: three of its width."""
    if math.isnan(value):
        return "-"
    if low is None or high is None or not 0 < high - low < math.inf:
        return f"{value:.6g}"
    decimals = 2 - math.floor(math.log10(high - low))
    if -5 <= decimals <= 7:
        return f"{value:.{max(decimals, 0)}f}"
    return f"{value:.{max(decimals + math.floor(math.log10(abs(value) or high - low)), 1)}e}"


def interval_text(low: float | None, high: float | None) -> str:
    if low is None or high is None or math.isnan(low):
        return "-"
    return f"[{rounded(low, low, high)}, {rounded(high, low, high)}]"
