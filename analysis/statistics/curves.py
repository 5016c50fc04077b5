"""One number from a learning curve."""

import math
from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    """At least one point, in the order of the steps. A value is NaN where the run diverged."""

    steps: np.ndarray
    values: np.ndarray


def last(curve: Curve, count: int = 1) -> float:
    """The mean of the last values. NaN if there are fewer."""
    return float(curve.values[-count:].mean()) if len(curve.values) >= count else math.nan


def peak(curve: Curve, lowest: bool) -> tuple[float, float]:
    """The first step with the highest or lowest value, and that value."""
    if np.isnan(curve.values).all():
        return math.nan, math.nan
    place = np.nanargmin(curve.values) if lowest else np.nanargmax(curve.values)
    return float(curve.steps[place]), float(curve.values[place])


def mean_height(curve: Curve) -> float:
    """The area under the curve, by trapezoids, over its span of steps."""
    steps, values = curve
    if steps[0] == steps[-1]:
        return last(curve)
    return float((np.diff(steps) * (values[1:] + values[:-1])).sum() / 2 / (steps[-1] - steps[0]))


def values_at(curve: Curve, steps: np.ndarray | float) -> np.ndarray:
    """Interpolated, and NaN outside the curve's span. Of a step that comes twice, the later value counts."""
    return np.interp(steps, curve.steps, curve.values, left=math.nan, right=math.nan)


def steps_to(curve: Curve, threshold: float, lower_is_better: bool) -> tuple[float, bool]:
    """The first step at which the value is at least that good, or else the last step. Also whether it got there."""
    good = curve.values <= threshold if lower_is_better else curve.values >= threshold
    return float(curve.steps[good.argmax() if good.any() else -1]), bool(good.any())


def capped(steps: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """The results of `steps_to`, each cut to the earliest end among the runs that never got there.

    Up to that step every run was observed, so their means can be compared, however long each ran.
    """
    ends = steps[~reached & ~np.isnan(steps)]
    return np.minimum(steps, ends.min(initial=math.inf))
