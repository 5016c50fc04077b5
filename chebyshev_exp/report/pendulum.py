"""Pendulum: the policies side by side, and their returns over the grid of starts."""

import math

import numpy as np

from chebyshev_exp.methods import ZOO, select
from chebyshev_exp.report.style import MOST_POINTS, grid_column, name_of, selected
from chebyshev_exp.results.findings import PENDULUM, Key
from replab.results import DIVERGING, Figure, Json, Panel, Section, Table, thinned

X, Y = "start angle (rad, 0 is upright)", "start angular velocity (rad/s)"


def pendulum_section(shown: dict[Key, Panel]) -> Section:
    panels = {method: panel for (env, method), panel in shown.items() if env == PENDULUM}
    best = {name_of(panel): select(panel.attempts).metrics for panel in panels.values()}
    rows = [(name, metrics["grid_mean_return"], int(metrics["acting_parameters"])) for name, metrics in best.items()]
    columns = ("policy", "mean return", "acting parameters")
    table = Table(columns, [dict(zip(columns, row, strict=True)) for row in sorted(rows, key=lambda row: -row[1])])
    text = f"{stronger(shown)} The maps show the return from each start, for the best seed of each method."
    return Section("Pendulum", text.strip(), _heat_maps(panels), table)


def stronger(shown: dict[Key, Panel]) -> str:
    """Names the checkpoints that beat the protocol's polynomial on its own grid."""
    ours = shown.get((PENDULUM, "ch_ars"))
    if not (ours and (polynomial := selected(ours))):
        return ""
    mean, size = (polynomial.metrics[name] for name in ("grid_mean_return", "acting_parameters"))
    rivals = {method: shown[PENDULUM, method] for method in ZOO if (PENDULUM, method) in shown}
    alike = {
        method: p.attempts[0].metrics for method, p in rivals.items() if p.cell.config["env"] == ours.cell.config["env"]
    }
    ahead = [
        f"{method} ({metrics['grid_mean_return']:.2f}, with {metrics['acting_parameters']:,.0f})"
        for method, metrics in alike.items()
        if metrics["grid_mean_return"] > mean
    ]
    lead = f"Exploratory: the polynomial ({mean:.2f}, with {size:,.0f} parameters) is beaten by"
    return f"{lead} {' and '.join(ahead)}." if ahead else ""


def _heat_maps(panels: dict[str, Panel]) -> list[Figure]:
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
            caption = f"Mean {gain.mean():+.2f}. ch_ars leads (purple) on {(gain > 0).sum():,} of {gain.size:,} starts."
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
