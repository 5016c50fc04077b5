"""The curves of groups."""

import numpy as np
import pandas as pd

from replab.analysis.compare.interval import mean_interval

CURVE_IDS = ("unit_id", "attempt_id", "seed", "cell_id", "step")
MAX_CURVES = 2
MAX_POINTS = 200


def mean_curve(points: pd.DataFrame) -> np.ndarray:
    """Rows of step, mean, low and high, over the steps that every unit spans, interpolating between its points."""
    units = [rows.sort_values("step", kind="stable") for _, rows in points.groupby("unit_id")]
    spans = points.groupby("unit_id")["step"]
    steps = np.unique(points["step"][points["step"].between(spans.min().max(), spans.max().min())])
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    values = np.transpose([np.interp(steps, unit["step"], unit["value"]) for unit in units])
    return np.array([(step, *mean_interval(row)) for step, row in zip(steps, values, strict=True)], dtype=float)


def logged_curves(curves: pd.DataFrame | None, units: pd.DataFrame, metric: str) -> dict[str, pd.DataFrame]:
    if curves is None or curves.empty:
        return {}
    curves = curves[curves["unit_id"].isin(units["unit_id"])]
    values = curves.select_dtypes("number").drop(columns=list(CURVE_IDS), errors="ignore").astype(float)
    names = [name for name in values if np.isfinite(values[name]).any()]
    points = curves[["unit_id", "step"]].assign(group=curves["unit_id"].map(units.set_index("unit_id")["group"]))
    chosen = [metric] if metric in names else names[:MAX_CURVES]
    return {name: points.assign(value=values[name])[np.isfinite(values[name])] for name in chosen}
