"""The freely optimised control against the proportional law."""

import numpy as np

from chebyshev_exp import outputs
from chebyshev_exp.report.style import COLOURS, MOST_POINTS, VELOCITY, grid_column
from chebyshev_exp.results.actions import array_of
from chebyshev_exp.results.theorem import theorem_audit
from replab.results import BLACK, GREY, Figure, Json, Panel, line, thinned


def audit_figures(panel: Panel | None) -> list[Figure]:
    if panel is None:
        return []
    attempt = panel.attempts[0]
    rows = theorem_audit([attempt]).rows
    row = rows[len(rows) // 2]
    ends = np.cumsum(grid_column(attempt, "episode_length")).astype(int)
    episode = np.split(array_of(attempt, outputs.TRAJECTORIES), ends)[row["episode"]].astype(float).round(5)
    traces: list[Json] = []
    phases = zip(np.split(episode, [row["phase1_steps"]]), ("circle", "diamond-open"), ("dash", "solid"), strict=True)
    for number, (steps, symbol, dash) in enumerate(phases, start=1):
        if (c := row[f"phase{number}_c"]) is not None:
            marker = {"color": COLOURS["least_effort"], "size": 2 + 2 * number, "symbol": symbol}
            points = {"x": steps[:, 1].tolist(), "y": steps[:, 2].tolist(), "mode": "markers", "marker": marker}
            span = [float(steps[:, 1].min()), float(steps[:, 1].max())]
            name = f"C = {c:.2f}, R² = {row[f'phase{number}_r2']:.3f}"
            fit = line(span, [c * v for v in span], name, BLACK, dash=dash)
            traces += [points | {"name": f"{('before', 'after')[number - 1]} the wall"}, fit]
    caption = (
        f"Every step of the best control found from {row['start_position']:.3f}. Under the law, each phase is one line."
    )

    rows = thinned(rows, MOST_POINTS)
    curves = (
        ("best_return", "least_effort", GREY, "solid"),
        ("searched_return", "analytic, C1 searched", BLACK, "dot"),
        ("analytic_return", "analytic", BLACK, "solid"),
    )
    x = [row["start_position"] for row in rows]
    returns = [line(x, [row[key] for row in rows], name, colour, dash=dash) for key, name, colour, dash in curves]
    note = "The free control, and the law with the paper's C1 and with the best C1 for each start."
    return [
        Figure("α against ẋ", caption, traces, VELOCITY, "action α (share of full force)"),
        Figure("What the law gives up", note, returns, "start position (track units)", "episode return"),
    ]
