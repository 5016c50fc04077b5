"""Each group's mean curve, for the report and for a paper."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from replab.analysis.compare.drawing import brief_names, lines_figure, part_note
from replab.analysis.compare.interval import mean_interval
from replab.analysis.compare.result import Comparison
from replab.analysis.figures.description import BLACK, LINE_STYLES, Figure, line
from replab.analysis.statistics.curves import Curve, values_at
from replab.analysis.tables.measures import along, curves_in, logs_with
from replab.launchers.model.metric_names import CurveSummary, is_loss

MAX_CURVES, MAX_POINTS = 2, 200
NO_CURVES = ("unit_id", "attempt_id", "seed", "cell_id", "step", "part")
#: Logged values that describe the training, and not how well it goes.
BOOKKEEPING = re.compile(
    r"(?i)(.*[^a-z])?(lr|learning.rate|epoch|steps?|iteration|tokens|time|seconds|fps|sps)([^a-z].*)?"
)
#: Runs whose ends differ by less than this share of the steps, as episodes make them, end together.
SAME_END = 0.05


def drawn_units(comparison: Comparison) -> pd.Series:
    """The ids of the units whose curves are drawn, by the index of `samples.runs`."""
    runs = comparison.samples.runs
    drawn = runs["group"].isin(comparison.leading(len(LINE_STYLES))["group"]) & np.isfinite(runs["value"])
    return runs["unit_id"][drawn]


def curve_figures(comparison: Comparison, curves: pd.DataFrame | None) -> Iterator[Figure]:
    """`curves` is in the form of `load_curves`."""
    samples = comparison.samples
    if curves is None or curves.empty or "unit_id" not in samples.runs:
        return
    groups = comparison.leading(len(LINE_STYLES))["group"]
    runs = samples.runs.loc[drawn_units(comparison).index]
    curves = curves[curves["unit_id"].isin(runs["unit_id"])]
    # `load_curves` puts the config before the step, and the logged values after it.
    values = curves.loc[:, "step":].select_dtypes("number").drop(columns=list(NO_CURVES), errors="ignore").astype(float)
    values = values.where(np.isfinite(values)).dropna(axis=1, how="all")
    over = samples.summary.over if samples.summary.over in values else None
    keys, names = brief_names(samples.settings, groups)
    for name in _worth_drawing(list(values), samples.summary):
        by_unit = _curves_by_unit(curves, values[list(filter(None, {name, over}))], name, over)
        lines, ends = {}, []
        for group, shown in zip(groups, names, strict=True):
            by_seed: dict[object, list[Curve]] = defaultdict(list)
            for unit, seed in runs.loc[runs["group"] == group, ["unit_id", "seed"]].itertuples(index=False):
                by_seed[unit if pd.isna(seed) else seed] += by_unit.get(unit, [])
            seeds = list(filter(None, by_seed.values()))
            if seeds and len(rows := mean_curve(seeds)):
                lines[shown] = rows
                ends += [(end, float(np.interp(end, rows[:, 0], rows[:, 1]))) for end in early_ends(seeds)]
        caption = "Means over seeds, with 95% intervals." + part_note(len(groups), len(comparison.groups))
        if ends:
            caption += (
                f" {len(ends)} of the runs ended early. From each cross on, the mean is that of the runs that went on."
            )
        y, x = samples.labels.get(name, name), samples.labels.get(over or samples.step, over or samples.step)
        figure = lines_figure(f"{y} along the way", caption, lines, x, y, keys)
        if ends:
            crosses = {"mode": "markers", "marker": {"symbol": "x", "size": 9}}
            figure.traces.append(line([x for x, _ in ends], [y for _, y in ends], "a run ends", BLACK) | crosses)
        yield figure


def mean_curve(seeds: Sequence[Sequence[Curve]]) -> np.ndarray:
    """Rows of step, mean, low and high, of the seeds that span each step. A seed's curves are averaged first."""
    first, last = np.transpose([_span(curves) for curves in seeds])
    # Runs that log at steps of their own would otherwise begin and end in the noise of a single one.
    margin = SAME_END * (last.max() - first.min())
    start, end = first[first <= first.min() + margin].max(), last[last >= last.max() - margin].min()
    steps = np.unique(np.concatenate([curve.steps for curves in seeds for curve in curves]))
    steps = steps[(start <= steps) & (steps <= end)]
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    values = np.transpose([np.mean([values_at(curve, steps) for curve in curves], axis=0) for curves in seeds])
    rows = [(step, *mean_interval(row[~np.isnan(row)])) for step, row in zip(steps, values, strict=True)]
    table = np.array(rows, dtype=float).reshape(-1, 4)
    return table[~np.isnan(table[:, 1])]


def early_ends(seeds: Sequence[Sequence[Curve]]) -> list[float]:
    """The last steps of the seeds that end well before the longest."""
    first, last = np.transpose([_span(curves) for curves in seeds])
    return sorted(last[last < last.max() - SAME_END * (last.max() - first.min())].tolist())


def _span(curves: Sequence[Curve]) -> tuple[float, float]:
    return max(curve.steps[0] for curve in curves), min(curve.steps[-1] for curve in curves)


def _worth_drawing(logged: Sequence[str], summary: CurveSummary) -> list[str]:
    """The metric's own curves and the losses, or else the other measurements, or else whatever there is."""
    own = [name for name in summary.names if name in logged and name != summary.over]
    others = [name for name in logged if name not in summary.names]
    first = own + [name for name in others if is_loss(name)]
    measurements = [] if own else [name for name in others if not BOOKKEEPING.fullmatch(name)]
    return (list(dict.fromkeys(first + measurements)) or others)[:MAX_CURVES]


def _curves_by_unit(
    points: pd.DataFrame, values: pd.DataFrame, name: str, over: str | None
) -> dict[object, list[Curve]]:
    """Each unit's own curve of that name, or else those of its parts."""
    steps = pd.to_numeric(points["step"], errors="coerce").to_numpy(float)
    columns = {column: np.where(np.isnan(steps), np.nan, values[column]) for column in values}
    part = points["part"].astype(object).fillna("").astype(str) if "part" in points else np.full(len(points), "")
    parts: dict[object, dict[object, dict[str, Curve]]] = defaultdict(dict)
    for (unit, own), rows in points.groupby([points["unit_id"], part]).indices.items():
        parts[unit][own or None] = curves_in(steps[rows], columns, rows)
    found = {unit: [along(logged, name, over) for logged in logs_with(own, name)] for unit, own in parts.items()}
    return {unit: list(filter(None, curves)) for unit, curves in found.items()}
