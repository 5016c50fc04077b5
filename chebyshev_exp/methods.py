"""The methods, and the rule that selects one of a method's seeds."""

from collections.abc import Iterable

from replab.packaged import Attempt

POLYNOMIALS = ("ch_ars", "ch_ppo", "ch_reinforce")
TRAINED = (*POLYNOMIALS, "mlp_ars")
ZOO = ("zoo_ars", "zoo_ppo", "zoo_sac", "zoo_tqc", "zoo_ars_corrected")
MOUNTAIN_CAR_ONLY = ("analytic", "least_effort")
METHODS = (*MOUNTAIN_CAR_ONLY, *ZOO, *TRAINED)
#: The protocol's one cohort of seeds for each method.
COHORT = "paper"
FIRST_FRESH_SEED = 1_000_000


def selection_metric(method: str) -> str:
    return "selection_mean_return" if method == "ch_reinforce" else "grid_mean_return"


def select(attempts: Iterable[Attempt]) -> Attempt:
    """The highest mean, and the lowest seed on a tie."""
    return max(attempts, key=lambda a: (a.metrics[selection_metric(a.unit.cell.labels["method"])], -a.unit.seed))
