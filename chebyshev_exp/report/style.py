"""One colour for each method, and what the figures share."""

from chebyshev_exp import episode_files
from chebyshev_exp.methods import select
from chebyshev_exp.results.findings import key_of
from replab import results
from replab.packaged import Attempt
from replab.results import Panel

COLOURS = {
    "analytic": results.BLACK,
    "least_effort": results.GREY,
    "zoo_ars": results.ORANGE,
    "zoo_ars_corrected": results.ORANGE,
    "zoo_ppo": results.PURPLE,
    "zoo_sac": results.SKY,
    "zoo_tqc": results.SKY,
    "mlp_ars": "#8C510A",
    "ch_ars": results.BLUE,
    "ch_ppo": results.VERMILION,
    "ch_reinforce": results.GREEN,
}
POSITION, VELOCITY = "position x (track units)", "velocity ẋ (track units per step)"
MOST_SEEDS, MOST_POINTS = 30, 100
#: Every policy that drives well scores in this range.
GOOD_RETURNS = (89, 100)


def selected(panel: Panel) -> Attempt | None:
    """The protocol selects a seed only from one of its own panels, and only when no seed is lacking."""
    return select(panel.attempts) if panel.declared and panel.complete else None


def name_of(panel: Panel) -> str:
    """The method, marked wherever it is anything less than a complete protocol panel."""
    mark = "toy" if panel.cell.standing.toy else "" if panel.declared else "exploratory"
    mark = mark or ("" if panel.complete else f"{len(panel.attempts)} of {len(panel.seeds)} seeds")
    return f"{key_of(panel)[1]} ({mark})" if mark else key_of(panel)[1]


def grid_column(attempt: Attempt, column: str) -> list[float]:
    return episode_files.grid_column(attempt, column).tolist()
