"""The policy microscope's data.

The page replays a polynomial from its recorded coefficients, since 6,000 trajectories would not fit in it. A fixed
policy brings its recorded action field and trajectories. A trained network has neither, and is left out.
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
from chebyshev_exp.report.style import COLOURS, MOST_POINTS, MOST_SEEDS, POSITION, VELOCITY, grid_column, name_of
from chebyshev_exp.results.actions import array_of
from chebyshev_exp.results.findings import MOUNTAINCAR, Key
from chebyshev_exp.tasks import FIELD_POINTS, MOUNTAIN_CAR
from replab.packaged import Attempt
from replab.results import BLACK, DIVERGING, Figure, Json, Panel, Section, line, rule_line, thinned

HIGHEST_DEGREE, GOAL = 20, 0.45
TEXT = "The colour is a policy's push in each state, and the line its path from the start to the goal (dotted)."
#: Recorded positions and velocities are sent as 16-bit multiples of these.
RESOLUTION = (1 / 25_000, 1 / 400_000)


def microscope(shown: dict[Key, Panel]) -> Section:
    panels = [panel for (env, method), panel in shown.items() if env == MOUNTAINCAR and method != "mlp_ars"]
    panels = [panel for panel in panels if panel.cell.config.get("degree", 0) <= HIGHEST_DEGREE]
    methods = [_method(panel) for panel in panels]
    data = {"methods": methods, "resolution": RESOLUTION, "colourscale": DIVERGING, "axes": [POSITION, VELOCITY]}
    page, script = (Markup(Path(__file__).with_suffix(kind).read_text(encoding="utf-8")) for kind in (".html", ".js"))
    page = page.format(data=htmlsafe_json_dumps(data, separators=(",", ":")), script=script)
    return Section("Policy microscope", TEXT, markup=page if panels else None, stills=list(map(_still, panels)))


def _still(panel: Panel) -> Figure:
    """The best seed, from the middle start."""
    best, starts = select(panel.attempts), MOUNTAIN_CAR.grid(panel.cell.config["env"]["starts"])
    middle = (len(starts) - 1) // 2
    path = _replayed(best, float(starts[middle, 0])) if outputs.POLICY in best.files else _paths(best, [middle])[0]
    x, v = path.round(5).T.tolist()
    xs, vs = (np.unique(axis).round(5).tolist() for axis in MOUNTAIN_CAR.field_states().T)
    scale = {"zmin": -1, "zmax": 1, "colorscale": DIVERGING, "colorbar": {"title": {"text": "action"}}}
    traces = [{"type": "heatmap", "x": xs, "y": vs, "z": z, **scale}] if (z := _field(best)) else []
    traces.append(line(x, v, "", BLACK, width=1.5))
    return Figure(name_of(panel), TEXT, traces, POSITION, VELOCITY, {"shapes": [rule_line(GOAL, "x")]})


def _method(panel: Panel) -> Json:
    method, best = panel.cell.labels["method"], select(panel.attempts)
    starts = MOUNTAIN_CAR.grid(panel.cell.config["env"]["starts"])[:, 0]
    kept = thinned(range(len(starts)), MOST_POINTS)
    others = [attempt for attempt in thinned(panel.attempts, MOST_SEEDS) if attempt is not best]
    seeds = [_seed(attempt, kept) for attempt in [best, *others]]
    name = name_of(panel)
    return {"id": method, "name": name, "colour": COLOURS[method], "starts": starts[kept].tolist(), "seeds": seeds}


def _seed(attempt: Attempt, kept: list[int]) -> Json:
    returns = np.array(grid_column(attempt, "episode_return"))[kept].round(4).tolist()
    seed = {"seed": attempt.unit.seed, "mean": attempt.metrics["grid_mean_return"], "returns": returns}
    if outputs.POLICY in attempt.files:
        return seed | {"policy": json.loads(attempt.read(outputs.POLICY))}
    packed = [base64.b64encode(np.rint(p / RESOLUTION).astype("<i2").tobytes()).decode() for p in _paths(attempt, kept)]
    return seed | {"paths": packed, "field": _field(attempt)}


def _field(attempt: Attempt) -> list[list[float]] | None:
    field = array_of(attempt, outputs.ACTION_FIELD) if outputs.ACTION_FIELD in attempt.files else None
    return None if field is None else field.reshape(FIELD_POINTS, -1).T.astype(float).round(3).tolist()


def _paths(attempt: Attempt, kept: list[int]) -> list[np.ndarray]:
    """A recording has the state before each action, so the last action gives one state more."""
    ends = np.cumsum(grid_column(attempt, "episode_length")).astype(int)
    episodes = np.split(array_of(attempt, outputs.TRAJECTORIES), ends)
    return [np.vstack([episodes[index][:, :2], _step(*episodes[index][-1].tolist())]) for index in kept]


def _replayed(attempt: Attempt, start: float) -> np.ndarray:
    """As the page does it. `Polynomial` is made for batches, and would slow every report by a tenth of a second."""
    policy, path = json.loads(attempt.read(outputs.POLICY)), [(start, 0.0)]
    orders, ends = np.arange(policy["degree"] + 1), [*zip(policy["at_minus_one"], policy["at_plus_one"], strict=True)]
    weights = np.reshape(policy["coefficients"]["mean"], (len(orders), -1))
    while len(path) <= MOUNTAIN_CAR.horizon and path[-1][0] < GOAL:
        scaled = (2 * (value - low) / (high - low) - 1 for value, (low, high) in zip(path[-1], ends, strict=True))
        by_x, by_v = (np.cos(orders * math.acos(min(max(value, -1), 1))) for value in scaled)
        path.append(_step(*path[-1], float(by_x @ weights @ by_v)))
    return np.array(path)


def _step(x: float, v: float, action: float) -> tuple[float, float]:
    v = min(max(v + 0.0015 * min(max(action, -1), 1) - 0.0025 * math.cos(3 * x), -0.07), 0.07)
    return (-1.2, 0.0) if x + v <= -1.2 else (min(x + v, 0.6), v)
