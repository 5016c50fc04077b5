"""Tests and intervals, all at the 95% level, as pure functions of arrays. This is `replab.results.statistics`.

SciPy takes up to a second to import, so a function imports it only when called.
"""

from replab.analysis.statistics.intervals import MIN_RUNS_FOR_BOOTSTRAP, interquartile_mean, share_interval
from replab.analysis.statistics.means import ALPHA, NO_SPREAD, PairedTest, pair_by_seed, paired_test, welch_test
from replab.analysis.statistics.permutations import (
    PERMUTATIONS,
    holm,
    improvement_test,
    permutation_test,
    probability_above,
    ranks,
    sign_flip_p,
)
from replab.analysis.statistics.power import equivalence_power, paired_power, t_power

__all__ = [
    "ALPHA", "MIN_RUNS_FOR_BOOTSTRAP", "NO_SPREAD", "PERMUTATIONS", "PairedTest", "equivalence_power", "holm",
    "improvement_test", "interquartile_mean", "pair_by_seed", "paired_power", "paired_test", "permutation_test",
    "probability_above", "ranks", "share_interval", "sign_flip_p", "t_power", "welch_test",
]  # fmt: skip
