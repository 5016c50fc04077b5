"""The paired t-tests against a margin, `not_worse` and `equivalent`. Seeds are along the last axis."""

import numpy as np


def p_not_worse(gains: np.ndarray, margin: float, rounding: float = 0.0) -> np.ndarray:
    """The one-sided p against "the mean gain is minus the margin, or less".

    Gains that agree to within `rounding` have no spread, so their p is 0 inside the margin and 1 otherwise.
    """
    from scipy import special

    n, lead = gains.shape[-1], gains.mean(-1) + margin
    with np.errstate(divide="ignore", invalid="ignore"):
        p = special.stdtr(n - 1, -lead / gains.std(-1, ddof=1) * np.sqrt(n))
    return np.where(np.ptp(gains, axis=-1) <= rounding, lead <= rounding, p)


def p_equivalent(differences: np.ndarray, margin: float, rounding: float = 0.0) -> np.ndarray:
    """The larger p of the two one-sided tests."""
    return np.maximum(p_not_worse(differences, margin, rounding), p_not_worse(-differences, margin, rounding))
