"""A mean with its interval, as numbers and as text. Every sweep imports this, so it must stay light."""

import math
from collections.abc import Iterable

from replab.analysis.statistics.means import critical_t


def mean_interval(values: Iterable[float]) -> tuple[float, float | None, float | None]:
    """The mean and its 95% t interval, which needs two values and finite ones. The mean of none is NaN."""
    sample = [float(value) for value in values]
    n = len(sample)
    if n < 2 or not all(map(math.isfinite, sample)):
        return sum(sample) if sample else math.nan, None, None
    if min(sample) == max(sample):
        return sample[0], sample[0], sample[0]
    mean = math.fsum(value / n for value in sample)
    error = math.hypot(*(value - mean for value in sample)) / math.sqrt(n * (n - 1))
    margin = critical_t(n - 1) * error
    return mean, mean - margin, mean + margin


def rounded(value: float, width: float = math.nan) -> str:
    """The value, rounded so that an interval of this width would show three digits."""
    if math.isnan(value):
        return "-"
    if not 0 < width < math.inf:
        return f"{value:.6g}"
    decimals = 2 - math.floor(math.log10(width))
    if -5 <= decimals <= 7:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{max(decimals + math.floor(math.log10(abs(value) or width)), 1)}e}"


def estimate_text(value: float, low: float | None, high: float | None, usual_width: float = 0) -> tuple[str, str]:
    """A value and its interval. Rows of a table whose widths are near the usual one get the same digits."""
    if low is None or high is None or math.isnan(low):
        return rounded(value), "-"
    width = usual_width if usual_width / 10 < high - low < usual_width * 10 else high - low
    return rounded(value, width), f"[{rounded(low, width)}, {rounded(high, width)}]"
