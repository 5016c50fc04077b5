"""The policy microscope's data.

The page replays a polynomial from its recorded coefficients, since 6,000 trajectories would not fit in it. Any other
policy brings its recorded action field and trajectories.
"""

import base64
import json
from pathlib import Path

import numpy as np
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from chebyshev_exp import outputs
from chebyshev_exp.methods import select
from chebyshev_exp.report.style import COLOURS, MOST_POINTS, MOST_SEEDS, POSITION, VELOCITY, grid_column, name_of
from chebyshev_exp.results.actions import array_of
from chebyshev_exp.results.findings import MOUNTAINCAR, Key
from chebyshev_exp.tasks import FIELD_POINTS, MOUNTAIN_CAR
from replab.analysis.coverage import Panel
from replab.analysis.report.parts import DIVERGING, Json, thinned
from replab.launchers.evidence.batch import Attempt

HIGHEST_DEGREE = 20
#: Recorded positions and velocities are sent as 16-bit multiples of these.
RESOLUTION = (1 / 25_000, 1 / 400_000)


def microscope(shown: dict[Key, Panel]) -> Markup | None:
    panels = [
        p for (env, _), p in shown.items() if env == MOUNTAINCAR and p.cell.config.get("degree", 0) <= HIGHEST_DEGREE
    ]
    if not panels:
        return None
    methods = [_method(panel) for panel in panels]
    data = {"methods": methods, "resolution": RESOLUTION, "colourscale": DIVERGING, "axes": [POSITION, VELOCITY]}
    folder = Path(__file__).parent
    script = Markup((folder / "microscope.js").read_text(encoding="utf-8"))
    page = Markup((folder / "microscope.html").read_text(encoding="utf-8"))
    return page.format(data=htmlsafe_json_dumps(data, separators=(",", ":")), script=script)


def _method(panel: Panel) -> Json:
    method, best = panel.cell.labels["method"], select(panel.attempts)
    starts = MOUNTAIN_CAR.grid(panel.cell.config["env"]["starts"])[:, 0]
    kept = thinned(range(len(starts)), MOST_POINTS)
    others = [attempt for attempt in thinned(panel.attempts, MOST_SEEDS) if attempt is not best]
    seeds = [_seed(attempt, kept) for attempt in [best, *others]]
    return {
        "id": method,
        "name": name_of(panel),
        "colour": COLOURS[method],
        "starts": starts[kept].tolist(),
        "seeds": seeds,
    }


def _seed(attempt: Attempt, kept: list[int]) -> Json:
    returns = np.array(grid_column(attempt, "episode_return"))
    seed = {
        "seed": attempt.unit.seed,
        "mean": attempt.metrics["grid_mean_return"],
        "returns": returns[kept].round(4).tolist(),
    }
    if outputs.POLICY in attempt.files:
        return seed | {"policy": json.loads(attempt.read(outputs.POLICY))}
    ends = np.cumsum(grid_column(attempt, "episode_length")).astype(int)
    paths = np.split(np.rint(array_of(attempt, outputs.TRAJECTORIES)[:, :2] / RESOLUTION).astype("<i2"), ends)
    seed["paths"] = [base64.b64encode(paths[index].tobytes()).decode() for index in kept]
    if outputs.ACTION_FIELD in attempt.files:
        seed["field"] = (
            array_of(attempt, outputs.ACTION_FIELD).reshape(FIELD_POINTS, -1).T.astype(float).round(3).tolist()
        )
    return seed
