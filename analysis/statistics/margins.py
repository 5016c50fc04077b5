"""The paired t-tests against a margin, `not_worse` and `equivalent`. Seeds are along the last axis."""

import numpy as np

from replab.analysis.statistics.means import Uncertainty


def p_not_worse(
    gains: np.ndarray, margin: float, rounding: float = 0.0, uncertainty: Uncertainty | None = None
) -> np.ndarray:
    """The one-sided p against "the mean gain is minus the margin, or less".

    `uncertainty` replaces that of independent gains. Gains that agree to within `rounding` have no spread, so their p
    is 0 inside the margin and 1 otherwise.
    """
    from scipy import special

    n, lead = gains.shape[-1], gains.mean(-1) + margin
    with np.errstate(divide="ignore", invalid="ignore"):
        if uncertainty:
            spread = np.sqrt(uncertainty.variance)
            p = special.stdtr(uncertainty.degrees, -lead / spread)
        else:
            spread = np.ptp(gains, axis=-1)
            p = special.stdtr(n - 1, -lead / gains.std(-1, ddof=1) * np.sqrt(n))
    return np.where(spread <= rounding, lead <= rounding, p)


def p_equivalent(
    gains: np.ndarray, margin: float, rounding: float = 0.0, uncertainty: Uncertainty | None = None
) -> np.ndarray:
    """The larger p of the two one-sided tests."""
    above, below = (p_not_worse(side, margin, rounding, uncertainty) for side in (gains, -gains))
    return np.maximum(above, below)
