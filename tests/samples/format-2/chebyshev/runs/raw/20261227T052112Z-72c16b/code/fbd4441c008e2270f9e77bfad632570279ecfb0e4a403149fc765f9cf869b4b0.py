"""How ARS scales observations before its policy sees them: `algo.normalise`."""

from typing import NamedTuple

import numpy as np

from chebyshev_exp.schema import Ars, MlpArs
from chebyshev_exp.tasks import UNBOUNDED, Task

#: As in Stable-Baselines3's VecNormalize: the weight of the first guess, a floor under the variance, and the clip.
PRIOR_COUNT, VARIANCE_FLOOR, NETWORK_CLIP = 1e-4, 1e-8, 10.0
#: A polynomial is defined on [-1, 1], which then spans this many standard deviations to each side.
POLYNOMIAL_REACH = 3.0


class Scaling(NamedTuple):
    """An input is (observation - centre) / radius, clipped to ±limit."""

    centre: np.ndarray
    radius: np.ndarray
    limit: float
    #: Unless it is 0, each update moves the centre to the mean of all observations so far, and the radius to this
    #: many of their standard deviations. The candidates of one update share a scaling, as in ARS V2.
    reach: float = 0.0

    @classmethod
    def of(cls, task: Task, algo: Ars) -> "Scaling":
        low, high = np.array([task.observation_low, task.observation_high])
        if algo.normalise == "bounds":
            return cls((high + low) / 2, (high - low) / 2, 1.0)
        if algo.normalise == "none":
            return cls(np.zeros(len(low)), np.ones(len(low)), UNBOUNDED)
        limit, reach = (NETWORK_CLIP, 1.0) if isinstance(algo, MlpArs) else (1.0, POLYNOMIAL_REACH)
        return cls(np.zeros(len(low)), np.full(len(low), reach), limit, reach)

    def ends(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return tuple((self.centre - self.radius).tolist()), tuple((self.centre + self.radius).tolist())
