"""Pendulum returns over the grid of starts."""

import math

import numpy as np

from chebyshev_exp.methods import ZOO, select
from chebyshev_exp.report.style import MOST_POINTS, grid_column, name_of
from chebyshev_exp.results.findings import PENDULUM, Key
from replab.analysis.coverage import Panel
from replab.analysis.report.parts import DIVERGING, Figure, Json, thinned

X, Y = "start angle (rad, 0 is upright)", "start angular velocity (rad/s)"


def heat_maps(shown: dict[Key, Panel]) -> list[Figure]:
    panels = {method: panel for (env, method), panel in shown.items() if env == PENDULUM}
    maps = {method: _returns(panel) for method, panel in panels.items()}
    lowest = min((float(values.min()) for values in maps.values()), default=0)
    figures = []
    for method, values in maps.items():
        trace = _trace(values, "return") | {"colorscale": "Cividis", "zmin": lowest, "zmax": 0}
        figures.append(Figure(name_of(panels[method]), f"Mean return {values.mean():.2f}.", [trace], X, Y))
    for baseline in ZOO:
        if "ch_ars" in maps and baseline in maps and maps["ch_ars"].shape == maps[baseline].shape:
            gain = maps["ch_ars"] - maps[baseline]
            trace = _trace(gain, "difference") | {"colorscale": DIVERGING, "zmid": 0}
            caption = f"Mean {gain.mean():+.2f}. ch_ars leads (purple) on {(gain > 0).mean():.0%} of the starts."
            figures.append(
                Figure(f"{name_of(panels['ch_ars'])} minus {name_of(panels[baseline])}", caption, [trace], X, Y)
            )
    return figures


def _returns(panel: Panel) -> np.ndarray:
    points = panel.cell.config["env"]["starts"]
    return np.reshape(grid_column(select(panel.attempts), "episode_return"), (points, points)).T


def _trace(values: np.ndarray, title: str) -> Json:
    kept = thinned(range(len(values)), MOST_POINTS)
    x, y = (np.linspace(-end, end, len(values))[kept].round(4).tolist() for end in (math.pi, 1))
    bar = {"title": {"text": title, "side": "right"}, "thickness": 12}
    return {"type": "heatmap", "x": x, "y": y, "z": values[np.ix_(kept, kept)].round(1).tolist(), "colorbar": bar}
