"""The policy microscope's data.

The page replays a polynomial from its recorded coefficients, since 6,000 trajectories would not fit in it. Any other
policy brings its recorded action field and trajectories.
"""

import base64
import json
import math
from pathlib import Path

import numpy as np
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from chebyshev_exp import outputs
from chebyshev_exp.methods import select
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.report.style import (
    COLOURS,
    MOST_POINTS,
    MOST_SEEDS,
    POSITION,
    VELOCITY,
    grid_column,
    name_of,
    selected,
)
from chebyshev_exp.results.actions import array_of
from chebyshev_exp.results.findings import MOUNTAINCAR, Key
from chebyshev_exp.tasks import FIELD_POINTS, MOUNTAIN_CAR
from replab.analysis.coverage import Panel
from replab.analysis.report.parts import DIVERGING, Figure, Json, rule_line, thinned
from replab.launchers.evidence.batch import Attempt

HIGHEST_DEGREE = 20
GOAL = 0.45
#: Recorded positions and velocities are sent as 16-bit multiples of these.
RESOLUTION = (1 / 25_000, 1 / 400_000)


def microscope(shown: dict[Key, Panel]) -> Markup | None:
    if not (panels := _panels(shown)):
        return None
    methods = [_method(panel) for panel in panels]
    data = {"methods": methods, "resolution": RESOLUTION, "colourscale": DIVERGING, "axes": [POSITION, VELOCITY]}
    folder = Path(__file__).parent
    script = Markup((folder / "microscope.js").read_text(encoding="utf-8"))
    page = Markup((folder / "microscope.html").read_text(encoding="utf-8"))
    return page.format(data=htmlsafe_json_dumps(data, separators=(",", ":")), script=script)


def stills(shown: dict[Key, Panel]) -> list[Figure]:
    """Each method's best seed, from the middle start."""
    figures = []
    for panel in _panels(shown):
        best, starts = select(panel.attempts), MOUNTAIN_CAR.grid(panel.cell.config["env"]["starts"])
        middle = (len(starts) - 1) // 2
        x, v = (
            (_replayed(best, starts[middle, 0]) if outputs.POLICY in best.files else _paths(best)[middle])
            .round(5)
            .T.tolist()
        )
        line = {"color": COLOURS[panel.cell.labels["method"]], "width": 1.5}
        traces: list[Json] = [{"x": x, "y": v, "mode": "lines", "line": line}]
        if field := _field(best):
            xs, vs = (np.unique(axis).round(5).tolist() for axis in MOUNTAIN_CAR.field_states().T)
            scale = {"zmin": -1, "zmax": 1, "colorscale": DIVERGING, "colorbar": {"title": {"text": "action"}}}
            traces.insert(0, {"type": "heatmap", "x": xs, "y": vs, "z": field, **scale})
        layout = {"shapes": [rule_line(GOAL, "x")], "showlegend": False}
        figures.append(Figure(f"{name_of(panel)}, seed {best.unit.seed}", "", traces, POSITION, VELOCITY, layout))
    return figures


def _panels(shown: dict[Key, Panel]) -> list[Panel]:
    return [
        p for (env, _), p in shown.items() if env == MOUNTAINCAR and p.cell.config.get("degree", 0) <= HIGHEST_DEGREE
    ]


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
        "selected": len(panel.seeds) > 1 and bool(selected(panel)),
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
    paths = _paths(attempt)
    packed = [base64.b64encode(np.rint(paths[index] / RESOLUTION).astype("<i2").tobytes()).decode() for index in kept]
    return seed | {"paths": packed, "field": _field(attempt)}


def _field(attempt: Attempt) -> list[list[float]] | None:
    if outputs.ACTION_FIELD not in attempt.files:
        return None
    return array_of(attempt, outputs.ACTION_FIELD).reshape(FIELD_POINTS, -1).T.astype(float).round(3).tolist()


def _paths(attempt: Attempt) -> list[np.ndarray]:
    """A recording has the state before each action, so the last action gives one state more."""
    ends = np.cumsum(grid_column(attempt, "episode_length")).astype(int)
    episodes = np.split(array_of(attempt, outputs.TRAJECTORIES).astype(float), ends[:-1])
    return [np.vstack([steps[:, :2], _step(*steps[-1])]) for steps in episodes]


def _replayed(attempt: Attempt, start: float) -> np.ndarray:
    policy, path = Polynomial.from_json(attempt.read(outputs.POLICY)), [(start, 0.0)]
    while len(path) <= MOUNTAIN_CAR.horizon and path[-1][0] < GOAL:
        path.append(_step(*path[-1], float(policy(path[-1])[0])))
    return np.array(path)


def _step(x: float, v: float, action: float) -> tuple[float, float]:
    v = min(max(v + 0.0015 * min(max(action, -1), 1) - 0.0025 * math.cos(3 * x), -0.07), 0.07)
    return (-1.2, 0.0) if x + v <= -1.2 else (min(x + v, 0.6), v)
