"""The chance that an experiment of some size gives a significant result."""

import math

import numpy as np

from replab.analysis.statistics.means import ALPHA, Uncertainty, Values


def paired_power(effect: float, sd: float, n: int) -> float:
    """The chance that a paired t-test on n pairs passes its upper two-sided critical value."""
    return t_power(effect, [sd], n)


def t_power(effect: float, sds: Values, n: float, alpha: float = ALPHA) -> float:
    """The same for n values a group. `sds` is that of the paired differences, or each group's for Welch's test."""
    from scipy import stats

    spread = math.hypot(*sds)
    degrees = (n - 1) / sum((sd / spread) ** 4 for sd in sds)
    return float(stats.nct.sf(stats.t.isf(alpha / 2, degrees), degrees, effect / spread * np.sqrt(n)))


def equivalence_power(difference: float, margin: float, sd: float, n: float, alpha: float = ALPHA) -> float:
    """The chance that both one-sided paired t-tests on n pairs place a true `difference` within the margin."""
    from scipy import integrate, special

    error, critical = sd / math.sqrt(n), special.stdtrit(n - 1, 1 - alpha)

    def both_reject(quantile: float) -> float:
        """Given that the sample's standard deviation falls at this quantile of its distribution."""
        room = margin - critical * error * math.sqrt(special.chdtri(n - 1, 1 - quantile) / (n - 1))
        return special.ndtr((room - difference) / error) - special.ndtr((-room - difference) / error)

    # Past this quantile, the interval is wider than the margins.
    last = special.chdtr(n - 1, (n - 1) * (margin / critical / error) ** 2)
    return float(integrate.quad(both_reject, 0, last, epsabs=1e-5)[0])


def power_at(effect: float, uncertainty: Uncertainty, alpha: float = ALPHA, margin: float | None = None) -> float:
    """Of a test whose mean difference has this uncertainty. With a `margin`, of the test of equivalence."""
    # It is the power of a paired test with the same standard error and degrees of freedom.
    n = uncertainty.degrees + 1
    sd = math.sqrt(uncertainty.variance * n)
    return equivalence_power(effect, margin, sd, n, alpha) if margin else t_power(abs(effect), [sd], n, alpha)
