"""A protocol's decisions as pure functions: the best trial, alpha spent over several looks, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from replab.analysis.statistics.means import NO_SPREAD, exact_mean

#: The running sum of the results is integrated on a grid of this many points. Simpson's rule needs an odd number.
POINTS = 801
#: A normal variable is never further from its mean, as far as a float can tell.
LARGEST_Z = 37.0


@dataclass(frozen=True)
class Hypothesis:
    alpha: float
    two_sided: bool
    #: The p at each look, or None where that look's results are not all there.
    p_values: Sequence[float | None]


@dataclass(frozen=True)
class Course:
    """What became of a hypothesis."""

    #: The threshold for p at each look. Those after a rejection were never used.
    levels: tuple[float, ...] = ()
    #: The last look that was taken, counted from 0.
    look: int = 0
    rejected: bool = False


def best_trial(results: Sequence[Sequence[float | None]], better: str) -> int | None:
    """The trial with the best mean, the first on a tie. None stands for a failed seed, and such trials come last."""
    found = [[value for value in values if value is not None] for values in results]
    whole = [place for place, values in enumerate(results) if None not in values]
    means = {place: exact_mean(found[place]) for place in whole or range(len(results)) if found[place]}
    best = (min if better == "lower" else max)(means.values(), default=0)
    # Means such as those of accuracies are often equal but for rounding.
    return next((place for place, mean in means.items() if math.isclose(mean, best, rel_tol=NO_SPREAD)), None)


@cache
def nominal_levels(alpha: float, looks: tuple[int, ...], two_sided: bool) -> tuple[float, ...]:
    """The threshold for p at each look, by Lan and DeMets' O'Brien-Fleming spending function on each side.

    `looks` are numbers of seeds. Under the null hypothesis the sum of the results is a random walk. Each look's bound
    is placed so that the walk first crosses it with the chance that the function allows for that look.
    """
    if len(looks) == 1:
        return (alpha,)
    from scipy import optimize, special

    sides, times = 1 + two_sided, np.array(looks) / looks[-1]
    allowed = np.diff(2 * special.ndtr(special.ndtri(alpha / sides / 2) / np.sqrt(times)), prepend=0)
    steps = np.sqrt(np.diff(times, prepend=0))
    sums, chances, levels = np.zeros(1), np.ones(1), []

    def excess(z: float, spread: float, step: float, spend: float) -> float:
        return chances @ special.ndtr((sums - z * spread) / step) - spend

    for spread, step, spend in zip(np.sqrt(times), steps, allowed, strict=True):
        bound = LARGEST_Z
        if excess(bound, spread, step, spend) < 0:
            bound = optimize.brentq(excess, -bound, bound, args=(spread, step, spend))
        levels.append(float(sides * special.ndtr(-bound)))
        # Where the walk may be if it has not crossed a bound yet, and with what chances.
        grid = np.linspace(-bound if two_sided else -8, bound, POINTS) * spread
        density = np.exp(-0.5 * ((grid[:, None] - sums) / step) ** 2) @ chances / (step * math.sqrt(math.tau))
        sums, chances = grid, density * np.r_[1, np.resize([4, 2], POINTS - 2), 1] * (grid[1] - grid[0]) / 3
    return tuple(levels)


def take_looks(
    hypotheses: Sequence[Hypothesis], looks: tuple[int, ...], holm: bool, missing: float = 1.0
) -> list[Course]:
    """Take the looks in turn. A hypothesis that is rejected is not tested again, whatever later looks would say.

    With `holm`, the k hypotheses that are not rejected yet each use the levels for alpha / k, and are tested again at
    the same look after any rejection. A p that is not known counts as `missing`.
    """
    courses = [Course()] * len(hypotheses)
    for look in range(len(looks)):
        before = -1
        while len(left := [place for place, course in enumerate(courses) if not course.rejected]) != before:
            before = len(left)
            for place in left:
                test = hypotheses[place]
                levels = nominal_levels(test.alpha / (len(left) if holm else 1), looks, test.two_sided)
                p = missing if (known := test.p_values[look]) is None else known
                courses[place] = Course(courses[place].levels[:look] + levels[look:], look, p < levels[look])
    return courses
